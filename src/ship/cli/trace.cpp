// `heddle trace`, `heddle show` and `heddle replay`.
#include <cstdlib>
#include <filesystem>

#include "base/os/loader.h"
#include "base/os/process.h"
#include "ship/cli/commands.h"
#include "ship/cli/terminal.h"
#include "trace/folder.h"
#include "trace/replay.h"
#include "trace/settings.h"
#include "trace/show.h"

namespace heddle::cli {
namespace {

constexpr int kCannot = 2;

// Each start of a process lays its memory out anew.
constexpr const char* kAttemptVariable = "HEDDLE_REPLAY_ATTEMPT";
constexpr std::size_t kMostAttempts = 5;

Result<trace::Verdict> replay_in_sight(const std::string& process, trace::ReplayRequest request) {
  Progress progress("replaying", "launch");
  request.progress = [&](std::uint64_t launch, std::uint64_t total) { progress.at(launch, total); };
  return trace::replay(process, request);
}

int replay_here(const std::string& process, const trace::ReplayRequest& request) {
  const Result<trace::Verdict> verdict = replay_in_sight(process, request);
  if (verdict) {
    constexpr Tone kByKind[] = {Tone::good, Tone::bad, Tone::strong};
    const std::string_view text = verdict->text, first = text.substr(0, text.find('\n'));
    fmt::print("{}{}", painted(first, kByKind[static_cast<int>(verdict->kind)]),
               text.substr(first.size()));
    return static_cast<int>(verdict->kind);
  }
  const char* earlier = std::getenv(kAttemptVariable);
  const std::string attempts = (earlier != nullptr ? earlier : "") + std::string("x");
  if (verdict.error().code == Errc::already_mapped && attempts.size() < kMostAttempts) {
    os::set_environment(kAttemptVariable, attempts);
    return complain(os::restart(), kCannot);
  }
  return complain(verdict.error(), kCannot);
}

int replay_each(const std::vector<std::string>& processes, const ReplayOptions& options) {
  int worst = 0;
  for (const std::string& process : processes) {
    // A line of progress would erase the start of an unfinished one.
    fmt::print("{}:{}", process, os::is_terminal(os::Stream::out) ? '\n' : ' ');
    std::fflush(stdout);
    std::vector<std::string> command{os::program_path(), "replay",
                                     fmt::format("--tolerance={}", options.tolerance)};
    if (!options.elements.empty()) command.push_back("--elements=" + options.elements);
    command.insert(command.end(), {"--", process});
    const Result<int> status = os::run_to_end(command);
    worst =
        std::max(worst, status ? std::min(*status, kCannot) : complain(status.error(), kCannot));
  }
  return worst;
}

}  // namespace

Status choose_driver() {
  const std::string choice = settings::text(api::kDriver);
  if (choice.empty()) return {};
  HEDDLE_TRY(const std::string path, marshal::find_driver(choice));
  os::set_environment(api::kDriver.variable, path);
  return {};
}

int record_trace(std::span<const std::string> command, bool overwrites) {
  const std::string folder = settings::text(api::kTrace);
  if (folder.empty())
    return complain({Errc::invalid_value, "name a folder for the trace with -o DIR"}, kBadUsage);
  if (const Status chosen = choose_driver(); !chosen) return complain(chosen.error(), kBadUsage);
  if (const Status ready = trace::prepare_folder(folder, overwrites); !ready)
    return complain(ready.error(), kBadUsage);
  os::set_environment(api::kTrace.variable, std::filesystem::absolute(folder).string());
  const int status = run(command);
  trace::restore_replaced(folder);
  return status;
}

int show_trace(const std::string& folder, const ShowOptions& options) {
  using enum trace::ShowRequest::Form;
  const trace::ShowRequest request{options.summary    ? summary
                                   : options.json     ? json
                                   : options.perfetto ? perfetto
                                                      : text,
                                   options.calls, options.kernels, options.all};
  const Status shown = trace::show(folder, request, stdout);
  return shown ? 0 : complain(shown.error(), kCannot);
}

int replay_trace(const std::string& folder, const ReplayOptions& options) {
  const trace::ReplayRequest request{options.tolerance, trace::find_element(options.elements),
                                     options.launch};
  if (!options.elements.empty() && request.element == nullptr)
    return complain(fail(Errc::invalid_value, "'{}' is no type; use one such as f32, bf16 or u8",
                         options.elements),
                    kBadUsage);
  if (!(options.tolerance >= 0 && options.tolerance < 1))
    return complain({Errc::invalid_value, "--tolerance must be at least 0, and below 1"},
                    kBadUsage);
  const Result<std::vector<std::string>> processes = trace::find_processes(folder);
  if (!processes) return complain(processes.error(), kCannot);
  if (processes->empty())
    return complain(fail(Errc::invalid_value, "no process in {} made a CUDA call", folder),
                    kCannot);
  if (processes->size() > 1 && options.launch != 0)
    return complain(fail(Errc::invalid_value, "{} has {} processes; name one, such as {}", folder,
                         processes->size(), processes->front()),
                    kBadUsage);
  if (processes->size() > 1) return replay_each(*processes, options);
  if (options.extract.empty()) return replay_here(processes->front(), request);

  const Status written = trace::extract(processes->front(), options.launch, options.extract);
  if (!written) return complain(written.error(), kCannot);
  fmt::print("{0} has launch {1} alone, with its PTX. Run it with: heddle replay {0}\n",
             options.extract, options.launch);
  return 0;
}

}  // namespace heddle::cli
