// Barriers cut a kernel into regions. Each is a loop over the block's gangs, and the block as a
// whole goes from region to region. That needs every thread to meet the same barriers.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/ir.h"
#include "passes/lanes.h"

namespace heddle::passes {

// Whether the instruction is a barrier for the whole block.
bool is_block_barrier(const ir::Function& function, const ir::Instr& instr, unsigned threads);

// Adds a barrier where only a GPU's timing keeps a shared store after the other warps' loads. The
// result means the same only if every thread meets the same barriers.
bool pace_gangs(ir::Function& kernel);

// Replaces each barrier by next_region, and starts a region wherever two would overlap. A
// barrier_count stays, as the end of its region. Needs shape_loops, and only block barriers.
bool form_regions(ir::Function& kernel);

// A next_region that the threads may not all reach together, or kNoBlock. `block_level` is the
// analysis for the whole block.
ir::BlockId find_divergent_region_end(const ir::Function& kernel, const LaneAnalysis& block_level);

// By first block: the small regions that branch on a thread's place in the block. With a copy of
// the region for each gang, those branches and their masks are constant.
std::vector<bool> choose_unrolled_regions(const ir::Function& kernel, const LaneAnalysis& lanes,
                                          unsigned gangs);

// A branch at the start of a kernel without barriers, at which some threads just end. Most gangs
// pass it whole, and a second copy of the kernel can serve those without masks.
struct BoundsCheck {
  unsigned side;                 // of the branch, that goes on
  std::vector<bool> after_exit;  // as in Schedule, for such a gang
};
std::optional<BoundsCheck> find_bounds_check(const ir::Function& kernel, const LaneAnalysis& lanes);

// How each value gets from its own region to the others that use it.
class Crossings {
 public:
  enum class Way : std::uint8_t {
    stays,       // no other region needs it
    recomputed,  // from values that are at hand
    once,        // one copy for the block
    slot,        // one copy for each gang
  };

  Crossings(const ir::Function& kernel, const LaneAnalysis& block_level,
            const LaneAnalysis& gang_level);

  Way way(ir::Value value) const { return ways_[index(value)]; }
  // The value whose slot this one uses: itself, or the phi that it flows into.
  ir::Value slot_owner(ir::Value value) const { return owners_[index(value)]; }

  // Whether some threads of the block may have ended before the region starts.
  bool follows_exits(ir::BlockId region) const { return follows_exits_[region]; }

 private:
  std::vector<bool> follows_exits_;
  std::vector<Way> ways_;
  std::vector<ir::Value> owners_;
};

}  // namespace heddle::passes
