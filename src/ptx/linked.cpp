#include "ptx/linked.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "ptx/address_tag.h"
#include "ptx/device_library.h"
#include "ptx/limits.h"
#include "ptx/refusal.h"

namespace heddle::ptx {
namespace {

class Linker {
 public:
  Linked link(std::span<const Unit> units) {
    parse(units);
    for (LinkedUnit& unit : out_.units) declare(unit);
    for (LinkedUnit& unit : out_.units) publish(unit);
    for (LinkedUnit& unit : out_.units) resolve(unit);
    return std::move(out_);
  }

 private:
  // How much a declaration counts when two share a name.
  enum class Strength : std::uint8_t { declared, weak, strong };

  struct Claim {
    const LinkedUnit* unit;
    std::uint32_t line;
    Linkage linkage;
    Strength strength;
    std::uint64_t bytes;
  };

  Claim claim_of(Symbol symbol) const {
    const auto strength = [](bool is_defined, Linkage linkage) {
      if (!is_defined) return Strength::declared;
      return linkage == Linkage::weak || linkage == Linkage::common ? Strength::weak
                                                                    : Strength::strong;
    };
    if (symbol.is_function) {
      const LinkedFunction& function = out_.functions[symbol.index];
      const FunctionOutline& outline = *function.outline;
      return {function.unit, outline.line, outline.linkage,
              strength(outline.is_defined, outline.linkage), 0};
    }
    const LinkedVariable& variable = out_.variables[symbol.index];
    const Declaration& declaration = *variable.declaration;
    return {variable.unit, declaration.line, declaration.linkage,
            strength(variable.is_defined(), declaration.linkage), declaration.bytes};
  }

  bool are_alike(Symbol a, Symbol b) const {
    if (a.is_function != b.is_function) return false;
    return a.is_function ||
           out_.variables[a.index].declaration->space == out_.variables[b.index].declaration->space;
  }

  void merge(std::unordered_map<std::string_view, Symbol>& table, std::string_view name,
             Symbol symbol) {
    const auto [entry, fresh] = table.try_emplace(name, symbol);
    if (fresh || entry->second == symbol) return;
    const Claim old = claim_of(entry->second);
    const Claim next = claim_of(symbol);
    const bool alike = are_alike(entry->second, symbol);
    if (!alike || (old.strength == Strength::strong && next.strength == Strength::strong))
      refuse(Errc::invalid_ptx, "{}: '{}' is already {} at {}",
             describe_place(*next.unit->source, next.line), name,
             alike ? "defined" : "declared as something else",
             describe_place(*old.unit->source, old.line));
    if (std::pair(next.strength, next.bytes) > std::pair(old.strength, old.bytes))
      entry->second = symbol;
  }

  void parse(std::span<const Unit> units) {
    std::uint64_t bytes = 0;
    for (const Unit& unit : units) bytes += unit.text.size();
    if (bytes > kMaxTextBytes)
      refuse(Errc::invalid_ptx, "the PTX is larger than the limit of {} MiB; split the module",
             kMaxTextBytes >> 20);
    out_.units.reserve(units.size());
    std::uint32_t lines = 0;
    for (const Unit& unit : units) {
      out_.units.push_back({&unit, parse_unit(unit), lines});
      lines += out_.units.back().outline.line_count;
    }
  }

  void declare(LinkedUnit& unit) {
    unit.symbols.reserve(unit.outline.functions.size() + unit.outline.variables.size());
    for (const FunctionOutline& function : unit.outline.functions) {
      const auto index = static_cast<std::uint32_t>(out_.functions.size());
      out_.functions.push_back({&unit, &function});
      merge(unit.symbols, function.name, {true, index});
    }
    unit.first_variable = static_cast<std::uint32_t>(out_.variables.size());
    for (const auto& [declaration, owner] : unit.outline.variables) {
      const auto index = static_cast<std::uint32_t>(out_.variables.size());
      out_.variables.push_back({&unit, &declaration, owner, index});
      if (owner == kNone) merge(unit.symbols, declaration.name, {false, index});
    }
  }

  void publish(LinkedUnit& unit) {
    std::unordered_set<std::string_view> aliases;
    for (const UnitOutline::Alias& alias : unit.outline.aliases) {
      const Symbol* name = unit.find(alias.name);
      const Symbol* target = unit.find(alias.target);
      if (name == nullptr || target == nullptr || !name->is_function || !target->is_function)
        refuse(Errc::invalid_ptx, "{}: .alias needs two declared functions",
               describe_place(*unit.source, alias.line));
      if (claim_of(*name).linkage != Linkage::internal) merge(public_, alias.name, *target);
      unit.symbols[alias.name] = *target;
      aliases.insert(alias.name);
    }
    if (out_.units.size() == 1) return;
    if (is_device_library(*unit.source))
      for (const auto& [name, symbol] : unit.symbols) public_[name] = symbol;
    for (const auto& [name, symbol] : unit.symbols)
      if (claim_of(symbol).linkage != Linkage::internal && !aliases.contains(name))
        merge(public_, name, symbol);
  }

  void resolve(LinkedUnit& unit) {
    for (auto& [name, symbol] : unit.symbols) {
      const Claim claim = claim_of(symbol);
      if (claim.linkage == Linkage::internal && claim.strength != Strength::declared) continue;
      const auto entry = public_.find(name);
      if (entry != public_.end() && are_alike(symbol, entry->second)) symbol = entry->second;
    }
    for (LinkedVariable& variable :
         std::span(out_.variables).subspan(unit.first_variable, unit.outline.variables.size())) {
      if (variable.owner != kNone && variable.is_defined()) continue;
      const Symbol* symbol = unit.find(variable.declaration->name);
      if (symbol != nullptr && are_alike(*symbol, {false, variable.definition}))
        variable.definition = symbol->index;
    }
  }

  Linked out_;
  std::unordered_map<std::string_view, Symbol> public_;
};

}  // namespace

std::uint64_t Linked::tag() const {
  const std::atomic_ref known(known_tag);
  if (known.load() == 0) known.store(address_tag({units.front().source, units.size()}));
  return known.load();
}

Linked link_units(std::span<const Unit> units) { return Linker().link(units); }

}  // namespace heddle::ptx
