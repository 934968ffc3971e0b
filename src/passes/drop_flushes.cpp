// Flushing a subnormal takes four instructions, and fast math asks for it around every operation.
// x86 can instead read all subnormal operands as zeros. Results are then still rounded as IEEE 754
// has it, and are flushed where anything but arithmetic takes them. The processor's mode that
// flushes results would differ just below the least normal number.
#include <algorithm>
#include <map>

#include "ir/cfg.h"
#include "passes/edit.h"
#include "passes/passes.h"

namespace heddle::passes {
namespace {

using namespace ir;

bool is_never_subnormal(const Function& function, Value value, unsigned depth = 4) {
  constexpr std::uint64_t kInfinity = 0x7f800000;
  const Instr& instr = function[value];
  const auto operand_is = [&](std::size_t place) {
    return depth != 0 && is_never_subnormal(function, instr.args[place], depth - 1);
  };
  switch (instr.op) {
    case Op::constant: {
      const std::uint64_t size = instr.imm & (all_ones(instr.type) >> 1);
      return size == 0 || size >> (instr.type == Type::f32 ? 23 : 52) != 0;
    }
    case Op::fneg:
    case Op::fabs: return operand_is(0);
    case Op::select: return operand_is(1) && operand_is(2);
    case Op::fmul: {  // as in an approximate division
      const Instr& factor = function[instr.args[1]];
      return factor.op == Op::constant && factor.type == Type::f32 && factor.imm == kInfinity;
    }
    case Op::fexp2_approx: return instr.imm != 0;
    case Op::fflush:
    case Op::fround:
    case Op::sitofp:
    case Op::uitofp:
    case Op::fpext:
    case Op::from_half: return true;
    default: return false;
  }
}

// Whether reading subnormals as zeros might change what the instruction does.
bool needs_subnormals(const Function& function, const Instr& instr) {
  switch (instr.op) {
    case Op::helper:
    case Op::collective:
    case Op::probe: return true;
    case Op::atomic: return instr.atomic == Atomic::fadd;
    // These move bits, or give the same for a subnormal as for a zero.
    case Op::phi:
    case Op::select:
    case Op::bitcast:
    case Op::store:
    case Op::call:
    case Op::ret:
    case Op::result:
    case Op::fneg:
    case Op::fabs:
    case Op::fflush:
    case Op::funordered:
    case Op::fexp2_approx:
    case Op::to_half: return false;
    default:
      return std::ranges::any_of(instr.args, [&](Value arg) {
        return is_float(function[arg].type) && !is_never_subnormal(function, arg);
      });
  }
}

// The values that reach nothing but flushes, directly or through phis.
std::vector<bool> find_flushed_anyway(const Function& function) {
  std::vector<bool> flushed(function.instrs.size(), true);
  std::vector<Value> seen_whole;
  for_each_instr(function, [&](Value, const Instr& instr) {
    if (instr.op != Op::fflush && instr.op != Op::phi)
      seen_whole.insert(seen_whole.end(), instr.args.begin(), instr.args.end());
  });
  while (!seen_whole.empty()) {
    const Value value = seen_whole.back();
    seen_whole.pop_back();
    if (!flushed[index(value)]) continue;
    flushed[index(value)] = false;
    if (const Instr& instr = function[value]; instr.op == Op::phi)
      seen_whole.insert(seen_whole.end(), instr.args.begin(), instr.args.end());
  }
  return flushed;
}

bool is_plain_arithmetic(const Instr& instr) {
  return (instr.op == Op::fadd || instr.op == Op::fsub || instr.op == Op::fmul ||
          instr.op == Op::fma) &&
         static_cast<Rounding>(instr.imm) == Rounding::nearest;
}

// Only where the result is flushed too, since a product with 1 may become its other operand.
bool leave_to_processor(Function& function) {
  const std::vector<bool> flushed_anyway = find_flushed_anyway(function);
  std::vector<Value> stand_ins(function.instrs.size(), Value::none);
  for (Block& block : function.blocks) {
    for (const Value value : std::exchange(block.instrs, {})) {
      block.instrs.push_back(value);
      if (function[value].op != Op::fflush) continue;
      Instr copy = function[value];
      copy.op = Op::fflush_on_use;
      block.instrs.push_back(stand_ins[index(value)] = function.add(std::move(copy)));
    }
  }
  bool changed = false;
  for_each_instr(function, [&](Value value, Instr& instr) {
    const bool is_phi = instr.op == Op::phi;
    if (!(is_phi || is_plain_arithmetic(instr)) || !flushed_anyway[index(value)]) return;
    for (Value& arg : instr.args) {
      if (function[arg].op != Op::fflush) continue;
      const Value whole = function[arg].args[0];
      arg = is_phi || is_never_subnormal(function, whole) ? whole : stand_ins[index(arg)];
      changed = true;
    }
  });
  remove_dead_code(function);
  return changed;
}

// A running total that is wanted after its loop need not be flushed in each round.
void flush_after_loops(Function& function) {
  const Loops loops{Dominators(successors(function))};
  std::map<Value, std::vector<std::pair<Value, std::size_t>>> uses;
  for_each_instr(function, [&](Value value, const Instr& instr) {
    for (std::size_t place = 0; place < instr.args.size(); ++place)
      if (function[instr.args[place]].op == Op::fflush)
        uses[instr.args[place]].emplace_back(value, place);
  });
  for (const auto& [value, own_uses] : uses) {
    if (own_uses.size() != 1) continue;
    const auto [user, place] = own_uses[0];
    Instr flush = function[value];
    const bool is_phi = function[user].op == Op::phi;
    const BlockId block = is_phi ? function[user].blocks[place] : function[user].block;
    const BlockId loop = loops.innermost[flush.block];
    if (loop == kNoBlock || loops.contains(loop, block)) continue;
    const Value later = insert(function, block, phis_of(function, block).size(), std::move(flush));
    function[user].args[place] = later;
  }
  remove_dead_code(function);
}

}  // namespace

bool drop_flushes(Module& module) {
  bool has_flushes = false;
  for (const Function& function : module.functions) {
    if (any_instr(function, [&](const Instr& instr) { return needs_subnormals(function, instr); }))
      return false;
    has_flushes |= any_instr(function, [](const Instr& instr) { return instr.op == Op::fflush; });
  }
  if (!has_flushes) return false;
  bool changed = false;
  for (Function& function : module.functions) {
    if (!leave_to_processor(function)) continue;
    flush_after_loops(function);
    changed = true;
  }
  return changed;
}

bool leaves_flushes_to_processor(const Module& module) {
  return std::ranges::any_of(module.functions, [](const Function& function) {
    return any_instr(function, [](const Instr& instr) { return instr.op == Op::fflush_on_use; });
  });
}

}  // namespace heddle::passes
