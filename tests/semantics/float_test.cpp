// Floating-point arithmetic and conversion, against MPFR.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "semantics/table.h"

namespace heddle::test {
namespace {

using fmt::format;
using Reals = std::array<double, 4>;

// A type of instruction, with the modifiers that apply to each element.
struct Flavour {
  const Format& f;
  int elements = 1;
  std::string modifiers;

  bool has(const char* modifier) const { return modifiers.find(modifier) != std::string::npos; }
  Kind kind() const { return kind_of(f, elements); }
  std::string suffix() const {
    return format("{}.{}{}", modifiers, f.name, elements == 2 ? "x2" : "");
  }

  Reals decode(const Args& x, int element) const {
    Reals values;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const Bits bits = (x[i] >> (element * f.bits())) & (f.sign() | f.nan());
      values[i] = f.decode(has(".ftz") ? f.flush(bits) : bits);
    }
    return values;
  }

  Bits finish(Bits bits) const {
    if (has(".ftz")) bits = f.flush(bits);
    const double value = f.decode(bits);
    if (has(".relu") && value <= 0) return 0;
    if (has(".satfinite"))
      return (bits & f.nan()) == f.largest() + 1 && !std::isnan(value) ? bits - 1 : bits;
    return has(".sat") ? f.encode(value > 0 ? std::min(value, 1.0) : 0) : bits;
  }
};

void add(Table& table, const std::string& name, const Flavour& flavour, int sources,
         const std::function<Bits(const Reals&)>& reference) {
  table.add(name + flavour.suffix(), flavour.kind(), std::vector(sources, flavour.kind()),
            [&](const Args& x) {
              Bits d = 0;
              for (int i = 0; i < flavour.elements; ++i)
                d |= flavour.finish(reference(flavour.decode(x, i))) << (i * flavour.f.bits());
              return d;
            });
}

void add_rounded(Table& table, const char* name, Operation operation, int sources, Round round,
                 const Flavour& flavour) {
  add(table, format("{}.{}", name, name_of(round)), flavour, sources,
      [&](const Reals& x) { return compute(flavour.f, round, operation, x[0], x[1], x[2]); });
}

const Flavour kPlain[] = {{kF32}, {kF32, 1, ".ftz"}, {kF64}};
const Flavour kSmall[] = {{kF16}, {kF16, 2}, {kF16, 2, ".ftz"}, {kBf16}, {kBf16, 2}};

TEST(Float, ArithmeticInEachRounding) {
  Table table;
  const auto sums_and_products = [&](Round round, const Flavour& flavour) {
    add_rounded(table, "add", Operation::add, 2, round, flavour);
    add_rounded(table, "sub", Operation::sub, 2, round, flavour);
    add_rounded(table, "mul", Operation::mul, 2, round, flavour);
    add_rounded(table, "fma", Operation::fma, 3, round, flavour);
  };
  for (const Round round : kRounds) {
    for (const Flavour& flavour : kPlain) {
      sums_and_products(round, flavour);
      add_rounded(table, "div", Operation::div, 2, round, flavour);
      add_rounded(table, "sqrt", Operation::sqrt, 1, round, flavour);
      add(table, format("rcp.{}", name_of(round)), flavour, 1,
          [&](const Reals& x) { return compute(flavour.f, round, Operation::div, 1, x[0]); });
    }
  }
  for (const Flavour& flavour : kSmall) sums_and_products(Round::rn, flavour);
  sums_and_products(Round::rn, {kF32, 1, ".sat"});
  sums_and_products(Round::rn, {kF16, 1, ".ftz.sat"});
  add_rounded(table, "mad", Operation::fma, 3, Round::rm, {kF32, 1, ".ftz.sat"});
  add_rounded(table, "fma", Operation::fma, 3, Round::rn, {kF16, 2, ".relu"});
  add_rounded(table, "fma", Operation::fma, 3, Round::rn, {kBf16, 1, ".relu"});
  // The product is a tie that only the tiny addend breaks, so rounding twice would be wrong.
  for (const Format* f : {&kF16, &kBf16}) {
    const Kind k = kind_of(*f);
    const Bits a = f->encode(1024) + 1, b = f->encode(24), tiny = 1;
    for (const Bits c : {tiny, tiny | f->sign()})
      table.row(format("fma.rn.{}", f->name), k, {k, k, k},
                {a, b, c,
                 compute(*f, Round::rn, Operation::fma, f->decode(a), f->decode(b), f->decode(c))});
  }
  table.check();
}

double extreme(bool is_max, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == is_max ? b : a;
}

TEST(Float, SignsAndExtremes) {
  Table table;
  std::vector<Flavour> flavours(std::begin(kPlain), std::end(kPlain));
  for (const Flavour& flavour : kSmall) flavours.push_back(flavour);
  for (const Flavour& flavour : flavours) {
    const Format& f = flavour.f;
    add(table, "abs", flavour, 1, [&](const Reals& x) { return f.encode(std::fabs(x[0])); });
    add(table, "neg", flavour, 1, [&](const Reals& x) { return f.encode(-x[0]); });
    for (const bool is_max : {false, true}) {
      const std::string name = is_max ? "max" : "min";
      add(table, name, flavour, 2,
          [&](const Reals& x) { return f.encode(extreme(is_max, x[0], x[1])); });
      if (f.bits() == 64 || flavour.has(".ftz") || flavour.elements == 2) continue;
      add(table, name + ".NaN", flavour, 2, [&](const Reals& x) {
        return std::isunordered(x[0], x[1]) ? f.nan() : f.encode(extreme(is_max, x[0], x[1]));
      });
      table.add(
          name + ".xorsign.abs" + flavour.suffix(), flavour.kind(),
          {flavour.kind(), flavour.kind()}, [&](const Args& x) {
            return f.encode(extreme(is_max, f.decode(x[0] & f.nan()), f.decode(x[1] & f.nan()))) |
                   ((x[0] ^ x[1]) & f.sign());
          });
    }
  }
  for (const Format* f : {&kF32, &kF64}) {
    const Kind k = kind_of(*f);
    table.add(format("copysign.{}", f->name), k, {k, k},
              [&](const Args& x) { return (x[0] & f->sign()) | (x[1] & f->nan()); });
    const auto test = [&](const char* name, const std::function<bool(Bits)>& holds) {
      table.add(format("testp.{}.{}", name, f->name), kPred, {k},
                [&](const Args& x) { return Bits{holds(x[0] & f->nan())}; });
    };
    test("finite", [&](Bits a) { return a < f->infinity(); });
    test("infinite", [&](Bits a) { return a == f->infinity(); });
    test("number", [&](Bits a) { return a <= f->infinity(); });
    test("notanumber", [&](Bits a) { return a > f->infinity(); });
    test("normal", [&](Bits a) { return a < f->infinity() && f->flush(a) == a; });
    test("subnormal", [&](Bits a) { return f->flush(a) != a; });
  }
  table.check();
}

TEST(Float, Comparisons) {
  // Which outcomes make it true: 1 less, 2 equal, 4 greater, 8 unordered.
  const std::pair<const char*, int> kRows[] = {
      {"eq", 2},   {"ne", 5},  {"lt", 1},   {"le", 3},   {"gt", 4},   {"ge", 6},  {"equ", 10},
      {"neu", 13}, {"ltu", 9}, {"leu", 11}, {"gtu", 12}, {"geu", 14}, {"num", 7}, {"nan", 8}};
  const auto holds = [](const Reals& x, int outcomes) -> Bits {
    return (outcomes & (x[0] < x[1] ? 1 : (x[0] == x[1] ? 2 : (x[0] > x[1] ? 4 : 8)))) != 0 ? 1 : 0;
  };
  Table table;
  for (const Flavour& flavour : {kPlain[0], kPlain[1], kPlain[2], kSmall[0]})
    for (const auto& row : kRows)
      table.add(format("setp.{}{}", row.first, flavour.suffix()), kPred,
                {flavour.kind(), flavour.kind()},
                [&](const Args& x) { return holds(flavour.decode(x, 0), row.second); });
  for (const Flavour& pair : {kSmall[2], kSmall[4]}) {
    const Kind k = pair.kind();
    const auto both = [&](const Args& x, Bits truth) {
      return truth * (holds(pair.decode(x, 0), 9) | holds(pair.decode(x, 1), 9) << 16);
    };
    table.add(format("setp.ltu{} %p|%d, %a, %b", pair.suffix()), kPred, {k, k},
              [&](const Args& x) { return both(x, 1) >> 16; });
    table.add(format("set.ltu{}.u32.{}x2", pair.modifiers, pair.f.name), k32, {k, k},
              [&](const Args& x) { return both(x, 0xffff); });
    table.add(format("set.ltu{}.{}x2", pair.suffix(), pair.f.name), k, {k, k},
              [&](const Args& x) { return both(x, pair.f.encode(1)); });
  }
  table.add("slct.ftz.b32.f32 %d, %b, %c, %a", k32, {kind_of(kF32), k32, k32},
            [](const Args& x) { return kF32.decode(kF32.flush(x[0])) >= 0 ? x[1] : x[2]; });
  table.check();
}

// A kernel in which everything flushes leaves that to the processor, so these have their own.
TEST(Float, FlushesInKernelsOfFastMathAlone) {
  const Kind k = kind_of(kF32);
  const auto step = [](Operation operation, Bits a, Bits b, Bits c = 0) {
    const auto read = [](Bits bits) { return kF32.decode(kF32.flush(bits)); };
    return kF32.flush(compute(kF32, Round::rn, operation, read(a), read(b), read(c)));
  };
  const Bits one = kF32.encode(1), large = kF32.encode(0x1p100), least = kF32.encode(0x1p-126);
  Table table;
  for (const Round round : {Round::rn, Round::rm}) {
    add_rounded(table, "add", Operation::add, 2, round, {kF32, 1, ".ftz"});
    add_rounded(table, "sub", Operation::sub, 2, round, {kF32, 1, ".ftz"});
    add_rounded(table, "mul", Operation::mul, 2, round, {kF32, 1, ".ftz"});
    add_rounded(table, "fma", Operation::fma, 3, round, {kF32, 1, ".ftz"});
  }
  // This product rounds up to the least normal number, and so is kept.
  table.row("mul.rn.ftz.f32", k, {k, k}, {least, one - 1, least});
  table.add("mul.rn.ftz.f32 %d, %a, 0f3f800000", k, {k},
            [&](const Args& x) { return kF32.flush(x[0]); });
  const std::string magnified = "mul.rn.ftz.f32 %t32, %a, %b; mul.rn.ftz.f32 %d, %t32, 0f71800000";
  table.add(magnified, k, {k, k}, [&](const Args& x) {
    return step(Operation::mul, step(Operation::mul, x[0], x[1]), large);
  });
  table.row(magnified, k, {k, k}, {least, kF32.encode(-0.5), kF32.sign()});
  // A total that leaves its loop after a different number of rounds in each lane.
  table.add(
      "{ mov.b32 %d, %c; and.b32 %t32, %e, 3; again: fma.rn.ftz.f32 %d, %d, %a, %b; "
      "setp.ne.u32 %p, %t32, 0; sub.u32 %t32, %t32, 1; @%p bra again; } mov.b32 %d, %d",
      k, {k, k, k, k32}, [&](const Args& x) {
        Bits total = x[2];
        for (Bits round = 0; round <= (x[3] & 3); ++round)
          total = step(Operation::fma, total, x[0], x[1]);
        return total;
      });
  // What reads bits still sees subnormals.
  table.add("and.b32 %t32, %a, 0x7fffffff; setp.eq.b32 %d, %t32, 0", kPred, {k},
            [](const Args& x) { return Bits{(x[0] & ~kF32.sign()) == 0}; });
  table.row("div.approx.ftz.f32", k, {k, k}, {one, least - 1, kF32.largest() + 1});
  table.row("div.approx.ftz.f32", k, {k, k}, {least, large, 0});
  table.add("add.rn.ftz.f32 %t32, %a, %b; setp.gt.ftz.f32 %p, %t32, %a; selp.f32 %d, %t32, %a, %p",
            k, {k, k}, [&](const Args& x) {
              const Bits sum = step(Operation::add, x[0], x[1]);
              return kF32.decode(sum) > kF32.decode(kF32.flush(x[0])) ? sum : x[0];
            });
  table.check();
}

// The bounds are the ISA's.
TEST(Float, ApproximationsKeepTheirBounds) {
  Table table;
  using Bound = std::function<double(const Reals&, double)>;
  const auto approximate = [&](const char* name, const Flavour& flavour, Operation operation,
                               int sources, const Bound& bound) {
    table.add(name + flavour.suffix(), flavour.kind(), std::vector(sources, flavour.kind()),
              [&](const Args& raw) {
                Expected expected({}, {});
                for (int i = 0; i < flavour.elements; ++i) {
                  Reals x = flavour.decode(raw, i);
                  if (operation == Operation::div && sources == 1) x = {1, x[0]};
                  double value = kF64.decode(compute(kF64, Round::rn, operation, x[0], x[1]));
                  const double error = std::isfinite(value) && value != 0 ? bound(x, value) : 0;
                  const double smallest = flavour.f.decode(Bits{1} << flavour.f.fraction_bits);
                  const bool may_flush = flavour.has(".ftz") && std::fabs(value) < smallest + error;
                  if (may_flush && std::fabs(value) + error >= smallest)
                    return Expected::anything();
                  expected.values[i] = may_flush ? std::copysign(0.0, value) : value;
                  expected.errors[i] = may_flush ? 0 : error;
                }
                return expected;
              });
  };
  const auto ulps = [](const Format& f, double count) {
    return [&f, count](const Reals&, double value) { return count * f.ulp(value); };
  };
  const auto relative = [](const Format& f, double power) {
    return [&f, power](const Reals&, double value) {
      return std::max(std::fabs(value) * std::exp2(power), f.ulp(0));
    };
  };
  const auto angle = [](const Reals& x, double) {
    const double turns = std::fabs(x[0]) / (2 * std::numbers::pi);
    return turns <= 1 ? std::exp2(-20.5) : (turns <= 50 ? std::exp2(-14.7) : 2);
  };
  for (const Flavour& flavour : {kPlain[0], kPlain[1]}) {
    approximate("rcp.approx", flavour, Operation::div, 1, ulps(kF32, 1));
    approximate("div.full", flavour, Operation::div, 2, ulps(kF32, 2));
    approximate("sqrt.approx", flavour, Operation::sqrt, 1, relative(kF32, -23));
    approximate("rsqrt.approx", flavour, Operation::rsqrt, 1, relative(kF32, -22.9));
    approximate("ex2.approx", flavour, Operation::exp2, 1, ulps(kF32, 2));
    approximate("sin.approx", flavour, Operation::sin, 1, angle);
    approximate("cos.approx", flavour, Operation::cos, 1, angle);
    approximate("lg2.approx", flavour, Operation::log2, 1, [](const Reals&, double value) {
      return 0x1p-22 * std::max(std::fabs(value), 1.0);
    });
  }
  approximate("tanh.approx", {kF32}, Operation::tanh, 1, relative(kF32, -11));
  approximate("tanh.approx", {kF16, 2}, Operation::tanh, 1,
              [](const Reals&, double) { return std::exp2(-10.987); });
  approximate("tanh.approx", {kBf16}, Operation::tanh, 1,
              [](const Reals&, double) { return 0x1p-8; });
  approximate("ex2.approx", {kF16, 2}, Operation::exp2, 1, relative(kF16, -9.9));
  approximate("ex2.approx", {kBf16, 1, ".ftz"}, Operation::exp2, 1, relative(kBf16, -7));
  approximate("rsqrt.approx", {kF64}, Operation::rsqrt, 1, relative(kF64, -50));
  approximate("rsqrt.approx", {kF64, 1, ".ftz"}, Operation::rsqrt, 1, relative(kF64, -19));
  approximate("rcp.approx", {kF64, 1, ".ftz"}, Operation::div, 1, relative(kF64, -19));

  const Kind k = kind_of(kF32);
  table.add("div.approx.f32", k, {k, k}, [](const Args& x) -> Expected {
    const double a = kF32.decode(x[0]), b = kF32.decode(x[1]);
    if (std::fabs(b) > 0x1p126) return kF32.encode(a * std::copysign(0.0, b));
    return {{a / b}, {2 * kF32.ulp(a / b)}};
  });
  table.row("cos.approx.f32", k, {k}, {0, kF32.encode(1)});
  table.row("cos.approx.f32", k, {k}, {kF32.encode(std::numbers::pi), kF32.encode(-1)});
  table.row("sin.approx.f32", k, {k}, {kF32.encode(std::numbers::pi / 2), kF32.encode(1)});
  table.row("lg2.approx.f32", k, {k}, {kF32.encode(1024), kF32.encode(10)});
  table.row("ex2.approx.f32", k, {k}, {kF32.encode(10), kF32.encode(1024)});
  table.check();
}

const Format* const kFormats[] = {&kF16, &kBf16, &kF32, &kF64};

// Arm's instructions for the least and the greatest ignore only quiet NaNs.
TEST(Float, ASignallingNaNIsIgnoredAsAQuietOneIs) {
  const Kind k = kind_of(kF32);
  constexpr Bits kSignalling = 0x7f800001, kTwo = 0x40000000;
  Table table;
  table.row("min.f32 %d, %a, 2.0", k, {k}, {kSignalling, kTwo});
  table.row("max.f32 %d, %a, 2.0", k, {k}, {kSignalling, kTwo});
  table.row("setp.lt.f32 %p, %a, 2.0; selp.f32 %d, %a, 2.0, %p", k, {k}, {kSignalling, kTwo});
  table.row("cvt.sat.f32.f32", k, {k}, {kSignalling, 0});
  table.row("cvt.rzi.u16.f32", k16, {k}, {kSignalling, 0});
  table.check();
}

// Just above a tie, by less than a double can hold.
TEST(Convert, ALongIntegerIsRoundedOnce) {
  Table table;
  for (const char* code : {"cvt.rn.f32.s64", "cvt.rn.f32.u64"})
    table.row(code, kind_of(kF32), {k64}, {(Bits{1} << 60) + (Bits{1} << 36) + 1, 0x5d800001});
  table.check();
}

TEST(Convert, BetweenIntegers) {
  Table table;
  for (const IntegerType& to : integer_types({8, 16, 32, 64})) {
    for (const IntegerType& from : integer_types({8, 16, 32, 64})) {
      // Registers wider than the types show how values are cut and extended.
      if (!from.is_signed || to.is_signed)
        table.add(format("cvt.{}.{}", to.name, from.name), k64, {k64},
                  [&](const Args& x) { return Bits(to.value(from.value(x[0]))); });
      if (to.bits < from.bits ||
          (from.is_signed ? !to.is_signed : to.is_signed && to.bits == from.bits))
        table.add(format("cvt.sat.{}.{}", to.name, from.name), to.kind(), {from.kind()},
                  [&](const Args& x) { return to.clamp(from.value(x[0])); });
    }
  }
  for (const IntegerType& to : integer_types({2, 4, 8, 16})) {
    const IntegerType from{"", 32, true};
    const auto field = [&](Bits value) {
      return to.clamp(from.value(value)) & ((Bits{1} << to.bits) - 1);
    };
    table.add(format("cvt.pack.sat.{}.s32{}", to.name, to.bits == 16 ? "" : ".b32"), k32,
              std::vector(to.bits == 16 ? 2 : 3, k32), [&](const Args& x) {
                return field(x[1]) | field(x[0]) << to.bits | x[2] << (2 * to.bits);
              });
  }
  table.check();
}

TEST(Convert, BetweenIntegersAndFloats) {
  Table table;
  int turn = 0;
  for (const Format* f : kFormats) {
    for (const IntegerType& t : integer_types({8, 16, 32, 64})) {
      ++turn;
      for (const Round round : kRounds) {
        // The narrow types take the roundings in turn.
        if ((t.bits < 32 || f->bits() < 32) && round != kRounds[(turn + turn / 8) % 4]) continue;
        table.add(format("cvt.{}.{}.{}", name_of(round), f->name, t.name), kind_of(*f), {t.kind()},
                  [&](const Args& x) {
                    return f->encode(static_cast<long double>(t.value(x[0])), round);
                  });
        table.add(
            format("cvt.{}i.{}.{}", name_of(round), t.name, f->name), t.kind(), {kind_of(*f)},
            [&](const Args& x) {
              const double value = round_to_whole(f->decode(x[0]), round);
              if (std::isnan(value))
                return f->bits() == 64 || t.bits == 64 ? Bits(t.value(Bits{1} << (t.bits - 1))) : 0;
              return t.clamp(static_cast<__int128>(std::clamp(value, -0x1p70, 0x1p70)));
            });
      }
    }
  }
  table.row("cvt.rn.f16.f32", k16, {k32}, {0xffc00001, 0x7fff});
  table.row("cvt.rz.bf16.f32", k16, {k32}, {0x7f800001, 0x7fff});
  table.row("cvt.rpi.ftz.s32.f32", k32, {k32}, {1, 0});
  table.row("cvt.rpi.s32.f32", k32, {k32}, {1, 1});
  table.row("cvt.rn.sat.f32.s32", k32, {k32}, {7, kF32.encode(1)});
  table.row("cvt.rn.sat.f32.s32", k32, {k32}, {0xfffffff0, 0});
  table.check();
}

TEST(Convert, BetweenFloats) {
  Table table;
  const auto convert = [&](const std::string& rounding, const Flavour& to, const Format& from,
                           const std::function<Bits(double)>& encode) {
    table.add(format("cvt{}{}.{}", rounding, to.suffix(), from.name), to.kind(),
              std::vector(to.elements, kind_of(from)), [&](const Args& x) {
                Bits d = 0;
                for (int i = 0; i < to.elements; ++i) {
                  const Bits bits = encode(
                      from.decode(to.has(".ftz") && &from == &kF32 ? from.flush(x[i]) : x[i]));
                  d = d << (i * to.f.bits()) |
                      (to.has(".ftz") && &to.f != &kF32 ? bits : to.finish(bits));
                }
                return d;
              });
  };
  const auto narrowing = [&](Round round, const Flavour& to, const Format& from) {
    convert(format(".{}", name_of(round)), to, from,
            [&](double value) { return to.f.encode(value, round); });
  };
  for (const Format* to : kFormats) {
    for (const Format* from : kFormats) {
      if (to->bits() > from->bits())
        convert("", {*to}, *from, [&](double value) { return to->encode(value); });
      for (const Round round : kRounds) {
        if (to == from) {
          convert(format(".{}i", name_of(round)), {*to}, *from,
                  [&](double value) { return to->encode(round_to_whole(value, round)); });
        } else if (to->bits() <= from->bits()) {
          narrowing(round, {*to}, *from);
        }
      }
    }
  }
  convert("", {kF32, 1, ".ftz.sat"}, kF32, [](double value) { return kF32.encode(value); });
  convert("", {kF64, 1, ".ftz"}, kF32, [](double value) { return kF64.encode(value); });
  narrowing(Round::rp, {kF32, 1, ".ftz"}, kF64);
  narrowing(Round::rp, {kF16, 1, ".ftz"}, kF32);
  narrowing(Round::rm, {kF16, 1, ".sat"}, kF32);
  for (const Format* to : {&kF16, &kBf16}) {
    narrowing(Round::rn, {*to, 2}, kF32);
    narrowing(Round::rz, {*to, 2, ".relu"}, kF32);
    narrowing(Round::rn, {*to, 1, ".satfinite"}, kF32);
  }
  for (const Format* f : {&kE4m3, &kE5m2}) {
    const auto finite = [&](double value) {
      return f->encode(std::clamp(value, -f->decode(f->largest()), f->decode(f->largest())));
    };
    convert(".rn", {*f, 2, ".satfinite"}, kF32, finite);
    convert(".rn", {*f, 2, ".satfinite.relu"}, kF32, finite);
    table.add(format("cvt.rn.satfinite.{}x2.f16x2", f->name), kind_of(*f, 2), {kind_of(kF16, 2)},
              [&](const Args& x) {
                return finite(kF16.decode(x[0] & 0xffff)) | finite(kF16.decode(x[0] >> 16)) << 8;
              });
    table.add(format("cvt.rn.f16x2.{}x2", f->name), kind_of(kF16, 2), {kind_of(*f, 2)},
              [&](const Args& x) {
                return kF16.encode(f->decode(x[0] & 0xff)) | kF16.encode(f->decode(x[0] >> 8))
                                                                 << 16;
              });
  }
  static constexpr Format kTf32{"tf32", 8, 10};
  const auto to_tf32 = [&](std::string_view modifiers, Round round, double (*adjust)(double)) {
    table.add(format("cvt.{}.tf32.f32", modifiers), kind_of(kF32), {kind_of(kF32)},
              [=](const Args& x) { return kTf32.encode(adjust(kF32.decode(x[0])), round) << 13; });
  };
  // A nudge outward, too small to reach the next f32, sends ties away from zero.
  to_tf32("rna", Round::rn, [](double value) { return value * (1 + 0x1p-40); });
  to_tf32("rn", Round::rn, [](double value) { return value; });
  to_tf32("rz.relu", Round::rz, [](double value) { return value <= 0 ? 0 : value; });
  to_tf32("rn.satfinite", Round::rn, [](double value) {
    return std::clamp(value, -kTf32.decode(kTf32.largest()), kTf32.decode(kTf32.largest()));
  });
  table.check();
}

}  // namespace
}  // namespace heddle::test
