#include "ptx/forms.h"

#include <fmt/core.h>

#include "base/text.h"
#include "ptx/lower/instructions.h"

namespace heddle::ptx {
namespace {

struct Set {
  std::string_view name, choices;
};

// A build with no device reads PTX, and never lowers it.
#ifdef HEDDLE_NO_DEVICE
#define PTX_LOWERING(name) nullptr
#else
#define PTX_LOWERING(name) lower::name
#endif

#define PTX_GROUP(title)
#define PTX_SET(name, choices)
#define PTX_FORM(name, modifiers, operands, effect, lowering) \
  {name, modifiers, operands, Form::Effect::effect, PTX_LOWERING(lowering)},
constexpr Form kForms[] = {
#include "spec/ptx.def"
};
#undef PTX_FORM
#undef PTX_SET

#define PTX_FORM(...)
#define PTX_SET(name, choices) {#name, choices},
constexpr Set kSets[] = {
#include "spec/ptx.def"
};
#undef PTX_FORM
#undef PTX_SET
#undef PTX_GROUP

bool is_optional(std::string_view group) { return group.starts_with('['); }

bool offers(std::string_view group, std::string_view modifier) {
  if (is_optional(group)) group = group.substr(1, group.size() - 2);
  while (!group.empty()) {
    const std::string_view choice = take_until(group, '|');
    if (choice[0] != '$') {
      if (choice == modifier) return true;
    } else if (offers(std::ranges::find(kSets, choice.substr(1), &Set::name)->choices, modifier)) {
      return true;
    }
  }
  return false;
}

std::vector<std::string_view> groups_of(const Form& form) {
  std::vector<std::string_view> groups;
  for (std::string_view rest = form.modifiers; !rest.empty();)
    groups.push_back(take_until(rest, ' '));
  return groups;
}

bool matches(const Form& form, const Mnemonic& mnemonic) {
  std::vector<std::string_view> open = groups_of(form);
  for (const std::string_view modifier : mnemonic.modifiers) {
    // A type's place says which operand it belongs to, so types must come in the form's order.
    const bool is_type = find_type(modifier) != nullptr;
    const auto group = std::ranges::find_if(open, [&](std::string_view candidate) {
      return offers(candidate, modifier) ||
             (is_type && std::ranges::any_of(mnemonic.types, [&](const DataType* type) {
                return offers(candidate, type->name);
              }));
    });
    if (group == open.end() || !offers(*group, modifier)) return false;
    open.erase(group);
  }
  return std::ranges::all_of(open, is_optional);
}

std::size_t count_operands(std::string_view operands, bool with_optional) {
  std::size_t count = operands.empty() ? 0 : 1;
  bool in_brackets = false;
  bool in_braces = false;
  for (const char c : operands) {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (c == '{' || c == '}') in_braces = c == '{';
    if (c == ',' && !in_brackets && (with_optional || !in_braces)) ++count;
  }
  return count;
}

std::string as_code(std::string_view text) {
  if (text.empty()) return "";
  std::string cell = "`";
  for (const char c : text) cell += c == '|' ? std::string("\\|") : std::string(1, c);
  return cell + '`';
}

}  // namespace

Mnemonic match_mnemonic(std::string_view text) {
  const auto next_word = [&] {
    const std::string_view word = take_until(text, '.');
    return word.substr(0, word.find_first_of(" \t"));
  };
  Mnemonic mnemonic{.name = next_word()};
  while (!text.empty()) {
    mnemonic.modifiers.push_back(next_word());
    if (const DataType* type = find_type(mnemonic.modifiers.back())) mnemonic.types.push_back(type);
  }
  for (const Form& form : kForms) {
    if (form.name != mnemonic.name || !matches(form, mnemonic)) continue;
    mnemonic.form = &form;
    mnemonic.min_operands = count_operands(form.operands, false);
    mnemonic.max_operands = count_operands(form.operands, true);
    break;
  }
  return mnemonic;
}

std::string explain_mismatch(const Mnemonic& mnemonic) {
  std::vector<std::string_view> groups;
  bool is_known = false;
  for (const Form& form : kForms) {
    if (form.name != mnemonic.name) continue;
    is_known = true;
    for (const std::string_view group : groups_of(form)) groups.push_back(group);
  }
  if (!is_known) return fmt::format("the instruction {} is not supported", mnemonic.name);
  for (const std::string_view modifier : mnemonic.modifiers)
    if (std::ranges::none_of(groups, [&](auto group) { return offers(group, modifier); }))
      return fmt::format("the modifier .{} is not supported", modifier);
  return "this combination of modifiers is not supported";
}

std::string describe_forms() {
  std::string text = "### Sets of modifiers\n\n| set | choices |\n| --- | --- |\n";
  for (const Set& set : kSets)
    text += fmt::format("| `${}` | {} |\n", set.name, as_code(set.choices));
  struct Row {
    std::string_view title;
    Form form;
  };
#define PTX_SET(name, choices)
#define PTX_GROUP(title) {title},
#define PTX_FORM(name, modifiers, operands, ...) {"", {name, modifiers, operands}},
  static constexpr Row kRows[] = {
#include "spec/ptx.def"
  };
#undef PTX_FORM
#undef PTX_GROUP
#undef PTX_SET
  for (const auto& [title, form] : kRows) {
    text += title.empty() ? fmt::format("| `{}` | {} | {} |\n", form.name, as_code(form.modifiers),
                                        as_code(form.operands))
                          : fmt::format(
                                "\n### {}\n\n| instruction | modifiers | operands |\n"
                                "| --- | --- | --- |\n",
                                title);
  }
  return text;
}

}  // namespace heddle::ptx
