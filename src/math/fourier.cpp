// Transforms along one axis at a time. Each axis is a sweep, or two for each of its long lines.
#include <algorithm>
#include <array>
#include <cmath>

#include "math/elements.h"
#include "math/routines.h"
#include "math/sweep.h"

namespace heddle::math {
namespace {

using Array = Fourier::Array;
using Sizes = std::array<Int, 4>;

// Lines with at least so many complex numbers are cut up: those too few to fill vectors, those
// whose vectors would not fit the cache, and, at a higher price, those with gaps.
constexpr Int kLongIfFew = 1024, kLongIfWhole = 4096, kLongWithGaps = Int{1} << 17;
constexpr Int kFewLines = 4, kLeastFactor = 16;

// The two-step method of Cooley and Tukey, with a line as a matrix. Its columns fill the vectors.
class LongLines {
 public:
  explicit LongLines(const Sweep& sweep) : sweep_(sweep), bytes_(2 * bytes_of(sweep.real)) {
    const bool from_real = sweep.kind == Sweep::Kind::from_real;
    const bool to_real = sweep.kind == Sweep::Kind::to_real;
    bool are_whole = sweep.in.step == (from_real ? bytes_ / 2 : bytes_) &&
                     sweep.out.step == (to_real ? bytes_ / 2 : bytes_);
    if (from_real || to_real) {
      are_whole &= sweep.length % 2 == 0;
      reals_ = are_whole ? Reals::paired : Reals::widened;
    }
    length_ = reals_ == Reals::paired ? sweep.length / 2 : sweep.length;
    if (length_ < (sweep.lines() < kFewLines ? kLongIfFew
                   : are_whole               ? kLongIfWhole
                                             : kLongWithGaps))
      return;
    rows_ = static_cast<Int>(std::sqrt(static_cast<double>(length_)));
    while (length_ % rows_ != 0) --rows_;
  }

  bool pays() const { return rows_ >= kLeastFactor; }

  void run(abi::Crew& crew) const {
    const auto run_some = [&](Int first, Int count) {
      const bool needs_spare = reals_ == Reals::widened || sweep_.in.data == sweep_.out.data ||
                               sweep_.kind == Sweep::Kind::to_real;
      const Temporary spare(complex_of(sweep_.real), needs_spare ? length_ : 0,
                            reals_ == Reals::widened ? 2 : 1);
      for (Int line = first; line < first + count; ++line)
        run_line(start_of(sweep_.in, line), start_of(sweep_.out, line), spare.data, crew);
    };
    // A thread that has whole lines keeps them in its cache. Otherwise all share each line.
    const Int lines = sweep_.lines(), threads = crew.count();
    if (lines % threads != 0 && lines < 8 * threads) return run_some(0, lines);
    split(crew, lines, sweep_.cost(), run_some, lines % (4 * threads) == 0 ? 4 : 1);
  }

 private:
  // How real numbers become complex ones: two to each, or else with an imaginary part of 0.
  enum class Reals : std::uint8_t { none, paired, widened };

  struct Place {
    std::byte* data;
    Int step;
  };

  Place start_of(const Sweep::Side& side, Int line) const {
    std::byte* data = side.data;
    for (int axis = 2; axis >= 0; line /= sweep_.counts[axis--])
      data += line % sweep_.counts[axis] * side.steps[axis];
    return {data, reals_ == Reals::paired ? bytes_ : side.step};
  }

  void run_line(Place in, Place out, std::byte* spare, abi::Crew& crew) const {
    if (reals_ == Reals::widened && sweep_.real == Type::f32)
      return run_widened<float>(in, out, spare, crew);
    if (reals_ == Reals::widened) return run_widened<double>(in, out, spare, crew);
    if (sweep_.kind == Sweep::Kind::to_real) {
      untangle(sweep_.real, sweep_.length, true, in.data, spare, crew);
      return run_steps(Sweep::Kind::inverse, {spare, bytes_}, out, out, crew);
    }
    run_steps(reals_ == Reals::paired ? Sweep::Kind::forward : sweep_.kind, in,
              in.data == out.data ? Place{spare, bytes_} : out, out, crew);
    if (reals_ == Reals::paired)
      untangle(sweep_.real, sweep_.length, false, out.data, out.data, crew);
  }

  template <class T>
  void run_widened(Place in, Place out, std::byte* spare, abi::Crew& crew) const {
    const bool to_real = sweep_.kind == Sweep::Kind::to_real;
    const auto line = [&](Place place, bool is_real) {
      const Type type = is_real ? sweep_.real : complex_of(sweep_.real);
      return Line{place.data, place.step / bytes_of(type), type};
    };
    const Int half = (length_ / 2) + 1;
    auto *const before = reinterpret_cast<std::complex<T>*>(spare), *const after = before + length_;
    read(line(in, !to_real), to_real ? half : length_, before);
    if (to_real) {
      before[0].imag(0);
      if (length_ % 2 == 0) before[length_ / 2].imag(0);
      for (Int i = half; i < length_; ++i) before[i] = std::conj(before[length_ - i]);
    }
    const Place result{reinterpret_cast<std::byte*>(after), bytes_};
    run_steps(to_real ? Sweep::Kind::inverse : Sweep::Kind::forward, {spare, bytes_}, result,
              result, crew);
    write(after, to_real ? length_ : half, line(out, to_real));
  }

  // The first step transposes, so `between` may be `out` but not `in`.
  void run_steps(Sweep::Kind kind, Place in, Place between, Place out, abi::Crew& crew) const {
    const Int columns = length_ / rows_;
    const auto side = [](Place place, Int step, Int between_lines) {
      return Sweep::Side{place.data, step * place.step, {0, 0, between_lines * place.step}};
    };
    math::run(Sweep{.kind = kind,
                    .real = sweep_.real,
                    .length = rows_,
                    .counts = {1, 1, columns},
                    .in = side(in, columns, 1),
                    .out = side(between, 1, rows_),
                    .turns = true},
              crew);
    math::run(Sweep{.kind = kind,
                    .real = sweep_.real,
                    .length = columns,
                    .counts = {1, 1, rows_},
                    .in = side(between, rows_, 1),
                    .out = side(out, rows_, 1)},
              crew);
  }

  const Sweep& sweep_;
  const Int bytes_;  // of a complex number
  Reals reals_ = Reals::none;
  Int length_, rows_ = 1;  // of the complex line
};

Sweep sweep_along(int axis, const Sizes& sizes, const Array& in, const Array& out, bool backwards) {
  using enum Sweep::Kind;
  Sweep sweep{.kind = !is_complex(in.type)    ? from_real
                      : !is_complex(out.type) ? to_real
                      : backwards             ? inverse
                                              : forward,
              .real = real_of(in.type),
              .length = sizes[axis],
              .counts = {1, 1, 1},
              .in = {in.data, in.steps[axis] * bytes_of(in.type)},
              .out = {out.data, out.steps[axis] * bytes_of(out.type)}};
  for (int other = 3, place = 2; other >= 0; --other) {
    if (other == axis || sizes[other] == 1) continue;
    sweep.counts[place] = sizes[other];
    sweep.in.steps[place] = in.steps[other] * bytes_of(in.type);
    sweep.out.steps[place--] = out.steps[other] * bytes_of(out.type);
  }
  return sweep;
}

// Whether, in place, a line's output covers no other line's input.
bool keeps_lines_apart(const Fourier& call) {
  const Int in = bytes_of(call.in.type), out = bytes_of(call.out.type);
  for (int axis = 0; axis < 3; ++axis)
    if (call.sizes[axis] > 1 && call.in.steps[axis] * in != call.out.steps[axis] * out)
      return false;
  return call.in.steps[3] == call.out.steps[3] && (in == out || call.in.steps[3] == 1);
}

}  // namespace

void run(const Fourier& call, abi::Crew& crew) {
  const Sizes whole{call.sizes[0], call.sizes[1], call.sizes[2], call.sizes[3]};
  const bool to_real = !is_complex(call.out.type);
  Sizes half = whole;
  if (to_real || !is_complex(call.in.type)) half[3] = (whole[3] / 2) + 1;

  const Int bytes = bytes_of(call.out.type), *const steps = call.out.steps;
  const Sizes& written = to_real ? whole : half;
  Int span = 1;
  for (int axis = 0; axis < 4; ++axis) span += (written[axis] - 1) * steps[axis];
  crew.writes(call.out.data, span * bytes, 1, 0);

  // The input of a transform to real numbers is left as it was.
  const bool has_planes = whole[1] * whole[2] > 1;
  const bool is_tangled = call.in.data == call.out.data && !keeps_lines_apart(call);
  const bool needs_copy = is_tangled || (to_real && has_planes);
  const Temporary memory(complex_of(call.in.type),
                         needs_copy ? half[0] * half[1] * half[2] * half[3] : 0, 1);
  const Array copy{
      memory.data, {half[1] * half[2] * half[3], half[2] * half[3], half[3], 1}, memory.type};

  const Array* from = &call.in;
  const auto pass = [&](int axis, const Sizes& sizes, const Array& to) {
    const Sweep sweep = sweep_along(axis, sizes, *std::exchange(from, &to), to, call.inverse != 0);
    if (const LongLines lines(sweep); lines.pays()) return lines.run(crew);
    run(sweep, crew);
  };
  if (!to_real) pass(3, whole, is_tangled ? copy : call.out);
  // A pass along an axis of length 1 only copies.
  if (whole[2] > 1 || is_tangled) pass(2, half, to_real ? copy : call.out);
  if (whole[1] > 1) pass(1, half, to_real ? copy : call.out);
  if (to_real) pass(3, whole, call.out);
}

}  // namespace heddle::math
