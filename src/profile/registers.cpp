#include "profile/registers.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace heddle::profile {
namespace {

constexpr std::uint64_t kGeneral = (std::uint64_t{2} << kIp) - 1;
constexpr std::uint64_t kReserved = kIsArm ? ~kGeneral : 0xff000000;
constexpr std::uint64_t kDataSegments = kIsArm ? 0 : 0xf000, kHighGeneral = kIsArm ? 0 : 0xff0000;
constexpr std::uint64_t kHighXmm = kXmmMask << 16;

Result<std::uint64_t> parse_word(std::string word) {
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const Register& each : all_registers())
    if (word == each.name ||
        (!kIsArm && each.index <= kIp + 1 && (word == 'r' + each.name || word == 'e' + each.name)))
      return each.mask();
  std::uint64_t mask = 0;
  const bool is_hex = word.starts_with("0x");
  const char* const end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data() + (is_hex ? 2 : 0), end, mask, 16);
  if (error == std::errc() && stop == end && (is_hex || word == "0")) return mask;
  return fail(Errc::invalid_value, "there is no register '{}'; `--regs list` has the names", word);
}

}  // namespace

std::span<const Register> all_registers() {
  static const std::vector<Register> kAll = [] {
    std::vector<Register> all;
    if (kIsArm) {
      for (unsigned n = 0; n < 30; ++n) all.push_back({fmt::format("x{}", n), n, 1});
      all.insert(all.end(), {{"lr", 30, 1}, {"sp", kSp, 1}, {"pc", kIp, 1}});
      return all;
    }
    for (const char* name : {"ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags", "cs",
                             "ss", "ds", "es", "fs", "gs"})
      all.push_back({name, static_cast<unsigned>(all.size()), 1});
    for (unsigned n = 8; n < 16; ++n) all.push_back({fmt::format("r{}", n), n + 8, 1});
    for (unsigned n = 0; n < 16; ++n) all.push_back({fmt::format("xmm{}", n), 32 + (2 * n), 2});
    return all;
  }();
  return kAll;
}

std::vector<std::string> register_names(std::uint64_t mask) {
  std::vector<std::string> names;
  for (const Register& each : all_registers())
    if ((mask & each.mask()) != 0) names.push_back(each.name);
  return names;
}

std::uint64_t unwinding_mask(bool is_32_bit_kernel) {
  return kGeneral | (is_32_bit_kernel ? 0 : kHighGeneral);
}

Result<std::uint64_t> parse_registers(std::string_view text, bool is_32_bit_kernel,
                                      bool all_has_xmm) {
  const std::uint64_t absent = is_32_bit_kernel ? kHighGeneral | kHighXmm : kDataSegments;
  std::uint64_t mask = 0;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(", "));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    if (word == "all") {
      mask |= ~(kReserved | absent | (all_has_xmm ? 0 : kXmmMask));
    } else if (!word.empty()) {
      HEDDLE_TRY(const std::uint64_t bits, parse_word(std::string(word)));
      mask |= bits;
    }
  }
  if (mask == 0)
    return fail(Errc::invalid_value, "the mask is empty; name a register, or leave the option out");
  if ((mask & kReserved) != 0)
    return fail(Errc::invalid_value, "the bits {:#x} are reserved; bits {} name no register",
                mask & kReserved, kIsArm ? "33 to 63" : "24 to 31");
  if ((mask & absent) != 0)
    return fail(Errc::invalid_value, "a {}-bit kernel cannot sample {}; leave out {}",
                is_32_bit_kernel ? 32 : 64, register_names(mask & absent)[0],
                is_32_bit_kernel ? "r8 to r15 and xmm8 to xmm15" : "ds, es, fs and gs");
  for (const Register& each : all_registers())
    if ((mask & each.mask()) != 0 && (mask & each.mask()) != each.mask())
      return fail(Errc::invalid_value, "the mask has half of {}; set both bits {} and {}",
                  each.name, each.index, each.index + 1);
  return mask;
}

std::vector<std::string> RegisterSet::describe(std::uint64_t mask) const {
  std::vector<std::string> values;
  for (const Register& each : all_registers()) {
    if ((mask & each.mask()) == 0) continue;
    const std::uint64_t low = words[each.index];
    if (abi == 32 && (each.mask() & (kHighGeneral | kHighXmm)) != 0)
      values.emplace_back();
    else if ((known & each.mask()) != each.mask())
      values.emplace_back("unknown");
    else if (each.words == 2)
      values.push_back(fmt::format("0x{:016x}{:016x}", words[each.index + 1], low));
    else
      values.push_back(fmt::format("{:#x}", low));
  }
  return values;
}

std::array<std::optional<std::uint64_t>, 32> RegisterSet::for_dwarf() const {
  static constexpr unsigned k32[] = {0, 2, 3, 1, 7, 6, 4, 5};
  static constexpr unsigned k64[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23};
  std::array<std::optional<std::uint64_t>, 32> values;
  if (kIsArm) {
    for (unsigned index = 0; index < values.size(); ++index) values[index] = word(index);
    return values;
  }
  std::ranges::transform(abi == 32 ? std::span<const unsigned>(k32) : k64, values.begin(),
                         [&](unsigned index) { return word(index); });
  return values;
}

}  // namespace heddle::profile
