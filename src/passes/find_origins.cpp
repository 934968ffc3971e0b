#include <algorithm>

#include "passes/edit.h"
#include "passes/probes.h"

namespace heddle::passes {
namespace {

using namespace ir;

// What a value is an offset from. A `loaded` source is any 64 bits from elsewhere: whether those
// are a pointer shows only at run time.
struct Origin {
  enum class Kind : std::uint8_t { unseen, plain, loaded, named, mixed } kind = Kind::unseen;
  Value source = Value::none;

  bool operator==(const Origin&) const = default;
};
using Kind = Origin::Kind;

Origin either(Origin a, Origin b) {
  if (a.kind == Kind::unseen || a == b) return b;
  return b.kind == Kind::unseen ? a : Origin{Kind::mixed};
}

Origin sum(Origin a, Origin b) {
  if (a.kind == Kind::unseen || b.kind == Kind::unseen) return {};
  if (a.kind == b.kind && a.kind != Kind::plain) return {Kind::mixed};
  return a.kind > b.kind ? a : b;
}

class OriginFinder {
 public:
  explicit OriginFinder(const Function& function)
      : function_(function), origins_(function.instrs.size()) {
    for (bool again = true; std::exchange(again, false);) {
      for_each_instr(function, [&](Value value, const Instr& instr) {
        Origin& known = origins_[index(value)];
        const Origin joined = either(known, derive(value, instr));
        again |= std::exchange(known, joined) != joined;
      });
    }
  }

  Origin of(Value value) const {
    const Instr& instr = function_[value];
    if (instr.op == Op::argument) return from_elsewhere(value);
    return is_leaf(instr.op) ? Origin{Kind::plain} : origins_[index(value)];
  }

 private:
  Origin from_elsewhere(Value value) const {
    return function_[value].type == Type::i64 ? Origin{Kind::loaded, value} : Origin{Kind::plain};
  }

  Origin derive(Value value, const Instr& instr) const {
    switch (instr.op) {
      case Op::origin: return {Kind::named, instr.args[1]};
      case Op::load:
      case Op::result: return from_elsewhere(value);
      case Op::add: return sum(of(instr.args[0]), of(instr.args[1]));
      case Op::sub: {
        const Origin subtracted = of(instr.args[1]);
        return sum(of(instr.args[0]),
                   subtracted.kind > Kind::plain ? Origin{Kind::mixed} : subtracted);
      }
      case Op::select: return either(of(instr.args[1]), of(instr.args[2]));
      case Op::phi: {
        Origin origin;
        for (const Value arg : instr.args) origin = either(origin, of(arg));
        return origin;
      }
      case Op::trunc:
      case Op::zext:
      case Op::sext:
      case Op::to_generic:
      case Op::from_generic: {
        const Origin origin = of(instr.args[0]);
        return origin.kind == Kind::loaded ? Origin{Kind::plain} : origin;
      }
      default: return {Kind::plain};
    }
  }

  const Function& function_;
  std::vector<Origin> origins_;
};

// For each value, a bit for each of its elements that has a use.
std::vector<std::uint8_t> find_used(const Function& function) {
  std::vector<std::uint8_t> used(function.instrs.size());
  for_each_instr(function, [&](Value, const Instr& instr) {
    for (const Value arg : instr.args)
      used[index(arg)] |= instr.op == Op::result ? 1U << (instr.imm % 8) : 0xff;
  });
  return used;
}

// For each load, whether anything but a store takes an element of it.
std::vector<bool> find_computed_with(const Function& function) {
  std::vector<bool> found(function.instrs.size());
  for_each_instr(function, [&](Value, const Instr& instr) {
    if (instr.op == Op::result || instr.op == Op::probe) return;
    for (const Value arg :
         std::span(instr.args).first(instr.op == Op::store ? 1 : instr.args.size()))
      found[index(function[arg].op == Op::result ? function[arg].args[0] : arg)] = true;
  });
  return found;
}

// nvcc widens loads over elements that nothing uses, and those may be anything and anywhere. A load
// that is only stored again may have padding, and is then no longer `is_plain`.
void note_uses(Function& function) {
  const std::vector<std::uint8_t> used = find_used(function);
  const std::vector<bool> computed_with = find_computed_with(function);
  const auto set_used = [&](Value value, std::uint8_t elements, bool is_plain = true) {
    abi::Probe probe = probe_of(function[value]);
    probe.used = elements;
    probe.is_plain = is_plain;
    function[value].imm = std::bit_cast<std::uint64_t>(probe);
  };
  for (Block& block : function.blocks) {
    Value open = Value::none;  // the probe of the weak load that comes next, unless that was dead
    bool is_result_used = true;
    for (const Value value : block.instrs) {
      const Instr& instr = function[value];
      if (instr.op == Op::atomic) is_result_used = used[index(value)] != 0;
      if (instr.op == Op::load && open != Value::none && function[open].line == instr.line)
        set_used(open, used[index(value)], computed_with[index(value)]);
      if (instr.op != Op::probe) continue;
      const abi::Probe probe = probe_of(instr);
      const bool is_weak_load = probe.event == abi::Event::load && probe.is_plain &&
                                probe.scope == abi::Scope::none && instr.space != Space::constant;
      open = is_weak_load ? value : Value::none;
      if (is_weak_load || (probe.event == abi::Event::observed && !is_result_used))
        set_used(value, 0);
      is_result_used = true;
    }
    std::erase_if(block.instrs, [&](Value value) {
      return function[value].op == Op::probe && probe_of(function[value]).used == 0;
    });
  }
}

}  // namespace

bool find_origins(Function& function) {
  remove_dead_code(function);
  note_uses(function);
  const OriginFinder finder(function);
  Replacements marks;
  for_each_instr(function, [&](Value value, Instr& instr) {
    if (instr.op == Op::origin) marks.add(value, instr.args[0]);
    if (!probes_addresses(instr)) return;
    if (const Value source = finder.of(instr.args[0]).source; source != Value::none)
      instr.args[1] = source;
  });
  marks.apply(function);
  return true;
}

}  // namespace heddle::passes
