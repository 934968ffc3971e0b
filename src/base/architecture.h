// The kind of processor that Heddle is built for: x86, or 64-bit Arm.
#pragma once

#include <cstdint>

namespace heddle {

#if defined(__aarch64__)
inline constexpr bool kIsArm = true;
#else
inline constexpr bool kIsArm = false;
#endif

inline constexpr std::uint16_t kElfMachine = kIsArm ? 183 : 62;  // EM_AARCH64, EM_X86_64

}  // namespace heddle
