// cuRAND's generators. A pseudorandom one has many sequences, which take turns.
#include <algorithm>
#include <array>
#include <bit>
#include <boost/random/detail/sobol_table.hpp>
#include <numbers>
#include <vector>

#include "math/elements.h"
#include "math/routines.h"
#include "math/twisters.h"

namespace heddle::math {
namespace {

using Engine = Random::Engine;
using Law = Random::Law;
using Word = std::uint32_t;
using Wide = std::uint64_t;
using State = Random::State;

// A step of an engine is linear, so a jump is a power of a matrix.
template <class Map>
Map power(Map step, Wide exponent, int doublings = 0) {
  for (; doublings > 0; --doublings) step = step.after(step);
  Map result = Map::identity();
  for (; exponent != 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result = result.after(step);
    if (exponent > 1) step = step.after(step);
  }
  return result;
}

// Marsaglia's. The state is five words that shift, and a counter.
struct Xorwow {
  static constexpr Word kCounterStep = 362437;
  static constexpr int kSequenceBits = 67;

  static Word next(State& s) {
    const Word t = s[0] ^ (s[0] >> 2);
    s[0] = s[1], s[1] = s[2], s[2] = s[3], s[3] = s[4];
    s[4] ^= (s[4] << 4) ^ t ^ (t << 1);
    return s[4] + (s[5] += kCounterStep);
  }
  static void seed(State& s, Wide seed, Wide skipped) {
    const Word low = 1099087573U * (Word(seed) ^ 0xaad26b49),
               high = 2591861531U * (Word(seed >> 32) ^ 0xf7dcefdd);
    const State first{123456789 + low,  362436069 ^ low,
                      521288629 + high, 88675123 ^ high,
                      5783321 + low,    6615241 + low + high + (Word(skipped) * kCounterStep)};
    std::copy_n(first, 6, s);
  }

  static Xorwow identity() {
    Xorwow map{};
    for (int bit = 0; bit < 160; ++bit) map.images[bit][bit / 32] = Word{1} << (bit % 32);
    return map;
  }
  static Xorwow step() {
    Xorwow map = identity();
    for (State& image : map.images) next(image);
    return map;
  }
  void apply(State& s) const {
    State sum{};
    for (int word = 0; word < 5; ++word)
      for (Word bits = s[word]; bits != 0; bits &= bits - 1)
        for (int i = 0; i < 5; ++i) sum[i] ^= images[(32 * word) + std::countr_zero(bits)][i];
    std::copy_n(sum, 5, s);
  }
  Xorwow after(Xorwow first) const {
    for (State& image : first.images) apply(image);
    return first;
  }

  State images[160];  // of each bit
};

// L'Ecuyer's MRG32k3a. The state is the last three values of two recurrences.
struct Mrg {
  static constexpr Wide kModuli[] = {4294967087, 4294944443};
  static constexpr int kSequenceBits = 76;
  static constexpr double kToUnit = 2.3283065498378288e-10, kToBits = 1.000000048662;

  static Word next(State& s) {
    constexpr Wide kFirst = kModuli[0], kSecond = kModuli[1];
    const Word a = ((Wide{1403580} * s[1]) + (810728 * (kFirst - s[0]))) % kFirst;
    const Word b = ((Wide{527612} * s[5]) + (1370589 * (kSecond - s[3]))) % kSecond;
    s[0] = s[1], s[1] = s[2], s[2] = a, s[3] = s[4], s[4] = s[5], s[5] = b;
    return a > b ? a - b : a - b + Word{kFirst};
  }
  static void seed(State& s, Wide seed, Wide /*skipped*/) {
    const Wide halves[] = {Word(seed) ^ 0x55555555U, Word(seed >> 32) ^ 0xaaaaaaaaU};
    for (int i = 0; i < 6; ++i) s[i] = seed == 0 ? 12345 : 12345 * halves[i % 2] % kModuli[i / 3];
  }

  static Mrg identity() { return {{{1, 0, 0, 1, 0, 0}, {0, 1, 0, 0, 1, 0}, {0, 0, 1, 0, 0, 1}}}; }
  static Mrg step() {
    Mrg map = identity();
    for (State& image : map.images) next(image);
    return map;
  }
  void apply(State& s) const {
    State sum{};
    for (int i = 0; i < 6; ++i)
      for (int j = 0; j < 3; ++j)
        sum[i] = (sum[i] + (Wide{images[j][i]} * s[(i / 3 * 3) + j])) % kModuli[i / 3];
    std::copy_n(sum, 6, s);
  }
  Mrg after(Mrg first) const {
    for (State& image : first.images) apply(image);
    return first;
  }

  State images[3];
};

template <class Map>
void restart(const Random& call) {
  static const Map kNextSequence = power(Map::step(), 1, Map::kSequenceBits);
  const Wide rounds = call.position / call.sequences;
  State state;
  Map::seed(state, call.seed, rounds);
  power(Map::step(), rounds).apply(state);
  for (Int i = 0; i < call.sequences; ++i, kNextSequence.apply(state)) {
    std::copy_n(state, 6, call.states[i]);
    if (Wide(i) < call.position % call.sequences) Map::next(call.states[i]);
  }
}

// Philox 4x32-10, of Salmon and others.
void philox(Wide key, Wide counter, Word sequence, Word* out) {
  Word a = counter, b = counter >> 32, c = sequence, d = 0, low = key, high = key >> 32;
  for (int round = 0; round < 10; ++round, low += 0x9e3779b9, high += 0xbb67ae85) {
    const Wide first = Wide{0xd2511f53} * a, second = Wide{0xcd9e8d57} * c;
    a = Word(second >> 32) ^ b ^ low, b = second, c = Word(first >> 32) ^ d ^ high, d = first;
  }
  out[0] = a, out[1] = b, out[2] = c, out[3] = d;
}

// These exclude 0, and the first may round to 1.
float unit_float(Word bits) { return (static_cast<float>(bits) * 0x1p-32F) + 0x1p-33F; }
double unit_double(const Word* bits) {
  return (static_cast<double>(bits[0] ^ (Wide{bits[1]} << 21)) * 0x1p-53) + 0x1p-54;
}

// The x at which the normal distribution reaches p, which is at most a half.
double normal_quantile(double p) {
  const double t = std::sqrt(-2 * std::log(p));
  double x = ((2.30753 + (0.27061 * t)) / (1 + (t * (0.99229 + (0.04481 * t))))) - t;
  for (int i = 0; i < 3; ++i) {  // Halley's method
    const double excess = (std::erfc(-x / std::numbers::sqrt2) / 2) - p;
    const double u = excess * std::sqrt(2 * std::numbers::pi) * std::exp(x * x / 2);
    x -= u / (1 + (x * u / 2));
  }
  return x;
}

// Turns the engines' words into the call's numbers.
class Output {
 public:
  explicit Output(const Random& call) : call_(call), is_wide_(call.type == Type::f64) {
    if (call.law != Law::poisson) return;
    const double lambda = call.mean, reach = (10 * std::sqrt(lambda)) + 20;
    least_ = static_cast<Word>(std::max(0.0, lambda - reach));
    double weight = 1, sum = 0;
    for (Word k = least_; k <= lambda + reach; weight *= lambda / ++k)
      cumulative_.push_back(sum += weight);
    for (double& each : cumulative_) each /= sum;
  }

  int words_per_number() const { return is_wide_ && call_.engine != Engine::mrg ? 2 : 1; }

  // Makes one number, or two if the law is a normal one. Writes those that `wanted` has a bit for.
  void put(const Word* words, Int index, unsigned wanted = 3) const {
    const bool is_mrg = call_.engine == Engine::mrg;
    const auto unit = [&](int which) -> double {
      if (is_mrg) return words[which] * Mrg::kToUnit;
      return is_wide_ ? unit_double(words + (2 * which)) : unit_float(words[which]);
    };
    if (call_.law == Law::bits)
      return set<Word>(index, is_mrg ? Word(*words * Mrg::kToBits) : *words);
    if (call_.law == Law::uniform || call_.law == Law::poisson) return put_uniform(index, unit(0));
    is_wide_ ? put_pair<double>(unit(0), unit(1), index, wanted)
             : put_pair<float>(unit(0), unit(1), index, wanted);
  }

  // Makes one number from a fraction, by the inverse of the distribution.
  void put_quasi(Wide point, Int index) const {
    const bool is_long = call_.has_64_bits();
    if (call_.law == Law::bits) return is_long ? set(index, point) : set<Word>(index, point >> 32);
    const int bits = is_long && is_wide_ ? 53 : 32;
    const Wide top = point >> (64 - bits), all = (Wide{1} << bits) - 1;
    const double grain = bits == 53 ? 0x1p-53 : 0x1p-32;
    const auto middle = [&](Wide cell) {
      return (static_cast<double>(cell) * grain) + (grain / 2);
    };
    if (call_.law == Law::poisson || (call_.law == Law::uniform && call_.is_twister()))
      return put_uniform(index, middle(top));
    if (call_.law == Law::uniform)
      return put_uniform(index,
                         !is_wide_ ? unit_float(top) : middle(top) + (is_long ? 0 : grain / 2));
    const double x =
        top <= all / 2 ? normal_quantile(middle(top)) : -normal_quantile(middle(all - top));
    is_wide_ ? put_normal<double>(index, x) : put_normal<float>(index, static_cast<float>(x));
  }

 private:
  template <class T>
  void set(Int index, T value) const {
    reinterpret_cast<T*>(call_.output)[index] = value;
  }

  void put_uniform(Int index, double unit) const {
    if (call_.law == Law::poisson)
      return set<Word>(
          index, least_ + (std::ranges::lower_bound(cumulative_, std::min(unit, 1 - 0x1p-33)) -
                           cumulative_.begin()));
    is_wide_ ? set(index, unit) : set(index, static_cast<float>(unit));
  }

  template <class T>
  void put_normal(Int index, T standard) const {
    const T value = (standard * T(call_.deviation)) + T(call_.mean);
    set(index, call_.law == Law::log_normal ? std::exp(value) : value);
  }

  // Box and Muller's transform.
  template <class T>
  void put_pair(T u, T v, Int index, unsigned wanted) const {
    const T radius = std::sqrt(-2 * std::log(u)), angle = 2 * std::numbers::pi_v<T> * v;
    const T pair[] = {radius * std::sin(angle), radius * std::cos(angle)};
    for (const int i : {0, 1})
      if ((wanted >> i & 1) != 0) put_normal(index + i, pair[i]);
  }

  const Random& call_;
  const bool is_wide_;
  Word least_ = 0;
  std::vector<double> cumulative_;
};

// Calls body(turn, state) for each turn from 0 on. The first is that of sequence `first`.
template <class Body>
void take_turns(const Random& call, abi::Crew& crew, Wide first, Int turns, const Body& body) {
  split(crew, std::min(turns, call.sequences), 64 * static_cast<double>(turns),
        [&](Int start, Int count) {
          for (Int round = start; round < turns; round += call.sequences) {
            Int sequence = static_cast<Int>((first + start) % call.sequences);
            for (Int turn = round; turn < std::min(round + count, turns); ++turn) {
              body(turn, sequence);
              if (++sequence == call.sequences) sequence = 0;
            }
          }
        });
}

template <class Map>
void draw(const Random& call, abi::Crew& crew, const Output& output) {
  if (call.restarts != 0) restart<Map>(call);
  const int numbers = call.makes_pairs() ? 2 : 1, count = numbers * output.words_per_number();
  take_turns(call, crew, call.position, call.count / numbers, [&](Int turn, Int sequence) {
    Word words[4];
    for (int i = 0; i < count; ++i) words[i] = Map::next(call.states[sequence]);
    output.put(words, turn * numbers);
  });
}

// A turn has four numbers. A sequence moves on when the last of them has been taken.
void draw_philox(const Random& call, abi::Crew& crew, const Output& output) {
  const Wide first = call.position / 4;
  const Int skipped = static_cast<Int>(call.position % 4);
  const auto counter = [&](Int sequence) -> Wide& {
    return *reinterpret_cast<Wide*>(call.states[sequence]);
  };
  for (Int i = 0; call.restarts != 0 && i < call.sequences; ++i)
    counter(i) = (first / call.sequences) + (Wide(i) < first % call.sequences ? 1 : 0);
  const int blocks = output.words_per_number();
  const int numbers = call.law == Law::normal || call.law == Law::log_normal ? 2 : 1;
  take_turns(call, crew, first, (skipped + call.count + 3) / 4, [&](Int turn, Int sequence) {
    Word words[8];
    for (int i = 0; i < blocks; ++i)
      philox(call.seed, counter(sequence) + i, sequence, words + (4 * i));
    const auto is_wanted = [&](Int index) { return unsigned{index >= 0 && index < call.count}; };
    const Int start = (4 * turn) - skipped;
    for (int i = 0; i < 4; i += numbers)
      if (const unsigned wanted =
              is_wanted(start + i) | (numbers == 2 ? is_wanted(start + i + 1) << 1 : 0))
        output.put(words + (i * blocks), start + i, wanted);
    if (call.ends_turn != 0 || is_wanted(start + 3) != 0) counter(sequence) += blocks;
  });
}

// Each word gives one number.
void draw_twisted(const Random& call, abi::Crew& crew, const Output& output) {
  constexpr Int kMostWords = 1 << 18;
  if (call.restarts != 0) seed_twister(call);
  std::vector<Word> words;
  for (Int start = call.restarts != 0 ? -static_cast<Int>(call.position) : 0; start < call.count;
       start += std::ssize(words)) {
    words.resize(std::min(kMostWords, start < 0 ? -start : call.count - start));
    draw_twister(call, crew, words);
    if (start < 0) continue;
    split(crew, std::ssize(words), 16 * static_cast<double>(words.size()),
          [&](Int first, Int count) {
            for (Int i = first; i < first + count; ++i)
              output.put_quasi(Wide{words[i]} << 32, start + i);
          });
  }
}

// Joe and Kuo's direction numbers.
std::array<Wide, 64> directions_of(Int dimension) {
  using Table = boost::random::detail::qrng_tables::sobol;
  static_assert(Table::max_dimension >= Random::kMaxDimensions);
  const unsigned polynomial = dimension == 0 ? 0 : Table::polynomial(dimension - 1);
  const int degree = dimension == 0 ? 64 : static_cast<int>(std::bit_width(polynomial)) - 1;
  std::array<Wide, 64> v{};
  for (int i = 0; i < degree; ++i)
    v[i] = Wide(dimension == 0 ? 1 : Table::minit(dimension - 1, i)) << (63 - i);
  for (int i = degree; i < 64; ++i) {
    v[i] = v[i - degree] >> degree;
    for (int back = 1; back <= degree; ++back)
      if ((polynomial >> (degree - back) & 1) != 0) v[i] ^= v[i - back];
  }
  return v;
}

// Matousek's scrambling, with fixed random bits: each digit is added to some of the less
// significant ones. Gives the first point, which shifts them all.
Wide scramble(std::array<Wide, 64>& directions, Int dimension) {
  const auto bits = [&](int digit) {
    Word words[4];
    philox(0, digit, static_cast<Word>(dimension), words);
    return (Wide{words[0]} << 32) | words[1];
  };
  std::array<Wide, 64> mixed = directions;
  for (int digit = 1; digit < 64; ++digit) {
    const Wide lower = bits(digit) >> (64 - digit);
    for (int i = 0; i < 64; ++i) mixed[i] ^= -(directions[i] >> digit & 1) & lower;
  }
  directions = mixed;
  return bits(0);
}

// All the numbers of one dimension come before those of the next.
void draw_sobol(const Random& call, abi::Crew& crew, const Output& output) {
  const Int each = call.count / call.sequences, bits = call.has_64_bits() ? 64 : 32;
  const Wide mask = ~Wide{0} >> (64 - bits);
  split(crew, call.count, 64 * static_cast<double>(call.count), [&](Int first, Int count) {
    for (Int index = first; index < first + count;) {
      std::array<Wide, 64> v = directions_of(index / each);
      Wide number = call.position + (index % each), gray = 0;
      Wide point = call.is_scrambled() ? scramble(v, index / each) : 0;
      for (const Int end = std::min(first + count, (index / each + 1) * each); index < end;
           ++index, ++number) {
        const Wide next = (number & mask) ^ ((number & mask) >> 1);
        for (Wide changed = next ^ std::exchange(gray, next); changed != 0; changed &= changed - 1)
          point ^= v[std::countr_zero(changed)];
        if (call.law != Law::directions)
          output.put_quasi(point, index);
        else if (bits == 64)
          reinterpret_cast<Wide*>(call.output)[index] = v[number];
        else
          reinterpret_cast<Word*>(call.output)[index] = v[number] >> 32;
      }
    }
  });
}

}  // namespace

void run(const Random& call, abi::Crew& crew) {
  crew.writes(call.output, call.count * bytes_of(call.type), 1, 0);
  const Output output(call);
  if (call.is_quasi()) return draw_sobol(call, crew, output);
  if (call.is_twister()) return draw_twisted(call, crew, output);
  if (call.engine == Engine::philox) return draw_philox(call, crew, output);
  call.engine == Engine::mrg ? draw<Mrg>(call, crew, output) : draw<Xorwow>(call, crew, output);
}

}  // namespace heddle::math
