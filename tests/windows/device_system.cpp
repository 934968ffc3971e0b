// Tries the parts of the device that are written for Windows. They need no LLVM.
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdio>
#include <random>

#include "base/os/guard.h"
#include "base/os/libc.h"
#include "base/os/memory.h"
#include "base/os/windows/device/arithmetic.h"

namespace {

using namespace heddle;

constexpr std::size_t kGuardBytes = 1 << 20;

// Each call takes more than a page.
int descend(int depth) {
  volatile char frame[10'000];
  frame[0] = 1;
  return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}

void try_stack() {
  const os::Reservation memory = std::move(*os::Reservation::make(4 * kGuardBytes));
  std::byte* const top = *os::commit_stack(memory, kGuardBytes, 1216);
  const auto report = [&](void (*body)(void*)) {
    const auto [kind, address] = os::run_guarded(top, body, nullptr);
    constexpr const char* kNames[] = {"returned", "abandoned", "address", "instruction"};
    const bool overflowed = address - reinterpret_cast<std::uintptr_t>(memory.data()) < kGuardBytes;
    std::printf("%s %d\n", overflowed ? "overflowed" : kNames[static_cast<int>(kind)],
                overflowed ? 0 : static_cast<int>(address));
  };
  for (int round = 0; round < 2; ++round) {
    report([](void*) { std::printf("%d ", descend(200)); });
    report([](void*) { std::printf("%d ", descend(1000)); });
  }
  report([](void* null) { static_cast<volatile char*>(null)[24] = 1; });
  report([](void*) { __builtin_trap(); });
  report([](void*) {
    try {
      throw std::bad_alloc();
    } catch (const std::bad_alloc&) {
      os::abandon_guarded();
    }
  });
}

// Few bits are set, so that many sums lie at or next to a tie. Some exponents are extreme.
template <class Float, class Bits>
Float operand(std::mt19937_64& random) {
  constexpr int kDigits = std::numeric_limits<Float>::digits;
  Float value = 1;
  for (int i = 0; i < 2; ++i) value += std::ldexp(Float{1}, -static_cast<int>(random() % kDigits));
  value = std::ldexp(random() % 2 != 0 ? value : -value,
                     static_cast<int>(random() % (4ULL * kDigits)) - (2 * kDigits));
  const Float rare[] = {0, INFINITY, std::bit_cast<Float>(static_cast<Bits>(random())),
                        value * std::numeric_limits<Float>::min()};
  return random() % 8 == 0 ? rare[random() % 4] : value;
}

// The processor's own instruction gives the expected value.
template <class Float, class Bits>
int count_wrong_sums() {
  std::mt19937_64 random(1);
  int wrong = 0;
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST}) {
    std::fesetround(mode);
    for (int i = 0; i < 50'000; ++i) {
      const auto a = operand<Float, Bits>(random), b = operand<Float, Bits>(random);
      const auto c = operand<Float, Bits>(random);
      const Float is = os::fuse_in_software(a, b, c), expected = std::fma(a, b, c);
      wrong += std::isnan(expected) ? !std::isnan(is)
                                    : std::bit_cast<Bits>(is) != std::bit_cast<Bits>(expected);
    }
  }
  return wrong;
}

}  // namespace

int main() {
  try_stack();
  for (const volatile double value : {0.5, 1.5, 2.5, -0.25, -3.5, 0x1p52 + 1})
    std::printf("%.0f ", roundeven(value));
  if (__builtin_cpu_supports("fma"))
    std::printf("\nwrong %d %d", count_wrong_sums<float, std::uint32_t>(),
                count_wrong_sums<double, std::uint64_t>());
  std::puts("");
}
