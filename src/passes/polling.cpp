// A loop may wait for another thread if it reads what others write (by a strong load, an atomic,
// or any load beside a fence), unless it is a counted loop whose exits do not use what it read.
#include <algorithm>
#include <set>

#include "ir/cfg.h"
#include "passes/calls.h"
#include "passes/edit.h"
#include "passes/passes.h"

namespace heddle::passes {
namespace {

using namespace ir;

bool observes(const Instr& instr) {
  return (instr.op == Op::load && instr.order != Order::weak && instr.space != Space::local) ||
         instr.op == Op::atomic || instr.op == Op::fence;
}

class LoopJudge {
 public:
  LoopJudge(const Function& function, const CallGraph& graph, const std::vector<bool>& observers)
      : dominators(successors(function)),
        loops(dominators),
        function_(function),
        graph_(graph),
        observers_(observers),
        members_(function.blocks.size()),
        used_(function.instrs.size()) {
    for (const BlockId block : dominators.order)
      for (BlockId loop = loops.innermost[block]; loop != kNoBlock; loop = loops.outer[loop])
        members_[loop].push_back(block);
    for_each_instr(function, [&](Value, const Instr& instr) {
      for (const Value arg : instr.args) used_[index(arg)] = true;
    });
  }

  BlockId latch_of(BlockId loop) const { return dominators.predecessors[loop].back(); }

  bool polls(BlockId loop) const {
    std::vector<Value> conditions;
    bool counted = false;
    bool reads = false;
    bool fenced = false;
    std::set<Space> written;
    for (const BlockId block : members_[loop]) {
      for (const Value value : function_.blocks[block].instrs) {
        reads |= is_source(value);
        fenced |= function_[value].op == Op::fence;
        if (function_[value].op == Op::store) written.insert(function_[value].space);
      }
      const Instr& end = function_.terminator(block);
      if (end.op != Op::branch ||
          (loops.contains(loop, end.blocks[0]) && loops.contains(loop, end.blocks[1])))
        continue;
      conditions.push_back(end.args[0]);
      counted |= dominators.dominates(block, latch_of(loop)) && counts(end.args[0], loop);
    }
    if (!reads && !fenced) return false;
    // What was read may also reach an exit by way of memory.
    if (fenced) written.insert(Space::generic);
    return !counted || depends_on_source(std::move(conditions), loop, written);
  }

  const Dominators dominators;
  const Loops loops;

 private:
  bool is_source(Value value) const {
    const Instr& instr = function_[value];
    if (instr.op == Op::call) return observers_[graph_.by_name.at(instr.name)];
    return observes(instr) && used_[index(value)];
  }

  bool is_inside(Value value, BlockId loop) const {
    return function_[value].block != kNoBlock && loops.contains(loop, function_[value].block);
  }

  // Whether the value is computed purely from values outside the loop and from phis that each
  // round moves on by such a value. `moving` tells whether it met such a phi.
  bool is_plain(Value value, BlockId loop, unsigned depth, bool& moving) const {
    if (!is_inside(value, loop)) return true;
    const Instr& instr = function_[value];
    if (depth == 0 || info(instr.op).effect != Effect::none) return false;
    if (instr.op != Op::phi)
      return std::ranges::all_of(instr.args,
                                 [&](Value arg) { return is_plain(arg, loop, depth - 1, moving); });
    if (instr.block != loop) return false;
    Value step = incoming(instr, latch_of(loop));
    if (step == value) return false;
    for (unsigned hops = 0; step != value; ++hops) {
      const Instr& update = function_[step];
      const bool steps = update.op == Op::add || update.op == Op::sub ||
                         (update.op >= Op::shl && update.op <= Op::ashr);
      if (!steps || hops == 16) return false;
      const bool swapped = update.op == Op::add && !is_inside(update.args[0], loop);
      if (is_inside(update.args[swapped ? 0 : 1], loop)) return false;
      step = update.args[swapped ? 1 : 0];
    }
    return moving = true;
  }

  bool counts(Value condition, BlockId loop) const {
    bool moving = false;
    return is_plain(condition, loop, 5, moving) && moving;
  }

  bool depends_on_source(std::vector<Value> work, BlockId loop,
                         const std::set<Space>& written) const {
    std::vector<bool> seen(function_.instrs.size());
    while (!work.empty()) {
      const Value value = work.back();
      work.pop_back();
      if (seen[index(value)] || !is_inside(value, loop)) continue;
      seen[index(value)] = true;
      const Instr& instr = function_[value];
      const bool may_change = instr.space != Space::constant &&
                              (written.contains(instr.space) || written.contains(Space::generic) ||
                               (instr.space == Space::generic && !written.empty()));
      if (is_source(value) || (instr.op == Op::load && may_change)) return true;
      work.insert(work.end(), instr.args.begin(), instr.args.end());
    }
    return false;
  }

  const Function& function_;
  const CallGraph& graph_;
  const std::vector<bool>& observers_;
  Graph members_;
  std::vector<bool> used_;
};

}  // namespace

bool mark_polling_loops(Module& module) {
  const CallGraph graph(module);
  const std::vector<bool> observers = graph.reaches(module, observes);
  if (!observers[0]) return false;
  bool changed = false;
  for (Function& function : module.functions) {
    std::vector<BlockId> latches;
    {
      const LoopJudge judge(function, graph, observers);
      for (const BlockId block : judge.dominators.order)
        if (judge.loops.is_header(block) && judge.polls(block))
          latches.push_back(judge.latch_of(block));
    }
    for (const BlockId latch : latches)
      insert_before_end(function, latch,
                        {.op = Op::yield, .line = function.terminator(latch).line});
    changed |= !latches.empty();
  }
  return changed;
}

}  // namespace heddle::passes
