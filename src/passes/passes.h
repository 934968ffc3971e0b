// The rewrites of one function. Each returns whether it changed anything.
#pragma once

#include "ir/ir.h"
#include "passes/options.h"

namespace heddle::passes {

// Gives each loop one entry, by leading all its entries through a block that dispatches on a new
// variable. Needs a function without phis.
bool make_reducible(ir::Function& function);

// Turns variables into SSA values.
bool promote_variables(ir::Function& function);

// Makes the block's size constant, derives each thread's coordinates from $thread_index, and
// masks round parameters so that later passes see what is known of them.
bool specialize(ir::Function& function, const LaunchFacts& facts);

// Folds constants, applies identities and known ranges, and merges equal values.
bool simplify_values(ir::Function& function, const LaunchFacts& facts);

// Joins straight chains of blocks, skips empty ones, and turns short pure branches into selects.
bool simplify_control(ir::Function& function);

// Turns generic accesses into shared or local ones where the address is known to be such.
bool infer_spaces(ir::Function& function);

// Merges loads, and stores, of adjacent elements at one address into accesses of several.
bool merge_accesses(ir::Function& function);

// Where a block adds to more running totals in turn than there are registers, as a register-tiled
// matrix product does, finishes one total at a time. Each is then loaded and stored once.
bool sink_chains(ir::Function& function);

// Where only rounding to nearest has instructions, writes out the directed multiply-adds whose
// operands are known to allow a short sequence, as in expf.
bool expand_rounding(ir::Function& function);

// Writes out the rounds of a short loop that synchronises, if constants decide their number, as in
// a tree reduction. Simplifying then makes each round's distances and masks constant, and removes
// the loop itself.
bool unroll_loops(ir::Function& function, bool is_kernel);

// A worker runs blocks in the order of their x. Beside each global access whose address follows
// from that, asks for the memory that it will touch a few blocks later. Needs shape_loops.
bool prefetch_blocks(ir::Function& kernel, const LaunchFacts& facts);

// Gives each loop one block before it, one latch, and exits of its own; and each edge to a bare
// exit its own copy of that exit.
bool shape_loops(ir::Function& function, bool is_kernel);

// Makes each value that outlives its loop leave it through a phi, where lanes that leave at
// different times can be merged. Needs shape_loops. Loops that span regions do not count.
bool close_loops(ir::Function& function);

// The rewrites of a whole module.

// Inlines all calls but recursive ones and those that would multiply large code. Needs SSA.
bool inline_calls(ir::Module& module, InlinedLines* lines = nullptr);

// Puts a yield in each loop that may wait for another thread's write. Needs shape_loops.
bool mark_polling_loops(ir::Module& module);

// If no instruction needs a subnormal operand, leaves those of arithmetic to a processor that reads
// them as zeros. Needs shape_loops.
bool drop_flushes(ir::Module& module);
// Whether the module must run in that mode.
bool leaves_flushes_to_processor(const ir::Module& module);

// Lays local memory out word by word across a gang of `width` threads, so that lanes which use
// the same local address make one contiguous access. Needs a kernel that calls nothing and never
// takes a generic address of local memory; otherwise does nothing.
bool interleave_local_memory(ir::Module& module, unsigned width);

}  // namespace heddle::passes
