// A sweep in the instruction set that is in force. sweep.cpp includes this once for each, in a
// namespace of its own, so that each has its own pocketfft.
#undef POCKETFFT_HDRONLY_H
#include <pocketfft_hdronly.h>

namespace pocket = pocketfft::detail;

template <class T, Int kLanes>
struct VectorOf {
  using Type [[gnu::vector_size(kLanes * sizeof(T))]] = T;
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

template <class T, Int kLanes>
class Sweeper {
  using Vector = typename VectorOf<T, kLanes>::Type;
  using Pair = pocket::cmplx<Vector>;
  using Kind = Sweep::Kind;
  static constexpr Int kBytes = sizeof(T);
  static constexpr auto kEachLane = std::make_index_sequence<kLanes>();

 public:
  static void run(const Sweep& sweep, abi::Crew& crew) {
    const Sweeper self(sweep);
    const Int groups = sweep.lines() / self.row_ * self.groups_in_row_;
    split(
        crew, groups, sweep.cost(), [&](Int first, Int count) { self.run_groups(first, count); },
        4);
  }

 private:
  // Those of one group. The lanes that are left over repeat the last line, and are not stored.
  struct Lines {
    std::byte *in[kLanes], *out[kLanes];
    Int count, first_in_row;
  };

  // The turn of element k in line j + lane is the product of all[j k] and lanes[k].
  struct Turns {
    Turns(Int length, Int lines) : all(length * lines), lanes(length) {
      for (Int k = 0; k < length; ++k) {
        for (Int lane = 0; lane < kLanes; ++lane) {
          const pocket::cmplx<T> root = all[k * lane % (length * lines)];
          reinterpret_cast<T*>(&lanes[k].r)[lane] = root.r;
          reinterpret_cast<T*>(&lanes[k].i)[lane] = root.i;
        }
      }
    }

    pocket::sincos_2pibyn<T> all;
    pocket::arr<Pair> lanes;
  };

  explicit Sweeper(const Sweep& sweep) : sweep_(sweep) {
    // Lines that lie side by side move as whole vectors, unless a group takes them from two rows.
    const bool lie_side_by_side = sweep.in.steps[2] < sweep.in.step && sweep.counts[2] >= kLanes;
    row_ = sweep.turns || lie_side_by_side ? sweep.counts[2] : sweep.lines();
    groups_in_row_ = (row_ + kLanes - 1) / kLanes;
    if (sweep.kind == Kind::from_real || sweep.kind == Kind::to_real)
      real_plan_ = recent<pocket::pocketfft_r<T>>(sweep.length);
    else
      plan_ = recent<pocket::pocketfft_c<T>>(sweep.length);
    if (sweep.turns) turns_ = recent<Turns>(sweep.length, sweep.counts[2]);
  }

  Lines lines_of(Int group) const {
    Lines lines;
    lines.first_in_row = group % groups_in_row_ * kLanes;
    lines.count = std::min(kLanes, row_ - lines.first_in_row);
    const Int first = (group / groups_in_row_ * row_) + lines.first_in_row;
    const Int* const counts = sweep_.counts;
    Int at[] = {first / counts[2] / counts[1], first / counts[2] % counts[1], first % counts[2]};
    for (Int lane = 0; lane < kLanes; ++lane) {
      lines.in[lane] = line_at(sweep_.in, at);
      lines.out[lane] = line_at(sweep_.out, at);
      if (lane + 1 >= lines.count) continue;
      for (int axis = 2; ++at[axis] == counts[axis]; --axis) at[axis] = 0;
    }
    return lines;
  }

  [[gnu::noinline]] void run_groups(Int first, Int count) const {
    const Int n = sweep_.length, half = (n / 2) + 1;
    pocket::arr<Vector> memory(plan_ ? 2 * n : n + 2);
    Vector* const values = memory.data();
    for (Int group = first; group < first + count; ++group) {
      const Lines lines = lines_of(group);
      // pocketfft's real spectrum lacks the imaginary parts that are always 0: the first, and with
      // an even length the last. So it starts one number late.
      if (sweep_.kind == Kind::from_real) {
        move<true, 1>(values + 1, n, lines);
        real_plan_->exec(values + 1, T{1}, true);
        values[0] = values[1];
        values[1] = values[n + 1] = Vector{};
        move<false, 2>(values, half, lines);
      } else if (sweep_.kind == Kind::to_real) {
        move<true, 2>(values, half, lines);
        values[1] = values[0];
        real_plan_->exec(values + 1, T{1}, false);
        move<false, 1>(values + 1, n, lines);
      } else {
        const bool is_forward = sweep_.kind == Kind::forward;
        auto* const pairs = reinterpret_cast<Pair*>(values);
        move<true, 2>(values, n, lines);
        plan_->exec(pairs, T{1}, is_forward);
        if (turns_ && is_forward) turn<true>(pairs, lines.first_in_row);
        if (turns_ && !is_forward) turn<false>(pairs, lines.first_in_row);
        move<false, 2>(values, n, lines);
      }
    }
  }

  template <bool kIsForward>
  void turn(Pair* pairs, Int first_line) const {
    for (Int k = 1; k < sweep_.length; ++k)
      pairs[k] = pairs[k].template special_mul<kIsForward>(
          turns_->lanes[k].template special_mul<false>(turns_->all[k * first_line]));
  }

  template <bool kLoads, class Value>
  [[gnu::always_inline]] static void transfer(Value& own, std::byte* data) {
    if constexpr (kLoads)
      std::memcpy(&own, data, sizeof own);
    else
      std::memcpy(data, &own, sizeof own);
  }

  // Loads or stores `count` elements of each line, of kParts numbers each.
  template <bool kLoads, Int kParts>
  void move(Vector* values, Int count, const Lines& lines) const {
    std::byte* const* const starts = kLoads ? lines.in : lines.out;
    const Int step = (kLoads ? sweep_.in : sweep_.out).step, lanes = kLoads ? kLanes : lines.count;
    if constexpr (kLanes > 1) {
      if (step == kParts * kBytes && count * kParts >= kLanes)
        return move_along<kLoads>(values, count * kParts, starts, lanes);
      Int lane = 1;
      while (lane < kLanes && starts[lane] == starts[lane - 1] + (kParts * kBytes)) ++lane;
      if (lane == kLanes) return move_across<kLoads, kParts>(values, count, starts[0], step);
    }
    T* const numbers = reinterpret_cast<T*>(values);
    for (Int i = 0; i < count; ++i)
      for (Int lane = 0; lane < lanes; ++lane)
        for (Int part = 0; part < kParts; ++part)
          transfer<kLoads>(numbers[(((i * kParts) + part) * kLanes) + lane],
                           starts[lane] + (i * step) + (part * kBytes));
  }

  // Lines without gaps, as squares that are transposed. The last may overlap the one before.
  template <bool kLoads>
  static void move_along(Vector* values, Int count, std::byte* const* starts, Int lanes) {
    for (Int next = 0; next < count; next += kLanes) {
      const Int first = std::min(next, count - kLanes);
      Vector rows[kLanes];
#pragma GCC unroll 16
      for (Int i = 0; i < kLanes; ++i)
        transfer<true>(rows[i], kLoads ? starts[i] + (first * kBytes)
                                       : reinterpret_cast<std::byte*>(values + first + i));
      transpose(rows);
#pragma GCC unroll 16
      for (Int i = 0; i < kLanes; ++i) {
        if (kLoads)
          values[first + i] = rows[i];
        else if (i < lanes)
          transfer<false>(rows[i], starts[i] + (first * kBytes));
      }
    }
  }

  // Lines that lie side by side. The processor does not foresee steps as long as theirs.
  template <bool kLoads, Int kParts>
  static void move_across(Vector* values, Int count, std::byte* data, Int step) {
    constexpr Int kAhead = 16;
    for (Int i = 0; i < count; ++i, data += step, values += kParts) {
      for (Int part = 0; part <= kParts; ++part)
        __builtin_prefetch(data + (kAhead * step) + (part * kLanes * kBytes) - (part / kParts),
                           kLoads ? 0 : 1, 2);
      if constexpr (kParts == 1) {
        transfer<kLoads>(*values, data);
      } else {
        Vector low, high;
        if constexpr (!kLoads) zip(values[0], values[1], low, high, kEachLane);
        transfer<kLoads>(low, data);
        transfer<kLoads>(high, data + sizeof low);
        if constexpr (kLoads) unzip(low, high, values[0], values[1], kEachLane);
      }
    }
  }

  template <std::size_t... kLane>
  [[gnu::always_inline]] static void zip(const Vector& a, const Vector& b, Vector& low,
                                         Vector& high, std::index_sequence<kLane...>) {
    low = __builtin_shufflevector(a, b, (kLane / 2) + (kLane % 2 * kLanes)...);
    high = __builtin_shufflevector(a, b, ((kLane + kLanes) / 2) + (kLane % 2 * kLanes)...);
  }

  template <std::size_t... kLane>
  [[gnu::always_inline]] static void unzip(const Vector& low, const Vector& high, Vector& even,
                                           Vector& odd, std::index_sequence<kLane...>) {
    even = __builtin_shufflevector(low, high, (2 * kLane)...);
    odd = __builtin_shufflevector(low, high, ((2 * kLane) + 1)...);
  }

  // As many perfect shuffles as a lane's number has bits.
  [[gnu::always_inline]] static void transpose(Vector (&rows)[kLanes]) {
#pragma GCC unroll 4
    for (Int width = 1; width < kLanes; width *= 2) {
      Vector next[kLanes];
#pragma GCC unroll 8
      for (Int i = 0; i < kLanes / 2; ++i)
        zip(rows[i], rows[i + (kLanes / 2)], next[2 * i], next[(2 * i) + 1], kEachLane);
#pragma GCC unroll 16
      for (Int i = 0; i < kLanes; ++i) rows[i] = next[i];
    }
  }

  const Sweep& sweep_;
  Int row_, groups_in_row_;  // no group has lines of two rows
  std::shared_ptr<const pocket::pocketfft_c<T>> plan_;
  std::shared_ptr<const pocket::pocketfft_r<T>> real_plan_;
  std::shared_ptr<const Turns> turns_;
};

void run_in_vectors(const Sweep& sweep, abi::Crew& crew) {
  if (sweep.real == Type::f32) return Sweeper<float, kVectorBytes / 4>::run(sweep, crew);
  Sweeper<double, kVectorBytes / 8>::run(sweep, crew);
}
