// What the analyses conclude about whole kernels.
#include <gmock/gmock.h>

#include "ir/text.h"
#include "passes/pipeline.h"

namespace heddle::passes {
namespace {

using testing::HasSubstr;

std::unique_ptr<Plan> plan_of(std::string_view body, Options options) {
  options.verify = true;
  Result<ir::Module> module = ir::parse(
      fmt::format("func @k() {{\nb0:\n%n = load i32 constant $parameters\n{}\n}}\n", body));
  Result<std::unique_ptr<Plan>> plan =
      module ? make_plan(std::move(*module), options) : module.error();
  if (!plan) throw std::runtime_error(plan.error().message);
  return std::move(*plan);
}

// What is said of %v, which the kernel then stores.
std::string shape_of(std::string_view body, LaunchFacts facts) {
  const std::string text = print(*plan_of(fmt::format("{} !7\nstore global $data, %v\nexit", body),
                                          {.facts = std::move(facts), .skipped = "choose-width"}));
  const std::size_t start = text.rfind("!7  ; ") + 6;
  return text.substr(start, text.find('\n', start) - start);
}

TEST(Shapes, FollowIndexArithmetic) {
  constexpr const char* kIndex =
      "%a = mul i32 $block_x, $block_size_x\n%i = add i32 %a, $thread_x\n";
  constexpr const char* kRowMajor = "%a = mul i32 $thread_y, %n\n%i = add i32 %a, $thread_x\n";
  const struct {
    const char *start, *rest;
    LaunchFacts facts;
    const char* shape;
  } kCases[] = {
      {kIndex, "%v = sext i64 %i", {{256}}, "stride 1"},
      {kIndex, "%v = mul i32 %i, i32:-12", {{256}}, "stride -12"},
      {kIndex, "%v = sdiv i32 %i, i32:32", {{256}}, "uniform"},
      {kIndex, "%v = sdiv i32 %i, i32:32", {{256}, false}, "varying"},
      {kIndex, "%v = bit_and i32 %i, i32:15", {{256}}, "fixed offsets"},
      {kIndex, "%v = urem i32 %i, %n", {{256}}, "varying"},
      {kIndex, "%v = udiv i32 %i, %n", {{256}, true, {0}}, "uniform"},
      {kIndex, "%p = slt i1 %i, %n\n%v = zext i32 %p", {{256}}, "varying"},
      {kIndex, "%p = slt i1 %i, %n\n%v = zext i32 %p", {{256}, true, {0}}, "uniform"},
      {kRowMajor, "%v = sext i64 %i", {{32, 8}}, "stride 1 unless it wraps"},
      {kRowMajor, "%v = sext i64 %i", {{32, 8}, true, {0}}, "stride 1"},
      {kRowMajor, "%v = shl i32 %i, i32:2", {{8, 8}}, "stride 4 in groups of 8"},
      {kRowMajor, "%v = shl i32 %i, i32:2", {{10, 10}}, "varying"},
  };
  for (const auto& row : kCases)
    EXPECT_EQ(shape_of(std::string(row.start) + row.rest, row.facts), row.shape)
        << row.start << row.rest;
}

TEST(Shapes, ALoopCounterVariesOnlyAfterLanesLeaveUnevenly) {
  const auto after_loop = [](const char* limit) {
    return shape_of(
        fmt::format(
            "jump b1\nb1:\n%i = phi i32 i32:0, %next, b0, b1\n%next = add i32 %i, i32:1\n"
            "%more = ult i1 %next, {}\nbranch %more, b1, b2\nb2:\n%v = mul i32 %next, i32:3",
            limit),
        {{64}});
  };
  EXPECT_EQ(after_loop("%n"), "uniform");
  EXPECT_EQ(after_loop("$thread_x"), "varying");
}

TEST(Regions, NeedAllThreadsToMeetTheSameBarriers) {
  constexpr const char* kBarrier = "barrier i32:0, i32:0";
  constexpr const char* kShuffle = "%s = shuffle i32 i32:-1, $lane, i32:0\nstore shared i32:0, %s";
  const struct {
    const char *limit, *inside;
    bool others_exit;
    const char* obstacle;
  } kCases[] = {
      {"$block_x", kBarrier, false, nullptr},
      {"$thread_x", kBarrier, true, nullptr},
      {"$thread_x", kBarrier, false, "same barriers"},
      {"$block_x", "barrier i32:1, i32:32", false, "part of the block"},
      {"$thread_x", kShuffle, true, nullptr},
      {"$thread_x", kShuffle, false, "branched apart"},
  };
  for (const auto& row : kCases) {
    const auto plan =
        plan_of(fmt::format("%p = ult i1 {}, %n\nbranch %p, b1, b2\nb1:\n{}\nstore shared i32:8, "
                            "%n\njump b2\nb2:\n{}\nexit",
                            row.limit, row.inside, row.others_exit ? "" : "store shared i32:4, %n"),
                {.facts = {{128}}});
    SCOPED_TRACE(print(*plan));
    ASSERT_EQ(plan->style, row.obstacle == nullptr ? abi::Style::regions : abi::Style::strands);
    if (row.obstacle != nullptr) {
      EXPECT_THAT(plan->remarks.at(0).text, HasSubstr(row.obstacle));
    }
  }
}

TEST(Regions, EndAfterEarlyLoadsThatALateStoreWouldSpoil) {
  constexpr const char* kOne = "%v = load i32 shared $lane";
  constexpr const char* kGuarded =
      "%p = ult i1 $lane, %n\nbranch %p, b1, b2\nb1:\n%w = load i32 shared $lane\njump b2\nb2:\n"
      "%v = phi i32 i32:0, %w, b0, b1";
  constexpr const char* kMany =
      "%a = load i32 shared $lane\n%b = load i32 shared %a\n%c = load i32 shared %b\n"
      "%d = load i32 shared %c\n%v = load i32 shared %d";
  constexpr const char* kWaits = "%g = load i32 global $data";
  const struct {
    const char *loads, *between;
    const char* skipped;
    int ends;
  } kCases[] = {
      {kOne, kWaits, "", 2},
      {kGuarded, kWaits, "", 2},
      {kOne, kWaits, "pace-gangs", 1},
      {kMany, kWaits, "", 1},
      {kOne, "%g = mul i32 %n, %n", "", 1},
      {kOne, "%g = load i32 global $data\nbarrier i32:0, i32:0", "", 2},
  };
  for (const auto& row : kCases) {
    const auto plan = plan_of(fmt::format("barrier i32:0, i32:0\n{}\n{}\n%s = add i32 %v, %g\n"
                                          "store shared $thread_x, %s\nexit",
                                          row.loads, row.between),
                              {.facts = {{128}}, .skipped = row.skipped});
    const ir::Function& kernel = plan->module.functions[0];
    int ends = 0;
    for (ir::BlockId block = 0; block < kernel.blocks.size(); ++block)
      ends += kernel.terminator(block).op == ir::Op::next_region ? 1 : 0;
    EXPECT_EQ(ends, row.ends) << print(*plan);
  }
}

TEST(Flushes, AreLeftToTheProcessorUnlessSomethingNeedsSubnormals) {
  const struct {
    const char* beside;
    unsigned vector_bytes;
    bool is_left;
  } kCases[] = {
      {"%v = fneg f32 %x", 32, true},
      {"%v = fexp2_approx f32 %x", 64, true},
      {"%v = fmax f32 %f, f32:0x00800000", 32, true},
      {"%v = fneg f32 %x", 16, false},
      {"%v = fmax f32 %f, f32:0x007fffff", 32, false},
      {"%v = fadd f32 %x, %f", 32, false},
      {"%v = fpext f64 %x", 32, false},
  };
  for (const auto& row : kCases) {
    const auto plan = plan_of(
        fmt::format(
            "%x = load f32 global $data\n%f = fflush f32 %x\n%m = fmul f32 %f, %f\n"
            "%r = fflush f32 %m\nstore global $data, %r\n{}\nstore global $data, %v #8\nexit",
            row.beside),
        {.facts = {{64}}, .vector_bytes = row.vector_bytes});
    EXPECT_EQ(leaves_flushes_to_processor(plan->module), row.is_left) << row.beside;
  }
}

TEST(Pipeline, RefusesToSkipWhatItDoesNotKnow) {
  EXPECT_THAT(
      [] { plan_of("exit", {.skipped = "inline,close-loops"}); },
      testing::ThrowsMessage<std::runtime_error>(HasSubstr("'close-loops' is no optimisation")));
}

}  // namespace
}  // namespace heddle::passes
