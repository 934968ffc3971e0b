// The table of instructions in spec/ptx.def, and how a mnemonic is matched against it.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/types.h"

namespace heddle::ptx {

class Context;

struct Form {
  enum class Effect : std::uint8_t { pure, acts, jumps };

  std::string_view name, modifiers, operands;
  Effect effect;
  void (*lower)(Context&);
};

// A mnemonic, split at its dots.
struct Mnemonic {
  std::string_view name;
  std::vector<std::string_view> modifiers;
  std::vector<const DataType*> types;  // those modifiers that are types, in order
  const Form* form = nullptr;          // null if none matches
  std::size_t min_operands = 0, max_operands = 0;

  bool has(std::string_view modifier) const {
    return std::ranges::find(modifiers, modifier) != modifiers.end();
  }
};

Mnemonic match_mnemonic(std::string_view text);
// Why no form matches: "the instruction wgmma is not supported".
std::string explain_mismatch(const Mnemonic& mnemonic);

// The table as Markdown.
std::string describe_forms();

}  // namespace heddle::ptx
