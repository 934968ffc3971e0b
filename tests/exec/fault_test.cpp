// A kernel's fault fails its launch, names it, and leaves the process able to go on.
#include <cfenv>

#include "exec/kernels.h"

namespace heddle::test {
namespace {

using testing::HasSubstr;

HEDDLE_IN_BOTH_MODES(Faults);

TEST_P(Faults, GiveTheirErrorAndNameTheKernel) {
  const struct {
    const char* body;
    Errc code;
    const char* words;
  } kCases[] = {
      {"st.global.u32 [0], tid;", Errc::illegal_address, "not mapped"},
      {"mul.wide.u32 A, tid, 4; ld.global.u32 a, [A]; st.global.u32 [mine], a;",
       Errc::illegal_address, "not mapped"},
      {"mul.lo.u32 a, tid, 1 << 24; st.shared.u32 [a], a; bar.sync 0;", Errc::illegal_address,
       "not mapped"},
      {"setp.eq.u32 p, tid, 37; @p trap;", Errc::launch_failed, "trap"},
      {"setp.lt.u32 p, tid, 32; @p bar.sync 1, 64; @!p bar.sync 2, 64;", Errc::launch_failed,
       "stuck"},
  };
  for (const auto& row : kCases) {
    PtxModule module(kernel_with(row.body));
    module.workers = 2;
    const Status status = launch(module, 8, 64);
    ASSERT_FALSE(status) << row.body;
    EXPECT_EQ(status.error().code, row.code);
    EXPECT_THAT(status.error().message,
                testing::AllOf(HasSubstr("kernel k"), HasSubstr(row.words)));
    ASSERT_TRUE(succeeds(launch("bar.sync 0; st.global.u32 [mine], tid;", 1, 64)));
    EXPECT_EQ(out[63], 63U);
  }
}

TEST_P(Faults, EndlessRecursionOverflowsTheStack) {
  PtxModule module(kernel_with("call dive;", ".func dive() { call dive; ret; }"));
  const Status status = launch(module, 1, 32);
  ASSERT_FALSE(status);
  EXPECT_EQ(status.error().code, Errc::hardware_stack_error);
}

TEST_P(Faults, AnotherModulesFunctionIsNotTakenForOneOfItsOwn) {
  // With n = 0 the kernel gives its function's address, and otherwise calls through what it finds.
  const auto with_function = [](std::string_view name, int result) {
    return kernel_with(
        fmt::format("mov.u64 A, {}; setp.eq.u32 p, n, 0; @p st.u64 [out], A; @p ret; "
                    "ld.u64 A, [out]; shape: .callprototype (.reg .b32 _) _ (); "
                    "call (a), A, (), shape; st.u32 [out + 8], a;",
                    name),
        fmt::format(".func (.reg .b32 r) {}() {{ mov.u32 r, {}; ret; }}", name, result));
  };
  PtxModule first(with_function("one", 1));
  PtxModule second(with_function("two", 2));
  std::uint64_t words[2] = {};
  ASSERT_TRUE(succeeds(first.launch("k", {1}, {1}, &words[0], 0)));
  const Status status = second.launch("k", {1}, {1}, &words[0], 1);
  ASSERT_FALSE(status) << "it gave " << words[1];
  EXPECT_EQ(status.error().code, Errc::invalid_pc);
  for (const std::uint64_t pointer : {words[0], words[0] & 0xffffffff}) {
    std::uint64_t own[2] = {pointer};
    ASSERT_TRUE(succeeds(first.launch("k", {1}, {1}, &own[0], 1)));
    EXPECT_EQ(own[1], 1U);
  }
}

TEST_P(Faults, InactiveLanesTouchNothing) {
  // The array ends where the mapping does, in the middle of a warp.
  const std::size_t page = os::page_size();
  const Result<os::Reservation> memory = os::Reservation::make(2 * page);
  ASSERT_TRUE(memory && memory->commit(0, page));
  for (const std::string& isa : available_isas()) {
    const ScopedSetting setting(settings::kIsa, isa);
    for (const unsigned stride : {1U, 2U, 4U, 12U, 64U}) {
      const unsigned bytes = std::min(stride, 4U);
      std::byte* array = memory->data() + page - (std::size_t{36} * stride) - bytes;
      std::memset(memory->data(), 0, page);
      ASSERT_TRUE(
          succeeds(PtxModule(kernel_with(fmt::format(
                                 "setp.ge.u32 p, tid, n; @p ret; mad.wide.u32 A, tid, {0}, out; "
                                 "ld.global.u{1} a, [A]; add.u32 a, a, tid; st.global.u{1} [A], a;",
                                 stride, 8 * bytes)))
                       .launch("k", {1}, {64}, array, 37)));
      for (std::size_t i = 0; i < 37; ++i)
        EXPECT_EQ(std::to_integer<std::size_t>(array[i * stride]), i);
    }
  }
}

TEST_P(Faults, TheHostsRoundingModeDoesNotReachKernels) {
  std::fesetround(FE_DOWNWARD);
  const Status status =
      launch(".reg .f32 f; cvt.rn.f32.u32 f, n; st.global.f32 [mine], f;", 1, 1, 16777219);
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  ASSERT_TRUE(succeeds(status));
  EXPECT_EQ(out[0], std::bit_cast<std::uint32_t>(16777220.0F));
}

TEST(HostFaults, StillEndTheProcess) {
  const auto crash = [] {
    std::uint32_t word = 0;
    if (PtxModule(kernel_with("")).launch("k", {1}, {1}, &word, 0))
      *reinterpret_cast<volatile char*>(os::Reservation::make(1)->data()) = 1;
  };
  EXPECT_DEATH(crash(), "");
}

}  // namespace
}  // namespace heddle::test
