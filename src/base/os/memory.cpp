#include "base/os/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace heddle::os {

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

Reservation::~Reservation() {
  if (data_ != nullptr) munmap(data_, size_);
}

Result<Reservation> Reservation::make(std::size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED)
    return fail(Errc::out_of_memory,
                "cannot reserve {} bytes of address space ({}); check ulimit -v", bytes,
                std::strerror(errno));
  Reservation reservation;
  reservation.data_ = static_cast<std::byte*>(data);
  reservation.size_ = bytes;
  return reservation;
}

// Without MAP_FIXED, the system takes the address for a wish.
Result<Reservation> Reservation::make_at(std::uintptr_t address, std::size_t bytes) {
  void* wanted = reinterpret_cast<void*>(address);
  void* data = mmap(wanted, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Reservation reservation;
  if (data != MAP_FAILED) reservation.data_ = static_cast<std::byte*>(data);
  reservation.size_ = bytes;
  if (data == wanted && data != nullptr) return reservation;
  return fail(data == MAP_FAILED ? Errc::out_of_memory : Errc::already_mapped,
              "cannot have the {} bytes of address space at {:#x}: {}", bytes, address,
              data == MAP_FAILED ? "check ulimit -v" : "this process uses some of them");
}

Status Reservation::commit(std::size_t offset, std::size_t bytes) const {
  if (mprotect(data_ + offset, bytes, PROT_READ | PROT_WRITE) != 0)
    return fail(Errc::out_of_memory, "cannot commit {} bytes of memory ({})", bytes,
                std::strerror(errno));
  return {};
}

Result<std::byte*> commit_stack(const Reservation& memory, std::size_t guard_bytes,
                                std::size_t gap) {
  HEDDLE_CHECK(memory.commit(guard_bytes, memory.size() - guard_bytes));
  return memory.data() + memory.size() - gap;
}

}  // namespace heddle::os
