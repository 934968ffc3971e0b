// Reading and writing registers, numbers and the addresses of symbols.
#include <algorithm>

#include "ptx/lower/context.h"

namespace heddle::ptx {
namespace {

// Names for the parts of a register. PTX has them only for the first four.
constexpr std::string_view kPartNames = "xyzw456789:;<=>?";

std::size_t part_number(std::string_view suffix) {
  if (suffix.size() != 1) return std::string_view::npos;
  return std::min(kPartNames.find(suffix), std::string_view("rgba").find(suffix));
}

const DataType& data_type(Type type) {
  constexpr std::string_view kNames[] = {"", "pred", "b8", "b16", "b32", "b64", "f32", "f64"};
  return *find_type(kNames[static_cast<unsigned>(type)]);
}

}  // namespace

std::span<const ir::Variable> Context::storage(Resolved place) {
  const auto [entry, fresh] = storage_.try_emplace({place.binding, place.number});
  if (fresh) {
    const Declaration& declaration = *place.binding->declaration;
    const bool is_register = place.binding->kind == Binding::Kind::reg;
    const Type type = is_register ? ir_type(*declaration.type) : piece_type(declaration);
    const std::size_t count =
        is_register ? declaration.bytes / bytes_of(type) : piece_count(declaration);
    for (std::size_t i = 0; i < count; ++i) entry->second.push_back(add_variable(type));
  }
  return entry->second;
}

std::optional<ir::Variable> Context::find_register(const Operand& operand) {
  if (operand.kind != Operand::Kind::name) return std::nullopt;
  const Resolved place = resolve(operand.name);
  if (place.binding == nullptr || place.binding->kind != Binding::Kind::reg) return std::nullopt;
  const std::span<const ir::Variable> parts = storage(place);
  if (parts.size() == 1 && operand.suffix.empty()) return parts[0];
  if (operand.suffix.empty()) invalid(fmt::format("{} is too wide to be used here", operand.name));
  const std::size_t number = part_number(operand.suffix);
  if (parts.size() == 1 || number >= parts.size())
    invalid(fmt::format("{} has no part .{}", operand.name, operand.suffix));
  return parts[number];
}

Type Context::register_type(const Operand& operand) {
  const std::optional<ir::Variable> variable = find_register(operand);
  return variable ? type_of(*variable) : Type::none;
}

std::vector<Operand> Context::elements(const Operand& operand) {
  if (operand.kind == Operand::Kind::vector) {
    const std::span<const Operand> parts = children(operand);
    if (parts.size() == 1) return elements(parts[0]);
    return {parts.begin(), parts.end()};
  }
  if (operand.kind != Operand::Kind::name || !operand.suffix.empty()) return {operand};
  const Resolved place = resolve(operand.name);
  const bool is_register = place.binding != nullptr && place.binding->kind == Binding::Kind::reg;
  if (!is_register && !is_special_vector(operand.name)) return {operand};
  std::vector<Operand> parts(is_register ? storage(place).size() : 4, operand);
  if (parts.size() > 1)
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i].suffix = kPartNames.substr(i, 1);
  return parts;
}

std::vector<Operand> Context::elements(const Operand& operand, std::size_t count) {
  if (operand.kind == Operand::Kind::sink) return {count, operand};
  std::vector<Operand> parts = elements(operand);
  if (parts.size() != count)
    invalid(fmt::format("an operand has {} elements where {} are needed", parts.size(), count));
  return parts;
}

Val Context::read_symbol(const Operand& operand, Type type) {
  Val value;
  if (const std::optional<ir::Access> place = locate(operand)) {
    const bool is_handle = declaration_of(operand.name)->type->kind == DataType::Kind::opaque;
    value = is_handle ? load(*place, Type::i64) : place->address + place->offset;
  } else if (const Symbol* function = plan_.unit.find(operand.name)) {
    value = i64(kernel().linked.address_of(function->index) + operand.number.bits);
  } else if (const std::optional<Val> special = read_special_register(*this, operand)) {
    value = operand.number.bits == 0 ? *special : *special + operand.number.bits;
  } else if (resolve(operand.name).binding != nullptr) {
    invalid(fmt::format("'{}' has no value here", operand.name));
  } else {
    invalid(fmt::format("'{}' is not declared", operand.name));
  }
  if (type == Type::i1) invalid(fmt::format("{} is not a predicate", operand.name));
  return bitcast(resize(value, ir::integer_type(bits_of(type))), type);
}

Val Context::read(const Operand& operand, const DataType& type) {
  if (operand.kind == Operand::Kind::vector && operand.children.count == 1)
    return read(children(operand)[0], type);
  if (operand.kind != Operand::Kind::number) return read(operand, ir_type(type));
  const std::optional<std::uint64_t> bits = operand.number.as(type);
  if (!bits) invalid(fmt::format("a floating-point number cannot be a .{}", type.name));
  return constant(ir_type(type), *bits);
}

Val Context::read(const Operand& operand, Type type) {
  if (operand.kind == Operand::Kind::number ||
      (operand.kind == Operand::Kind::vector && operand.children.count == 1))
    return read(operand, data_type(type));
  if (operand.kind != Operand::Kind::name && operand.kind != Operand::Kind::element)
    invalid("an operand must be a register, a number or a name");
  if (operand.negated || (operand.inverted && type != Type::i1))
    invalid(fmt::format("{} cannot be negated here", operand.name));
  const std::optional<ir::Variable> variable = find_register(operand);
  if (!variable) return read_symbol(operand, type);

  Val value = get(*variable);
  if (value.bits() < bits_of(type) || (type == Type::i1 && value.type != Type::i1))
    invalid(fmt::format("{} is not a .{} register", operand.name, data_type(type).name));
  if (value.bits() > bits_of(type))
    value = resize(as_integer(value), ir::integer_type(bits_of(type)));
  value = bitcast(value, type);
  if (operand.number.bits != 0) {
    if (type == Type::i1 || is_float(type)) invalid("only an integer register takes an offset");
    value = value + operand.number.bits;
  }
  return operand.inverted ? ~value : value;
}

std::uint64_t Context::immediate(std::size_t index) const {
  const Operand& number = operand(index);
  if (number.kind != Operand::Kind::number || number.number.is_float())
    invalid(fmt::format("operand {} must be a constant integer", index + 1));
  return number.number.bits;
}

void Context::assign(ir::Variable variable, Val value) {
  set(variable, guard_.exists() ? select(guard_, value, get(variable)) : value);
}

void Context::write(const Operand& operand, Val value, bool is_signed) {
  if (operand.kind == Operand::Kind::sink) return;
  if (operand.kind == Operand::Kind::vector && operand.children.count == 1)
    return write(children(operand)[0], value, is_signed);
  const std::optional<ir::Variable> variable = find_register(operand);
  if (!variable && operand.kind == Operand::Kind::name)
    invalid(fmt::format("'{}' is not a declared register", operand.name));
  if (!variable || operand.inverted || operand.negated || operand.number.bits != 0)
    invalid("the destination must be a register");
  const Type type = type_of(*variable);
  if (bits_of(type) < value.bits() || (value.type == Type::i1 && type != Type::i1))
    invalid(fmt::format("{} is not a .{} register", operand.name, data_type(value.type).name));
  if (bits_of(type) > value.bits())
    value = resize(as_integer(value), ir::integer_type(bits_of(type)), is_signed);
  assign(*variable, bitcast(value, type));
}

void Context::define(Val value, Val second) {
  if (operand(0).kind != Operand::Kind::pair) return define(value);
  write(children(operand(0))[0], value);
  write(children(operand(0))[1], second);
}

Val Context::carry() {
  if (!carry_) carry_ = add_variable(Type::i1);
  return get(*carry_);
}

void Context::set_carry(Val value) {
  if (!carry_) carry_ = add_variable(Type::i1);
  assign(*carry_, value);
}

}  // namespace heddle::ptx
