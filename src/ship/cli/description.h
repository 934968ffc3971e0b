// The command line as data, and the texts that are made from it. main.cpp fills it in.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace heddle::cli {

// An option, or with no names an operand.
struct Parameter {
  std::vector<std::string> names;  // with their dashes, the long one last
  std::string value;               // FILE, DIR, N or the like, or choices as a|b; empty for a flag
  std::string help;

  bool has_choices() const { return value.find('|') != std::string::npos; }
  // As in "-o, --output DIR".
  std::string spelling() const;
};

inline constexpr std::string_view kProgramOperands = "[--] APP [ARGS...]";

struct Description {
  std::string_view name, summary, note;
  std::string_view examples;  // one a line
  bool starts_program = false;
  std::vector<Parameter> operands, options;

  // What follows the name.
  std::string usage() const;
};

// Each of these gives a whole file. `all` describes `heddle` itself.
std::string help_text(const Description& command);
std::string help_text(const Description& all, std::span<const Description> commands);
std::string manual_page(const Description& all, std::span<const Description> commands);

inline constexpr std::string_view kShells[] = {"bash", "zsh", "fish"};
std::string completion_script(std::string_view shell, const Description& all,
                              std::span<const Description> commands);

// With each `from` replaced.
std::string replaced(std::string_view text, std::string_view from, std::string_view to);

}  // namespace heddle::cli
