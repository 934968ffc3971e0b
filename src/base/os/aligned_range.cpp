#include "base/os/pages.h"

namespace heddle::os {

Result<AlignedRange> AlignedRange::make(std::size_t bytes, std::size_t alignment) {
  if (bytes + alignment < bytes)
    return fail(Errc::out_of_memory, "{} bytes do not fit in the address space", bytes);
  HEDDLE_TRY(Reservation reservation, Reservation::make(bytes + alignment));
  const auto start = reinterpret_cast<std::uintptr_t>(reservation.data());
  std::byte* data = reservation.data() + (-start & (alignment - 1));
  return AlignedRange{std::move(reservation), data};
}

}  // namespace heddle::os
