#include "ptx/address_tag.h"

#include "abi/join.h"

namespace heddle::ptx {

std::uint64_t address_tag(std::span<const Unit> units) {
  std::uint64_t digest = 0;
  for (const Unit& unit : units)
    if (!unit.text.starts_with(abi::kJoinMark))
      digest = (digest * 31) + std::hash<std::string>()(unit.text);
  return ((digest >> 2) | (std::uint64_t{1} << 62)) & kAddressTagMask;
}

}  // namespace heddle::ptx
