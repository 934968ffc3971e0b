// Moves, loads, stores, atomics and the stack.
#include <bit>

#include "ptx/limits.h"
#include "ptx/lower/context.h"

namespace heddle::ptx::lower {
namespace {

using abi::Event;
using ir::Access;
using ir::Atomic;
using ir::Order;
using ir::Space;
using ir::Special;

// How many IR values a value of the instruction's type is.
unsigned element_count(const Context& c) {
  return c.vector_width() * (c.type().bits == 128 ? 2 : 1);
}

std::vector<Val> read_all(Context& c, std::span<const Operand> operands) {
  std::vector<Val> values;
  values.reserve(operands.size());
  for (const Operand& operand : operands)
    values.push_back(c.type().bits == 128 ? c.read(operand, Type::i64) : c.read(operand, c.type()));
  return values;
}

Order order_of(const Context& c, Order otherwise) {
  if (c.has("acquire") || c.has("release") || c.has("acq_rel")) return Order::ordered;
  return c.has("volatile") || c.has("relaxed") ? Order::strong : otherwise;
}

Access writable(Context& c, const Operand& address) {
  const Access access = c.address(address, c.space());
  if (access.space == Space::constant) c.invalid("constants and kernel parameters are read-only");
  return access;
}

struct AtomicName {
  std::string_view name;
  Atomic on_unsigned, on_signed;
};

constexpr AtomicName kAtomics[] = {{"add", Atomic::add, Atomic::add},
                                   {"min", Atomic::umin, Atomic::smin},
                                   {"max", Atomic::umax, Atomic::smax},
                                   {"and", Atomic::bit_and},
                                   {"or", Atomic::bit_or},
                                   {"xor", Atomic::bit_xor},
                                   {"exch", Atomic::exchange},
                                   {"cas", Atomic::cas},
                                   {"inc", Atomic::inc},
                                   {"dec", Atomic::dec}};

Atomic atomic_kind(const Context& c, Space space) {
  // A GPU flushes subnormals when it adds f32 in global memory, but not in shared memory.
  if (c.type().is_float())
    return c.type().bits == 32 && space != Space::shared ? Atomic::fadd_flush : Atomic::fadd;
  const AtomicName& row =
      *std::ranges::find_if(kAtomics, [&](const AtomicName& row) { return c.has(row.name); });
  return c.type().is_signed() ? row.on_signed : row.on_unsigned;
}

void copy_elements(Context& c, const Access& to, const Access& from, Type type, unsigned count) {
  c.probe(c.describe(Event::load, type, count), from);
  const std::vector<Val> values = c.load(from, type, count);
  c.probe(c.describe(Event::store, type, count), to, values);
  c.store(to, values);
}

// Copies the first `count` bytes one by one.
void copy_bytes(Context& c, Access to, Access from, Val count) {
  const ir::Variable next = c.add_variable(Type::i32);
  c.set(next, c.i32(0));
  const ir::BlockId loop = c.add_block();
  c.enter(loop);
  const Val position = c.get(next);
  c.when(ult(position, count), [&] {
    to.address = to.address + position;
    from.address = from.address + resize(position, Type::i64);
    copy_elements(c, to, from, Type::i8, 1);
    c.set(next, position + 1);
    c.jump(loop);
  });
}

Val in_space(Context& c, Val address, Space space) {
  return c.emit({.op = Op::in_space, .type = Type::i1, .space = space}, {&address, 1});
}

Val lies_within(Val address, Val start, std::uint64_t bytes) { return ult(address - start, bytes); }

}  // namespace

void move(Context& c) {
  const std::vector<Operand> to = c.elements(c.operand(0));
  const std::vector<Operand> from = c.elements(c.operand(1));
  const unsigned count = element_count(c);
  std::vector<Val> values;
  if (to.size() == count && from.size() == count) {
    values = read_all(c, from);
  } else {
    const auto part_type = [&](std::size_t parts) {
      if (c.vector_width() != 1 || c.type().kind != DataType::Kind::bits ||
          !std::has_single_bit(parts) || c.type().bits / parts < 8 || c.type().bits / parts > 64)
        c.invalid("the numbers of elements do not fit the type");
      return ir::integer_type(c.type().bits / parts);
    };
    const Type to_type = part_type(to.size());
    const Type from_type = part_type(from.size());
    for (const Operand& operand : from) values.push_back(c.read(operand, from_type));
    values = repack(values, to_type, to.size());
  }
  for (std::size_t i = 0; i < to.size(); ++i) c.write(to[i], values[i]);
}

void load(Context& c) {
  const Type type = ir_type(c.type());
  const std::vector<Operand> to = c.elements(c.operand(0), element_count(c));
  std::vector<Val> values;
  if (auto place = c.parameter_place(c.operand(1))) {
    for (; values.size() < to.size(); place->offset += bytes_of(type))
      values.push_back(c.read_parameter(*place, type));
  } else {
    Access access = c.address(c.operand(1), c.space());
    // Programs poll with loads that bypass the first cache.
    if (access.space != Space::constant)
      access.order =
          order_of(c, (c.has("cv") || c.has("cg")) && !c.has("nc") ? Order::strong : Order::weak);
    c.probe(c.describe(Event::load, type, to.size(), access.order), access);
    values = c.load(access, type, to.size());
    if (access.order != Order::weak)
      c.probe(c.describe(Event::observed, type, to.size(), access.order), access);
  }
  for (std::size_t i = 0; i < to.size(); ++i) c.write(to[i], values[i], c.type().is_signed());
}

void store(Context& c) {
  const std::vector<Val> values = read_all(c, c.elements(c.operand(1), element_count(c)));
  if (auto place = c.parameter_place(c.operand(0))) {
    for (const Val value : values) {
      c.write_parameter(*place, value);
      place->offset += bytes_of(value.type);
    }
    return;
  }
  Access access = writable(c, c.operand(0));
  access.order = order_of(c, c.has("cg") || c.has("wt") ? Order::strong : Order::weak);
  c.probe(c.describe(Event::store, values[0].type, values.size(), access.order), access, values);
  c.store(access, values);
}

void convert_address(Context& c) {
  const std::optional<Access> variable = c.has("to") ? std::nullopt : c.locate(c.operand(1));
  const Space space = variable ? variable->space : c.space();
  if (address_type(space) == Type::i64) return c.define(c.source(1));
  const Val address = c.source(1, c.has("to") ? Type::i64 : Type::i32);
  const ir::Instr conversion{.op = c.has("to") ? Op::from_generic : Op::to_generic,
                             .type = c.has("to") ? Type::i32 : Type::i64,
                             .space = space};
  c.define(resize(c.emit(conversion, {&address, 1}), Type::i64));
}

void is_in_space(Context& c) {
  const Val address = c.source(1, Type::i64);
  const auto in = [&](Space space) { return in_space(c, address, space); };
  if (address_type(c.space()) == Type::i32) return c.define(in(c.space()));
  if (c.space() == Space::constant && !c.has("const"))
    return c.define(
        lies_within(address, c.special(Special::parameters), c.kernel().kernel.parameter_bytes));
  const Val is_constant =
      lies_within(address, c.special(Special::data), c.kernel().linked.constant_bytes);
  if (c.has("const")) return c.define(is_constant);
  const Val is_shared = in(Space::shared);
  c.define(~(is_shared | in(Space::local) | is_constant));
}

// The copy is done at once, so waiting for it takes nothing.
void copy_async(Context& c) {
  const Access to = c.address(c.operand(0), Space::shared);
  const Access from = c.address(c.operand(1), Space::global);
  const std::uint64_t bytes = c.immediate(2);
  if (bytes != 4 && bytes != 8 && bytes != 16) c.invalid("the size must be 4, 8 or 16");
  const auto copy = [&] { copy_elements(c, to, from, Type::i32, bytes / 4); };
  if (c.operand_count() <= (c.has("L2::cache_hint") ? 4U : 3U)) return copy();

  const bool is_all_or_none = c.register_type(c.operand(3)) == Type::i1;
  const Val valid = is_all_or_none ? ~c.source(3, Type::i1) : c.source(3, Type::i32);
  const ir::BlockId after = c.add_block();
  c.when(is_all_or_none ? valid : ule(c.i32(bytes), valid), [&] {
    copy();
    c.jump(after);
  });
  const std::vector zeros(bytes / 4, c.i32(0));
  c.probe(c.describe(Event::store, Type::i32, zeros.size()), to, zeros);
  c.store(to, zeros);
  if (!is_all_or_none) copy_bytes(c, to, from, valid);
  c.enter(after);
}

// Hints to caches and profilers, and waits for copies and grids that are already done.
void no_effect(Context& /*c*/) {}

// A policy is opaque, and every access ignores it.
void cache_policy(Context& c) { c.define(c.i64(0)); }

void stack_allocate(Context& c) {
  const std::uint64_t alignment = c.operand_count() > 2 ? c.immediate(2) : 0;
  if (alignment > kMaxAlignment || (alignment & (alignment - 1)) != 0)
    c.invalid("the alignment must be a power of two of at most 2^20");
  const Val bytes = resize(c.source(1), Type::i64);
  Val start = c.stack_top();
  if (alignment > 16) start = (start + (alignment - 1)) & ~(alignment - 1);
  c.check_stack(start, bytes);
  c.set_stack_top((start + resize(bytes, Type::i32) + 15) & ~15U);
  c.define(resize(start, ir_type(c.type())));
}

void stack_save(Context& c) { c.define(resize(c.stack_top(), ir_type(c.type()))); }
void stack_restore(Context& c) { c.set_stack_top(c.source(0, Type::i32)); }

void atomic(Context& c) {
  const std::size_t first = c.name() == "atom" ? 1 : 0;
  Access access = writable(c, c.operand(first));
  if (access.space == Space::local) c.invalid("local memory has no atomics");
  access.order = order_of(c, Order::strong);
  std::vector<Val> operands{c.source(first + 1)};
  if (c.has("cas")) operands.push_back(c.source(first + 2));
  abi::Probe what = c.describe(Event::atomic, operands[0].type, 1, access.order);
  what.is_plain = !c.has("exch");
  c.probe(what, access);
  Val old;
  if (c.has("noftz")) {
    const Val arguments[] = {c.generic(access), operands[0]};
    old = c.invoke(Op::helper, c.type().count == 1 ? "atomic_add_f16" : "atomic_add_f16x2",
                   arguments, {&operands[0].type, 1}, c.type().element() == "bf16" ? 1 : 0)[0];
  } else if (access.space == Space::generic && c.type().name == "f32") {
    // How subnormals are treated depends on the space.
    const ir::Variable result = c.add_variable(Type::f32);
    const ir::BlockId after = c.add_block();
    c.when(in_space(c, access.address, Space::shared), [&] {
      c.set(result, c.atomic(access, atomic_kind(c, Space::shared), operands));
      c.jump(after);
    });
    c.set(result, c.atomic(access, atomic_kind(c, Space::global), operands));
    c.enter(after);
    old = c.get(result);
  } else {
    old = c.atomic(access, atomic_kind(c, access.space), operands);
  }
  if (first == 0) return;
  c.probe(c.describe(Event::observed, old.type, 1, access.order), access);
  c.define(old);
}

void fence(Context& c) {
  abi::Probe what = c.describe(Event::fence, Type::none, 0, Order::ordered);
  if (!what.acquires && !what.releases) what.acquires = what.releases = true;
  if (!c.has("proxy")) c.probe(abi::kProbeSyncs, what);
  c.emit({.op = Op::fence, .space = c.has("cta") ? Space::shared : Space::generic}, {});
}

}  // namespace heddle::ptx::lower
