// What Arm would get wrong where x86 needs no care. An emulator on x86 keeps memory in order by
// itself, so the tests of ordering read the machine code.
#include "base/os/loader.h"
#include "semantics/kernels.h"
#include "trace/thunk.h"

namespace heddle::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string assembly_of(const std::string& body) {
  const PtxModule module(kernel(body));
  const Result<std::string> text = program::print_stage(
      *module.program, *module.program->find_kernel("k"), {.facts = {.block = {1}}}, "assembly");
  return text ? *text : text.error().message;
}

TEST(Arm, StrongLoadsAcquireAndStrongStoresRelease) {
  for (const char* kind : {"volatile", "relaxed.gpu", "acquire.gpu"})
    EXPECT_THAT(assembly_of(fmt::format("ld.{}.global.u32 %v, [%in];", kind)),
                ContainsRegex("ldr\tw.*dmb\tishld.*str\tw"));
  for (const char* kind : {"volatile", "relaxed.gpu", "release.gpu"})
    EXPECT_THAT(
        assembly_of(fmt::format("st.global.u32 [%in], 1; st.{}.global.u8 [%out], 2;", kind)),
        ContainsRegex("str\tw.*dmb\tish\n.*strb\tw"));
  EXPECT_THAT(assembly_of("membar.gl;"), HasSubstr("dmb\tish\n"));
  EXPECT_THAT(assembly_of("atom.global.add.u32 %v, [%in], 1;"),
              ContainsRegex("ldaddal|ldaxr.*stlxr"));
}

TEST(Arm, WhatOneHostThreadSeesNeedsNoFence) {
  const std::string text = assembly_of(R"(.shared .u32 s; ld.global.u32 %r0, [%in];
    st.volatile.shared.u32 [s], %r0; membar.cta; ld.volatile.shared.u32 %v, [s];)");
  EXPECT_THAT(text, HasSubstr("ret"));
  EXPECT_THAT(text, Not(HasSubstr("dmb")));
}

// As in CUB's scans, where one half says whether the other is there.
TEST(Arm, AVolatilePairIsNeverTorn) {
  for (const auto& [type, name] : {std::pair("u16", "%h"), {"u32", "%r"}, {"u64", "%d"}}) {
    const std::string text = kernel(fmt::format(
        R"(mov.u32 %r8, %ctaid.x; setp.eq.u32 %p0, %r8, 0; mov.u32 %r9, 0; mov.{0} {1}1, 0;
        $again: add.{0} {1}1, {1}1, 1; @%p0 st.volatile.global.v2.{0} [%in0], {{{1}1, {1}1}};
        ld.volatile.global.v2.{0} {{{1}2, {1}3}}, [%in0]; setp.ne.{0} %p1, {1}2, {1}3; @%p1 trap;
        add.u32 %r9, %r9, 1; setp.lt.u32 %p2, %r9, 300000; @%p2 bra $again;)",
        type, name));
    for (const char* isa : {"host", "baseline"}) {
      const ScopedSetting with_isa(settings::kIsa, isa);
      PtxModule module(text);
      module.workers = 2;
      alignas(16) std::uint64_t pair[2] = {};
      std::uint32_t out = 0;
      EXPECT_TRUE(succeeds(module.launch("k", {2}, {1}, &out, &pair[0]))) << type << " on " << isa;
    }
  }
}

TEST(Arm, AMisalignedAtomicIsReportedAsSuch) {
  alignas(16) static std::byte memory[32];
  std::uint32_t out = 0;
  const Status status = PtxModule(kernel("atom.global.add.u32 %v, [%in0+14], 1;"))
                            .launch("k", {1}, {1}, &out, &memory[0]);
  ASSERT_FALSE(status);
  EXPECT_EQ(status.error().code, Errc::misaligned_address);
}

#if defined(__aarch64__)
TEST(Arm, KernelsIgnoreAndKeepTheCallersArithmetic) {
  // Other halves, one NaN for all, no subnormals, and rounding towards zero.
  constexpr std::uint64_t kOdd = 0x07c00000;
  const std::string text = kernel(R"(ld.global.v2.b32 {%r0, %r1}, [%in0]; add.rn.f32 %r0, %r0, %r0;
    cvt.rn.f16.f32 %h0, %r1; cvt.u16.u32 %h1, %r0; mov.b32 %v, {%h0, %h1};)");
  alignas(8) const std::uint32_t in[] = {3, 0x47800000};  // a subnormal, and 65536
  std::uint32_t out = 0;
  PtxModule module(text);
  __builtin_aarch64_set_fpcr64(kOdd);
  const Status status = module.launch("k", {1}, {1}, &out, &in[0]);
  const std::uint64_t after = __builtin_aarch64_get_fpcr64();
  __builtin_aarch64_set_fpcr64(0);
  ASSERT_TRUE(succeeds(status));
  EXPECT_EQ(out, 0x00067c00U);
  EXPECT_EQ(after, kOdd);
}
#endif

using Numbers = std::array<double, 18>;

template <class... Args>
Numbers gather_arguments(Args... args) {
  return {static_cast<double>(args)...};
}

// Nine of each kind, so that the last go on the stack.
template <class... Args>
Numbers through_thunk(void (*report)(const trace::Thunk&), Args... args) {
  const trace::Thunk thunk{report, reinterpret_cast<void*>(gather_arguments<Args...>)};
  const Result<os::Reservation> page = os::Reservation::make(os::page_size());
  if (!page || !page->commit(0, page->size()) ||
      !trace::write_thunk(reinterpret_cast<unsigned char*>(page->data()), &thunk) ||
      !os::set_code_writable(reinterpret_cast<std::uintptr_t>(page->data()), page->size(), false))
    return {};
  return reinterpret_cast<Numbers (*)(Args...)>(page->data())(args...);
}

TEST(Arm, AThunkReportsAndPassesEveryArgumentOn) {
  static int reports = 0;
  const auto report = [](const trace::Thunk&) {
    // A call of the same form overwrites every register that has an argument.
    auto* volatile const other =
        gather_arguments<long, long, long, long, long, long, long, long, double, double, double,
                         double, double, double, double, double>;
    reports +=
        other(-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1)[15] < 0 ? 1 : 0;
  };
  EXPECT_EQ(through_thunk(report, 1, 2, 3, 4, 5, 6, 7, 8, 9, .1, .2, .3, .4, .5, .6, .7, .8, .9),
            (Numbers{1, 2, 3, 4, 5, 6, 7, 8, 9, .1, .2, .3, .4, .5, .6, .7, .8, .9}));
  EXPECT_EQ(reports, 1);
}

}  // namespace
}  // namespace heddle::test
