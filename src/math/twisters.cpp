#include "math/twisters.h"

#include <algorithm>
#include <array>
#include <vector>

#include "math/elements.h"

namespace heddle::math {
namespace twisters {
namespace {

using Word = std::uint32_t;

Word next_seed(Word last, Word index) { return (1812433253U * (last ^ (last >> 30))) + index; }

// Saito and Matsumoto's MTGP, of period 2^11213 - 1. A processor needs only one sequence. Its
// parameters are the first of those that the authors publish, in mtgp32dc-param-11213.c.
struct Mtgp {
  static constexpr int kWords = 351, kMiddle = 88, kLeftShift = 19, kRightShift = 5;
  static constexpr Word kMask = 0xfff80000;
  static constexpr Word kRecursion[] = {0xaba4d62c, 0xbb076f87, 0x22000000, 0x000095ba};
  static constexpr Word kTempering[] = {0x06100000, 0x25d80000, 0x282c0000, 0x3302de00};

  // The products of a matrix with each vector of four bits.
  static constexpr std::array<Word, 16> products(const Word (&rows)[4]) {
    std::array<Word, 16> all{};
    for (int bits = 0; bits < 16; ++bits)
      for (int row = 0; row < 4; ++row) all[bits] ^= (bits >> row & 1) != 0 ? rows[row] : 0;
    return all;
  }

  void seed(std::uint64_t seed) {
    const Word hidden = kRecursion[2] ^ (kRecursion[3] << 16), folded = hidden + (hidden >> 16);
    std::fill_n(words, kWords, ((folded + (folded >> 8)) & 0xff) * 0x01010101U);
    words[0] = static_cast<Word>(seed ^ (seed >> 32)) + 1;
    words[1] = hidden;
    for (int i = 1; i < kWords; ++i) words[i] ^= next_seed(words[i - 1], i);
  }

  void draw(std::span<Word> out) {
    static constexpr auto kSteps = products(kRecursion), kTempers = products(kTempering);
    std::vector<Word> x(words, words + kWords);
    x.resize(kWords + out.size());
    for (std::size_t k = 0; k < out.size(); ++k) {
      const Word joined = (x[k] & kMask) ^ x[k + 1];
      const Word y = joined ^ (joined << kLeftShift) ^ (x[k + kMiddle] >> kRightShift);
      x[k + kWords] = y ^ kSteps[y & 15];
      const Word t = x[k + kMiddle - 1] ^ (x[k + kMiddle - 1] >> 16);
      out[k] = x[k + kWords] ^ kTempers[(t ^ (t >> 8)) & 15];
    }
    std::copy(x.end() - kWords, x.end(), words);
  }

  Word words[kWords];
};

// Matsumoto and Nishimura's MT19937.
constexpr int kLength = 624, kMiddle = 397, kDegree = 19937;
constexpr Word kMatrix = 0x9908b0df;
using Block = std::array<Word, kLength>;
using Polynomial = std::vector<std::uint8_t>;  // a byte for each coefficient

// Adds words to a sequence, after the block at `x`.
void extend(Word* x, int count) {
  for (int k = 0; k < count; ++k) {
    const Word y = (x[k] & 0x80000000) | (x[k + 1] & 0x7fffffff);
    x[k + kLength] = x[k + kMiddle] ^ (y >> 1) ^ (-(y & 1) & kMatrix);
  }
}

void twist(Block& block) {
  Word x[2 * kLength];
  std::ranges::copy(block, x);
  extend(x, kLength);
  std::copy_n(x + kLength, kLength, block.begin());
}

Word temper(Word y) {
  y ^= y >> 11;
  y ^= (y << 7) & 0x9d2c5680;
  y ^= (y << 15) & 0xefc60000;
  return y ^ (y >> 18);
}

template <class T>
void add(T* __restrict sum, const T* __restrict term, int count) {
  for (int i = 0; i < count; ++i) sum[i] ^= term[i];
}

// The exponents of the characteristic polynomial, without the highest, by the authors' formula.
std::vector<int> characteristic_terms() {
  Polynomial product{1};
  for (int bit = 0; bit < 32; ++bit) {
    const int lower = bit < 31 ? 1 : 0, size = static_cast<int>(product.size());
    Polynomial next(size + kLength - lower);
    for (const int shift : {kLength, kMiddle}) add(&next[shift - lower], product.data(), size);
    next[0] ^= kMatrix >> bit & 1;
    product = std::move(next);
  }
  std::vector<int> terms;
  for (int i = 0; i < kDegree; ++i)
    if (product[i] != 0) terms.push_back(i);
  return terms;
}

// Squares it so many times, modulo the characteristic polynomial.
Polynomial squared(Polynomial power, int times) {
  const std::vector<int> terms = characteristic_terms();
  const int gap = kDegree - terms.back();
  for (; times > 0; --times) {
    Polynomial square(2 * kDegree);
    for (std::size_t i = 0; i < power.size(); ++i) square[2 * i] = power[i];
    for (int end = 2 * kDegree; end > kDegree; end -= gap) {
      const int start = std::max(end - gap, kDegree);
      for (const int term : terms)
        add(&square[start - kDegree + term], &square[start], end - start);
    }
    square.resize(kDegree);
    power = std::move(square);
  }
  return power;
}

// Applies a polynomial of the step to a block: Horner's rule, eight coefficients at a time.
class Jumper {
 public:
  explicit Jumper(const Polynomial& jump) : digits_((kDegree + 7) / 8), multiples_(256) {
    for (int i = 0; i < kDegree; ++i) digits_[i / 8] |= jump[i] << (i % 8);
    x_.resize(kLength + (8 * digits_.size()));
  }

  void apply(const Block& from, Block& to) {
    Word* x = x_.data();
    std::ranges::copy(from, x);
    extend(x, 8);
    for (int bit = 0; bit < 8; ++bit)
      for (int low = 0; low < 1 << bit; ++low)
        add((multiples_[(1 << bit) + low] = multiples_[low]).data(), x + bit, kLength);
    std::fill_n(x, kLength, 0);
    for (auto digit = digits_.rbegin(); digit != digits_.rend(); ++digit) {
      extend(x, 8);
      add(x += 8, multiples_[*digit].data(), kLength);
    }
    std::copy_n(x, kLength, to.begin());
  }

 private:
  std::vector<std::uint8_t> digits_;
  std::vector<Block> multiples_;
  std::vector<Word> x_;
};

// As NVIDIA's does, it takes eight words in turn from each of 8,192 sequences, which are 2^2048
// steps apart. Jumps are slow, so a group of sequences is made only when its first turn comes.
struct Mt {
  static constexpr Int kSequences = 8192, kGroup = 64, kTurn = 8, kRound = kSequences * kTurn;
  static constexpr Int kAll = kSequences * kLength;

  // Which word of its block a sequence gives, for each round and place in the turn. These are the
  // places at which NVIDIA's generator gives the standard sequence.
  static constexpr std::array<int, kLength> order() {
    std::array<int, kLength> all{0, 113, 170, 283, 340, 397, 510, 567};
    int next = kTurn;
    for (const int run : {1, 57, 114, 171, 227, 284, 341, 398, 454, 511, 568})
      for (int round = 0; round < 7; ++round)
        for (int place = 0; place < kTurn; ++place) all[next++] = run + round + (7 * place);
    return all;
  }

  void seed(std::uint64_t seed) {
    Block& first = blocks[0];
    first[0] = static_cast<Word>(seed);
    for (int i = 1; i < kLength; ++i) first[i] = next_seed(first[i - 1], i);
    twist(first);
    taken = groups = 0;
  }

  void make_groups(Int wanted, abi::Crew& crew) {
    if (wanted <= groups) return;
    static const auto& kNextSequence = *new Polynomial(squared({0, 1}, 2048));
    static const auto& kNextGroup = *new Polynomial(squared(kNextSequence, 6));
    Jumper far(kNextGroup);
    for (Int group = std::max<Int>(groups, 1); group < wanted; ++group)
      far.apply(blocks[(group - 1) * kGroup], blocks[group * kGroup]);
    in_parallel(crew, wanted - groups, [&](Int index) {
      Jumper near(kNextSequence);
      Block* const group = blocks + ((groups + index) * kGroup);
      for (Int i = 1; i < kGroup; ++i) near.apply(group[i - 1], group[i]);
    });
    groups = wanted;
  }

  void draw(std::span<Word> out, abi::Crew& crew) {
    static constexpr auto kOrder = order();
    constexpr Int kGroupTurns = kGroup * kTurn;
    make_groups((std::min(taken + std::ssize(out), kRound) + kGroupTurns - 1) / kGroupTurns, crew);
    for (Word& word : out) {
      if (taken == kAll) {
        std::ranges::for_each(blocks, twist);
        taken = 0;
      }
      const Int place = (taken / kRound * kTurn) + (taken % kTurn);
      word = temper(blocks[taken++ % kRound / kTurn][kOrder[place]]);
    }
  }

  Int taken, groups;
  Block blocks[kSequences];
};

template <class Twister>
Twister& state_of(const Random& call) {
  return *reinterpret_cast<Twister*>(call.states);
}

static_assert(sizeof(Mtgp) <= Random{.engine = Random::Engine::mtgp}.state_bytes());
static_assert(sizeof(Mt) <= Random{.engine = Random::Engine::mt19937}.state_bytes());

}  // namespace
}  // namespace twisters

void seed_twister(const Random& call) {
  using namespace twisters;
  call.engine == Random::Engine::mtgp ? state_of<Mtgp>(call).seed(call.seed)
                                      : state_of<Mt>(call).seed(call.seed);
}

void draw_twister(const Random& call, abi::Crew& crew, std::span<std::uint32_t> words) {
  using namespace twisters;
  call.engine == Random::Engine::mtgp ? state_of<Mtgp>(call).draw(words)
                                      : state_of<Mt>(call).draw(words, crew);
}

}  // namespace heddle::math
