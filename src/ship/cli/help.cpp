// `--help` and the manual page.
#include <fmt/format.h>

#include <algorithm>

#include "ship/cli/description.h"
#include "ship/cli/terminal.h"

namespace heddle::cli {
namespace {

constexpr std::size_t kHelpWidth = 80, kHelpColumn = 26;

// For text that starts at the column `indent`.
std::string wrapped(std::string_view text, std::size_t indent) {
  std::string lines;
  while (indent + text.size() > kHelpWidth) {
    const std::size_t cut = std::min(text.rfind(' ', kHelpWidth - indent), text.size());
    if (cut == text.size()) break;
    lines += fmt::format("{}\n{:{}}", text.substr(0, cut), "", indent);
    text.remove_prefix(cut + 1);
  }
  return fmt::format("{}{}\n", lines, text);
}

std::string help_row(std::string_view label, std::string_view help, std::size_t column) {
  const bool fits = label.size() + 4 <= column;
  return fmt::format("  {}{}{:{}}{}", label, fits ? "" : "\n", "",
                     fits ? column - label.size() - 2 : column, wrapped(help, column));
}

std::string help_section(std::string_view title, std::string_view body) {
  return body.empty() ? "" : fmt::format("\n{}\n{}", painted(title, Tone::strong), body);
}

std::string help_rows(std::span<const Parameter> parameters) {
  std::string rows;
  for (const Parameter& each : parameters)
    rows += help_row(each.spelling(), each.help, kHelpColumn);
  return rows;
}

std::string help_page(const Description& command, std::string_view usage,
                      std::string_view commands) {
  return fmt::format("{}.\n\n{} heddle {}\n", command.summary, painted("Usage:", Tone::strong),
                     usage) +
         (command.note.empty() ? "" : "\n" + wrapped(command.note, 0)) +
         help_section("Commands:", commands) +
         help_section("Arguments:", help_rows(command.operands)) +
         help_section("Options:", help_rows(command.options)) +
         help_section("Examples:", "  " + replaced(command.examples, "\n", "\n  ") + "\n");
}

// A line of running text.
std::string roff(std::string_view text) {
  std::string line = replaced(replaced(text, "\\", "\\e"), "-", "\\-");
  line = replaced(line, "[HEDDLE_", "\\%[HEDDLE_");  // never hyphenated
  return "\\&" + replaced(replaced(line, "`", "\\(ga"), "'", "\\(aq") + "\n";
}

std::string roff_rows(std::span<const Parameter> parameters) {
  std::string rows;
  for (const Parameter& each : parameters)
    rows += ".TP\n.B\n" + roff(each.spelling()) + roff(each.help);
  return rows;
}

std::string roff_body(const Description& command) {
  return (command.note.empty() ? "" : roff(command.note)) + roff_rows(command.operands) +
         roff_rows(command.options) + ".PP\nExamples:\n.RS\n.EX\n" + roff(command.examples) +
         ".EE\n.RE\n";
}

}  // namespace

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(from)) != std::string::npos;
       text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  return result.append(text);
}

std::string Parameter::spelling() const {
  return fmt::format("{}{}{}", fmt::join(names, ", "), names.empty() || value.empty() ? "" : " ",
                     value);
}

std::string Description::usage() const {
  std::string text = "[OPTIONS]";
  for (const Parameter& operand : operands) text += " " + operand.value;
  return starts_program ? fmt::format("{} {}", text, kProgramOperands) : text;
}

std::string help_text(const Description& command) {
  return help_page(command, fmt::format("{} {}", command.name, command.usage()), "");
}

std::string help_text(const Description& all, std::span<const Description> commands) {
  constexpr std::size_t kColumn = 14;
  std::string rows;
  for (const Description& each : commands) rows += help_row(each.name, each.summary, kColumn);
  return help_page(all, "COMMAND [OPTIONS] ...", rows);
}

std::string manual_page(const Description& all, std::span<const Description> commands) {
  std::string page = ".TH HEDDLE 1 \"\" \"heddle " HEDDLE_VERSION "\"\n.nh\n.ad l\n";
  page += fmt::format(".SH NAME\nheddle \\- {}\n.SH SYNOPSIS\n.nf\n", all.summary);
  for (const Description& each : commands)
    page += fmt::format("\\fBheddle {}\\fR {}", each.name, roff(each.usage()));
  page += ".fi\n.SH DESCRIPTION\n" + roff_body(all) + ".SH COMMANDS\n";
  for (const Description& each : commands)
    page += fmt::format(".SS heddle {}\n{}{}", each.name, roff(fmt::format("{}.", each.summary)),
                        roff_body(each));
  return page +
         ".SH ENVIRONMENT\nAn option's variable is named in brackets after it.\n"
         ".TP\n.B NO_COLOR\nUnless it is empty, nothing is coloured.\n"
         ".SH FILES\n.TP\n.I ~/.cache/heddle\nCompiled kernels. It is safe to delete.\n";
}

}  // namespace heddle::cli
