// What the parser makes of PTX. Every string_view points into the unit's text.
//
// Loading a unit keeps only an outline of each function, and in a large unit it skims the bodies.
// A body is parsed when a kernel that reaches it is looked up.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/limits.h"
#include "ptx/image.h"
#include "ptx/types.h"

namespace heddle::ptx {

inline constexpr std::uint32_t kNone = ~0U;

enum class StateSpace : std::uint8_t { reg, param, local, shared, global, constant };
enum class Linkage : std::uint8_t { internal, visible, weak, common, external };

// The value of a constant expression.
struct Number {
  enum class Kind : std::uint8_t { signed_int, unsigned_int, f32, f64 };
  Kind kind = Kind::signed_int;
  std::uint64_t bits = 0;

  bool is_float() const { return kind >= Kind::f32; }
  double real() const;
  // The bits that stand for this number in `type`; nothing if it cannot have that type.
  std::optional<std::uint64_t> as(const DataType& type) const;
};

struct Range {
  std::uint32_t first = 0, count = 0;
};

struct Operand {
  enum class Kind : std::uint8_t {
    name,     // name.suffix + number
    number,   //
    sink,     // _
    element,  // name[child]
    address,  // [children]
    vector,   // {children}
    list,     // (children)
    pair,     // child|child
  };
  Kind kind = Kind::name;
  bool inverted = false, negated = false;  // by ! and by -
  std::string_view name, suffix;
  Number number;
  Range children;  // in Body::operands
};

// A .loc directive.
struct SourceLine {
  struct Place {
    std::uint32_t file = 0, line = 0, column = 0;

    auto operator<=>(const Place&) const = default;
  };
  Place place;
  std::optional<Place> inlined_at;
  std::string_view function;  // a label in .debug_str
  std::uint32_t function_offset = 0;
};

struct Instruction {
  std::string_view mnemonic;    // with its modifiers
  std::uint32_t guard = kNone;  // in Body::operands
  Range operands;
  std::uint32_t scope = 0, line = 0;
  std::uint32_t source = kNone;  // in Body::sources
};

struct Initializer {
  struct Run {
    std::uint64_t offset;
    std::string bytes;
  };
  // `bytes` bytes of the symbol's address plus `addend`, shifted right by `shift`.
  struct Address {
    std::uint64_t offset, addend;
    std::string_view symbol;
    unsigned bytes, shift;
  };
  std::vector<Run> runs;
  std::vector<Address> addresses;
};

struct Declaration {
  std::string_view name;
  const DataType* type = nullptr;
  StateSpace space = StateSpace::reg;
  Linkage linkage = Linkage::internal;
  bool managed = false, is_array = false;
  std::uint32_t width = 1;         // of a vector
  std::uint32_t numbered = kNone;  // the N of name<N>
  std::uint64_t bytes = 0, alignment = 1;
  std::uint32_t line = 0;
  std::uint32_t scope = 0, position = 0;  // in a body: it is visible from this instruction on
  Initializer initializer;

  // Whether it outlives a call of the function that declares it.
  bool is_static() const { return space >= StateSpace::shared; }
};

struct Signature {
  std::vector<Declaration> results, parameters;
};

struct Label {
  enum class Kind : std::uint8_t { code, prototype, targets };
  Kind kind = Kind::code;
  std::string_view name;
  std::uint32_t scope = 0, position = 0, line = 0;
  Range targets;  // in Body::operands
  Signature prototype;
};

struct Body {
  std::vector<Instruction> instructions;
  std::vector<Operand> operands;
  std::vector<Declaration> declarations;
  std::vector<Label> labels;
  std::vector<SourceLine> sources;
  std::vector<std::uint32_t> parent_scopes;  // scope 0 is the outermost

  std::span<const Operand> at(Range range) const {
    return std::span(operands).subspan(range.first, range.count);
  }
};

struct FunctionOutline {
  std::string_view name;
  Linkage linkage = Linkage::internal;
  bool is_kernel = false, is_defined = false;
  Signature signature;
  std::uint64_t max_threads = abi::kMaxBlockThreads;
  std::optional<abi::Dim3> required_block;
  std::string_view unsupported_directive;

  std::size_t body_offset = 0;
  std::uint32_t line = 0, body_line = 0;
  Range statics;  // in UnitOutline::variables
};

struct UnitOutline {
  struct Variable {
    Declaration declaration;
    std::uint32_t function = kNone;  // that declares it
  };
  struct Alias {
    std::string_view name, target;
    std::uint32_t line;
  };

  unsigned version = 0, arch = 0;  // both as major * 10 + minor
  unsigned address_bits = 0;       // 0 if the unit does not say
  bool narrows_f64 = false;        // map_f64_to_f32
  bool has_percent_names = false;  // if not, such names are registers and need no look-up
  std::uint32_t line_count = 0;
  std::vector<FunctionOutline> functions;
  std::vector<Variable> variables;
  std::vector<Alias> aliases;
  std::map<std::uint32_t, std::string_view> files;
  std::size_t strings_offset = 0;  // of the brace that opens .debug_str; 0 if there is none
};

// Both throw a Refusal.
UnitOutline parse_unit(const Unit& unit);
Body parse_body(const Unit& unit, const FunctionOutline& function);

// "PTX line 12 of name", or "PTX line 12" for a unit without a name.
std::string describe_place(const Unit& unit, std::uint32_t line);

}  // namespace heddle::ptx
