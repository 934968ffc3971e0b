#include "math/sweep.h"

// pocketfft is included inside namespaces, and for wider instruction sets. So all that it includes
// in turn must come first.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "exec/helpers/vectors.h"
#include "math/elements.h"

#define POCKETFFT_NO_MULTITHREADING
#define POCKETFFT_CACHE_SIZE 0

namespace heddle::math {
namespace {

// Making a plan takes as long as several transforms, so the latest few of each type are kept.
// pocketfft's own cache would be destroyed before a program's exit handlers have run.
template <class Plan, class... Sizes>
std::shared_ptr<const Plan> recent(Sizes... sizes) {
  struct Entry {
    std::array<Int, sizeof...(Sizes)> key;
    std::shared_ptr<const Plan> plan;
  };
  static std::mutex mutex;
  static auto& entries = *new std::array<Entry, 8>{};
  static std::size_t next = 0;
  const std::array key{sizes...};
  std::unique_lock lock(mutex);
  for (const Entry& entry : entries)
    if (entry.key == key) return entry.plan;
  lock.unlock();
  auto plan = std::make_shared<const Plan>(sizes...);
  lock.lock();
  entries[next++ % entries.size()] = {key, plan};
  return plan;
}

std::byte* line_at(const Sweep::Side& side, const Int (&at)[3]) {
  return side.data + (at[0] * side.steps[0]) + (at[1] * side.steps[1]) + (at[2] * side.steps[2]);
}

#define HEDDLE_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define HEDDLE_BEGIN_TARGET(features) \
  HEDDLE_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define HEDDLE_END_TARGET HEDDLE_PRAGMA(clang attribute pop)
#else
#define HEDDLE_BEGIN_TARGET(features) \
  HEDDLE_PRAGMA(GCC push_options) HEDDLE_PRAGMA(GCC target(features))
#define HEDDLE_END_TARGET HEDDLE_PRAGMA(GCC pop_options)
#endif

// NOLINTBEGIN(readability-duplicate-include)
namespace portable {
constexpr Int kVectorBytes = 16;
#include "math/sweep.inc"
}  // namespace portable

#if defined(__x86_64__)
HEDDLE_BEGIN_TARGET("avx2")
namespace avx2 {
constexpr Int kVectorBytes = 32;
#include "math/sweep.inc"
}  // namespace avx2
HEDDLE_END_TARGET

HEDDLE_BEGIN_TARGET("avx512f,avx512dq,avx512vl")
namespace avx512 {
constexpr Int kVectorBytes = 64;
#include "math/sweep.inc"
}  // namespace avx512
HEDDLE_END_TARGET

using exec::widest;
#endif
// NOLINTEND(readability-duplicate-include)

template <class T>
void untangle_as(Int length, bool inverse, const std::byte* from, std::byte* to, abi::Crew& crew) {
  using Number = std::complex<T>;
  const auto* const in = reinterpret_cast<const Number*>(from);
  auto* const out = reinterpret_cast<Number*>(to);
  const Int half = length / 2;
  if (inverse) {
    out[0] = {in[0].real() + in[half].real(), in[0].real() - in[half].real()};
  } else {
    out[half] = in[0].real() - in[0].imag();
    out[0] = in[0].real() + in[0].imag();
  }
  const auto roots = recent<portable::pocket::sincos_2pibyn<T>>(length);
  const T scale = inverse ? 1 : 0.5;
  split(crew, half / 2, 8 * static_cast<double>(length), [&](Int first, Int count) {
    for (Int k = first + 1; k <= first + count; ++k) {
      const auto root = (*roots)[k];
      const Number a = in[k], b = std::conj(in[half - k]), even = a + b;
      const Number odd = (a - b) * Number(-root.i, inverse ? root.r : -root.r);
      out[k] = (even + odd) * scale;
      out[half - k] = std::conj(even - odd) * scale;
    }
  });
}

}  // namespace

void run(const Sweep& sweep, abi::Crew& crew) {
  static const auto in_vectors = HEDDLE_WIDEST(run_in_vectors);
  // Few lines would leave most lanes or most threads idle, and vectors of long ones would take
  // gigabytes. The bits come out the same.
  constexpr Int kLongestInVectors = Int{1} << 18;
  if (sweep.turns ||
      (sweep.lines() > 2 * threads_for(crew, sweep.cost()) && sweep.length <= kLongestInVectors))
    return in_vectors(sweep, crew);
  if (sweep.real == Type::f32) return portable::Sweeper<float, 1>::run(sweep, crew);
  portable::Sweeper<double, 1>::run(sweep, crew);
}

void untangle(Type real, Int length, bool inverse, const std::byte* from, std::byte* to,
              abi::Crew& crew) {
  (real == Type::f32 ? untangle_as<float> : untangle_as<double>)(length, inverse, from, to, crew);
}

}  // namespace heddle::math
