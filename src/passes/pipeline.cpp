#include "passes/pipeline.h"

#include <algorithm>

#include "base/text.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "passes/calls.h"
#include "passes/convergence.h"
#include "passes/edit.h"
#include "passes/probes.h"
#include "passes/width.h"

namespace heddle::passes {
namespace {

using namespace ir;

bool involves_warp(const Instr& instr) { return info(instr.op).effect == Effect::warp; }
bool may_wait(const Instr& instr) { return synchronises(instr) && instr.op != Op::active_lanes; }

template <auto kPass>
void each_function(Module& module, const Options& options) {
  for (Function& function : module.functions) {
    if constexpr (std::is_invocable_v<decltype(kPass), Function&>)
      kPass(function);
    else
      kPass(function, options.facts);
  }
}

bool simplify(Function& function, const LaunchFacts& facts) {
  constexpr int kRounds = 4;
  simplify_values(function, facts);
  for (int round = 0; round < kRounds && simplify_control(function); ++round)
    if (!simplify_values(function, facts)) break;
  return true;
}

void shape_all_loops(Module& module, const Options& /*options*/) {
  for (Function& function : module.functions)
    shape_loops(function, &function == module.functions.data());
}

struct Pass {
  std::string_view name;
  bool optional;
  void (*run)(Module&, const Options&);
};

constexpr Pass kPipeline[] = {
    {"make-reducible", false, each_function<make_reducible>},
    {"promote-variables", false, each_function<promote_variables>},
    {"specialize", false, each_function<specialize>},
    {"simplify", true, each_function<simplify>},
    {"inline", true,
     [](Module& module, const Options& options) {
       if (inline_calls(module, options.inlined_lines)) each_function<simplify>(module, options);
     }},
    {"find-origins", false,
     [](Module& module, const Options& options) {
       if ((options.probes & abi::kProbeOrigins) == 0) return;
       each_function<find_origins>(module, options);
       each_function<simplify>(module, options);
       each_function<guard_early_loads>(module, options);
     }},
    {"trace-nans", false,
     [](Module& module, const Options& options) {
       if ((options.probes & abi::kProbeNans) != 0) each_function<trace_nans>(module, options);
     }},
    {"probe-strays", false,
     [](Module& module, const Options& options) {
       if ((options.probes & abi::kProbeStrays) == 0) return;
       shape_all_loops(module, options);
       probe_strays(module);
     }},
    {"unroll-loops", true,
     [](Module& module, const Options& options) {
       for (Function& function : module.functions)
         if (unroll_loops(function, &function == module.functions.data()))
           simplify(function, options.facts);
     }},
    {"infer-spaces", true,
     [](Module& module, const Options& options) {
       for (Function& function : module.functions)
         if (infer_spaces(function)) simplify_values(function, options.facts);
     }},
    {"rebase-local-probes", false,
     [](Module& module, const Options& options) {
       if (options.probes != 0) each_function<rebase_local_probes>(module, options);
     }},
    {"merge-accesses", true, each_function<merge_accesses>},
    {"sink-chains", true, each_function<sink_chains>},
    {"expand-rounding", true,
     [](Module& module, const Options& options) {
       if (options.vector_bytes == 32) each_function<expand_rounding>(module, options);
     }},
    {"shape-loops", false, shape_all_loops},
    {"drop-flushes", true,
     [](Module& module, const Options& options) {
       if (options.vector_bytes >= 32) drop_flushes(module);  // x86, with fused multiply-add
     }},
    {"mark-polling", false, [](Module& module, const Options&) { mark_polling_loops(module); }},
    {"probe-busy-waits", false,
     [](Module& module, const Options& options) {
       if ((options.probes & abi::kProbeStrays) != 0)
         each_function<probe_busy_waits>(module, options);
     }},
    {"close-loops", false, each_function<close_loops>},
};
// The steps after those, which may be skipped too.
constexpr std::string_view kChooseWidth = "choose-width", kInterleave = "interleave-local",
                           kPrefetch = "prefetch-blocks", kUnrollGangs = "unroll-gangs",
                           kWholeGangs = "whole-gangs", kPaceGangs = "pace-gangs",
                           kRegions = "regions";

bool is_listed(std::string_view name, std::string_view list) {
  return fmt::format(",{},", list).find(fmt::format(",{},", name)) != std::string::npos;
}

Status check_skipped(std::string_view list) {
  std::string known;
  for (const Pass& pass : kPipeline)
    if (pass.optional) known += fmt::format("{},", pass.name);
  known += fmt::format("{},{},{},{},{},{},{}", kChooseWidth, kInterleave, kPrefetch, kPaceGangs,
                       kUnrollGangs, kWholeGangs, kRegions);
  while (!list.empty()) {
    const std::string_view name = take_until(list, ',');
    if (!is_listed(name, known))
      return fail(Errc::invalid_value, "'{}' is no optimisation; --skip-passes takes {}", name,
                  known);
  }
  return {};
}

void set_width(Plan& plan, unsigned width) {
  plan.width = width;
  if (!is_listed(kInterleave, plan.options.skipped) &&
      interleave_local_memory(plan.module, width)) {
    Function& kernel = plan.module.functions[0];
    simplify_values(kernel, plan.options.facts);
    shape_loops(kernel, true);
  }
  for (Function& function : plan.module.functions) close_loops(function);
}

LaneQuestion question_for(const Plan& plan, bool whole_block) {
  return {plan.options.facts, whole_block ? 2 : plan.width, plan.module.local_bytes, whole_block,
          plan.calls_may_exit};
}

struct Obstacle {
  std::string_view what;
  std::uint32_t line = 0;
};

std::optional<Obstacle> find_obstacle(const Plan& plan, const CallGraph& graph) {
  const Function& kernel = plan.module.functions[0];
  const auto threads = static_cast<unsigned>(plan.options.facts.block.count());
  std::optional<Obstacle> found;
  for_each_instr(kernel, [&](Value, const Instr& instr) {
    if (instr.op == Op::yield) found = {"it may wait for another thread's write", instr.line};
    if (instr.op == Op::call && plan.may_wait[graph.by_name.at(instr.name)])
      found = {"it calls a function that synchronises", instr.line};
    if (instr.op >= Op::barrier && instr.op <= Op::barrier_count &&
        !is_block_barrier(kernel, instr, threads))
      found = {"it has a barrier for part of the block", instr.line};
  });
  return found;
}

// A warp operation is safe where no lane waits elsewhere, or if it names only the active lanes.
std::optional<Obstacle> find_divergent_warp_operation(const Function& kernel,
                                                      const LaneAnalysis& lanes) {
  std::optional<Obstacle> found;
  for_each_instr(kernel, [&](Value, const Instr& instr) {
    if (!involves_warp(instr) || instr.args.empty() ||
        lanes.schedule().waiting[instr.block].empty())
      return;
    const Instr& members = kernel[instr.args[0]];
    if (members.op != Op::active_lanes || members.block != instr.block)
      found = {"it has a warp operation where lanes may have branched apart", instr.line};
  });
  return found;
}

// On an obstacle, leaves the plan as it was.
std::optional<Obstacle> plan_regions(Plan& plan) {
  Function& kernel = plan.module.functions[0];
  Function whole = kernel;
  set_width(plan, is_listed(kChooseWidth, plan.options.skipped)
                      ? abi::kWarpSize
                      : choose_width(plan.module, plan.options));
  // The checker is to see the race.
  if (plan.options.probes == 0 && !is_listed(kPaceGangs, plan.options.skipped)) pace_gangs(kernel);
  if (!is_listed(kPrefetch, plan.options.skipped)) prefetch_blocks(kernel, plan.options.facts);
  if (form_regions(kernel)) close_loops(kernel);
  const LaneAnalysis block_level(kernel, question_for(plan, true));
  std::optional<Obstacle> obstacle;
  if (const BlockId end = find_divergent_region_end(kernel, block_level); end != kNoBlock) {
    obstacle = {"its threads may not all reach the same barriers", kernel.terminator(end).line};
  } else {
    plan.lanes.emplace_back(kernel, question_for(plan, false));
    obstacle = find_divergent_warp_operation(kernel, plan.lanes[0]);
  }
  if (!obstacle) {
    plan.crossings.emplace(kernel, block_level, plan.lanes[0]);
    const auto gangs =
        static_cast<unsigned>((plan.options.facts.block.count() - 1) / plan.width) + 1;
    // Copies of probes take long to compile, and gain little.
    const bool is_probed = plan.options.probes != 0;
    plan.unrolled = is_probed || is_listed(kUnrollGangs, plan.options.skipped)
                        ? std::vector<bool>(kernel.blocks.size())
                        : choose_unrolled_regions(kernel, plan.lanes[0], gangs);
    // AVX-512's masks cost next to nothing.
    if (plan.options.vector_bytes < 64 && !plan.unrolled[0] &&
        plan.options.facts.block.count() % plan.width == 0 &&
        !is_listed(kWholeGangs, plan.options.skipped))
      plan.bounds_check = find_bounds_check(kernel, plan.lanes[0]);
    return std::nullopt;
  }
  plan.lanes.clear();
  kernel = std::move(whole);
  return obstacle;
}

void study_probes(Plan& plan) {
  for (const Function& function : plan.module.functions) {
    for_each_instr(function, [&](Value value, const Instr& instr) {
      if (instr.op == Op::probe)
        plan.site_numbers.emplace(std::pair(&function, value), plan.site_numbers.size());
    });
  }
  if ((plan.options.probes & abi::kProbeOrigins) == 0) return;
  plan.quiet_reads = find_quiet_reads(plan.module.functions[0]);
  plan.written_parameters = find_written_parameters(plan.module);
}

std::string describe(const Shape& shape, Type type, unsigned width) {
  if (!shape.is_regular()) return "varying";
  const std::int64_t stride = width > 1 ? shape.step(1, type) : 0;
  bool even = true;
  for (unsigned lane = 0; lane < width; ++lane)
    even &= shape.step(lane, type) == stride * (lane % shape.group);
  std::string text = stride == 0 ? "uniform" : fmt::format("stride {}", stride);
  if (!even) text = "fixed offsets";
  if (shape.group != width) text += fmt::format(" in groups of {}", shape.group);
  return shape.is_guarded() ? text + " unless it wraps" : text;
}

}  // namespace

Result<std::unique_ptr<Plan>> make_plan(Module module, const Options& options) {
  HEDDLE_CHECK(check_skipped(options.skipped));
  const std::uint32_t alignment = std::max(module.local_alignment, 4U);
  module.local_bytes = (module.local_bytes + alignment - 1) / alignment * alignment;
  HEDDLE_CHECK(verify(module));
  for (const Pass& pass : kPipeline) {
    if (is_listed(pass.name, options.skipped)) continue;
    pass.run(module, options);
    if (const Status status = options.verify ? verify(module) : Status(); !status)
      return fail(Errc::unknown, "after {}: {}", pass.name, status.error().message);
  }

  auto plan = std::make_unique<Plan>(Plan{.module = std::move(module), .options = options});
  const CallGraph graph(plan->module);
  plan->may_wait = graph.reaches(plan->module, may_wait);
  const auto exits =
      graph.reaches(plan->module, [](const Instr& instr) { return instr.op == Op::exit; });
  plan->calls_may_exit = std::count(exits.begin() + 1, exits.end(), true) != 0;
  plan->lanes.reserve(plan->module.functions.size());

  std::optional<Obstacle> obstacle = find_obstacle(*plan, graph);
  if (options.thread_mode) obstacle = {"--mode thread was asked for"};
  if ((options.probes & abi::kProbeStrands) != 0) obstacle = {"their order is to be shuffled"};
  if (is_listed(kRegions, options.skipped)) obstacle = {"regions were switched off"};
  if (!obstacle) obstacle = plan_regions(*plan);
  if (obstacle) {
    plan->style = abi::Style::strands;
    mark_convergence(plan->module);
    set_width(*plan, options.thread_mode ? 1 : abi::kWarpSize);
    plan->remarks.push_back(
        {Remark::Kind::strands, obstacle->line,
         fmt::format("{} on stacks of their own, because {}",
                     options.thread_mode ? "threads run one at a time" : "warps run as vectors",
                     obstacle->what)});
  }
  while (plan->lanes.size() < plan->module.functions.size())
    plan->lanes.emplace_back(plan->module.functions[plan->lanes.size()],
                             question_for(*plan, false));
  if (options.probes != 0) study_probes(*plan);
  if (options.verify) HEDDLE_CHECK(verify(plan->module));
  return plan;
}

std::string print(const Plan& plan) {
  std::string text = fmt::format(
      "; {} of {} lanes\n", plan.style == abi::Style::regions ? "regions" : "strands", plan.width);
  for (std::size_t i = 0; i < plan.lanes.size(); ++i) {
    const Function& function = plan.module.functions[i];
    text += print(function, [&](Value value) -> std::string {
      const Instr& instr = function[value];
      if (instr.op == Op::branch && plan.lanes[i].diverges(instr.block)) return "diverges";
      if (instr.type == Type::none) return "";
      return describe(plan.lanes[i].shape(value), instr.type, plan.width);
    });
  }
  return text;
}

Status run_pass(std::string_view name, Module& module, const Options& options) {
  const auto* pass = std::ranges::find(kPipeline, name, &Pass::name);
  if (pass == std::end(kPipeline)) return fail(Errc::invalid_value, "no pass is named {}", name);
  pass->run(module, options);
  return verify(module);
}

}  // namespace heddle::passes
