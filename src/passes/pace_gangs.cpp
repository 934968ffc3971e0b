// A GPU's warps leave a barrier together. So what they read from shared memory just after it is
// read long before any of them has been to global memory and back, and programs get away with
// overwriting it then. Gangs run one after another, and the first would spoil it for the rest.
#include <optional>
#include <set>

#include "ir/cfg.h"
#include "passes/edit.h"
#include "passes/regions.h"

namespace heddle::passes {
namespace {

using namespace ir;

// A few loads fetch a result for the block. More are its work, which a cut would slow.
constexpr unsigned kMaxEarlyLoads = 4;
constexpr int kMaxInstrsSearched = 1000;

struct Point {
  BlockId block;
  std::size_t place;  // of the instruction that follows
};

bool ends_region(const Instr& instr) {
  return instr.op == Op::barrier || instr.op == Op::barrier_count;
}
bool loads_shared(const Instr& instr) {
  return instr.op == Op::load && instr.space == Space::shared;
}
bool loads_global(const Instr& instr) {
  return instr.op == Op::load && (instr.space == Space::global || instr.space == Space::generic);
}
// A warp does not wait for these.
bool stores_global(const Instr& instr) {
  return instr.op == Op::store && instr.space == Space::global;
}
bool takes_time(const Instr& instr) {
  return loads_global(instr) || (info(instr.op).effect == Effect::write && !stores_global(instr));
}

// If `block` branches round one block, as for `lane < warps ? sums[lane] : 0`: that block, and the
// one where all threads are together again.
std::optional<std::pair<BlockId, BlockId>> find_detour(const Function& kernel,
                                                       const Graph& predecessors, BlockId block) {
  const Instr& end = kernel.terminator(block);
  for (std::size_t side = 0; end.op == Op::branch && side < 2; ++side) {
    const BlockId detour = end.blocks[side];
    const BlockId join = end.blocks[1 - side];
    if (predecessors[detour].size() == 1 && predecessors[join].size() == 2 &&
        kernel.terminator(detour).blocks == std::vector{join})
      return std::pair(detour, join);
  }
  return std::nullopt;
}

// The point after the few shared loads that come first from `at`. Every thread at `at` gets there.
std::optional<Point> skip_early_loads(const Function& kernel, const Graph& predecessors, Point at) {
  std::optional<Point> after, before_store;
  unsigned loads = 0;
  while (loads <= kMaxEarlyLoads) {
    const Instr& instr = kernel[kernel.blocks[at.block].instrs[at.place++]];
    if (takes_time(instr)) return after;
    if (stores_global(instr) && !before_store) before_store = after;
    if (loads_shared(instr)) {
      ++loads;
      after = at;
    }
    if (info(instr.op).effect != Effect::end) continue;
    const auto way = find_detour(kernel, predecessors, at.block);
    if (!way) return after;
    const unsigned before = loads;
    for (const Value value : kernel.blocks[way->first].instrs) {
      if (takes_time(kernel[value])) return after;
      if (stores_global(kernel[value]) && !before_store) before_store = after;
      loads += loads_shared(kernel[value]) ? 1 : 0;
    }
    at = {way->second, phis_of(kernel, way->second).size()};
    if (loads != before) after = at;
  }
  return before_store;
}

// Whether a global load and then a shared store may come before the next barrier.
bool writes_late(const Function& kernel, Point start) {
  std::vector<std::pair<Point, bool>> work{{start, false}};
  std::set<std::pair<BlockId, bool>> seen;
  for (int budget = kMaxInstrsSearched; !work.empty() && budget > 0;) {
    auto [at, has_waited] = work.back();
    work.pop_back();
    for (const Value value : std::span(kernel.blocks[at.block].instrs).subspan(at.place)) {
      const Instr& instr = kernel[value];
      if (ends_region(instr) || --budget == 0) break;
      if (has_waited && instr.op == Op::store && instr.space == Space::shared) return true;
      has_waited |= loads_global(instr);
      if (info(instr.op).effect != Effect::end) continue;
      for (const BlockId next : instr.blocks)
        if (seen.emplace(next, has_waited).second) work.push_back({{next, 0}, has_waited});
    }
  }
  return false;
}

}  // namespace

bool pace_gangs(Function& kernel) {
  if (!any_instr(kernel, ends_region)) return false;
  const Dominators dominators(successors(kernel));
  std::vector<std::pair<Point, Value>> cuts;
  for (const BlockId block : dominators.order) {
    const std::vector<Value>& instrs = kernel.blocks[block].instrs;
    for (std::size_t place = 0; place < instrs.size(); ++place) {
      if (!ends_region(kernel[instrs[place]])) continue;
      const auto cut = skip_early_loads(kernel, dominators.predecessors, {block, place + 1});
      if (cut && writes_late(kernel, *cut)) cuts.emplace_back(*cut, instrs[place]);
    }
  }
  // A block's cuts were found in the order of their places.
  for (std::size_t i = cuts.size(); i-- > 0;) {
    const auto [at, barrier] = cuts[i];
    const Instr& first = kernel[barrier];
    insert(kernel, at.block, at.place,
           {.op = Op::barrier, .line = first.line, .args = {first.args[0], first.args[1]}});
  }
  return !cuts.empty();
}

}  // namespace heddle::passes
