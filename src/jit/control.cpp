#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <bit>

#include "jit/backend.h"
#include "jit/debug_info.h"
#include "jit/emitter.h"
#include "passes/edit.h"

namespace heddle::jit {

using ir::BlockId;
using ir::kNoBlock;
using ir::Op;
using ir::Value;

abi::KernelTraits emit_module(llvm::Module& module, const passes::Plan& plan, const Target& target,
                              std::vector<passes::Remark>& remarks) {
  llvm::LLVMContext& context = module.getContext();
  llvm::IRBuilder<> b(context);
  const auto wide = [&](ir::Type type) -> llvm::Type* {
    llvm::Type* scalar = b.getIntNTy(ir::bits_of(type));
    if (ir::is_float(type)) scalar = type == ir::Type::f32 ? b.getFloatTy() : b.getDoubleTy();
    return plan.width == 1 ? scalar : llvm::FixedVectorType::get(scalar, plan.width);
  };
  const bool zeroes_subnormals = passes::leaves_flushes_to_processor(plan.module);
  Emitter::Callees callees;
  for (std::size_t number = 0; number < plan.module.functions.size(); ++number) {
    // Besides the kernel, a function takes its lanes, and gives those that returned.
    const ir::Function& source = plan.module.functions[number];
    llvm::SmallVector<llvm::Type*> in{b.getPtrTy(), b.getInt32Ty()};
    llvm::SmallVector<llvm::Type*> out{b.getIntNTy(plan.width)};
    if (number != 0) in.push_back(out[0]);
    for (const ir::Type type : source.arguments) in.push_back(wide(type));
    for (const ir::Type type : source.results) out.push_back(wide(type));
    llvm::Function* function = llvm::Function::Create(
        llvm::FunctionType::get(number == 0 ? b.getVoidTy() : llvm::StructType::get(context, out),
                                in, false),
        number == 0 ? llvm::Function::ExternalLinkage : llvm::Function::InternalLinkage,
        number == 0 ? abi::kEntrySymbol : kDevicePrefix + source.name, module);
    if (number != 0) function->setCallingConv(llvm::CallingConv::Fast);
    function->setDoesNotThrow();
    function->addFnAttr(llvm::Attribute::NullPointerIsValid);  // such an access must fault
    function->addFnAttr("prefer-vector-width", std::to_string(8 * target.vector_bytes));
    function->addFnAttr("min-legal-vector-width", "512");
    function->addFnAttr("no-builtins");
    if (zeroes_subnormals) function->addFnAttr("denormal-fp-math", "ieee,preserve-sign");
    // LLVM decides this before it knows of spills, which would then straddle cache lines.
    if (plan.width > 1)
      function->addFnAttr(
          llvm::Attribute::getWithStackAlignment(context, llvm::Align(target.vector_bytes)));
    callees[source.name] = {function, number};
  }

  const auto threads = static_cast<unsigned>(plan.options.facts.block.count());
  abi::KernelTraits traits{.style = plan.style,
                           .width = static_cast<std::uint8_t>(plan.width),
                           .zeroes_subnormals = zeroes_subnormals,
                           .local_bytes = plan.module.local_bytes *
                                          static_cast<unsigned>(llvm::alignTo(threads, plan.width)),
                           .sites = plan.site_numbers.size()};
  DebugInfo debug(module, plan.options);
  for (const auto& [name, callee] : callees) {
    debug.begin(*callee.first, plan.module.functions[callee.second]);
    Emitter emitter(*callee.first, plan, callee.second, target, callees, remarks, debug);
    emitter.emit();
    debug.end(callee.second);
    traits.slot_bytes += emitter.slot_bytes();
  }
  debug.finish();
  return traits;
}

Emitter::Emitter(llvm::Function& function, const passes::Plan& plan, std::size_t number,
                 const Target& target, const Callees& callees, std::vector<passes::Remark>& remarks,
                 DebugInfo& debug)
    : b_(function, target, plan.width),
      plan_(plan),
      function_(plan.module.functions[number]),
      lanes_(plan.lanes[number]),
      schedule_(lanes_.schedule()),
      callees_(callees),
      remarks_(remarks),
      debug_(debug),
      is_kernel_(number == 0),
      in_strands_(plan.style == abi::Style::strands),
      has_regions_(is_kernel_ && !in_strands_),
      threads_(static_cast<unsigned>(plan.options.facts.block.count())),
      gangs_((threads_ + plan.width - 1) / plan.width),
      blocks_(function_.blocks.size()),
      gang_(function.getArg(1)),
      parts_(function_.instrs.size()),
      remarked_(function_.instrs.size()) {}

void Emitter::emit() {
  study_values();
  bool tracks_live = false;
  for (const BlockId block : schedule_.order) {
    for (const BlockId next : function_.terminator(block).blocks) ++blocks_[next].sources;
    blocks_[block].mask = b_.variable(b_.mask_type());
    if (schedule_.region[block] != block) {
      blocks_[schedule_.opener[block]].opens.push_back(block);
    } else if (has_regions_) {
      blocks_[block].region = b_.new_block("region" + llvm::Twine(block));
      tracks_live |= plan_.crossings->follows_exits(block);
    }
  }

  if (has_regions_) {
    lay_out_slots();
    next_region_ = b_.variable(b_.getInt32Ty());
    votes_ = b_.variable(b_.getInt32Ty());
    if (tracks_live) live_masks_ = b_.variable(llvm::ArrayType::get(b_.mask_type(), gangs_));
    b_.CreateBr(blocks_[0].region);
    for (auto first = schedule_.order.begin(); first != schedule_.order.end();) {
      const auto last = std::find_if(first, schedule_.order.end(), [&](BlockId block) {
        return schedule_.region[block] != *first;
      });
      emit_region({first, last});
      first = last;
    }
    return;
  }

  gang_end_ = b_.new_block("end");
  b_.CreateStore(is_kernel_ ? initial_mask() : b_.function.getArg(2), blocks_[0].mask);
  llvm::Type* result_type = b_.function.getReturnType();
  for (llvm::Type* type : result_type->subtypes()) {
    results_.push_back(b_.variable(type));
    b_.CreateStore(llvm::Constant::getNullValue(type), results_.back());
  }
  emit_blocks(schedule_.order);
  b_.SetInsertPoint(gang_end_);
  Natives results;
  for (unsigned i = 0; i < results_.size(); ++i)
    results.push_back(b_.CreateLoad(result_type->getContainedType(i), results_[i]));
  if (is_kernel_)
    b_.CreateRetVoid();
  else
    b_.CreateAggregateRet(results.data(), static_cast<unsigned>(results.size()));
}

Native Emitter::initial_mask() {
  const unsigned last = threads_ % b_.width;
  if (last == 0) return b_.full_mask();
  Native partial = Vectors::integer(b_.mask_type(), (std::uint64_t{1} << last) - 1);
  if (gangs_ == 1) return partial;
  return b_.CreateSelect(b_.CreateICmpEQ(gang_, b_.getInt32(gangs_ - 1)), partial, b_.full_mask());
}

Native Emitter::live_mask_pointer() { return b_.CreateGEP(b_.mask_type(), live_masks_, gang_); }

void Emitter::emit_region(std::span<const BlockId> blocks) {
  const BlockId entry = blocks[0];
  std::vector<BlockId> targets;
  bool ends_lanes = plan_.calls_may_exit;
  for (const BlockId block : blocks) {
    const ir::Instr& end = function_.terminator(block);
    if (end.op == Op::next_region) targets.push_back(end.blocks[0]);
    ends_lanes |= end.op == Op::exit;
  }
  region_writes_live_ = live_masks_ != nullptr && !targets.empty() && (ends_lanes || entry == 0);

  b_.SetInsertPoint(blocks_[entry].region);
  // Gangs that end this region already write the next values, while later ones still need these.
  for (const Value phi : passes::phis_of(function_, entry))
    if (way(phi) == Way::once) write(phi, held_variables_, read(phi, phi_variables_));
  b_.CreateStore(b_.getInt32(0), next_region_);
  b_.CreateStore(b_.getInt32(0), votes_);
  if (plan_.unrolled[entry] || gangs_ == 1) {
    for (unsigned gang = 0; gang < gangs_; ++gang) {
      gang_ = b_.getInt32(gang);
      emit_gang(blocks);
    }
  } else {
    llvm::BasicBlock* loop = b_.new_block("gang");
    b_.CreateBr(loop);
    b_.SetInsertPoint(loop);
    llvm::PHINode* gang = b_.CreatePHI(b_.getInt32Ty(), 2);
    gang->addIncoming(b_.getInt32(0), blocks_[entry].region);
    gang_ = gang;
    emit_gang(blocks);
    Native next = b_.CreateAdd(gang, b_.getInt32(1), "", true, true);
    gang->addIncoming(next, gang_end_);
    llvm::BasicBlock* after = b_.new_block();
    b_.CreateCondBr(b_.CreateICmpULT(next, b_.getInt32(gangs_)), loop, after);
    b_.SetInsertPoint(after);
  }

  // Block 0 is never a target, so 0 says that every thread has ended.
  llvm::BasicBlock* done = b_.new_block("done");
  const bool goes_on = !ends_lanes && !targets.empty();
  llvm::SwitchInst* dispatch = b_.CreateSwitch(b_.CreateLoad(b_.getInt32Ty(), next_region_),
                                               goes_on ? blocks_[targets.back()].region : done);
  if (goes_on) targets.pop_back();
  for (const BlockId target : targets)
    dispatch->addCase(b_.getInt32(target), blocks_[target].region);
  b_.SetInsertPoint(done);
  b_.CreateRetVoid();
}

void Emitter::emit_gang(std::span<const BlockId> blocks) {
  gang_end_ = b_.new_block("next_gang");
  const bool may_be_empty = plan_.crossings->follows_exits(blocks[0]);
  Native mask = may_be_empty ? b_.CreateLoad(b_.mask_type(), live_mask_pointer()) : initial_mask();
  b_.CreateStore(mask, blocks_[blocks[0]].mask);
  if (region_writes_live_) b_.CreateStore(Vectors::integer(b_.mask_type(), 0), live_mask_pointer());
  if (may_be_empty) {
    llvm::BasicBlock* start = b_.new_block();
    b_.CreateCondBr(b_.CreateIsNotNull(mask), start, gang_end_);
    b_.SetInsertPoint(start);
  }
  emit_blocks(blocks);
  b_.SetInsertPoint(gang_end_);
}

void Emitter::reset(std::span<const BlockId> blocks) {
  for (const BlockId block : blocks) {
    BlockState& state = blocks_[block];
    state.body = b_.new_block("b" + llvm::Twine(block));
    state.check = nullptr;
    state.sent = nullptr;
    state.possible = 0;
  }
}

// Goes from the current place into the first of the blocks, whose mask is set.
void Emitter::emit_blocks(std::span<const BlockId> blocks) {
  reset(blocks.first(1));
  blocks_[blocks[0]].possible = b_.possible_lanes(b_.full_mask());
  b_.CreateBr(blocks_[blocks[0]].body);
  if (is_kernel_ && plan_.bounds_check) return emit_both_versions(blocks);
  reset(blocks.subspan(1));
  for (const BlockId block : blocks) emit_block(block);
}

void Emitter::emit_both_versions(std::span<const BlockId> blocks) {
  const auto& [side, after_exit] = *plan_.bounds_check;
  const Value branch = function_.blocks[0].instrs.back();
  emit_body(0);
  Native holds = b_.mask_of(b_.vector_of(get(function_[branch].args[0])));
  const std::array starts{b_.new_block("whole"), b_.new_block("partial")};
  b_.CreateCondBr(side == 0 ? b_.CreateICmpEQ(holds, b_.full_mask()) : b_.CreateIsNull(holds),
                  starts[0], starts[1],
                  llvm::MDBuilder(b_.getContext()).createBranchWeights(20, 1));
  for (const bool whole : {true, false}) {
    reset(blocks.subspan(1));
    b_.SetInsertPoint(starts[whole ? 0 : 1]);
    after_exit_ = whole ? &after_exit : &schedule_.after_exit;
    block_ = 0;
    mask_ = b_.full_mask();
    fetched_.clear();
    if (whole)
      go_to(function_[branch].blocks[side]);
    else
      emit_branch(branch);
    for (const BlockId block : blocks.subspan(1)) emit_block(block);
  }
}

// As much of it as is known goes into the code as a constant.
Native Emitter::mask_at_start(BlockId block) {
  const BlockState& state = blocks_[block];
  if (has_regions_ && schedule_.waiting[block].empty() && !(*after_exit_)[block] && b_.width != 1)
    return initial_mask();
  if (std::has_single_bit(state.possible)) return Vectors::integer(b_.mask_type(), state.possible);
  // A strand may be split while its lanes wait.
  if (has_regions_ && state.sources == 1 && llvm::isa_and_present<llvm::ConstantInt>(state.sent))
    return state.sent;
  return b_.CreateAnd(b_.CreateLoad(b_.mask_type(), state.mask), state.possible);
}

void Emitter::remark(passes::Remark::Kind kind, Value value, std::string text) {
  if (!remarked_[index(value)]) remarks_.push_back({kind, function_[value].line, std::move(text)});
  remarked_[index(value)] = true;
}

llvm::BasicBlock* Emitter::next_waiting(BlockId block) {
  const BlockId next = schedule_.next_waiting(block);
  return next == kNoBlock ? gang_end_ : check_of(next);
}

// Blocks are asked for only by earlier ones, so emit_block can fill this in.
llvm::BasicBlock* Emitter::check_of(BlockId block) {
  llvm::BasicBlock*& check = blocks_[block].check;
  if (check == nullptr) check = b_.new_block("check" + llvm::Twine(block));
  return check;
}

void Emitter::emit_block(BlockId block) {
  if (emit_body(block)) emit_terminator(function_.blocks[block].instrs.back());
}

// Code that has no line of its own goes with that before it.
void Emitter::locate(Value value) {
  const std::uint32_t line = function_[value].line;
  if (line != 0 || !b_.getCurrentDebugLocation()) b_.SetCurrentDebugLocation(debug_.location(line));
}

bool Emitter::emit_body(BlockId block) {
  b_.SetCurrentDebugLocation({});
  locate(function_.blocks[block].instrs[passes::phis_of(function_, block).size()]);
  block_ = block;
  fetched_.clear();
  const BlockState& state = blocks_[block];
  if (state.check != nullptr) {
    b_.SetInsertPoint(state.check);
    Native has_lanes = state.possible == 0
                           ? b_.getFalse()
                           : b_.CreateIsNotNull(b_.CreateLoad(b_.mask_type(), state.mask));
    b_.CreateCondBr(has_lanes, state.body, next_waiting(block));
  }

  b_.SetInsertPoint(state.body);
  if (state.possible == 0) {
    b_.CreateUnreachable();
    return false;
  }
  mask_ = mask_at_start(block);
  for (const Value phi : passes::phis_of(function_, block))
    if (schedule_.region[block] != block) define(phi, read(phi, phi_variables_));
  for (const BlockId later : state.opens) {
    b_.CreateStore(Vectors::integer(b_.mask_type(), 0), blocks_[later].mask);
    // Cleared so that they are not kept alive, in registers, from an earlier round of a loop.
    for (const Value phi : passes::phis_of(function_, later))
      for (Native variable : variables(phi, phi_variables_))
        b_.CreateStore(llvm::Constant::getNullValue(
                           llvm::cast<llvm::AllocaInst>(variable)->getAllocatedType()),
                       variable);
  }
  for (const Value value : function_.blocks[block].instrs) {
    const ir::Instr& instr = function_[value];
    if (instr.op == Op::phi) continue;
    locate(value);
    if (ir::info(instr.op).effect != ir::Effect::end) emit_instr(value);
  }
  return true;
}

// Adds lanes to those bound for `target`, and gives its phis their values for those lanes.
void Emitter::send(BlockId target, Native mask) {
  const bool joins = schedule_.is_waiting(block_, target);
  for (const Value phi : passes::phis_of(function_, target)) {
    Natives parts = b_.convert(get(passes::incoming(function_[phi], block_)), lanes_.shape(phi));
    if (joins)
      parts[0] = b_.CreateSelect(b_.predicate_of(mask), parts[0], read(phi, phi_variables_)[0]);
    write(phi, phi_variables_, parts);
  }
  blocks_[target].possible |= b_.possible_lanes(mask);
  blocks_[target].sent = mask;
  llvm::AllocaInst* bound = blocks_[target].mask;
  b_.CreateStore(joins ? b_.CreateOr(b_.CreateLoad(b_.mask_type(), bound), mask) : mask, bound);
}

void Emitter::go_to(BlockId target) {
  send(target, mask_);
  b_.CreateBr(schedule_.goes_straight(block_, target) ? blocks_[target].body
                                                      : next_waiting(block_));
}

void Emitter::emit_branch(Value value) {
  const ir::Instr& end = function_[value];
  const Lanes condition = get(end.args[0]);
  if (!lanes_.diverges(block_)) {
    if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition.parts[0]))
      return go_to(end.blocks[known->isOne() ? 0 : 1]);
    const std::array edges{b_.new_block(), b_.new_block()};
    b_.CreateCondBr(condition.parts[0], edges[0], edges[1]);
    const std::map<Value, Lanes> fetched = fetched_;
    for (std::size_t side = 0; side < 2; ++side) {
      b_.SetInsertPoint(edges[side]);
      go_to(end.blocks[side]);
      fetched_ = fetched;
    }
    return;
  }
  remark(passes::Remark::Kind::branch, value, "the branch diverges");
  Native holds = b_.mask_of(b_.vector_of(condition));
  send(end.blocks[0], b_.CreateAnd(holds, mask_));
  send(end.blocks[1], b_.CreateAnd(b_.CreateNot(holds), mask_));
  const BlockId first =
      std::ranges::min(end.blocks, {}, [&](BlockId to) { return schedule_.place[to]; });
  b_.CreateBr(schedule_.goes_straight(block_, first) ? check_of(first) : next_waiting(block_));
}

void Emitter::enter_region(BlockId target) {
  std::vector<std::pair<Value, Natives>> copies;  // all are read before any is written
  for (const Value phi : passes::phis_of(function_, target)) {
    const Value source = passes::incoming(function_[phi], block_);
    if (way(source) != Way::slot || plan_.crossings->slot_owner(source) != phi)
      copies.emplace_back(phi, b_.convert(get(source), lanes_.shape(phi)));
  }
  for (const auto& [phi, parts] : copies) {
    if (way(phi) == Way::once)
      write(phi, phi_variables_, parts);
    else
      save(phi, parts);
  }
  if (region_writes_live_) b_.CreateStore(mask_, live_mask_pointer());
  b_.CreateStore(b_.getInt32(target), next_region_);
}

void Emitter::emit_terminator(Value value) {
  const ir::Instr& end = function_[value];
  switch (end.op) {
    case Op::jump: return go_to(end.blocks[0]);
    case Op::branch: return emit_branch(value);
    case Op::trap:
      b_.call(abi::kTrapSymbol, b_.getVoidTy(),
              {b_.block(), b_.getInt32(static_cast<std::uint32_t>(end.imm))})
          ->setDoesNotReturn();
      b_.CreateUnreachable();
      return;
    case Op::next_region: enter_region(end.blocks[0]); break;
    case Op::exit: note_exit(); break;
    default:
      for (unsigned i = 0; i < results_.size(); ++i) {
        Native old = b_.CreateLoad(b_.function.getReturnType()->getContainedType(i), results_[i]);
        b_.CreateStore(i == 0 ? b_.CreateOr(old, mask_)
                              : b_.CreateSelect(b_.predicate_of(mask_),
                                                b_.vector_of(get(end.args[i - 1])), old),
                       results_[i]);
      }
  }
  b_.CreateBr(next_waiting(block_));
}

}  // namespace heddle::jit
