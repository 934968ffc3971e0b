#include <algorithm>
#include <charconv>
#include <optional>
#include <unordered_map>

#include "base/text.h"
#include "ir/names.h"
#include "ir/text.h"

namespace heddle::ir {
namespace {

using Words = std::vector<std::string_view>;

template <class Enum, std::size_t kCount>
bool read_word(const std::string_view (&names)[kCount], std::string_view word, Enum& value) {
  const auto* found = std::ranges::find(names, word);
  if (found != std::end(names)) value = static_cast<Enum>(found - names);
  return found != std::end(names);
}

template <class Number>
bool read_number(std::string_view word, Number& value) {
  const bool negative = word.starts_with('-');
  if (negative) word.remove_prefix(1);
  const bool hex = word.starts_with("0x");
  if (hex) word.remove_prefix(2);
  std::uint64_t magnitude = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, magnitude, hex ? 16 : 10);
  if (error != std::errc() || stop != end) return false;
  value = static_cast<Number>(negative ? -magnitude : magnitude);
  return true;
}

Words split(std::string_view line) {
  constexpr std::string_view kBlank = " \t\r,(){";
  line = line.substr(0, line.find(';'));
  Words words;
  for (std::size_t start = line.find_first_not_of(kBlank); start != std::string_view::npos;) {
    const std::size_t end = line.find_first_of(kBlank, start);
    words.push_back(line.substr(start, end - start));
    start = line.find_first_not_of(kBlank, end);
  }
  return words;
}

class Parser {
 public:
  Result<Module> parse(std::string_view text) && {
    for (unsigned number = 1; !text.empty(); ++number) {
      const std::string_view line = take_until(text, '\n');
      if (const Words words = split(line); !words.empty() && !read_line(words))
        return fail(Errc::invalid_value, "cannot read IR line {}: {}", number, line);
    }
    if (function_ != nullptr) return fail(Errc::invalid_value, "the IR ends inside a function");
    return std::move(module_);
  }

 private:
  bool read_line(const Words& words) {
    if (function_ == nullptr) {
      if (words[0] != "local") return words[0] == "func" && read_header(words);
      return words.size() == 3 && read_number(words[1], module_.local_bytes) &&
             read_number(words[2], module_.local_alignment);
    }
    if (words[0] == "}") {
      const bool all_defined = std::ranges::all_of(values_, [&](const auto& entry) {
        const Instr& instr = (*function_)[entry.second];
        return instr.block != kNoBlock || instr.op == Op::argument;
      });
      function_ = nullptr;
      return all_defined;
    }
    if (words[0].ends_with(':')) return words[0] == fmt::format("b{}:", function_->add_block());
    return !function_->blocks.empty() && read_instruction(words);
  }

  bool read_header(const Words& words) {
    if (words.size() < 2 || !words[1].starts_with('@')) return false;
    function_ = &module_.functions.emplace_back();
    function_->name = words[1].substr(1);
    values_.clear();
    std::vector<Type>* list = &function_->arguments;
    for (const std::string_view word : std::span(words).subspan(2)) {
      if (word == "->" || word == "vars") {
        list = word == "vars" ? &function_->variables : &function_->results;
      } else if (word.starts_with('%') && list == &function_->arguments && !list->empty()) {
        values_[word] = function_->leaf(Op::argument, list->back(), list->size() - 1);
      } else if (!read_word(kTypeNames, word, list->emplace_back())) {
        return false;
      }
    }
    return true;
  }

  // A name may be used before it is defined.
  Value named(std::string_view name) {
    const auto [entry, fresh] = values_.try_emplace(name);
    if (fresh) entry->second = function_->add({.op = Op::phi});
    return entry->second;
  }

  bool read_part(std::string_view word, Instr& instr) {
    const std::string_view rest = word.substr(1);
    Special special{};
    switch (word[0]) {
      case '%': instr.args.push_back(named(word)); return true;
      case '@': instr.name = rest; return true;
      case '#': return read_number(rest, instr.imm);
      case '!': return read_number(rest, instr.line);
      case '$':
        if (!read_word(kSpecialNames, rest, special)) return false;
        instr.args.push_back(
            function_->leaf(Op::special, type_of(special), static_cast<std::uint64_t>(special)));
        return true;
      default: break;
    }
    if (const std::size_t colon = word.find(':'); colon != std::string_view::npos) {
      Type type{};
      std::uint64_t bits = 0;
      if (!read_word(kTypeNames, word.substr(0, colon), type) ||
          !read_number(word.substr(colon + 1), bits))
        return false;
      instr.args.push_back(function_->constant(type, bits));
      return true;
    }
    if (BlockId block = 0; word[0] == 'b' && read_number(rest, block)) {
      instr.blocks.push_back(block);
      return true;
    }
    return (word[0] == 'x' && read_number(rest, instr.count)) ||
           read_word(kTypeNames, word, instr.type) || read_word(kSpaceNames, word, instr.space) ||
           read_word(kOrderNames, word, instr.order) || read_word(kAtomicNames, word, instr.atomic);
  }

  bool read_instruction(std::span<const std::string_view> words) {
    std::optional<Value> value;
    if (words.size() > 2 && words[1] == "=") {
      value = named(words[0]);
      words = words.subspan(2);
      if ((*function_)[*value].block != kNoBlock || is_leaf((*function_)[*value].op)) return false;
    }
    const auto* row = std::ranges::find(kOps, words[0], &OpInfo::name);
    if (row == std::end(kOps)) return false;
    Instr instr{.op = static_cast<Op>(row - kOps),
                .block = static_cast<BlockId>(function_->blocks.size() - 1)};
    for (const std::string_view word : words.subspan(1))
      if (!read_part(word, instr)) return false;
    if (!value) value = function_->add({});
    (*function_)[*value] = std::move(instr);
    function_->blocks.back().instrs.push_back(*value);
    return true;
  }

  Module module_;
  Function* function_ = nullptr;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace

Result<Module> parse(std::string_view text) { return Parser().parse(text); }

}  // namespace heddle::ir
