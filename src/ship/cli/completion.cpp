// `heddle completion`: a script for each shell.
#include <fmt/format.h>

#include <algorithm>

#include "ship/cli/description.h"

namespace heddle::cli {
namespace {

// Less its default and its variable.
std::string_view gist(const Parameter& parameter) {
  const std::string_view help = parameter.help;
  return help.substr(0, std::min(help.find(" (default"), help.find(" [")));
}

std::string choices_of(const Parameter& parameter) { return replaced(parameter.value, "|", " "); }

// Bash. $kind becomes what the word under the cursor may be.

constexpr const char* kBash = R"sh(# Completion of heddle for bash.
_heddle() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} command= kind= operand= options= at
  for ((at = 1; at <= COMP_CWORD; at++)); do
    local here=${{COMP_WORDS[at]}}
    # Bash splits words at = and at :.
    [[ $here == [=:] ]] && {{ [[ $here == : ]] && kind=TEXT; ((at < COMP_CWORD)) || word=; continue; }}
    ((at == COMP_CWORD)) && break
    if [[ $kind ]]; then
      kind=
    elif [[ ! $command ]]; then
      command=$here
    elif [[ $here == -?* && $here != -- ]]; then
      case "$command $here" in
{values}      esac
    elif [[ " {launchers} " == *" $command "* ]]; then
      [[ $here == -- ]] && ((++at))
      if declare -F _command_offset >/dev/null; then _command_offset "$at"; return; fi
      ((at < COMP_CWORD)) && kind=FILE || kind=APP
      break
    fi
  done
  case $command in
{commands}  esac
  [[ $kind ]] || {{ [[ $word == -* || ! $operand ]] && kind=" $options" || kind=$operand; }}
  local found=
  case $kind in
    FILE) found=$(compgen -f -- "$word") ;;
    DIR) found=$(compgen -d -- "$word") ;;
    APP) found=$(compgen -c -- "$word") ;;
    *' '*) found=$(compgen -W "$kind" -- "$word") ;;
  esac
  [[ $kind == *' '* ]] || compopt -o filenames 2>/dev/null
  COMPREPLY=()
  [[ ! $found ]] || mapfile -t COMPREPLY <<<"$found"
}}
complete -F _heddle heddle
)sh";

std::string bash_row(std::string_view pattern, const Description& command,
                     std::string_view operand) {
  std::string names;
  for (const Parameter& option : command.options) names += " " + option.names.back();
  return fmt::format("    {}) operand='{}' options='{}' ;;\n", pattern, operand, names.substr(1));
}

std::string for_bash(const Description& all, std::span<const Description> commands) {
  std::string values, rows;
  std::vector<std::string_view> names, launchers;
  for (const Description& command : commands) {
    names.push_back(command.name);
    if (command.starts_program) launchers.push_back(command.name);
    for (const Parameter& option : command.options)
      for (const std::string& name : option.names)
        if (!option.value.empty())
          values += fmt::format("        '{} {}') kind='{}' ;;\n", command.name, name,
                                choices_of(option));
    rows += bash_row(command.name, command,
                     command.starts_program     ? "APP"
                     : command.operands.empty() ? ""
                                                : choices_of(command.operands[0]));
  }
  rows += bash_row("''", all, fmt::format("{}", fmt::join(names, " ")));
  return fmt::format(fmt::runtime(kBash), fmt::arg("values", values), fmt::arg("commands", rows),
                     fmt::arg("launchers", fmt::format("{}", fmt::join(launchers, " "))));
}

// Zsh.

std::string zsh_word(std::string_view text) { return "'" + replaced(text, "'", "'\\''") + "'"; }

std::string zsh_action(const Parameter& parameter) {
  if (parameter.has_choices()) return fmt::format(":value:({})", choices_of(parameter));
  return fmt::format(":{}:{}", replaced(parameter.value, ":", "\\:"),
                     parameter.value == "FILE"  ? "_files"
                     : parameter.value == "DIR" ? "_files -/"
                                                : " ");
}

std::string zsh_options(const Description& command) {
  std::string words;
  for (const Parameter& option : command.options) {
    const std::string help = replaced(replaced(gist(option), "]", "\\]"), ":", "\\:");
    for (const std::string& name : option.names) {
      const bool has_value = !option.value.empty();
      words += " \\\n      " + zsh_word(fmt::format("*{}{}[{}]{}", name,
                                                    !has_value               ? ""
                                                    : name.starts_with("--") ? "="
                                                                             : "+",
                                                    help, has_value ? zsh_action(option) : ""));
    }
  }
  return words;
}

constexpr const char* kZsh = R"sh(#compdef heddle
_heddle() {{
  if ((CURRENT == 2)); then
    local -a jobs=({names})
    [[ $PREFIX == -* ]] || {{ _describe command jobs; return; }}
    _arguments{options}
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{commands}  esac
}}
if [[ $funcstack[1] == _heddle ]]; then _heddle "$@"; else compdef _heddle heddle; fi
)sh";

std::string for_zsh(const Description& all, std::span<const Description> commands) {
  std::string names, rows;
  for (const Description& command : commands) {
    names += "\n      " + zsh_word(fmt::format("{}:{}", command.name, command.summary));
    rows += fmt::format("    {}) _arguments -S{}", command.name, zsh_options(command));
    for (const Parameter& operand : command.operands) rows += " " + zsh_word(zsh_action(operand));
    rows += command.starts_program
                ? " '(-)1:program:_command_names -e' '(-)*::argument:_normal' ;;\n"
                : " ;;\n";
  }
  return fmt::format(fmt::runtime(kZsh), fmt::arg("names", names), fmt::arg("commands", rows),
                     fmt::arg("options", zsh_options(all)));
}

// Fish.

std::string fish_word(std::string_view text) {
  return "'" + replaced(replaced(text, "\\", "\\\\"), "'", "\\'") + "'";
}

std::string fish_values(const Parameter& parameter) {
  if (parameter.has_choices()) return " -f -a " + fish_word(choices_of(parameter));
  if (parameter.value == "DIR") return " -f -a '(__fish_complete_directories)'";
  return parameter.value == "FILE" ? " -F" : " -f";
}

std::string fish_options(std::string_view start, const Description& command) {
  std::string lines;
  for (const Parameter& option : command.options) {
    lines += start;
    for (const std::string& name : option.names)
      lines += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    if (!option.value.empty()) lines += " -r" + fish_values(option);
    lines += " -d " + fish_word(gist(option)) + "\n";
  }
  return lines;
}

constexpr const char* kFish = R"sh(# Completion of heddle for fish.
function __heddle_in
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end
complete -c heddle -f
)sh";

std::string for_fish(const Description& all, std::span<const Description> commands) {
  constexpr std::string_view kFirst = "complete -c heddle -n __heddle_in";
  std::string script = kFish + fish_options(kFirst, all);
  for (const Description& command : commands) {
    script += fmt::format("{} -a {} -d {}\n", kFirst, command.name, fish_word(command.summary));
    const std::string start = fmt::format("complete -c heddle -n '__heddle_in {}'", command.name);
    script += fish_options(start, command);
    for (const Parameter& operand : command.operands) script += start + fish_values(operand) + "\n";
    if (!command.starts_program) continue;
    std::string valued = " -";  // this ends the function's own options
    for (const Parameter& option : command.options)
      if (!option.value.empty()) valued += fmt::format(" {}", fmt::join(option.names, " "));
    script += fmt::format("{} -a '(__fish_complete_subcommand --fcs-skip=2{})'\n", start, valued);
  }
  return script;
}

}  // namespace

std::string completion_script(std::string_view shell, const Description& all,
                              std::span<const Description> commands) {
  return (shell == "bash" ? for_bash : shell == "zsh" ? for_zsh : for_fish)(all, commands);
}

}  // namespace heddle::cli
