// MinGW's fma rounds more than once, and it has no roundeven. These take their place in the link.
#include "base/os/windows/device/arithmetic.h"

#include <xmmintrin.h>

#include <bit>
#include <cmath>
#include <cstdint>

#include "base/os/libc.h"

namespace heddle::os {
namespace {

// The product is exact in the wider type. Rounding twice in one direction does no harm. To nearest
// it does none if an inexact sum is first moved to the neighbour whose last bit is odd.
template <class Wide, class Bits, class Float>
Float fuse(Float a, Float b, Float c) {
  const Wide product = Wide{a} * b;
  const Wide sum = product + c;
  auto bits = std::bit_cast<Bits>(sum);
  if (_MM_GET_ROUNDING_MODE() == _MM_ROUND_NEAREST && bits % 2 == 0) {
    const Wide part = sum - product;
    const Wide lost = (product - (sum - part)) + (c - part);  // NaN unless the sum is finite
    if (lost > 0 || lost < 0) bits = (lost > 0) == (sum > 0) ? bits + 1 : bits - 1;
  }
  return static_cast<Float>(std::bit_cast<Wide>(bits));
}

}  // namespace

double fuse_in_software(double a, double b, double c) {
  return fuse<__float128, __uint128_t>(a, b, c);
}
float fuse_in_software(float a, float b, float c) { return fuse<double, std::uint64_t>(a, b, c); }

}  // namespace heddle::os

extern "C" double fma(double a, double b, double c) {
  if (!__builtin_cpu_supports("fma")) return heddle::os::fuse_in_software(a, b, c);
  asm("vfmadd231sd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

extern "C" float fmaf(float a, float b, float c) {
  if (!__builtin_cpu_supports("fma")) return heddle::os::fuse_in_software(a, b, c);
  asm("vfmadd231ss %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

// Only kernels call these, and they round to nearest.
extern "C" double roundeven(double value) {
  constexpr double kWhole = 0x1p52;  // from here on, there are no fractions
  const double size = std::fabs(value);
  return size < kWhole ? std::copysign((size + kWhole) - kWhole, value) : value;
}

extern "C" float roundevenf(float value) { return static_cast<float>(roundeven(value)); }
