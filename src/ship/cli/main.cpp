// The command line of `heddle`, described once: its help, manual page and completions follow.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <vector>

#include "agent/settings.h"
#include "base/log.h"
#include "base/os/process.h"
#include "base/settings.h"
#include "findings/options.h"
#include "link/settings.h"
#include "profile/settings.h"
#include "program/compile.h"
#include "ship/cli/commands.h"
#include "ship/cli/description.h"
#include "ship/cli/terminal.h"
#include "trace/settings.h"

namespace heddle::cli {
namespace {

using settings::Setting;

// What the command line holds besides settings.
struct Request {
  std::vector<std::string> program, stretches;
  std::string operand;
  bool list_kernels = false, overwrites = false;
  CompileRequest compile;
  ShowOptions show;
  ReplayOptions replay;
};

constexpr const char* kFileHelp = "A program, library, object, fatbin, cubin or PTX file";
constexpr const char* kTraceHelp = "A trace, or one of its processes";

// These may repeat, and their variables hold lists with commas.
constexpr const Setting* kLists[] = {&api::kRemote, &trace::kCalls, &trace::kKernels};
constexpr const Setting* kFolders[] = {&settings::kCacheDir, &settings::kJitdump, &api::kTrace};
constexpr const Setting* kFiles[] = {&findings::kSuppressions,
                                     &findings::kJson,
                                     &findings::kSarif,
                                     &settings::kProfileOutput,
                                     &settings::kProfileInput,
                                     &settings::kHtml,
                                     &settings::kFolded,
                                     &settings::kPprof,
                                     &api::kDriver,
                                     &link::kKeys};

std::string value_name(const Setting* setting) {
  if (!setting->choices.empty()) return std::string(setting->choices);
  if (std::ranges::count(kFolders, setting) != 0) return "DIR";
  if (std::ranges::count(kFiles, setting) != 0) return "FILE";
  return setting->max != 0 ? "N" : "TEXT";
}

void add_list(CLI::App& command, const Setting& setting, const std::string& help,
              const std::function<void(const std::string&)>& take) {
  const auto join = [take](const std::vector<std::string>& values) {
    take(CLI::detail::join(values));
  };
  command.add_option_function<std::vector<std::string>>(setting.flag, join, help)
      ->allow_extra_args(false)
      ->option_text("TEXT");
}

// An option is handed on in its environment variable, where the libraries look for it.
void add_settings(CLI::App& command, std::span<const Setting* const> list) {
  for (const Setting* setting : list) {
    std::string help = setting->help;
    if (setting->choices == "off|on") {
      command.add_flag_callback(
          setting->flag, [setting] { os::set_environment(setting->variable, "on"); },
          fmt::format("{} [{}=on]", help, setting->variable));
      continue;
    }
    if (std::ranges::count(kLists, setting) != 0) {
      add_list(command, *setting, fmt::format("{} [{}]", help, setting->variable),
               std::bind_front(os::set_environment, setting->variable));
      continue;
    }
    if (*setting->fallback != '\0') help += fmt::format(" (default: {})", setting->fallback);
    command
        .add_option_function<std::string>(
            setting == &settings::kProfileOutput ? "-o,--output" : setting->flag,
            [setting](const std::string& value) { os::set_environment(setting->variable, value); },
            fmt::format("{} [{}]", help, setting->variable))
        ->option_text(value_name(setting));
  }
}

void add_remote_settings(CLI::App& command) {
  add_settings(command, std::array{&api::kRemote});
  add_settings(command, link::kClientSettings);
}

void add_operand(CLI::App& command, const char* name, Request& request, const char* help) {
  command.add_option(name, request.operand, help)->required()->option_text(name);
}

CLI::Option* one_of(CLI::Option* option, std::span<const std::string_view> choices) {
  const std::vector<std::string> words(choices.begin(), choices.end());
  return option->check(CLI::IsMember(words))->option_text(CLI::detail::join(words, "|"));
}

void declare_run(CLI::App& command, Request& /*request*/) {
  add_settings(command, settings::kAll);
  add_settings(command, settings::kForTools);
  add_remote_settings(command);
}

void declare_check(CLI::App& command, Request& /*request*/) {
  add_settings(command, findings::kAll);
  add_settings(command, settings::kAll);
}

void declare_profile(CLI::App& command, Request& /*request*/) {
  add_settings(command, settings::kProfiling);
  add_settings(command, std::array{&settings::kJitdump});
  add_settings(command, settings::kAll);
}

void declare_trace(CLI::App& command, Request& request) {
  add_settings(command, trace::kSettings);
  command.add_flag("--force", request.overwrites, "Replace the trace that is in the folder");
  add_settings(command, settings::kAll);
  add_remote_settings(command);
}

void declare_show(CLI::App& command, Request& request) {
  ShowOptions& options = request.show;
  add_operand(command, "DIR", request, kTraceHelp);
  CLI::Option* summary =
      command.add_flag("--summary", options.summary, "Totals by call and kernel");
  CLI::Option* json =
      command.add_flag("--json", options.json, "All of it, as JSON")->excludes(summary);
  command.add_flag("--perfetto", options.perfetto, "A timeline, to open in Perfetto")
      ->excludes(summary)
      ->excludes(json);
  command.add_flag("--all", options.all, "Also the questions that the runtime asks the driver");
  add_list(command, trace::kCalls, trace::kCalls.help,
           [&](const std::string& list) { options.calls = list; });
  add_list(command, trace::kKernels, trace::kKernels.help,
           [&](const std::string& list) { options.kernels = list; });
}

void declare_replay(CLI::App& command, Request& request) {
  ReplayOptions& options = request.replay;
  add_operand(command, "DIR", request, kTraceHelp);
  command
      .add_option("--tolerance", options.tolerance, "How far real numbers may differ, such as 1e-5")
      ->option_text("T");
  command
      .add_option("--elements", options.elements,
                  "The type of buffers whose kernels do not say, such as f64")
      ->option_text("TYPE");
  CLI::Option* launch = command.add_option("--launch", options.launch, "Only this launch, from 1")
                            ->check(CLI::Range(std::uint64_t{1}, std::uint64_t{1} << 62))
                            ->option_text("N");
  command
      .add_option("--extract", options.extract,
                  "With --launch, write that launch to a new trace instead")
      ->needs(launch)
      ->option_text("DIR");
  add_settings(command, settings::kAll);
}

void declare_inspect(CLI::App& command, Request& request) {
  add_operand(command, "FILE", request, kFileHelp);
  command.add_flag("--kernels", request.list_kernels, "Also list the kernels that can run");
  add_settings(command, std::array{&settings::kArch});
}

void declare_compile(CLI::App& command, Request& request) {
  CompileRequest& options = request.compile;
  add_operand(command, "FILE", request, kFileHelp);
  command.add_option("--kernel", options.kernel, "Only kernels whose names hold this text")
      ->option_text("TEXT");
  command
      .add_option("--block", options.blocks,
                  "Block shape, such as 16x16; may repeat (default: 256)")
      ->allow_extra_args(false)
      ->option_text("SHAPE");
  CLI::Option* print = one_of(
      command.add_option("--print", options.stage, "Print this stage instead"), program::kStages);
  command.add_flag("--explain", options.explain, "Say what slows each kernel, instead")
      ->excludes(print);
  add_settings(command, std::array{&settings::kArch, &settings::kMode, &settings::kIsa,
                                   &settings::kLog, &settings::kCacheDir, &settings::kSkipPasses});
}

void declare_serve(CLI::App& command, Request& /*request*/) {
  add_settings(command, link::kServerSettings);
  add_settings(command, std::array{&api::kDriver});
  add_settings(command, settings::kAll);
}

int bad_usage(std::string_view problem, std::string_view command = {}) {
  return complain(fail(Errc::invalid_value, "{}; see `heddle {}{}--help`", problem, command,
                       command.empty() ? "" : " "),
                  kBadUsage);
}

int print_text(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0) return 0;
  return complain(fail(Errc::operating_system, "cannot write: {}", std::strerror(errno)));
}

const Description& describe_heddle() {
  static const Description kHeddle{
      .summary = "Run CUDA programs on the CPU",
      .note =
          "Heddle stands in for libcuda and libcudart, and compiles each kernel's PTX to SIMD "
          "code. `heddle COMMAND --help` tells more of a command. Bad usage exits with 2.",
      .examples = "heddle run ./app\nheddle check ./app",
      .options = {{{"-h", "--help"}, "", "Print this help"},
                  {{"--version"}, "", "Print the version"}}};
  return kHeddle;
}

std::vector<Description> describe_commands();

enum class Program : std::uint8_t { none, optional, needed };

struct Command {
  const char *name, *summary;  // one with no summary is for Heddle's own use
  const char *note = "", *examples = "";
  Program program = Program::none;
  void (*declare)(CLI::App&, Request&);
  int (*act)(const Request&);
};

constexpr Command kCommands[] = {
    {.name = "run",
     .summary = "Run an unmodified CUDA program",
     .note = "The exit status, signals and streams are the program's own. Its children are reached "
             "too, so it may be a script or a test runner.",
     .examples = "heddle run ./app\nheddle run --devices 2 --arch 8.6 ./app",
     .program = Program::needed,
     .declare = declare_run,
     .act = [](const Request& request) { return run(request.program); }},
    {.name = "check",
     .summary = "Find bugs in a program's use of CUDA",
     .note = "Build with -lineinfo -g for source lines. It exits with 1 if there are findings, and "
             "otherwise as the program does.",
     .examples = "heddle check ./app\nheddle check --checks no-leaks --sarif findings.sarif ./app",
     .program = Program::needed,
     .declare = declare_check,
     .act = [](const Request& request) { return check(request.program); }},
    {.name = "profile",
     .summary = "Find where a program's time goes",
     .note = "Build with -lineinfo for source lines. With --input, name no program.",
     .examples =
         "heddle profile -o app.json ./app\nheddle profile --input app.json --html app.html",
     .program = Program::optional,
     .declare = declare_profile,
     .act = [](const Request& request) { return profile(request.program); }},
    {.name = "trace",
     .summary = "Record a program's calls, modules and buffers",
     .note = "The folder must be named with -o.",
     .examples = "heddle trace -o app.trace --buffers ./app",
     .program = Program::needed,
     .declare = declare_trace,
     .act =
         [](const Request& request) { return record_trace(request.program, request.overwrites); }},
    {.name = "show",
     .summary = "Print a trace",
     .examples = "heddle show app.trace --summary\nheddle show app.trace --call 'cudaMalloc*'",
     .declare = declare_show,
     .act = [](const Request& request) { return show_trace(request.operand, request.show); }},
    {.name = "replay",
     .summary = "Run a trace again, and compare its buffers",
     .note = "This runs the trace's code. It exits with 0 if all agrees, and 1 on a difference.",
     .examples =
         "heddle replay app.trace\nheddle replay app.trace --launch 1 --extract first.trace",
     .declare = declare_replay,
     .act = [](const Request& request) { return replay_trace(request.operand, request.replay); }},
    {.name = "info",
     .summary = "Describe the device and the settings",
     .examples = "heddle info --devices 2",
     .declare = [](CLI::App& command, Request&) { add_settings(command, settings::kAll); },
     .act = [](const Request&) { return info(); }},
    {.name = "inspect",
     .summary = "Say whether a binary can run, and why not",
     .note = "It runs nothing of the file, and exits with 1 if it finds a problem.",
     .examples = "heddle inspect --kernels ./app",
     .declare = declare_inspect,
     .act = [](const Request& request) { return inspect(request.operand, request.list_kernels); }},
    {.name = "compile",
     .summary = "Fill the cache, or print a stage of the compiler",
     .examples = "heddle compile ./app --block 256 --block 16x16\nheddle compile ./app --explain",
     .declare = declare_compile,
     .act = [](const Request& request) { return compile(request.operand, request.compile); }},
    {.name = "keygen",
     .summary = "Make the keys of a server and its clients",
     .examples = "heddle keygen keys",
     .declare =
         [](CLI::App& command, Request& request) {
           add_operand(command, "DIR", request, "Folder for the files `server` and `client`");
         },
     .act = [](const Request& request) { return keygen(request.operand); }},
    {.name = "serve",
     .summary = "Lend this machine's device over an encrypted link",
     .note = "Whoever has a client's key can run code on this machine.",
     .examples = "heddle serve --keys keys/server\n"
                 "heddle run --remote 127.0.0.1:7470 --keys keys/client ./app",
     .declare = declare_serve,
     .act = [](const Request&) { return serve(); }},
    {.name = "completion",
     .summary = "Print a script that completes these commands in a shell",
     .examples = "source <(heddle completion bash)",
     .declare =
         [](CLI::App& command, Request& request) {
           one_of(command.add_option("SHELL", request.operand, "The shell")->required(), kShells);
         },
     .act =
         [](const Request& request) {
           return print_text(
               completion_script(request.operand, describe_heddle(), describe_commands()));
         }},
    {.name = "manual",
     .summary = "Print the manual page, for man to show",
     .examples = "heddle manual > heddle.1",
     .declare = [](CLI::App&, Request&) {},
     .act =
         [](const Request&) {
           return print_text(manual_page(describe_heddle(), describe_commands()));
         }},
    {.name = "findings",
     .summary = "",
     .declare = [](CLI::App& command,
                   Request& request) { command.add_option("STRETCH", request.stretches); },
     .act = [](const Request& request) { return print_findings(request.stretches); }},
};

Description describe(const Command& command) {
  CLI::App parser;
  Request unused;
  command.declare(parser, unused);
  Description description{command.name, command.summary, command.note, command.examples,
                          command.program != Program::none};
  for (const CLI::Option* option : parser.get_options()) {
    if (option == parser.get_help_ptr()) continue;
    Parameter parameter{{}, option->get_option_text(), option->get_description()};
    for (const std::string& name : option->get_snames()) parameter.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) parameter.names.push_back("--" + name);
    (parameter.names.empty() ? description.operands : description.options).push_back(parameter);
  }
  description.options.push_back(describe_heddle().options.front());
  return description;
}

std::vector<Description> describe_commands() {
  std::vector<Description> all;
  for (const Command& command : kCommands)
    if (*command.summary != '\0') all.push_back(describe(command));
  return all;
}

// Cuts off the program's own command line, which no parser of ours may interpret.
std::vector<std::string> take_program(const CLI::App& parser, std::vector<std::string>& words) {
  auto at = words.begin();
  while (at != words.end() && at->starts_with('-') && *at != "--") {
    const CLI::Option* option = parser.get_option_no_throw(*at);
    const bool takes_value = option != nullptr && option->get_items_expected_min() != 0;
    at += takes_value && at + 1 != words.end() ? 2 : 1;
  }
  std::vector<std::string> program(at != words.end() && *at == "--" ? at + 1 : at, words.end());
  words.erase(at, words.end());
  return program;
}

int obey(const Command& command, std::vector<std::string> words) {
  CLI::App parser;
  Request request;
  command.declare(parser, request);
  if (command.program != Program::none) request.program = take_program(parser, words);
  try {
    std::ranges::reverse(words);  // as CLI11 takes them
    parser.parse(words);
  } catch (const CLI::CallForHelp&) {
    return print_text(help_text(describe(command)));
  } catch (const CLI::ParseError& error) {
    return bad_usage(error.what(), command.name);
  }
  for (const Status& valid :
       {settings::validate(), settings::validate(settings::kForTools),
        settings::validate(trace::kSettings), settings::validate(link::kClientSettings)})
    if (!valid) return complain(valid.error(), kBadUsage);
  if (command.program == Program::needed && request.program.empty())
    return bad_usage(fmt::format("name a program to {}", command.name), command.name);
  return command.act(request);
}

int dispatch(const std::vector<std::string>& words) {
  if (words.empty()) return bad_usage("name a command");
  const std::string& first = words[0];
  if (first == "--version") return print_text("heddle " HEDDLE_VERSION "\n");
  if (first == "help" || first == "--help" || first == "-h")
    return words.size() > 1 && !words[1].starts_with('-')
               ? dispatch({words[1], "--help"})
               : print_text(help_text(describe_heddle(), describe_commands()));
  for (const Command& command : kCommands)
    if (first == command.name) return obey(command, {words.begin() + 1, words.end()});
  if (first.find('/') != std::string::npos)
    return bad_usage(fmt::format("'{0}' is no command; try `heddle run {0}`", first));
  return bad_usage(fmt::format("'{}' is no command", first));
}

}  // namespace

int complain(const Error& error, int status) {
  say(replaced(error.message, "\n", " "), Tone::bad);
  return status;
}

}  // namespace heddle::cli

int main(int count, char** words) {
  try {
    return heddle::cli::dispatch({words + std::min(count, 1), words + count});
  } catch (const std::exception& error) {
    heddle::log::write(error.what());
    return heddle::cli::kFailed;
  }
}
