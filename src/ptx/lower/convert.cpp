// cvt.
#include <cmath>

#include "ptx/lower/formats.h"

namespace heddle::ptx::lower {
namespace {

// Clamps an integer to the range of `to`, in its own type.
Val saturate(Val value, bool is_signed, const DataType& to) {
  const unsigned kept = to.bits - (to.is_signed() ? 1 : 0);
  if (is_signed && !to.is_signed()) value = smax(value, 0);
  if (kept >= value.bits() - (is_signed ? 1 : 0)) return value;
  const std::uint64_t largest = (1ULL << kept) - 1;
  return is_signed && to.is_signed() ? smin(smax(value, ~largest), largest) : umin(value, largest);
}

// In cvt, .ftz concerns f32 alone.
Val float_source(Context& c, std::size_t index) {
  const DataType& from = c.type(1);
  return widen(c.source(index, from), from, from.name == "f32" && flushes(c, from));
}

bool rounds_to_whole(const Context& c) {
  return c.has("rni") || c.has("rzi") || c.has("rmi") || c.has("rpi");
}

// Rounds to one element of the destination, with the modifiers that clamp.
Val finish(Context& c, Val value) {
  const DataType& to = c.type(0);
  // 0 and 1 are exact in every format, so clamping may come before rounding.
  if (c.has("sat")) value = apply(Op::fsaturate, value);
  if (c.has("relu")) value = rectify(value);
  value = narrow(value, to, rounding_of(c));
  if (c.has("satfinite")) {
    const Val is_infinite = eq(value & 0x7fff, to.element() == "f16" ? 0x7c00 : 0x7f80);
    value = value - resize(is_infinite, value.type);
  }
  return to.name == "f32" && flushes(c, to) ? apply(Op::fflush, value) : value;
}

struct Fp8 {
  unsigned fraction_bits, bias;
  double largest;
};

Fp8 fp8_format(const DataType& type) {
  return type.element() == "e4m3" ? Fp8{3, 7, 448} : Fp8{2, 15, 57344};
}

Val to_fp8(Val value, Fp8 format) {
  const Val size = apply(Op::fmin, fabs(value), format.largest);
  const Val bits = as_integer(size);
  const unsigned dropped = 23 - format.fraction_bits;
  const Val rounded = bits + (((bits >> dropped) & 1) + ((1U << (dropped - 1)) - 1));
  const Val normal = (rounded >> dropped) - ((127 - format.bias) << format.fraction_bits);
  // Adding a power of two whose last place is the smallest step leaves the count of steps.
  const int lowest = 1 - static_cast<int>(format.bias);
  const Val subnormal =
      as_integer(size + std::ldexp(1.0, lowest + static_cast<int>(dropped))) & 0xff;
  const Val magnitude = select(flt(size, std::ldexp(1.0, lowest)), subnormal, normal);
  const Val result = magnitude | ((as_integer(value) >> 24) & 0x80);
  return resize(select(is_nan(value), 0x7f, result), Type::i8);
}

}  // namespace

void convert_integer(Context& c) {
  const DataType& to = c.type(0);
  const DataType& from = c.type(1);
  Val value = c.source(1, from);
  if (c.has("sat")) value = saturate(value, from.is_signed(), to);
  c.write(c.operand(0), resize(value, ir_type(to), from.is_signed()), to.is_signed());
}

void convert_to_integer(Context& c) {
  const DataType& to = c.type(0);
  const Val source = float_source(c, 1);
  const Val whole = c.has("rzi") ? source : fround(source, rounding_of(c));
  const bool is_signed = to.is_signed() || to.bits < 32;
  Val value =
      convert(is_signed ? Op::fptosi : Op::fptoui, whole, to.bits == 64 ? Type::i64 : Type::i32);
  value = resize(saturate(value, is_signed, to), ir_type(to));
  // NaN gives 0 only where neither type has 64 bits.
  if (source.type == Type::f64 || to.bits == 64)
    value = select(is_nan(source), 1ULL << (to.bits - 1), value);
  c.write(c.operand(0), value, to.is_signed());
}

void convert_from_integer(Context& c) {
  const DataType& from = c.type(1);
  Val value = c.source(1, from);
  if (c.has("sat")) value = umin(from.is_signed() ? smax(value, 0) : value, 1);
  c.define(from_integer(value, from.is_signed(), c.type(0), rounding_of(c)));
}

void convert_float(Context& c) {
  const Val value = float_source(c, 1);
  c.define(finish(c, rounds_to_whole(c) ? fround(value, rounding_of(c)) : value));
}

void convert_to_pair(Context& c) {
  const Val high = finish(c, float_source(c, 1));
  c.define(join(finish(c, float_source(c, 2)), high));
}

void convert_to_tf32(Context& c) {
  constexpr std::uint32_t kLastPlace = 0x2000;
  Val value = c.source(1, Type::f32);
  if (c.has("relu")) value = rectify(value);
  Val bits = as_integer(value);
  if (c.has("rna")) bits = bits + kLastPlace / 2;
  if (c.has("rn")) bits = bits + (((bits >> 13) & 1) + (kLastPlace / 2 - 1));
  bits = bits & ~(kLastPlace - 1);
  if (c.has("satfinite")) {
    const Val largest = bits - kLastPlace;
    bits = select(eq(bits & 0x7fffffff, 0x7f800000), largest, bits);
  }
  c.define(select(is_nan(value), 0x7fffffff & ~(kLastPlace - 1), bits));
}

void convert_to_fp8(Context& c) {
  std::vector<Val> values = c.type(1).count == 2
                                ? read_floats(c, 1, c.type(1))
                                : std::vector{c.source(2, Type::f32), c.source(1, Type::f32)};
  for (Val& value : values)
    value = to_fp8(c.has("relu") ? rectify(value) : value, fp8_format(c.type(0)));
  c.define(join(values[0], values[1]));
}

void convert_from_fp8(Context& c) {
  const Val pair = c.source(1, Type::i16);
  const Val low = finish(c, widen(part(pair, Type::i8, 0), c.type(1)));
  c.define(join(low, finish(c, widen(part(pair, Type::i8, 1), c.type(1)))));
}

void convert_and_pack(Context& c) {
  const DataType& to = c.type(0);
  const auto field = [&](std::size_t index) {
    return saturate(c.source(index, Type::i32), true, to) & ((1U << to.bits) - 1);
  };
  const Val high = field(1) << to.bits;
  const Val both = high | field(2);
  c.define(to.bits == 16 ? both : both | (c.source(3, Type::i32) << (2 * to.bits)));
}

}  // namespace heddle::ptx::lower
