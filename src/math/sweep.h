// Many Fourier transforms of one length, on pocketfft. Each lane of a vector holds one of them.
#pragma once

#include "abi/routine.h"
#include "math/records.h"

namespace heddle::math {

struct Sweep {
  enum class Kind : std::uint8_t { forward, inverse, from_real, to_real };

  // In bytes: `step` from one element of a line to the next, and `steps` between lines.
  struct Side {
    std::byte* data;
    Int step;
    Int steps[3];
  };

  Kind kind;
  Type real;  // f32 or f64
  Int length;
  Int counts[3];
  Side in, out;  // if they overlap, a line's output may cover only its own input
  // Whether element k of the last axis's line j is then turned by j k / (length counts[2]) of a
  // circle, in the transform's direction.
  bool turns = false;

  Int lines() const { return counts[0] * counts[1] * counts[2]; }
  // In the unit of threads_for().
  double cost() const { return 16 * static_cast<double>(lines() * length); }
};

void run(const Sweep& sweep, abi::Crew& crew);

// An even number of reals can be transformed as half as many complex numbers. This makes the
// `length` / 2 + 1 elements of their spectrum from that result, or with `inverse` goes back.
void untangle(Type real, Int length, bool inverse, const std::byte* from, std::byte* to,
              abi::Crew& crew);

}  // namespace heddle::math
