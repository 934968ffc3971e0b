#include <algorithm>

#include "passes/edit.h"
#include "passes/passes.h"

namespace heddle::passes {
namespace {

using namespace ir;

// Fewer chains than this fit the registers, and gain from being interleaved.
constexpr std::size_t kMinChains = 24;

bool accumulates(const Instr& instr) {
  return instr.op == Op::fma || instr.op == Op::fadd || instr.op == Op::fflush;
}

}  // namespace

bool sink_chains(Function& function) {
  std::vector<unsigned> uses(function.instrs.size());
  for_each_instr(function, [&](Value, const Instr& instr) {
    for (const Value arg : instr.args) ++uses[index(arg)];
  });
  // A link is a sum whose only use is as the running total of another in its block.
  std::vector<Value> previous(function.instrs.size(), Value::none);
  std::vector<bool> is_link(function.instrs.size());
  for_each_instr(function, [&](Value value, const Instr& instr) {
    if (!accumulates(instr)) return;
    for (const Value total : std::span(instr.args).subspan(instr.op == Op::fma ? 2 : 0)) {
      if (uses[index(total)] != 1 || function[total].block != instr.block ||
          !accumulates(function[total]))
        continue;
      previous[index(value)] = total;
      is_link[index(total)] = true;
      break;
    }
  });

  bool changed = false;
  for (Block& block : function.blocks) {
    std::size_t open = 0;
    std::size_t most = 0;
    for (const Value value : block.instrs) {
      open += is_link[index(value)] ? 1 : 0;
      open -= previous[index(value)] != Value::none ? 1 : 0;
      most = std::max(most, open);
    }
    if (most < kMinChains) continue;
    for (const Value value : std::exchange(block.instrs, {})) {
      if (is_link[index(value)]) continue;
      const auto start = std::ssize(block.instrs);
      for (Value link = value; link != Value::none; link = previous[index(link)])
        block.instrs.push_back(link);
      std::reverse(block.instrs.begin() + start, block.instrs.end());
    }
    changed = true;
  }
  return changed;
}

}  // namespace heddle::passes
