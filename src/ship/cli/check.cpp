// `heddle check`: runs a program with the checker on, and reports what its processes found.
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "api/settings.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/os/held_child.h"
#include "base/os/process.h"
#include "base/os/temporary_folder.h"
#include "findings/collect.h"
#include "findings/json.h"
#include "findings/options.h"
#include "findings/text.h"
#include "ship/cli/commands.h"
#include "ship/cli/terminal.h"

namespace heddle::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kCheckerFailed = 125;

Result<findings::Suppressions> prepare(const std::string& program) {
  if (!settings::text(api::kRemote).empty())
    return fail(Errc::invalid_value, "a remote device cannot be checked; unset {}",
                api::kRemote.variable);
  if (settings::text(findings::kChecks).empty())
    os::set_environment(findings::kChecks.variable, "all");
  HEDDLE_TRY(const findings::Options options, findings::Options::read());
  HEDDLE_CHECK(settings::number(findings::kErrorExitCode));
  // Several workers would make the order a matter of timing again.
  if (options.seed && settings::text(settings::kThreads).empty())
    os::set_environment(settings::kThreads.variable, "1");
  const std::string suppressions = settings::text(findings::kSuppressions);
  HEDDLE_CHECK(
      check_outputs(std::array{&findings::kJson, &findings::kSarif}, {program, suppressions}));
  if (suppressions.empty()) return findings::Suppressions();
  return findings::Suppressions::read(suppressions);
}

Status write_reports(const findings::Summary& summary) {
  for (const findings::Finding& finding : summary.findings) say(describe(finding), Tone::bad);
  say("check: " + describe(summary), !summary.findings.empty() ? Tone::bad
                                     : summary.processes != 0  ? Tone::good
                                                               : Tone::strong);
  const std::string json = settings::text(findings::kJson);
  const std::string sarif = settings::text(findings::kSarif);
  const Status first = json.empty() ? Status() : os::write_file(json, as_json(summary));
  if (!sarif.empty())
    HEDDLE_CHECK(
        os::write_file(sarif, as_sarif(summary, fs::current_path().string(), HEDDLE_VERSION)));
  return first;
}

Result<int> run_checked(std::span<const std::string> command,
                        const findings::Suppressions& suppressions) {
  os::TemporaryFolder folder;
  HEDDLE_CHECK(folder.make());
  os::set_environment(findings::kFolder.variable, folder.path());
  HEDDLE_TRY(const auto child, os::HeldChild::make([&] { return run(command); }));
  const bool has_started = child->release();
  const os::Ending ending = child->ending(true).value_or(os::Ending{kCheckerFailed});
  if (!has_started) return ending.status;
  if (ending.signal != 0)
    log::write(
        fmt::format("check: the program was ended by a signal ({})", strsignal(ending.signal)));
  HEDDLE_TRY(const findings::Summary summary, findings::collect(folder.path(), suppressions));
  if (summary.processes == 0 && failed_to_start(ending.status)) return ending.status;
  HEDDLE_CHECK(write_reports(summary));
  for (const fs::directory_entry& journal : fs::directory_iterator(folder.path()))
    if (journal.path().extension() == findings::kCutShort)
      return fail(Errc::operating_system,
                  "this report is not whole, since findings could not be stored; make room in {}, "
                  "or set TMPDIR",
                  fs::path(folder.path()).parent_path().string());
  const auto if_found = static_cast<int>(**settings::number(findings::kErrorExitCode));
  return !summary.findings.empty() && if_found != 0 ? if_found : ending.status;
}

}  // namespace

int check(std::span<const std::string> command) {
  const Result<findings::Suppressions> suppressions = prepare(command[0]);
  if (!suppressions) return complain(suppressions.error(), kBadUsage);
  const Result<int> status = run_checked(command, *suppressions);
  return status ? *status : complain(status.error(), kCheckerFailed);
}

}  // namespace heddle::cli
