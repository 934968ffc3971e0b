#include "jit/arm.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

namespace heddle::jit {
namespace {

// `x < 1 ? x : 1` would become FMINNM, which gives NaN for a signalling NaN.
llvm::Value* select_as_bits(llvm::SelectInst& select) {
  llvm::Value* left = nullptr;
  llvm::Value* right = nullptr;
  const llvm::SelectPatternFlavor flavor = llvm::matchSelectPattern(&select, left, right).Flavor;
  if (flavor != llvm::SPF_FMINNUM && flavor != llvm::SPF_FMAXNUM) return nullptr;
  llvm::IRBuilder<> b(&select);
  llvm::Type* type = select.getType();
  llvm::Type* bits = type->getWithNewType(b.getIntNTy(type->getScalarSizeInBits()));
  return b.CreateBitCast(
      b.CreateSelect(select.getCondition(), b.CreateBitCast(select.getTrueValue(), bits),
                     b.CreateBitCast(select.getFalseValue(), bits)),
      type);
}

// A vector of 64-bit integers would become floats by way of doubles, and be rounded twice.
llvm::Value* convert_by_lane(llvm::CastInst& cast) {
  auto* type = llvm::dyn_cast<llvm::FixedVectorType>(cast.getType());
  if (type == nullptr || type->getScalarSizeInBits() >= 64 ||
      cast.getSrcTy()->getScalarSizeInBits() <= 32)
    return nullptr;
  llvm::IRBuilder<> b(&cast);
  llvm::Value* result = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
    llvm::Value* whole = b.CreateExtractElement(cast.getOperand(0), lane);
    result = b.CreateInsertElement(
        result, b.CreateCast(cast.getOpcode(), whole, type->getElementType()), lane);
  }
  return result;
}

}  // namespace

void keep_exact_on_arm(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instr : llvm::make_early_inc_range(llvm::instructions(function))) {
      llvm::Value* exact = nullptr;
      if (auto* select = llvm::dyn_cast<llvm::SelectInst>(&instr))
        exact = select_as_bits(*select);
      else if (llvm::isa<llvm::SIToFPInst, llvm::UIToFPInst>(instr))
        exact = convert_by_lane(llvm::cast<llvm::CastInst>(instr));
      if (exact == nullptr) continue;
      instr.replaceAllUsesWith(exact);
      instr.eraseFromParent();
    }
  }
}

}  // namespace heddle::jit
