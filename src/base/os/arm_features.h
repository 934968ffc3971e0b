#pragma once

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace heddle::os {

// What an Arm processor has beyond Armv8.0. All false on any other.
struct ArmFeatures {
  bool atomics = false;       // LSE
  bool atomic_pairs = false;  // LSE2: an aligned move of 16 bytes is atomic
};

inline ArmFeatures arm_features() {
#if defined(__aarch64__)
  const unsigned long bits = getauxval(AT_HWCAP);
  return {(bits & HWCAP_ATOMICS) != 0, (bits & HWCAP_USCAT) != 0};
#else
  return {};
#endif
}

}  // namespace heddle::os
