// The processor's registers, numbered as Linux's perf events number them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/architecture.h"
#include "base/result.h"

namespace heddle::profile {

struct Register {
  std::string name;
  unsigned index;  // its bit in a mask
  unsigned words;  // of 64 bits, each with a bit of its own

  std::uint64_t mask() const { return ((std::uint64_t{1} << words) - 1) << index; }
};
std::span<const Register> all_registers();
std::vector<std::string> register_names(std::uint64_t mask);

inline constexpr unsigned kSp = kIsArm ? 31 : 7, kIp = kIsArm ? 32 : 8;
inline constexpr std::uint64_t kXmmMask = kIsArm ? 0 : ~std::uint64_t{0} << 32;

// What unwinding may need: the general registers and IP.
std::uint64_t unwinding_mask(bool is_32_bit_kernel);

// `text` is names, numeric masks or "all", separated by commas. Fails, with the reason, on what no
// kernel of that kind can sample. "all" leaves those out, and XMM too unless `all_has_xmm`.
Result<std::uint64_t> parse_registers(std::string_view text, bool is_32_bit_kernel,
                                      bool all_has_xmm);

// One set of registers in a sample.
struct RegisterSet {
  unsigned abi = 0;         // 32 or 64; 0 if the thread had no such state
  std::uint64_t known = 0;  // a mask
  std::array<std::uint64_t, 64> words{};

  std::optional<std::uint64_t> word(unsigned index) const {
    return ((known >> index) & 1) != 0 ? std::optional(words[index]) : std::nullopt;
  }
  // For each register of the mask: its value in hexadecimal, "unknown", or nothing if the ABI has
  // no such register.
  std::vector<std::string> describe(std::uint64_t mask) const;
  // In DWARF's order for the ABI.
  std::array<std::optional<std::uint64_t>, 32> for_dwarf() const;
};

}  // namespace heddle::profile
