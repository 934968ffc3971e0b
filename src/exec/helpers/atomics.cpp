#include "exec/helpers/atomics.h"

#include <atomic>

#include "abi/mbarrier.h"
#include "exec/helpers/half.h"

namespace heddle::exec {
namespace {

using abi::Row;

template <class T>
T& aligned_at(abi::Block& block, std::uint64_t address) {
  if (address % sizeof(T) != 0)
    fault(block, Errc::misaligned_address, "used an atomic on a misaligned address");
  return *host_address<T>(address);
}

// An f32 has enough bits that rounding twice changes nothing.
std::uint16_t add_half(std::uint16_t a, std::uint16_t b, bool is_bfloat) {
  return is_bfloat ? to_bfloat(from_bfloat(a) + from_bfloat(b))
                   : to_half(from_half(a) + from_half(b));
}

template <class Word>
void add_halves(abi::Block& block, std::uint32_t lanes, bool is_bfloat, const Row* in, Row& out) {
  for_each_lane(lanes, [&](unsigned lane) {
    const std::atomic_ref<Word> word(aligned_at<Word>(block, in[0].u64[lane]));
    Word old = word.load(std::memory_order_relaxed);
    Word sum = 0;
    do {
      sum = 0;
      for (unsigned shift = 0; shift < 8 * sizeof(Word); shift += 16)
        sum |= Word{add_half(old >> shift, in[1].u32[lane] >> shift, is_bfloat)} << shift;
    } while (!word.compare_exchange_weak(old, sum));
    out.u32[lane] = old;
  });
}

}  // namespace

void atomic_add_f16(abi::Block& block, std::uint32_t lanes, std::uint64_t is_bfloat, const Row* in,
                    Row* out) {
  add_halves<std::uint16_t>(block, lanes, is_bfloat != 0, in, *out);
}

void atomic_add_f16x2(abi::Block& block, std::uint32_t lanes, std::uint64_t is_bfloat,
                      const Row* in, Row* out) {
  add_halves<std::uint32_t>(block, lanes, is_bfloat != 0, in, *out);
}

// One worker runs all the threads that can see shared memory, so this needs no atomic.
void mbarrier_arrive(abi::Block& block, std::uint32_t lanes, std::uint64_t drops, const Row* in,
                     Row* out) {
  constexpr std::uint32_t kPhase = abi::MemoryBarrier::kPhase;
  for_each_lane(lanes, [&](unsigned lane) {
    auto& barrier = aligned_at<abi::MemoryBarrier>(block, in[0].u64[lane]);
    const std::uint32_t count = in[1].u32[lane];
    if (count > (barrier.pending_and_phase & ~kPhase))
      fault(block, Errc::launch_failed, "arrived at an mbarrier more often than its count allows");
    out->u64[lane] = std::bit_cast<std::uint64_t>(barrier);
    if (drops != 0) barrier.expected -= count;
    barrier.pending_and_phase -= count;
    if ((barrier.pending_and_phase & ~kPhase) == 0)
      barrier.pending_and_phase ^= kPhase | barrier.expected;
  });
}

}  // namespace heddle::exec
