// State spaces, calls and the stack.
#include <numeric>

#include "semantics/kernels.h"

namespace heddle::test {
namespace {

using fmt::format;

TEST(Memory, LoadsExtendByTheirType) {
  const auto input = [](unsigned t) { return 0x80ff7f80 + t; };
  expect_threads(
      kernel(
          "ld.global.s8 %r0, [%in]; ld.global.u8 %r1, [%in+2]; ld.global.s16 %d1, [%in+2]; mov.b64 "
          "{%r2, %r3}, %d1;"
          "ld.global.nc.v2.s8 {%h0, %h1}, [%in+2]; mov.b32 %r4, {%h0, %h1};"
          "add.u32 %v, %r0, %r1; add.u32 %v, %v, %r2; add.u32 %v, %v, %r3; add.u32 %v, %v, %r4;"),
      32, [](unsigned t) { return (t - 128) + 255 + 0xffff80ff - 1 + 0xff80ffff; }, input);
}

TEST(Memory, GenericAddressesReachEverySpace) {
  const char* before = R"(.const .u32 c[2] = {11, 12}; .global .u32 g = 21;
    .func (.param .b32 value) read(.param .b64 where) { .reg .b64 %a; .reg .b32 %x; .reg .pred %is;
      ld.param.b64 %a, [where]; ld.u32 %x, [%a];
      isspacep.const %is, %a; @%is add.u32 %x, %x, 100; isspacep.global %is, %a; @%is add.u32 %x, %x, 200;
      isspacep.shared %is, %a; @%is add.u32 %x, %x, 400; isspacep.local %is, %a; @%is add.u32 %x, %x, 800;
      st.param.b32 [value], %x; })";
  expect_threads(
      kernel(
          R"(.shared .u32 s; .local .u32 l; st.shared.u32 [s], 31; st.local.u32 [l], %tx; bar.sync 0;
    and.b32 %r0, %tx, 3; mov.u64 %d1, c; cvta.const.u64 %d1, %d1; add.u64 %d1, %d1, 4;
    setp.eq.u32 %p0, %r0, 1; @%p0 cvta.global.u64 %d1, g; setp.eq.u32 %p0, %r0, 2; @%p0 cvta.shared.u64 %d1, s;
    setp.eq.u32 %p0, %r0, 3; @%p0 cvta.local.u64 %d1, l; call (%v), read, (%d1);)",
          before),
      40, [](unsigned t) { return std::array{112U, 221U, 431U, 800 + t}[t % 4]; });
}

TEST(Memory, ShortPointersReachConstantsAndParameters) {
  expect_threads(
      kernel(
          "mov.u32 %r0, c; and.b32 %r1, %tx, 4; add.u32 %r0, %r0, %r1; ld.const.u32 %v, [%r0];"
          "mov.u32 %r0, out; ld.param.u64 %d1, [%r0+8]; ld.u32 %r1, [%d1+8]; add.u32 %v, %v, %r1;",
          ".const .u32 c[2] = {10, 20};"),
      32, [](unsigned t) { return (t & 4) != 0 ? 22 : 12; });
}

// Cooperative groups use it for tiles of several warps.
TEST(Memory, ReservedSharedMemoryOverlapsNoOther) {
  const std::string text = kernel(
      R"(.shared .u32 s[32]; mov.u32 %r0, %reserved_smem_offset_1; mad.lo.u32 %r0, %tx, 4, %r0;
    st.shared.u32 s[%tx], 1; st.shared.u32 [%r0], 10; st.shared.u32 dynamic[%tx], 100;
    ld.shared.u32 %r1, s[%tx]; ld.shared.u32 %r2, [%r0]; add.u32 %v, %r1, %r2;)",
      ".extern .shared .u32 dynamic[];");
  PtxModule module(text);
  module.dynamic_shared_bytes = 128;
  Words out(32);
  ASSERT_TRUE(succeeds(module.launch("k", {1}, {32}, out.data(), nullptr)));
  EXPECT_EQ(out, Words(32, 11));
}

TEST(Memory, PointerAttributesOnParametersChangeNothing) {
  expect_threads(R"(.version 8.7
    .target sm_80
    .address_size 64
    .visible .entry k(.param .u64 .ptr .global .align 1 out, .param .u64 .ptr .align 1 in) {
      .reg .b64 %a; ld.param.b64 %a, [out]; st.global.b32 [%a], 5; ret; })",
                 1, [](unsigned) { return 5; });
}

TEST(Memory, HintsOrdersAndFencesChangeNoValue) {
  expect_threads(kernel(R"(createpolicy.fractional.L2::evict_last.L2::evict_first.b64 %d1, 0.5;
    createpolicy.range.L2::evict_first.b64 %d2, [%in0], 128, 256; createpolicy.cvt.L2.b64 %d2, %d1;
    prefetch.global.L2::evict_last [%d2]; prefetchu.L1 [%d2]; pmevent 1; griddepcontrol.wait;
    applypriority.global.L2::evict_normal [%in0], 128; discard.global.L2 [%out0], 128; bar.sync 0;
    ld.global.nc.L1::no_allocate.L2::cache_hint.L2::256B.u32 %r0, [%in], %d1;
    ld.weak.global.lu.u32 %r1, [%in].unified; ld.global.cv.u32 %r2, [%in];
    ld.mmio.relaxed.sys.u32 %r3, [%in]; ld.acquire.gpu.u32 %r4, [%in]; ldu.u32 %r5, [%in0+4];
    st.wt.u32 [%out], %r0; membar.gl; red.release.gpu.add.u32 [%out], %r1; fence.sc.sys;
    red.relaxed.cta.add.L2::cache_hint.u32 [%out], %r2, %d1; fence.proxy.alias; nanosleep.u32 %r3;
    ld.relaxed.cta.u32 %v, [%out]; mad.lo.u32 %v, %r3, %r4, %v; add.u32 %v, %v, %r5;
    st.release.sys.L1::evict_first.u32 [%out], %v; exit;)"),
                 64, [](unsigned t) { return 3 * t + t * t + 1; });
  expect_failure(kernel("brkpt;"), Errc::launch_failed);
}

TEST(Memory, AsynchronousCopiesFillWithZeros) {
  // Thread t copies t % 17 of 16 bytes; the result is their sum.
  const char* prepare =
      R"(.shared .align 16 .b8 s[1024]; mov.u32 %r0, s; mad.lo.u32 %r0, %tx, 16, %r0;
    st.shared.v4.u32 [%r0], {-1, -1, -1, -1}; rem.u32 %r1, %tx, 17; setp.eq.u32 %p0, %r1, 0;)";
  const char* sum =
      R"(cp.async.commit_group; cp.async.wait_group 0; ld.shared.v4.u32 {%r2, %r3, %r4, %r5}, [%r0];
    dp4a.u32.u32 %v, %r2, 0x01010101, 0; dp4a.u32.u32 %v, %r3, 0x01010101, %v; dp4a.u32.u32 %v, %r4, 0x01010101, %v; dp4a.u32.u32 %v, %r5, 0x01010101, %v;)";
  const auto run = [&](const char* copy, const std::function<std::uint32_t(unsigned)>& expected) {
    expect_threads(kernel(format("{} {} {}", prepare, copy, sum),
                          ".global .align 16 .b8 g[] = {1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16};"),
                   64, expected);
  };
  run("cp.async.cg.shared.global [%r0], [g], 16, %r1;",
      [](unsigned t) { return t % 17 * (t % 17 + 1) / 2; });
  run("cp.async.ca.shared.global.L2::128B [%r0], [g+8], 8;",
      [](unsigned) { return 100 + 8 * 255; });
  run("selp.u64 %d1, 0, g, %p0; cp.async.ca.shared.global [%r0], [%d1], 16, %p0;",
      [](unsigned t) { return t % 17 == 0 ? 0 : 136; });
}

TEST(Memory, FieldsOfRecordsAreGatheredOnBothSidesOfABranch) {
  const std::string text = kernel(R"(mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 4, %tx;
    mul.lo.u32 %r0, %r0, 6; mul.wide.s32 %d1, %r0, 4; add.u64 %d1, %in0, %d1;
    ld.global.u32 %v, [%d1+16]; and.b32 %r1, %v, 2; setp.eq.u32 %p0, %r1, 0; @%p0 bra done;
    ld.global.u32 %v, [%d1+20];)");
  Words in(24);
  std::iota(in.begin(), in.end(), 0);
  for_each_way([&] {
    Words out(4);
    ASSERT_TRUE(succeeds(PtxModule(text).launch("k", {1}, {4}, out.data(), in.data())));
    EXPECT_EQ(out, (Words{4, 11, 16, 23}));
  });
}

TEST(Call, StructuresPassByteForByte) {
  // The callee reads across pieces and indexes its parameter; alignments differ at the two ends.
  const char* before =
      R"(.func (.param .align 8 .b8 r[16]) f(.param .align 8 .b8 a[16], .param .align 1 .b8 b[7], .reg .u32 i) {
    .reg .b32 %x, %y; .reg .b64 %p, %i; ld.param.u32 %x, [a+6]; mov.u64 %p, b; cvt.u64.u32 %i, i; add.u64 %p, %p, %i;
    ld.local.u8 %y, [%p]; st.param.u32 [r+4], %x; st.param.u8 [r+9], %y; })";
  expect_threads(
      kernel(R"({ .param .align 4 .b8 a[16]; .param .align 1 .b8 b[7]; .param .align 4 .b8 r[16];
    st.param.u64 [a], 0x0807060504030201; st.param.v2.u8 [a+8], {9, 10}; st.param.u32 [b], 0x13121110; st.param.u16 [b+4], 0x1514; st.param.u8 [b+6], 0x16;
    rem.u32 %r0, %tx, 7; call (r), f, (a, b, %r0); ld.param.u32 %r1, [r+4]; ld.param.u8 %r2, [r+9]; add.u32 %v, %r1, %r2; })",
             before),
      32, [](unsigned t) { return 0x0a090807 + 0x10 + t % 7; });
}

const char* const kRecursive = R"(.func (.reg .u32 sum) total(.reg .u32 n) {
  .local .align 32 .u32 kept; .reg .pred %p; .reg .u32 %x; .reg .u64 %a;
  mov.u32 sum, 0; setp.eq.u32 %p, n, 0; @%p ret;
  cvta.local.u64 %a, kept; st.u32 [%a], n; sub.u32 %x, n, 1; call (sum), total, (%x);
  ld.local.u32 %x, [kept]; add.u32 sum, sum, %x; cvt.u32.u64 %x, %a; and.b32 %x, %x, 31; add.u32 sum, sum, %x; })";

TEST(Call, RecursionKeepsAFrameForEachLevel) {
  expect_threads(kernel("rem.u32 %r0, %tx, 11; call (%v), total, (%r0);", kRecursive), 64,
                 [](unsigned t) { return t % 11 * (t % 11 + 1) / 2; });
}

TEST(Call, OverflowingTheStackFailsTheLaunch) {
  expect_failure(kernel("call (%v), total, (100000);", kRecursive), Errc::hardware_stack_error);
  expect_failure(kernel("call f;", ".func f() { call f; }"), Errc::hardware_stack_error);
  expect_failure(kernel("alloca.u64 %d1, 0x100000010; st.local.u32 [%d1], 0;"),
                 Errc::hardware_stack_error);
}

TEST(Call, AllocaSurvivesCallsAndIsReleased) {
  expect_threads(kernel(R"(mov.u32 %r0, 0; mad.wide.u32 %d2, %tx, 4, 4;
    $again: stacksave.u64 %d3; alloca.u64 %d1, %d2, 64; st.local.u32 [%d1], %tx; call (%r1), total, (3);
    ld.local.u32 %r2, [%d1]; add.u32 %v, %v, %r1; add.u32 %v, %v, %r2; stackrestore.u64 %d3;
    add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100; @%p0 bra $again;)",
                        kRecursive),
                 32, [](unsigned t) { return 100 * (6 + t); });
}

TEST(Call, IndirectCallsAndBranchesChooseForEachLane) {
  const char* before =
      R"(.func (.reg .u32 r) twice(.reg .u32 a) { add.u32 r, a, a; } .func (.reg .u32 r) square(.reg .u32 a) { mul.lo.u32 r, a, a; }
    .func other(.reg .u64 a) { trap; } .global .u64 table[] = {twice, square}, unrelated = other;)";
  const auto expected = [](unsigned t) { return t % 2 == 0 ? 2 * t : t * t; };
  for (const char* list :
       {"to: .callprototype (.reg .u32 _) _ (.reg .u32 _);", "to: .calltargets twice, square;", ""})
    expect_threads(
        kernel(
            format(
                "and.b32 %r0, %tx, 1; ld.global.u64 %d1, table[%r0]; {} call (%v), %d1, (%tx), {};",
                list, *list != 0 ? "to" : "table"),
            before),
        32, expected);
  expect_failure(kernel("to: .callprototype _ (.reg .u64 _); call %in0, (%d1), to;", before),
                 Errc::invalid_pc);
  // The upper half of an address names its module. 32-bit code has none.
  const auto call_twice = [&](const char* change) {
    return kernel(format("mov.u64 %d1, twice; {}; to: .callprototype (.reg .u32 _) _ (.reg .u32 _);"
                         "call (%v), %d1, (%tx), to;",
                         change),
                  before);
  };
  expect_threads(call_twice("and.b64 %d1, %d1, 0xffffffff"), 32, [](unsigned t) { return 2 * t; });
  expect_failure(call_twice("xor.b64 %d1, %d1, 0x100000000"), Errc::invalid_pc);

  const char* cases =
      "to: .branchtargets L<2>, done; brx.idx %r0, to; L0: add.u32 %v, %v, 1; L1: add.u32 %v, %v, "
      "10;";
  expect_threads(kernel(format("rem.u32 %r0, %tx, 3; {}", cases)), 32,
                 [](unsigned t) { return std::array{11U, 10U, 0U}[t % 3]; });
  expect_failure(kernel(format("mov.u32 %r0, %tx; {}", cases)), Errc::invalid_pc);
}

TEST(Scopes, AnInnerNameHidesAnOuterOneFromItsDeclarationOn) {
  expect_threads(
      kernel(
          R"(mov.u32 %r1, 1; { add.u32 %r1, %r1, 2; .reg .u32 %r1; mov.u32 %r1, 50; bra done; mov.u32 %r1, 60; done: mov.u32 %v, %r1; }
    add.u32 %v, %v, %r1;)"),
      1, [](unsigned) { return 53; });
}

TEST(Targets, TheOldestFlushSubnormalsUnasked) {
  const std::string text = kernel("ld.u32 %r0, [%in]; add.f32 %v, %r0, %r0;");
  expect_threads(text, 32, [](unsigned t) { return 2 * t; });
  expect_threads(std::string(text).replace(text.find("sm_89"), 5, "sm_13"), 32,
                 [](unsigned) { return 0; });
}

}  // namespace
}  // namespace heddle::test
