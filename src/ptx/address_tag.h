// The upper half of a device function's address, which says whose function it is.
#pragma once

#include <cstdint>
#include <span>

#include "ptx/image.h"

namespace heddle::ptx {

inline constexpr std::uint64_t kAddressTagMask = ~std::uint64_t{0xffffffff};

// It depends on the text alone, so a replay gets the same addresses. It is never 0, nor a part of
// an address in memory. A unit that joins the others (abi/join.h) does not count.
std::uint64_t address_tag(std::span<const Unit> units);

}  // namespace heddle::ptx
