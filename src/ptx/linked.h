// The units of a program with their names resolved: what the lowering reads.
#pragma once

#include <unordered_map>

#include "ptx/program.h"
#include "ptx/syntax.h"

namespace heddle::ptx {

struct Symbol {
  bool is_function = false;
  std::uint32_t index = kNone;  // in Linked::functions or Linked::variables

  bool operator==(const Symbol&) const = default;
};

struct LinkedUnit {
  const Unit* source;
  UnitOutline outline;
  std::uint32_t line_base;       // IR lines run on from one unit to the next
  std::uint32_t first_variable;  // in Linked::variables
  std::unordered_map<std::string_view, Symbol> symbols;

  const Symbol* find(std::string_view name) const {
    const auto entry = symbols.find(name);
    return entry == symbols.end() ? nullptr : &entry->second;
  }
};

struct LinkedFunction {
  const LinkedUnit* unit;
  const FunctionOutline* outline;
};

struct LinkedVariable {
  const LinkedUnit* unit;
  const Declaration* declaration;
  std::uint32_t owner;       // the function that declares it, in its unit; or kNone
  std::uint32_t definition;  // the variable that stands for this one; often itself
  std::uint64_t offset = 0;  // in the program's data

  bool is_defined() const { return declaration->linkage != Linkage::external; }
};

struct Linked {
  std::vector<LinkedUnit> units;
  std::vector<LinkedFunction> functions;
  std::vector<LinkedVariable> variables;
  std::uint64_t constant_bytes = 0;

  // A function's address is only a name for it. It is even, as C++ member pointers need. Unless
  // the function is a kernel, its upper half is tag().
  static constexpr std::uint64_t kAddressStep = 16;
  std::uint64_t address_of(std::uint32_t function) const {
    return (kAddressStep * (function + 1)) | (functions[function].outline->is_kernel ? 0 : tag());
  }
  static std::uint32_t function_at(std::uint64_t address) {
    return (static_cast<std::uint32_t>(address) / kAddressStep) - 1;
  }
  // The address_tag() of the units. Most programs never need it.
  std::uint64_t tag() const;
  alignas(8) mutable std::uint64_t known_tag = 0;
};

// Throws a Refusal. The units must outlive the result.
Linked link_units(std::span<const Unit> units);

}  // namespace heddle::ptx
