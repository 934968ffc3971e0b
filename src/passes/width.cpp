// Each candidate width gets an estimate of cycles for one thread, from that width's own shapes.
#include "passes/width.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/cfg.h"
#include "passes/edit.h"
#include "passes/lanes.h"
#include "passes/spills.h"

namespace heddle::passes {
namespace {

using namespace ir;

// In cycles, for a recent x86 core.
constexpr double kScalar = 0.3, kVector = 0.42, kDivide = 5, kMove = 0.5, kMaskTest = 2;
constexpr double kSpill = 0.8, kReload = 0.25, kGatherLatency = 25;
constexpr double kLaneOfGather = 1.2, kStartOfGather = 4, kMispredict = 2, kFloatLatency = 4;
// Consecutive gangs overlap in the processor by about this many operations.
constexpr double kOverlap = 50;
// Each doubling of the gang leaves this share more of its lanes idle in a loop that they leave
// at different times.
constexpr double kIdleGrowth = 0.1;

// Old programs exchange data within a warp through volatile memory, without synchronising.
bool sees_warps(const Instr& instr) {
  const bool is_volatile =
      (instr.op == Op::load || instr.op == Op::store) && instr.order != Order::weak;
  return info(instr.op).effect == Effect::warp || is_volatile;
}

bool may_call_helper(const Instr& instr, const Options& options) {
  if (instr.op == Op::fma && options.vector_bytes < 32) return true;
  const bool directed = instr.op >= Op::fadd && instr.op <= Op::fsqrt && instr.imm != 0;
  return instr.op == Op::helper || instr.op == Op::call || instr.op == Op::probe ||
         (directed && options.vector_bytes < 64);
}

bool is_slow(Op op) {
  return op == Op::fdiv || op == Op::fsqrt || (op >= Op::frcp_approx && op <= Op::fexp2_approx);
}

bool is_free(Op op) { return op == Op::bitcast || op == Op::fflush_on_use; }

double latency(const Instr& instr) {
  if (instr.op == Op::fexp2_approx) return 10 * kFloatLatency;
  if (is_slow(instr.op)) return 3 * kFloatLatency;
  if (instr.op == Op::load) return kGatherLatency;
  if (is_free(instr.op)) return 0;
  return is_float(instr.type) && instr.op != Op::select ? kFloatLatency : 1;
}

class Estimate {
 public:
  Estimate(const Module& module, const Dominators& dominators, const Loops& loops,
           const Options& options, unsigned width)
      : function_(module.functions[0]),
        dominators_(dominators),
        loops_(loops),
        lanes_(function_, {options.facts, width, module.local_bytes}),
        width_(width),
        vector_bytes_(options.vector_bytes),
        ready_(function_.instrs.size()) {}

  double cycles_per_thread() {
    std::vector<double> sizes(function_.instrs.size());
    for_each_instr(function_, [&](Value value, const Instr& instr) {
      sizes[index(value)] = is_memory_operand(instr) ? 0 : registers_for(value);
    });
    // Two registers are left for constants and masks.
    const std::vector<SpillTraffic> spills =
        estimate_spills(function_, lanes_.schedule().order, sizes, vector_bytes_ == 64 ? 30 : 14);
    double total = 0;
    for (const BlockId block : lanes_.schedule().order) {
      double busy = 0;
      double chain = 0;
      double count = 0;
      for (const Value value : function_.blocks[block].instrs) {
        const auto [stores, loads] = spills[index(value)];
        busy += cost(value) + (kSpill * stores) + (kReload * loads);
        chain = std::max(chain, finish_time(value));
        count += std::max(registers_for(value), 0.5);
      }
      // Only a loop's own rounds cannot overlap.
      const bool repeats = loops_.innermost[block] != kNoBlock;
      total +=
          weight(block) * std::hypot(busy, repeats ? chain : chain * count / (count + kOverlap));
    }
    return total / width_;
  }

 private:
  double registers_for(Type type) const {
    return std::max(1.0, static_cast<double>(width_ * bytes_of(type)) / vector_bytes_);
  }
  double registers_for(Value value) const {
    const Instr& instr = function_[value];
    if (lanes_.shape(value).is_regular() || instr.type <= Type::i1 || instr.count > 1) return 0;
    return registers_for(instr.type);
  }

  // Such a value is read where it is used.
  bool is_memory_operand(const Instr& instr) const {
    return instr.op == Op::load && lanes_.shape(instr.args[0]).is_regular();
  }

  double weight(BlockId block) const {
    double weight = 1;
    for (BlockId loop = loops_.innermost[block]; loop != kNoBlock; loop = loops_.outer[loop]) {
      const auto& waiting = lanes_.schedule().waiting;
      const bool uneven = waiting[loop].size() > waiting[dominators_.parent[loop]].size();
      weight *= 8 * (1 + (uneven ? kIdleGrowth * std::countr_zero(width_) : 0));
    }
    return weight;
  }

  double access_cost(const Instr& instr) const {
    const Shape& address = lanes_.shape(instr.args[0]);
    const Type element = instr.op == Op::store ? function_[instr.args[1]].type : instr.type;
    const double count =
        instr.op == Op::store ? static_cast<double>(instr.args.size() - 1) : instr.count;
    if (lanes_.is_uniform(instr.args[0])) return kMove * count;
    const double by_lane = kStartOfGather + (kLaneOfGather * width_ * (1 + count) / 2);
    if (!address.is_regular() || instr.op == Op::atomic) return by_lane;
    // One piece for each change of step.
    const Type type = function_[instr.args[0]].type;
    double pieces = 1;
    for (unsigned lane = 2; lane < width_; ++lane)
      if (lane % address.group == 0 ||
          (lane % 2 == 0 &&
           address.step(lane, type) - address.step(lane - 1, type) != address.step(1, type)))
        ++pieces;
    const double partial = pieces > registers_for(element) ? 2 * pieces : 0;
    return std::min(by_lane, count * ((kMove * registers_for(element)) + partial));
  }

  double cost(Value value) const {
    const Instr& instr = function_[value];
    if (instr.op >= Op::load && instr.op <= Op::atomic) return access_cost(instr);
    if (instr.op == Op::branch)
      return lanes_.diverges(instr.block) ? kMaskTest : (width_ == 1 ? kMispredict / 2 : kScalar);
    if (instr.op == Op::phi || instr.op == Op::result || is_free(instr.op) || instr.args.empty())
      return 0;
    const Shape& shape = lanes_.shape(value);
    const bool divides = is_slow(instr.op);
    if (shape.is_regular())
      return (divides ? kDivide / 2 : (is_float(instr.type) ? kVector : kScalar)) * width_ /
             shape.group;
    return (divides ? kDivide : kVector) *
           registers_for(std::max(instr.type, function_[instr.args[0]].type));
  }

  double finish_time(Value value) {
    const Instr& instr = function_[value];
    double& ready = ready_[index(value)];
    const bool gathers = instr.op == Op::load && !lanes_.shape(instr.args[0]).is_regular();
    if (info(instr.op).result != Lanes::inputs && !gathers) return 0;
    for (const Value arg : instr.args)
      if (function_[arg].block == instr.block) ready = std::max(ready, ready_[index(arg)]);
    return ready += latency(instr);
  }

  const Function& function_;
  const Dominators& dominators_;
  const Loops& loops_;
  LaneAnalysis lanes_;
  unsigned width_, vector_bytes_;
  std::vector<double> ready_;
};

}  // namespace

unsigned choose_width(const Module& module, const Options& options) {
  // A wider gang takes longer to compile, so it must gain something.
  constexpr double kGainToWiden = 0.93;
  for (const Function& function : module.functions)
    if (any_instr(function, sees_warps)) return abi::kWarpSize;
  if ((options.probes & abi::kProbeWarps) != 0) return abi::kWarpSize;
  const Function& kernel = module.functions[0];
  const auto threads = static_cast<unsigned>(options.facts.block.count());
  // Helpers serve at most a warp, and cost less for each lane the more they get.
  const bool helped =
      any_instr(kernel, [&](const Instr& instr) { return may_call_helper(instr, options); });
  const unsigned narrowest =
      std::min(options.vector_bytes / 4, std::max(4U, std::bit_ceil(threads)));
  const unsigned widest =
      std::min({options.vector_bytes, helped ? abi::kWarpSize : kMaxWidth, std::bit_ceil(threads)});
  if (threads == 1) return 1;

  const Dominators dominators(successors(kernel));
  const Loops loops(dominators);
  const auto estimate = [&](unsigned width) {
    const unsigned lanes = (threads + width - 1) / width * width;
    const double idle = static_cast<double>(lanes) / threads;
    return idle * Estimate(module, dominators, loops, options, width).cycles_per_thread();
  };
  unsigned best = narrowest;
  double least = estimate(best);
  for (unsigned width = 2 * narrowest; width <= widest; width *= 2) {
    const double cycles = estimate(width);
    if (cycles > kGainToWiden * least) break;
    best = width;
    least = cycles;
  }
  // Where vectors come near scalars, they are full of gathers, which do worse than estimated.
  constexpr double kGainToVectorise = 1.25;
  return !helped && estimate(1) < kGainToVectorise * least ? 1 : best;
}

}  // namespace heddle::passes
