// The command line of `heddle.exe`. What follows the program's name reaches it as it was typed.
#include <algorithm>
#include <filesystem>
#include <map>

#include "base/log.h"
#include "base/os/loader.h"
#include "base/os/process.h"
#include "base/os/windows/process.h"
#include "link/settings.h"
#include "marshal/driver.h"
#include "ship/windows/libraries.h"
#include "trace/folder.h"
#include "trace/settings.h"
#include "trace/show.h"

namespace heddle::windows {
namespace {

namespace fs = std::filesystem;
using settings::Setting;
using Options = std::vector<const Setting*>;
using Words = std::span<const os::Word>;

// As on Linux.
constexpr int kBadUsage = 2, kLauncherFailed = 125, kCannotExecute = 126, kNotFound = 127;

// These have no variable, since no library needs them.
constexpr Setting kForce{"--force", nullptr, "Replace the trace that is in the folder", "off|on"};
constexpr Setting kSummary{"--summary", nullptr, "Totals by call and kernel", "off|on"};
constexpr Setting kJson{"--json", nullptr, "All of it, as JSON", "off|on"};
constexpr Setting kPerfetto{"--perfetto", nullptr, "A timeline, to open in Perfetto", "off|on"};
constexpr Setting kEveryCall{"--all", nullptr,
                             "Also the questions that the runtime asks the driver", "off|on"};

constexpr Setting kCacheDir{settings::kCacheDir.flag, settings::kCacheDir.variable,
                            "Folder for compiled kernels (default: %LOCALAPPDATA%\\heddle)"};

Options device_options() {
  Options options;
  for (const Setting* option : settings::kAll)
    if (option != &settings::kLog)
      options.push_back(option == &settings::kCacheDir ? &kCacheDir : option);
  return options;
}

bool is_switch(const Setting& option) { return option.choices == "off|on"; }
bool is_list(const Setting* option) {
  return option == &api::kRemote || option == &trace::kCalls || option == &trace::kKernels;
}

struct Request {
  std::map<const Setting*, std::string> values;
  Words operands;
  bool wants_help = false;
};

struct Command {
  const char* name;
  const char* operands;
  const char* help;
  const char* example;
  Options options;
  int (*run)(const Request&);
};

int complain(const Error& error, int status) {
  log::write(error.message);
  return status;
}

int bad_usage(std::string_view problem) {
  return complain(fail(Errc::invalid_value, "{}; see `heddle.exe --help`", problem), kBadUsage);
}

// Hands the options on in their variables, where the libraries look for them.
Status apply(const Request& request) {
  for (const auto& [option, value] : request.values)
    if (option->variable != nullptr) os::set_environment(option->variable, value);
  for (const Setting* option : device_options())
    if (request.values.contains(option) && (!has_device() || !settings::text(api::kRemote).empty()))
      return fail(Errc::invalid_value,
                  "{} is for a device in the program's process, and there is none; give it to "
                  "`heddle serve`",
                  option->flag);
  // The program may change its working folder.
  for (const Setting* option : {&link::kKeys, &api::kTrace, &kCacheDir})
    if (const std::string path = settings::text(*option); !path.empty())
      os::set_environment(option->variable, fs::absolute(path).string());
  HEDDLE_CHECK(settings::validate());
  HEDDLE_CHECK(settings::validate(trace::kSettings));
  return settings::validate(link::kClientSettings);
}

int launch(const os::Word& program) {
  const os::Injection libraries = injection();
  for (const std::string& library : libraries.libraries)
    if (const std::string path = libraries.folder + "\\" + library; !os::file_exists(path.c_str()))
      return complain(fail(Errc::file_not_found, "{} is missing; unpack Heddle again", path),
                      kLauncherFailed);
  const Result<std::uint32_t> code = os::run_injected(program.text, program.rest, libraries);
  if (code) return static_cast<int>(*code);
  const Error& error = code.error();
  return complain(fail(error.code, "cannot run '{}': {}", program.text, error.message),
                  error.code == Errc::file_not_found ? kNotFound : kCannotExecute);
}

int run(const Request& request) {
  if (request.operands.empty()) return bad_usage("name a program to run");
  if (const Status valid = apply(request); !valid) return complain(valid.error(), kBadUsage);
  return launch(request.operands.front());
}

Status choose_driver() {
  const std::string choice = settings::text(api::kDriver);
  if (choice.empty()) return {};
  HEDDLE_TRY(const std::string path, marshal::find_driver(choice));
  if (fs::exists(fs::path(path).replace_filename(kInjector)))
    return fail(Errc::invalid_value, "{} is Heddle's own driver; leave --driver out", path);
  os::set_environment(api::kDriver.variable, path);
  return {};
}

int record(const Request& request) {
  if (request.operands.empty()) return bad_usage("name a program to trace");
  const Status ready = [&]() -> Status {
    HEDDLE_CHECK(apply(request));
    const std::string folder = settings::text(api::kTrace);
    if (folder.empty())
      return Error{Errc::invalid_value, "name a folder for the trace with -o DIR"};
    HEDDLE_CHECK(trace::check_settings());
    HEDDLE_CHECK(choose_driver());
    return trace::prepare_folder(folder, request.values.contains(&kForce));
  }();
  if (!ready) return complain(ready.error(), kBadUsage);
  const int status = launch(request.operands.front());
  if (status >= kLauncherFailed && status <= kNotFound)
    trace::restore_replaced(settings::text(api::kTrace));
  return status;
}

#ifdef _WIN64
int show(const Request& request) {
  if (request.operands.size() != 1) return bad_usage("name one trace");
  auto values = request.values;
  if (values.count(&kSummary) + values.count(&kJson) + values.count(&kPerfetto) > 1)
    return bad_usage("give only one of --summary, --json and --perfetto");
  using enum trace::ShowRequest::Form;
  const Status shown =
      trace::show(request.operands.front().text,
                  {values.contains(&kSummary)    ? summary
                   : values.contains(&kJson)     ? json
                   : values.contains(&kPerfetto) ? perfetto
                                                 : text,
                   values[&trace::kCalls], values[&trace::kKernels], values.contains(&kEveryCall)},
                  stdout);
  return shown ? 0 : complain(shown.error(), kBadUsage);
}
#endif

std::vector<Command> all_commands() {
  Options running{&settings::kLog};
  if (!kOnlyTraces) {
    std::ranges::copy(device_options(), std::back_inserter(running));
    running.push_back(&api::kRemote);
    std::ranges::copy(link::kClientSettings, std::back_inserter(running));
  }
  Options tracing(std::begin(trace::kSettings), std::end(trace::kSettings));
  tracing.push_back(&kForce);
  std::ranges::copy(running, std::back_inserter(tracing));
  return {
      {"run", "[--] APP ARGS...", "Run an unmodified CUDA program", "app.exe", running, run},
      {"trace", "[--] APP ARGS...", "Record a program's calls, modules and buffers",
       kOnlyTraces ? "--driver system -o app.trace app.exe" : "--buffers -o app.trace app.exe",
       tracing, record},
#ifdef _WIN64
      {"show",
       "DIR",
       "Print a trace",
       "app.trace --summary",
       {&kSummary, &kJson, &kPerfetto, &kEveryCall, &trace::kCalls, &trace::kKernels},
       show},
#endif
  };
}

// Options end at the first other word, except where no program follows.
Result<Request> parse(const Command& command, Words words, std::vector<os::Word>& operands) {
  Request request;
  for (bool has_ended = false; !words.empty(); words = words.subspan(1)) {
    const std::string& word = words.front().text;
    if (has_ended || !word.starts_with('-')) {
      operands.push_back(words.front());
      if (command.name != std::string_view("show")) break;
      continue;
    }
    has_ended = word == "--";
    request.wants_help = request.wants_help || word == "--help" || word == "-h";
    if (has_ended || request.wants_help) continue;
    const std::string flag = word.substr(0, word.find('='));
    const auto found = std::ranges::find_if(command.options, [&](const Setting* option) {
      return fmt::format(",{},", option->flag).find("," + flag + ",") != std::string::npos;
    });
    if (found == command.options.end())
      return fail(Errc::invalid_value, "`heddle.exe {}` has no option {}", command.name, flag);
    std::string value = "on";
    if (flag != word && is_switch(**found))
      return fail(Errc::invalid_value, "{} takes no value", flag);
    if (flag != word) {
      value = word.substr(flag.size() + 1);
    } else if (!is_switch(**found)) {
      if (words.size() == 1) return fail(Errc::invalid_value, "{} needs a value", flag);
      value = (words = words.subspan(1)).front().text;
    }
    std::string& held = request.values[*found];
    held = is_list(*found) && !held.empty() ? held + "," + value : value;
  }
  request.operands = operands;
  return request;
}

int print_help(std::span<const Command> commands) {
  for (const Command& command : commands) {
    fmt::print("heddle.exe {} [OPTIONS] {}\n  {}\n\n", command.name, command.operands,
               command.help);
    for (const Setting* option : command.options) {
      const std::string_view value = is_switch(*option)         ? ""
                                     : !option->choices.empty() ? option->choices
                                     : option->max != 0         ? "N"
                                                                : "TEXT";
      fmt::print("  {:<28} {}\n", fmt::format("{} {}", option->flag, value), option->help);
    }
    fmt::print("\n  Example: heddle.exe {} {}\n\n", command.name, command.example);
  }
  return 0;
}

int dispatch(Words words) {
  const std::vector<Command> commands = all_commands();
  if (words.empty()) return bad_usage("name a command");
  const std::string& name = words.front().text;
  if (name == "--help" || name == "-h") return print_help(commands);
  if (name == "--version") {
    fmt::print("heddle " HEDDLE_VERSION "\n");
    return 0;
  }
  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end())
    return bad_usage(fmt::format("this heddle.exe has no command '{}'", name));
  std::vector<os::Word> operands;
  const Result<Request> request = parse(*command, words.subspan(1), operands);
  if (!request) return bad_usage(request.error().message);
  return request->wants_help ? print_help({command, 1}) : command->run(*request);
}

}  // namespace
}  // namespace heddle::windows

int main() {
  using namespace heddle;
  try {
    const std::vector<os::Word> words = os::command_words();
    return windows::dispatch(std::span(words).subspan(words.empty() ? 0 : 1));
  } catch (const std::exception& error) {
    log::write(error.what());
    return windows::kLauncherFailed;
  }
}
