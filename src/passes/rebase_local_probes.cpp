#include <utility>

#include "passes/probes.h"

namespace heddle::passes {

using namespace ir;

bool rebase_local_probes(Function& function) {
  bool changed = false;
  const Value base =
      function.leaf(Op::special, Type::i32, static_cast<std::uint64_t>(Special::local_base));
  for (BlockId block = 0; block < function.blocks.size(); ++block) {
    for (const Value value : std::exchange(function.blocks[block].instrs, {})) {
      if (const Instr& probe = function[value];
          probes_addresses(probe) && probe.space == Space::local) {
        const Value own = function.append(
            block,
            {.op = Op::sub, .type = Type::i32, .line = probe.line, .args = {probe.args[0], base}});
        function[value].args[0] = own;
        changed = true;
      }
      function.blocks[block].instrs.push_back(value);
    }
  }
  return changed;
}

}  // namespace heddle::passes
