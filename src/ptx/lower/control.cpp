// Branches and calls.
#include "abi/device_calls.h"
#include "abi/trap.h"
#include "ptx/lower/context.h"

namespace heddle::ptx::lower {
namespace {

void give_up(Context& c, abi::Trap why) { c.finish(Op::trap, {}, static_cast<std::uint64_t>(why)); }

std::string_view name_of(const Context& c, const Operand& operand) {
  if (operand.kind != Operand::Kind::name || operand.number.bits != 0)
    c.invalid("it needs a label");
  return operand.name;
}

// The register or .param variable that stands for `formal` in a call, if the operand is one.
Resolved find_actual(Context& c, const Operand& operand, const Declaration& formal) {
  if (formal.bytes == 0 && formal.is_array) c.unsupported("variadic functions are not supported");
  if (operand.kind != Operand::Kind::name || !operand.suffix.empty() || operand.number.bits != 0 ||
      operand.inverted || operand.negated)
    return {};
  const Resolved place = c.resolve(operand.name);
  const Declaration* actual = place.binding != nullptr ? place.binding->declaration : nullptr;
  if (actual == nullptr || actual->space > StateSpace::param) return {};
  if (align_up(actual->bytes, 4) != align_up(formal.bytes, 4))
    c.invalid(fmt::format("'{}' has {} bytes, but the function declares {}", operand.name,
                          actual->bytes, formal.bytes));
  return place;
}

std::vector<Val> argument_pieces(Context& c, const Operand& operand, const Declaration& formal) {
  std::vector<Val> values;
  if (const Resolved place = find_actual(c, operand, formal); place.binding != nullptr) {
    values = c.read_pieces(place);
  } else {
    if (formal.is_array) c.invalid("an array must be passed in a .param variable");
    for (const Operand& element : c.elements(operand, formal.width))
      values.push_back(as_integer(c.read(element, *formal.type)));
  }
  return repack(values, piece_type(formal), piece_count(formal));
}

void probe_device_call(Context& c, std::string_view name, std::span<const Val> arguments) {
  // Those that give a result through their first argument, with its size.
  constexpr std::pair<std::string_view, std::uint8_t> kWriters[] = {
      {"cudaMalloc", 8},
      {"cudaStreamCreateWithFlags", 8},
      {"cudaEventCreateWithFlags", 8},
      {"cudaGetDevice", 4},
      {"cudaGetDeviceCount", 4},
      {"cudaDeviceGetAttribute", 4},
      {"cudaDeviceGetLimit", 8},
      {"cudaOccupancyMaxActiveBlocksPerMultiprocessor", 4},
      {"cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", 4}};
  for (const auto& [writer, bytes] : kWriters)
    if (name == writer && arguments[0].type == Type::i64)
      c.probe({.event = abi::Event::store, .element_bytes = bytes, .elements = 1},
              {.address = arguments[0]});
  if (name.ends_with("alloc") || name == "free" || name == "cudaFree")
    c.probe(abi::kProbeHeap, {abi::Event::allocate});
}

void call_directly(Context& c, const CallSite& site, std::uint32_t function) {
  const FunctionOutline& callee = *c.kernel().linked.functions[function].outline;
  const auto& [results, parameters] = callee.signature;
  if (site.arguments.size() != parameters.size() || site.results.size() != results.size())
    c.invalid(fmt::format("{} takes {} arguments and gives {} results", callee.name,
                          parameters.size(), results.size()));
  const bool is_helper = c.kernel().is_provided(function);
  std::vector<Val> arguments;
  if (!is_helper) arguments.push_back(c.stack_top());
  for (std::size_t i = 0; i < parameters.size(); ++i)
    for (const Val piece : argument_pieces(c, site.arguments[i], parameters[i]))
      arguments.push_back(piece);
  std::vector<Type> types;
  for (const Declaration& result : results)
    types.insert(types.end(), piece_count(result), piece_type(result));
  const abi::DeviceCall* helper = abi::find_device_call(callee.name);
  if (is_helper && (types.size() > 1 || arguments.size() != helper->operands))
    c.invalid(fmt::format("{} is built in, and this declaration does not fit it", callee.name));

  if (is_helper) probe_device_call(c, helper->name, arguments);
  const std::vector<Val> values =
      is_helper ? c.invoke(Op::helper, helper->name, arguments, types)
                : c.invoke(Op::call, c.kernel().plan_of(function).name, arguments, types);
  std::span<const Val> rest = values;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::span<const Val> pieces = rest.first(piece_count(results[i]));
    rest = rest.subspan(pieces.size());
    if (site.results[i].kind == Operand::Kind::sink) continue;
    const Resolved place = find_actual(c, site.results[i], results[i]);
    if (place.binding == nullptr) c.invalid("a result must go to a register or a .param variable");
    c.write_pieces(place, pieces);
  }
}

// Halves the range each time, so that a large switch costs few comparisons.
void branch_among(Context& c, Val index, std::span<const ir::BlockId> targets, std::size_t first) {
  if (targets.size() == 1) return c.jump(targets[0]);
  const std::size_t half = targets.size() / 2;
  c.when(ult(index, first + half), [&] { branch_among(c, index, targets.first(half), first); });
  branch_among(c, index, targets.subspan(half), first + half);
}

}  // namespace

void branch(Context& c) {
  const ir::BlockId target = c.block_named(name_of(c, c.operand(0)));
  if (!c.guard().exists()) return c.jump(target);
  c.probe(abi::kProbeBranches, {abi::Event::branch}, {c.guard()});
  const ir::BlockId next = c.add_block();
  c.branch(c.guard(), target, next);
  c.enter(next);
}

void indexed_branch(Context& c) {
  const Body& body = c.plan().body;
  const Binding* list = c.resolve(name_of(c, c.operand(1))).binding;
  if (list == nullptr || list->kind != Binding::Kind::label ||
      body.labels[list->offset].kind != Label::Kind::targets)
    c.invalid("it needs a list of .branchtargets");
  std::vector<ir::BlockId> targets;
  for (const Operand& target : body.at(body.labels[list->offset].targets)) {
    if (target.number.bits == 0) targets.push_back(c.block_named(target.name));
    for (std::uint64_t i = 0; i < target.number.bits; ++i)  // name<N>
      targets.push_back(c.block_named(fmt::format("{}{}", target.name, i)));
  }
  const Val index = c.source(0, Type::i32);
  c.when(ule(c.i32(targets.size()), index), [&] { give_up(c, abi::Trap::bad_function_pointer); });
  branch_among(c, index, targets, 0);
}

void call(Context& c) {
  const std::vector<std::uint32_t> targets = c.kernel().targets(c.plan(), c.instruction());
  const CallSite site = split_call(c.plan().body, c.instruction());
  if (site.prototype == nullptr) return call_directly(c, site, targets[0]);
  const Linked& linked = c.kernel().linked;
  // 32-bit code keeps only the lower half of an address.
  const Val given = c.read(*site.callee, Type::i64);
  const Val pointer = select(eq(given >> 32, 0), given | linked.tag(), given);
  const ir::BlockId after = c.add_block();
  for (const std::uint32_t target : targets) {
    c.when(eq(pointer, linked.address_of(target)), [&] {
      call_directly(c, site, target);
      c.jump(after);
    });
    c.check_size();
  }
  give_up(c, abi::Trap::bad_function_pointer);
  c.enter(after);
}

void leave(Context& c) { c.leave(); }
void exit_thread(Context& c) { c.finish(Op::exit); }
void trap(Context& c) { give_up(c, abi::Trap::instruction); }

// The time is only an upper bound.
void sleep(Context& c) { c.emit(Op::yield, Type::none); }

}  // namespace heddle::ptx::lower
