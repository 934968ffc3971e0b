#include <llvm/IR/IntrinsicsX86.h>

#include <bit>
#include <cmath>

#include "abi/block.h"
#include "base/architecture.h"
#include "jit/arithmetic.h"

namespace heddle::jit {
namespace {

using ir::Op;
using ir::Rounding;
namespace Intrinsic = llvm::Intrinsic;

Native real(Native like, double value) { return llvm::ConstantFP::get(like->getType(), value); }
bool is_double(Native value) { return value->getType()->getScalarType()->isDoubleTy(); }
Native magnitude(Vectors& b, Native x) { return b.CreateUnaryIntrinsic(Intrinsic::fabs, x); }

// Fused where that is fast; for approximations only.
Native multiply_add(Vectors& b, Native x, Native y, Native z) {
  if (!b.target.fma) return b.CreateFAdd(b.CreateFMul(x, y), z);
  return b.CreateIntrinsic(Intrinsic::fma, {x->getType()}, {x, y, z});
}

Native round_in_helper(Vectors& b, Op op, Rounding rounding, const Natives& args) {
  Native in = b.rows(Vectors::kOperands, args.size());
  Native out = b.rows(Vectors::kResults, 1);
  for (unsigned row = 0; row < args.size(); ++row) b.put_row(in, row, args[row], b.getInt32(0));
  const abi::RoundedOp what{
      static_cast<abi::RoundedOp::Kind>(static_cast<int>(op) - static_cast<int>(Op::fadd)),
      static_cast<std::uint8_t>(rounding), is_double(args[0])};
  const unsigned count = args[0]->getType()->isVectorTy() ? b.width : 1;
  b.call(std::string(abi::kHelperPrefix) + "rounded", b.getVoidTy(),
         {b.block(), b.getInt32(~0U >> (32 - count)),
          b.getInt64(std::bit_cast<std::uint64_t>(what)), in, out});
  return b.get_row(out, 0, args[0]->getType(), b.getInt32(0));
}

Native round_in_instruction(Vectors& b, Op op, Rounding rounding, const Natives& args) {
  static constexpr Intrinsic::ID kIntrinsics[][2] = {
      {Intrinsic::x86_avx512_add_ps_512, Intrinsic::x86_avx512_add_pd_512},
      {Intrinsic::x86_avx512_sub_ps_512, Intrinsic::x86_avx512_sub_pd_512},
      {Intrinsic::x86_avx512_mul_ps_512, Intrinsic::x86_avx512_mul_pd_512},
      {Intrinsic::x86_avx512_div_ps_512, Intrinsic::x86_avx512_div_pd_512},
      {Intrinsic::x86_avx512_vfmadd_ps_512, Intrinsic::x86_avx512_vfmadd_pd_512},
      {Intrinsic::x86_avx512_sqrt_ps_512, Intrinsic::x86_avx512_sqrt_pd_512}};
  static constexpr unsigned kControl[] = {8, 11, 9, 10};  // by Rounding
  const Intrinsic::ID id =
      kIntrinsics[static_cast<int>(op) - static_cast<int>(Op::fadd)][is_double(args[0]) ? 1 : 0];
  return b.by_register(args, [&](Natives pieces) {
    pieces.push_back(b.getInt32(kControl[static_cast<int>(rounding)]));
    return b.CreateIntrinsic(id, {}, pieces);
  });
}

// x * y + z where z is far larger than the product, as in the usual way to round to a whole number.
// z - nearest is then exact, so a second fma gives the sign of the rounding error.
Native round_small_product(Vectors& b, Rounding rounding, const Natives& args) {
  Native x = args[0];
  Native y = args[1];
  Native z = args[2];
  Native product = magnitude(b, b.CreateFMul(x, y));
  Native zero = b.CreateOr(b.CreateFCmpOEQ(x, real(x, 0)), b.CreateFCmpOEQ(y, real(x, 0)));
  // The bounds keep the error from underflowing, and the sum from overflowing.
  Native safe = b.CreateAnd({b.CreateFCmpOLT(product, b.CreateFMul(magnitude(b, z), real(x, 0.25))),
                             b.CreateFCmpOLT(magnitude(b, z), real(x, 0x1p100)),
                             b.CreateOr(zero, b.CreateFCmpOGT(product, real(x, 0x1p-60)))});
  const auto quickly = [&]() -> Natives {
    Native nearest = multiply_add(b, x, y, z);
    Native error = multiply_add(b, x, y, b.CreateFSub(z, nearest));
    Native negative = b.CreateFCmpOLT(z, real(x, 0));
    Native too_high = b.CreateFCmpOLT(error, real(x, 0));
    Native too_low = b.CreateFCmpOGT(error, real(x, 0));
    Native moves = rounding == Rounding::zero ? b.CreateSelect(negative, too_low, too_high)
                                              : (rounding == Rounding::down ? too_high : too_low);
    Native bits = b.as_bits(nearest);
    Native outward = b.CreateXor(negative, too_low);
    Native step = b.CreateSelect(outward, number(bits, 1), number(bits, ~std::uint64_t{0}));
    return {b.CreateBitCast(b.CreateSelect(moves, b.CreateAdd(bits, step), bits), x->getType())};
  };
  if (x->getType()->isVectorTy()) safe = b.CreateICmpEQ(b.mask_of(safe), b.full_mask());
  return b.choose(safe, true, quickly,
                  [&]() -> Natives { return {round_in_helper(b, Op::fma, rounding, args)}; })[0];
}

Native rounded(Vectors& b, Op op, Rounding rounding, const Natives& args) {
  if (op == Op::fma && !b.target.fma) return round_in_helper(b, op, rounding, args);
  if (rounding != Rounding::nearest) {
    if (b.target.avx512) return round_in_instruction(b, op, rounding, args);
    if (op == Op::fma && llvm::isa<llvm::Constant>(args[2]))
      return round_small_product(b, rounding, args);
    return round_in_helper(b, op, rounding, args);
  }
  switch (op) {
    case Op::fadd: return b.CreateFAdd(args[0], args[1]);
    case Op::fsub: return b.CreateFSub(args[0], args[1]);
    case Op::fmul: return b.CreateFMul(args[0], args[1]);
    case Op::fdiv: return b.CreateFDiv(args[0], args[1]);
    case Op::fma: return multiply_add(b, args[0], args[1], args[2]);
    default: return b.CreateUnaryIntrinsic(Intrinsic::sqrt, args[0]);
  }
}

Native extreme(Vectors& b, bool least, Native x, Native y) {
  if (llvm::isa<llvm::Constant>(x)) std::swap(x, y);
  Native chosen = b.CreateSelect(least ? b.CreateFCmpOLT(x, y) : b.CreateFCmpOGT(x, y), x, y);
  chosen = b.CreateSelect(b.CreateFCmpUNO(y, y), x, chosen);
  if (Vectors::is_full(b.CreateFCmpONE(y, real(y, 0)))) return chosen;
  // Equal operands differ at most in the sign of a zero.
  Native both =
      least ? b.CreateOr(b.as_bits(x), b.as_bits(y)) : b.CreateAnd(b.as_bits(x), b.as_bits(y));
  return b.CreateSelect(b.CreateFCmpOEQ(x, y), b.CreateBitCast(both, x->getType()), chosen);
}

Native flush(Vectors& b, Native x) {
  Native bits = b.as_bits(x);
  const std::uint64_t sign = is_double(x) ? std::uint64_t{1} << 63 : 1U << 31;
  Native tiny = b.CreateIsNull(b.CreateAnd(bits, is_double(x) ? 0x7ff0000000000000 : 0x7f800000));
  return b.CreateBitCast(b.CreateSelect(tiny, b.CreateAnd(bits, sign), bits), x->getType());
}

Native reciprocal_root(Vectors& b, Native x) {
  if (!b.target.avx512) return b.CreateFDiv(real(x, 1), b.CreateUnaryIntrinsic(Intrinsic::sqrt, x));
  Native guess = b.by_register({x}, [&](const Natives& piece) {
    return b.CreateIntrinsic(Intrinsic::x86_avx512_rsqrt14_ps_512, {},
                             {piece[0], piece[0], b.getInt16(0xffff)});
  });
  // One step of Newton's method. For 0 and infinity it gives NaN, and the guess is exact.
  Native error = multiply_add(b, b.CreateFNeg(b.CreateFMul(x, guess)), guess, real(x, 1));
  Native better = multiply_add(b, b.CreateFMul(guess, real(x, 0.5)), error, guess);
  return b.CreateSelect(b.CreateFCmpORD(error, error), better, guess);
}

// The coefficients go from the highest power down.
Native polynomial(Vectors& b, Native x, llvm::ArrayRef<double> coefficients) {
  Native sum = real(x, coefficients[0]);
  for (const double coefficient : coefficients.drop_front())
    sum = multiply_add(b, sum, x, real(x, coefficient));
  return sum;
}

Native power_of_two_by_scaling(Vectors& b, Native x) {
  // A least-squares fit to 2^f on [-1/2, 1/2].
  static constexpr double kFit[] = {0x1.4258d8p-13,
                                    0x1.5f44dcp-10,
                                    0x1.3b2cc4p-7,
                                    0x1.c6aed6p-5,
                                    0x1.ebfbdcp-3,
                                    0x1.62e430p-1,
                                    1};
  return b.by_register({x}, [&](const Natives& piece) {
    // The distance from the nearest whole number; 0 for an infinity.
    Native all = b.getInt16(0xffff);
    Native fraction = b.CreateIntrinsic(Intrinsic::x86_avx512_mask_reduce_ps_512, {},
                                        {piece[0], b.getInt32(8), piece[0], all, b.getInt32(4)});
    return b.CreateIntrinsic(Intrinsic::x86_avx512_mask_scalef_ps_512, {},
                             {polynomial(b, fraction, kFit), b.CreateFSub(piece[0], fraction),
                              piece[0], all, b.getInt32(4)});
  });
}

Native power_of_two(Vectors& b, Native x, bool flushed) {
  if (b.target.avx512) {
    Native power = power_of_two_by_scaling(b, x);
    return flushed ? flush(b, power) : power;
  }
  // A minimax fit to 2^f on [0, 1] that is exact at both ends.
  static constexpr double kFit[] = {0x1.c41756p-13,
                                    0x1.47473cp-10,
                                    0x1.3cfb82p-7,
                                    0x1.c68b2cp-5,
                                    0x1.ebfd38p-3,
                                    0x1.62e42cp-1,
                                    1};
  Native lowest = real(x, flushed ? -127 : -160);
  x = b.CreateSelect(b.CreateFCmpOGT(lowest, x), lowest, x);  // keeps NaN
  x = b.CreateSelect(b.CreateFCmpOLT(real(x, 128), x), real(x, 128), x);
  Native whole = b.CreateUnaryIntrinsic(Intrinsic::floor, x);
  Native sum = polynomial(b, b.CreateFSub(x, whole), kFit);
  const auto scale = [&](Native exponent) {
    sum = b.CreateFMul(sum, b.CreateBitCast(b.CreateShl(exponent, 23), x->getType()));
  };
  // Adding 1.5 * 2^23 leaves the whole number in the low bits.
  const auto biased = [&](double bias) {
    return b.as_bits(b.CreateFAdd(whole, real(x, 0x1.8p23 + bias)));
  };
  if (flushed) {
    scale(biased(127));  // 0 for -127, and infinity for 128
  } else {
    // In two halves, since one float cannot hold every such scale.
    Native exponent = biased(2 * 127);
    Native half = b.CreateLShr(exponent, 1);
    scale(half);
    scale(b.CreateSub(exponent, half));
  }
  return sum;
}

Native to_integer(Vectors& b, bool is_signed, llvm::Type* type, Native x) {
  const unsigned bits = type->getScalarSizeInBits();
  // On x86, LLVM's saturating conversions are split into scalars.
  if (kIsArm && bits == x->getType()->getScalarSizeInBits())
    return b.CreateIntrinsic(is_signed ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat,
                             {type, x->getType()}, {x});
  const double limit = std::ldexp(1.0, static_cast<int>(bits) - (is_signed ? 1 : 0));
  const std::uint64_t most = ~std::uint64_t{0} >> (64 - bits + (is_signed ? 1 : 0));
  Native floor = real(x, is_signed ? -limit : 0);
  Native raised = b.CreateSelect(b.CreateFCmpOGT(x, floor), x, floor);
  Native result = is_signed ? b.CreateFPToSI(raised, type) : b.CreateFPToUI(raised, type);
  result = b.CreateSelect(b.CreateFCmpOGE(raised, real(x, limit)), number(result, most), result);
  return is_signed ? b.CreateSelect(b.CreateFCmpUNO(x, x), number(result, 0), result) : result;
}

Native from_half(Vectors& b, llvm::Type* type, Native x) {
  if (b.target.half)
    return b.CreateFPExt(b.CreateBitCast(x, type->getWithNewType(b.getHalfTy())), type);
  Native bits = b.CreateZExt(x, type->getWithNewType(b.getInt32Ty()));
  Native moved = b.CreateShl(b.CreateAnd(bits, 0x7fff), 13);
  Native finite = b.CreateBitCast(moved, type);
  finite = b.as_bits(b.CreateFMul(finite, real(finite, 0x1p112)));
  Native result = b.CreateSelect(b.CreateICmpUGE(moved, number(bits, 0x7c00 << 13)),
                                 b.CreateOr(moved, 0x7f800000), finite);
  return b.CreateBitCast(b.CreateOr(result, b.CreateShl(b.CreateAnd(bits, 0x8000), 16)), type);
}

Native to_half(Vectors& b, llvm::Type* type, Native x) {
  if (b.target.half)
    return b.CreateBitCast(b.CreateFPTrunc(x, type->getWithNewType(b.getHalfTy())), type);
  Native size = magnitude(b, x);
  Native bits = b.as_bits(size);
  // Adding 1/2 leaves a subnormal half's bits at the bottom, rounded by the adder.
  Native subnormal =
      b.CreateSub(b.as_bits(b.CreateFAdd(size, real(x, 0.5))), number(bits, 0x3f000000));
  Native odd = b.CreateAnd(b.CreateLShr(bits, 13), 1);
  Native normal =
      b.CreateLShr(b.CreateAdd(b.CreateAdd(bits, odd), number(bits, 0xfff - (112U << 23))), 13);
  Native result = b.CreateSelect(b.CreateFCmpOLT(size, real(x, 0x1p-14)), subnormal, normal);
  result = b.CreateSelect(b.CreateFCmpOGE(size, real(x, 65536)), number(bits, 0x7c00), result);
  result = b.CreateSelect(b.CreateFCmpUNO(x, x), number(bits, 0x7fff), result);
  return b.CreateTrunc(b.CreateOr(result, b.CreateAnd(b.CreateLShr(b.as_bits(x), 16), 0x8000)),
                       type);
}

}  // namespace

Native emit_float_arithmetic(Vectors& b, const ir::Instr& instr, llvm::Type* type,
                             const Natives& args) {
  static constexpr Intrinsic::ID kToWhole[] = {Intrinsic::roundeven, Intrinsic::trunc,
                                               Intrinsic::floor, Intrinsic::ceil};
  Native x = args[0];
  Native y = args.size() > 1 ? args[1] : nullptr;
  switch (instr.op) {
    case Op::feq: return b.CreateFCmpOEQ(x, y);
    case Op::fne: return b.CreateFCmpONE(x, y);
    case Op::flt: return b.CreateFCmpOLT(x, y);
    case Op::fle: return b.CreateFCmpOLE(x, y);
    case Op::funordered: return b.CreateFCmpUNO(x, y);
    case Op::fneg: return b.CreateFNeg(x);
    case Op::fabs: return magnitude(b, x);
    case Op::fmin:
    case Op::fmax: return extreme(b, instr.op == Op::fmin, x, y);
    case Op::fround: return b.CreateUnaryIntrinsic(kToWhole[instr.imm], x);
    case Op::fflush: return flush(b, x);
    // The fence makes no instruction. It stops LLVM from folding constants without the flush.
    case Op::fflush_on_use: return b.CreateArithmeticFence(x, type);
    case Op::fsaturate:
      x = b.CreateSelect(b.CreateFCmpOGT(x, real(x, 0)), x, real(x, 0));
      return b.CreateSelect(b.CreateFCmpOLT(x, real(x, 1)), x, real(x, 1));
    case Op::frcp_approx: return b.CreateFDiv(real(x, 1), x);
    case Op::frsqrt_approx: return reciprocal_root(b, x);
    case Op::fexp2_approx: return power_of_two(b, x, instr.imm != 0);
    case Op::sitofp: return b.CreateSIToFP(x, type);
    case Op::uitofp: return b.CreateUIToFP(x, type);
    case Op::fptosi:
    case Op::fptoui: return to_integer(b, instr.op == Op::fptosi, type, x);
    case Op::fpext: return b.CreateFPExt(x, type);
    case Op::fptrunc: return b.CreateFPTrunc(x, type);
    case Op::from_half: return from_half(b, type, x);
    case Op::to_half: return to_half(b, type, x);
    default:
      HEDDLE_ASSERT(instr.op >= Op::fadd && instr.op <= Op::fsqrt);
      return rounded(b, instr.op, static_cast<Rounding>(instr.imm), args);
  }
}

}  // namespace heddle::jit
