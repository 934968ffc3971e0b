// Instructions that involve other threads.
#include <bit>

#include "semantics/kernels.h"

namespace heddle::test {
namespace {

using fmt::format;

std::uint32_t scrambled(unsigned t) { return (t + 3) * 2654435761U; }

TEST(Warp, ShufflesFollowTheIsaPseudocode) {
  const std::string modes[] = {"up", "down", "bfly", "idx"};
  for (unsigned mode = 0; mode < 4; ++mode) {
    const auto shuffled = [&](unsigned t, unsigned b, unsigned c) -> std::uint32_t {
      const int lane = t % 32, amount = b & 31, segment = (c >> 8) & 31;
      const int max_lane = (lane & segment) | (c & 31 & ~segment);
      const int sources[] = {lane - amount, lane + amount, lane ^ amount,
                             (lane & segment) | (amount & ~segment)};
      const bool is_valid = mode == 0 ? sources[0] >= max_lane : sources[mode] <= max_lane;
      return is_valid ? t - lane + sources[mode] : 64 + t;
    };
    // Constant operands, for widths of 32 and 8, then operands that differ in each lane.
    const unsigned clamp = mode == 0 ? 0 : 31;
    const auto step = [&](const std::string& b, const std::string& c) {
      return format(
          "shfl.sync.{}.b32 %r2|%p0, %tx, {}, {}, -1; @!%p0 add.u32 %r2, %r2, 64; mad.lo.u32 %v, "
          "%v, 256, %r2;",
          modes[mode], b, c);
    };
    expect_threads(
        kernel("ld.u32 %r0, [%in]; shr.u32 %r1, %r0, 8;" + step("3", format("{}", clamp)) +
               step("42", format("{}", 0x1800 | clamp)) + step("%r0", "%r1")),
        64,
        [&](unsigned t) {
          return shuffled(t, 3, clamp) << 16 | shuffled(t, 42, 0x1800 | clamp) << 8 |
                 shuffled(t, scrambled(t), scrambled(t) >> 8);
        },
        scrambled);
  }
}

// Odd and even lanes form two groups, and the second warp has only 20 threads.
TEST(Warp, VotesMatchesAndReductionsSeeOnlyTheirMembers) {
  constexpr unsigned kThreads = 52;
  const auto value = [](unsigned t) { return t >= 32 && t % 2 == 0 ? 5 : scrambled(t % 6); };
  using Fold =
      std::uint32_t (*)(std::uint32_t total, std::uint32_t other, std::uint32_t own, unsigned lane);
  const std::tuple<const char*, std::uint32_t, Fold> kRows[] = {
      {"vote.sync.ballot.b32 %v, !%p0, %r1;", 0,
       [](auto t, auto x, auto, auto lane) { return t | (~x >> 31) << lane; }},
      {"vote.sync.all.pred %p1, !%p0, %r1; selp.b32 %v, 1, 0, %p1;", 1,
       [](auto t, auto x, auto, auto) { return t & ~x >> 31; }},
      {"vote.sync.any.pred %p1, %p0, %r1; selp.b32 %v, 1, 0, %p1;", 0,
       [](auto t, auto x, auto, auto) { return t | x >> 31; }},
      {"vote.sync.uni.pred %p1, %p0, %r1; selp.b32 %v, 1, 0, %p1;", 1,
       [](auto t, auto x, auto own, auto) { return t & ~(x ^ own) >> 31; }},
      {"match.any.sync.b32 %v, %r0, %r1;", 0,
       [](auto t, auto x, auto own, auto lane) { return t | (x == own ? 1U : 0U) << lane; }},
      {"mov.b64 %d1, {1, %r0}; match.any.sync.b64 %v, %d1, %r1;", 0,
       [](auto t, auto x, auto own, auto lane) { return t | (x == own ? 1U : 0U) << lane; }},
      {"match.all.sync.b32 %r2|%p1, %r0, %r1; selp.b32 %v, 1, %r2, %p1;", 1,
       [](auto t, auto x, auto own, auto) { return x == own ? t : 0; }},
      {"redux.sync.add.u32 %v, %r0, %r1;", 0, [](auto t, auto x, auto, auto) { return t + x; }},
      {"redux.sync.min.u32 %v, %r0, %r1;", ~0U,
       [](auto t, auto x, auto, auto) { return std::min(t, x); }},
      {"redux.sync.max.u32 %v, %r0, %r1;", 0,
       [](auto t, auto x, auto, auto) { return std::max(t, x); }},
      {"redux.sync.min.s32 %v, %r0, %r1;", 0x7fffffff,
       [](auto t, auto x, auto, auto) { return int(x) < int(t) ? x : t; }},
      {"redux.sync.max.s32 %v, %r0, %r1;", 0x80000000,
       [](auto t, auto x, auto, auto) { return int(x) > int(t) ? x : t; }},
      {"redux.sync.and.b32 %v, %r0, %r1;", ~0U, [](auto t, auto x, auto, auto) { return t & x; }},
      {"redux.sync.or.b32 %v, %r0, %r1;", 0, [](auto t, auto x, auto, auto) { return t | x; }},
      {"redux.sync.xor.b32 %v, %r0, %r1;", 0, [](auto t, auto x, auto, auto) { return t ^ x; }},
  };
  for (const auto& row : kRows) {
    expect_threads(
        kernel(format("ld.u32 %r0, [%in]; setp.lt.s32 %p0, %r0, 0; and.b32 %r1, %tx, 1; shl.b32 "
                      "%r1, 0x55555555, %r1; {}",
                      std::get<0>(row))),
        kThreads,
        [&](unsigned t) {
          std::uint32_t total = std::get<1>(row);
          for (unsigned other = t & 33; other < std::min(kThreads, (t | 31) + 1); other += 2)
            total = std::get<2>(row)(total, value(other), value(t), other % 32);
          return total;
        },
        value);
  }
}

// The lanes of thread t's warp for which `holds`.
std::uint32_t lanes_where(unsigned t, const std::function<bool(unsigned)>& holds) {
  std::uint32_t lanes = 0;
  for (unsigned lane = 0; lane < 32; ++lane) lanes |= holds((t & ~31U) + lane) ? 1U << lane : 0;
  return lanes;
}

TEST(Warp, ActiveLanesAreThoseOnTheSamePath) {
  // Two arms, and after them the forms without .sync.
  expect_threads(kernel(R"(ld.u32 %r0, [%in]; rem.u32 %r1, %r0, 3; setp.eq.u32 %p0, %r1, 0;
    @%p0 bra other; activemask.b32 %r2; bra after; other: vote.ballot.b32 %r2, %p0;
    after: vote.ballot.b32 %r3, !%p0; shfl.bfly.b32 %r4, %r2, 1, 31;
    mad.lo.u32 %v, %r2, 5, %r3; mad.lo.u32 %v, %v, 5, %r4;)"),
                 64, [](unsigned t) {
                   const auto arm = [](unsigned own) {
                     return lanes_where(own,
                                        [&](unsigned u) { return (u % 3 == 0) == (own % 3 == 0); });
                   };
                   const auto most = lanes_where(t, [](unsigned u) { return u % 3 != 0; });
                   return (arm(t) * 5 + most) * 5 + arm(t ^ 1);
                 });
  // Thread t makes 1 + t % 4 rounds. Those that skip the end of one must not run into the next.
  expect_threads(kernel(R"(ld.u32 %r0, [%in]; and.b32 %r1, %r0, 3; mov.u32 %r2, 0;
    round: activemask.b32 %r3; mad.lo.u32 %v, %v, 5, %r3;
    add.u32 %r4, %r0, %r2; rem.u32 %r4, %r4, 3; setp.ne.u32 %p0, %r4, 0; @%p0 bra next;
    activemask.b32 %r3; add.u32 %v, %v, %r3;
    next: add.u32 %r2, %r2, 1; setp.le.u32 %p1, %r2, %r1; @%p1 bra round;
    activemask.b32 %r3; xor.b32 %v, %v, %r3;)"),
                 64, [](unsigned t) {
                   std::uint32_t v = 0;
                   for (unsigned i = 0; i <= t % 4; ++i) {
                     const auto stays = [&](unsigned u) { return i <= u % 4; };
                     const auto enters = [&](unsigned u) { return stays(u) && (u + i) % 3 == 0; };
                     v = v * 5 + lanes_where(t, stays) + (enters(t) ? lanes_where(t, enters) : 0);
                   }
                   return ~v;
                 });
  // Thread t recurses t % 4 deep, and reads the mask on its way back from each level.
  expect_threads(kernel("ld.u32 %r0, [%in]; and.b32 %r0, %r0, 3; call (%v), f, (%r0);", R"(
    .func (.reg .b32 sum) f(.reg .b32 n) { .reg .pred p; .reg .b32 m;
      mov.u32 sum, 0; setp.eq.u32 p, n, 0; @p bra back; sub.u32 m, n, 1; call (sum), f, (m);
      back: activemask.b32 m; mad.lo.u32 sum, sum, 5, m; })"),
                 64, [](unsigned t) {
                   std::uint32_t v = 0;
                   for (unsigned level = t % 4 + 1; level-- > 0;)
                     v = v * 5 + lanes_where(t, [&](unsigned u) { return u % 4 >= level; });
                   return v;
                 });
}

TEST(Warp, ALockHolderThatAsksForTheActiveLanesIsAlone) {
  expect_threads(kernel(R"(again: activemask.b32 %r1; atom.cas.b32 %r0, [lock], 0, %r1;
    setp.ne.u32 %p0, %r0, 0; @%p0 bra again;
    activemask.b32 %v; atom.exch.b32 %r0, [lock], 0;)",
                        ".global .b32 lock;"),
                 32, [](unsigned t) { return 1U << t; });
}

// The lock parts the lanes of each warp.
TEST(Warp, LanesAreInStepAgainAfterAContendedLock) {
  const std::string lock = R"(setp.eq.u32 %p1, %tx, 0; @%p1 bra release;
    again: atom.cas.b32 %r0, [lock], %tx, 0; setp.ne.u32 %p0, %r0, %tx; @%p0 bra again;
    release: add.u32 %r0, %tx, 1; atom.exch.b32 %r0, [lock], %r0;)";
  const std::string variables = ".global .b32 lock; .shared .b32 sums[64];";
  expect_threads(kernel(lock + "bar.sync 0; activemask.b32 %v;", variables), 64,
                 [](unsigned) { return ~0U; });
  // The reduction that code from before Volta does through volatile memory.
  expect_threads(kernel(lock + R"(mov.u32 %r1, sums; mad.lo.u32 %r2, %tx, 4, %r1;
    st.shared.u32 [%r2], %tx; bar.sync 0; setp.ge.u32 %p0, %tx, 32; @%p0 bra after; mov.u32 %r3, 128;
    halve: add.u32 %r4, %r2, %r3; ld.volatile.shared.u32 %r4, [%r4]; ld.volatile.shared.u32 %r5, [%r2];
    add.u32 %r5, %r5, %r4; st.volatile.shared.u32 [%r2], %r5;
    shr.u32 %r3, %r3, 1; setp.ge.u32 %p0, %r3, 4; @%p0 bra halve;
    after: bar.sync 0; ld.shared.u32 %v, [sums];)",
                        variables),
                 64, [](unsigned) { return 63 * 64 / 2; });
}

TEST(Warp, SpecialRegisters) {
  expect_threads(
      kernel("mov.u32 %r0, %laneid; mov.u32 %r1, %warpid; mov.v4.u32 {%r2, %r3, _, _}, %ntid;"
             "mad.lo.u32 %v, %r1, 100, %r0; mad.lo.u32 %v, %r2, 1000, %v; add.u32 %v, %v, %r3;"),
      70, [](unsigned t) { return 70001 + t / 32 * 100 + t % 32; });
  const std::pair<const char*, bool (*)(unsigned, unsigned)> kMasks[] = {
      {"eq", [](unsigned a, unsigned b) { return a == b; }},
      {"lt", [](unsigned a, unsigned b) { return a < b; }},
      {"le", [](unsigned a, unsigned b) { return a <= b; }},
      {"gt", [](unsigned a, unsigned b) { return a > b; }},
      {"ge", [](unsigned a, unsigned b) { return a >= b; }}};
  for (const auto& mask : kMasks)
    expect_threads(kernel(format("mov.u32 %v, %lanemask_{};", mask.first)), 40, [&](unsigned t) {
      std::uint32_t bits = 0;
      for (unsigned lane = 0; lane < 32; ++lane)
        bits |= (mask.second(lane, t % 32) ? 1U : 0U) << lane;
      return bits;
    });
  expect_threads(kernel("mov.u64 %d1, %clock64; $again: mov.u64 %d2, %clock64; setp.eq.u64 %p0, "
                        "%d1, %d2; @%p0 bra $again;"
                        "set.gt.u32.u64 %v, %d2, %d1;"),
                 32, [](unsigned) { return ~0U; });
}

TEST(Warp, AnOperationWaitsForALateLane) {
  expect_threads(
      kernel(R"(setp.ne.u32 %p0, %tx, 0; @%p0 bra $meet; ld.u32 %r1, [%in];
    $count: add.u32 %v, %v, 1; setp.lt.u32 %p1, %v, %r1; @%p1 bra $count;
    $meet: shfl.sync.idx.b32 %v, %v, 0, 31, -1;)"),
      32, [](unsigned) { return 100000; }, [](unsigned) { return 100000; });
}

TEST(Warp, OtherLanesMayHoldAnUndefinedValue) {
  expect_threads(
      kernel(
          "setp.eq.u32 %p0, %tx, 0; @%p0 ld.u32 %r9, [%in]; shfl.sync.idx.b32 %v, %r9, 0, 31, -1;"),
      32, [](unsigned) { return 7; }, [](unsigned) { return 7; });
}

TEST(Warp, OneLaneCanWaitForAnother) {
  expect_threads(kernel(R"(setp.ne.u32 %p0, %tx, 0; @%p0 bra $other;
    $spin: atom.global.add.u32 %v, [flag], 0; setp.eq.u32 %p1, %v, 0; @%p1 bra $spin; bra done;
    $other: setp.eq.u32 %p0, %tx, 1; @%p0 atom.global.exch.b32 _, [flag], 9;)",
                        ".global .u32 flag;"),
                 32, [](unsigned t) { return t == 0 ? 9 : 0; });
}

TEST(Barrier, ExitedThreadsDoNotHoldItUp) {
  expect_threads(kernel(R"(.shared .u32 s[32]; setp.ge.u32 %p0, %tx, 32; @%p0 ret;
    st.shared.u32 s[%tx], %tx; bar.sync 0; mov.u32 %r0, 0;
    $sum: ld.shared.u32 %r1, s[%r0]; add.u32 %v, %v, %r1; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 32; @%p0 bra $sum;)"),
                 64, [](unsigned t) { return t < 32 ? 496 : 0; });
}

TEST(Barrier, OrdersGlobalMemoryEvenInsideAFunction) {
  for (const char* wait : {"bar.sync 0;", "call wait;"})
    expect_threads(
        kernel(
            format("st.global.u32 g[%tx], %tx; {} sub.u32 %r0, 63, %tx; ld.global.u32 %v, g[%r0];",
                   wait),
            ".global .u32 g[64]; .func wait() { barrier.sync 1; }"),
        64, [](unsigned t) { return 63 - t; });
}

TEST(Barrier, Reduces) {
  expect_threads(
      kernel(R"(setp.lt.u32 %p0, %tx, 37; setp.lt.u32 %p3, %tx, 99; bar.red.popc.u32 %v, 1, !%p0;
    bar.red.and.pred %p1, 0, %p0; @%p1 add.u32 %v, %v, 100; bar.red.and.pred %p1, 0, %p3; @%p1 add.u32 %v, %v, 200;
    barrier.red.or.pred %p1, 0, 96, %p0; @%p1 add.u32 %v, %v, 400; bar.red.or.pred %p1, 0, !%p3; @%p1 add.u32 %v, %v, 800;)"),
      96, [](unsigned) { return 659; });
}

TEST(Barrier, ANamedOneJoinsAProducerAndAConsumer) {
  expect_threads(kernel(R"(.shared .u32 s[96]; setp.ge.u32 %p0, %tx, 64; @%p0 bra $produce;
    setp.ge.u32 %p0, %tx, 32; @%p0 bra done;
    bar.sync 3, 64; ld.shared.u32 %v, s[%tx + 64]; bra done;
    $produce: st.shared.u32 s[%tx], %tx; bar.arrive 3, 64;)"),
                 96, [](unsigned t) { return t < 32 ? t + 64 : 0; });
}

TEST(Barrier, InMemoryItGoesThroughPhases) {
  // In each of three rounds every thread adds one, and then sees what all have added.
  for (const char* test : {"mbarrier.test_wait.shared.b64 %p0, [bar], %d1;",
                           "and.b32 %r3, %r0, 1; mbarrier.test_wait.parity.b64 %p0, [bar], %r3;"})
    expect_threads(kernel(format(R"(.shared .b64 bar; .shared .u32 sums[3]; setp.eq.u32 %p0, %tx, 0;
      setp.lt.u32 %p1, %tx, 3; @%p1 st.shared.u32 sums[%tx], 0; @%p0 mbarrier.init.shared.b64 [bar], 128; bar.sync 0; mov.u32 %r0, 0;
      $round: red.shared.add.u32 sums[%r0], 1; cp.async.mbarrier.arrive.shared.b64 [bar];
      cp.async.mbarrier.arrive.noinc.shared.b64 [bar]; mbarrier.arrive.shared.b64 %d1, [bar];
      $wait: {} @!%p0 bra $wait;
      ld.shared.u32 %r1, sums[%r0]; add.u32 %v, %v, %r1; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 3; @%p0 bra $round;)",
                                 test)),
                   64, [](unsigned) { return 192; });
  expect_threads(kernel(R"(.shared .b64 bar; mbarrier.init.shared.b64 [bar], 5;
    mbarrier.arrive_drop.noComplete.shared.b64 %d1, [bar], 4; mbarrier.pending_count.b64 %r0, %d1; mbarrier.arrive.shared.b64 _, [bar];
    mbarrier.arrive.shared.b64 %d1, [bar]; mbarrier.test_wait.shared.b64 %p0, [bar], %d1; selp.b32 %v, %r0, 0, %p0;)"),
                 1, [](unsigned) { return 5; });
}

TEST(Atomic, EachOperationInEachSpace) {
  struct Row {
    const char* form;
    Bits before, operand, after;
  };
  constexpr Bits kMinusOne = ~Bits{0};
  const Row kRows[] = {{"add.u32", 0xffffffff, 2, 1},
                       {"add.u64", 0xffffffff, 2, 0x100000001},
                       {"min.u32", 5, 0xffffffff, 5},
                       {"min.s32", 5, 0xffffffff, 0xffffffff},
                       {"max.u32", 5, 0xffffffff, 0xffffffff},
                       {"max.s32", 5, 0xffffffff, 5},
                       {"min.s64", 5, kMinusOne, kMinusOne},
                       {"max.u64", 5, kMinusOne, kMinusOne},
                       {"and.b32", 12, 10, 8},
                       {"or.b64", 12, 10, 14},
                       {"xor.b32", 12, 10, 6},
                       {"exch.b64", 1, kMinusOne, kMinusOne},
                       {"inc.u32", 4, 5, 5},
                       {"inc.u32", 5, 5, 0},
                       {"inc.u32", 9, 5, 0},
                       {"dec.u32", 5, 5, 4},
                       {"dec.u32", 0, 5, 5},
                       {"dec.u32", 9, 5, 5},
                       {"cas.b16", 7, 7, 99},
                       {"cas.b32", 7, 8, 7},
                       {"cas.b64", kMinusOne, kMinusOne, 99},
                       {"add.f32", kF32.encode(1.5), kF32.encode(2), kF32.encode(3.5)},
                       {"add.f64", 1, 2, 3},
                       {"add.noftz.f16", 1, 2, 3},
                       {"add.noftz.f16", kF16.encode(2048), kF16.encode(3), kF16.encode(2052)},
                       {"add.noftz.f16x2", 0x7bff3c00, 0x7bffbc00, 0x7c000000},
                       {"add.noftz.bf16", 1, 2, 3},
                       {"add.noftz.bf16", kBf16.encode(256), kBf16.encode(3), kBf16.encode(260)},
                       {"add.noftz.bf16", kBf16.encode(256), kBf16.encode(1), kBf16.encode(256)},
                       {"add.noftz.bf16x2", 0x7f7f3f80, 0x7f7fbf80, 0x7f800000}};
  for (const auto& [space, modifier] :
       {std::pair("global", ".global.acq_rel.sys"), {"shared", ".shared.cta"}, {"shared", ""}}) {
    // Each row sets a bit of %v if it goes wrong.
    std::string body =
        format("mov.u64 %d1, cell; {} cvta.shared.u64 %d1, %d1;\n", *modifier == 0 ? "" : "//");
    for (const Row& row : kRows) {
      const std::string_view form = row.form;
      const int bits = form.ends_with("64") ? 64 : (form.ends_with("16") ? 16 : 32);
      body += format(
          "{{ .reg .b{0} %x, %y; mov.b{0} %x, {1}; st.{2}.u64 [cell], {3}; atom{4}.{5} %y, [%d1], "
          "%x{6}; setp.ne.b{0} %p0, %y, {3};"
          "ld.{2}.u64 %d2, [cell]; setp.ne.or.u64 %p0, %d2, {7}, %p0; @%p0 or.b32 %v, %v, {8}; "
          "}}\n",
          bits, row.operand, space, row.before, modifier, form,
          form.starts_with("cas") ? ", 99" : "", row.after, 1U << (&row - kRows));
    }
    expect_threads(kernel(body, format(".{} .u64 cell;", space)), 1, [](unsigned) { return 0; });
  }
  // Subnormals are flushed in global memory alone.
  expect_threads(
      kernel(
          R"(.shared .f32 s; st.shared.u32 [s], 1; red.shared.add.f32 [s], 0f00000001; ld.shared.u32 %r0, [s];
    red.global.add.f32 [g], 0f00000001; ld.global.u32 %r1, [g]; mad.lo.u32 %v, %r1, 10, %r0;)",
          ".global .u32 g = 1;"),
      1, [](unsigned) { return 2; });
  expect_threads(
      kernel(R"(.shared .f32 s; st.shared.u32 [s], 1; bar.sync 0; setp.eq.u32 %p0, %tx, 0;
    cvta.shared.u64 %d1, s; selp.b64 %d1, %d1, %out, %p0; st.u32 [%out], 1;
    red.add.f32 [%d1], 0f00000001; ld.u32 %v, [%d1];)"),
      2, [](unsigned t) { return t == 0 ? 2 : 0; });
  expect_threads(kernel("mov.b32 %r0, 0x40003c00; red.global.add.noftz.f16x2 [g], %r0; bar.sync 0; "
                        "ld.global.u32 %v, [g];",
                        ".global .u32 g;"),
                 64, [](unsigned) { return kF16.encode(128) << 16 | kF16.encode(64); });
}

}  // namespace
}  // namespace heddle::test
