// `heddle profile`: samples a program, or reads a stored profile, and writes the reports.
#include "profile/profile.h"

#include <cstdio>

#include "agent/settings.h"
#include "base/log.h"
#include "base/os/file.h"
#include "profile/record.h"
#include "profile/settings.h"
#include "ship/cli/commands.h"

namespace heddle::cli {
namespace {

using profile::Profile;

constexpr int kProfilerFailed = 125;

struct Output {
  const settings::Setting& setting;
  std::string (*make)(const Profile&);
};
// The profile itself comes first.
constexpr Output kOutputs[] = {{settings::kProfileOutput, profile::to_json_text},
                               {settings::kHtml, profile::to_page},
                               {settings::kFolded, profile::to_folded},
                               {settings::kPprof, profile::to_pprof}};

Status check_files(std::span<const Output> outputs, std::vector<std::string> taken) {
  std::vector<const settings::Setting*> list;
  for (const Output& output : outputs) list.push_back(&output.setting);
  return check_outputs(list, std::move(taken));
}

// Goes on after a failure, so that as little as possible is lost.
bool write_reports(const Profile& result, std::span<const Output> outputs, std::FILE* terminal) {
  std::string text = profile::summarize(result, **settings::number(settings::kTop));
  std::vector<Error> errors;
  const char* gap = "\n";
  for (const Output& output : outputs) {
    const std::string path = settings::text(output.setting);
    if (path.empty()) continue;
    if (const Status written = os::write_file(path, output.make(result)))
      text += fmt::format("{}Wrote {}\n", std::exchange(gap, ""), path);
    else
      errors.push_back(written.error());
  }
  std::fwrite(text.data(), 1, text.size(), terminal);
  for (const Error& error : errors) complain(error);
  return errors.empty();
}

int report_stored(const std::string& path) {
  const auto exports = std::span(kOutputs).subspan(1);
  if (const Status fine = check_files(exports, {path}); !fine)
    return complain(fine.error(), kBadUsage);
  const Result<std::string> text = os::read_file(path, profile::kMaxFileBytes);
  if (!text) return complain(text.error());
  const Result<Profile> stored = profile::from_json_text(*text);
  if (!stored)
    return complain(fail(stored.error().code, "cannot read {}: {}", path, stored.error().message));
  return write_reports(*stored, exports, stdout) ? 0 : kFailed;
}

Result<profile::Method> prepare(std::span<const std::string> command) {
  if (command.empty())
    return fail(Errc::invalid_value, "name a program to run, or a profile with --input");
  if (!settings::text(settings::kProfileInput).empty())
    return fail(Errc::invalid_value,
                "--input reads a stored profile; leave it out to run a program");
  if (settings::text(settings::kGdb) == "on")
    return fail(Errc::invalid_value, "code for gdb cannot be profiled; switch --gdb off");
  HEDDLE_CHECK(check_files(kOutputs, {command[0]}));
  return profile::choose_method({});
}

}  // namespace

int profile(std::span<const std::string> command) {
  if (const Status valid = settings::validate(settings::kProfiling); !valid)
    return complain(valid.error(), kBadUsage);
  if (settings::text(settings::kRegs) == "list" || settings::text(settings::kIntrRegs) == "list") {
    fmt::print("{}", profile::list_registers({}));
    return 0;
  }
  if (const std::string input = settings::text(settings::kProfileInput);
      !input.empty() && command.empty())
    return report_stored(input);

  const Result<profile::Method> method = prepare(command);
  if (!method) return complain(method.error(), kBadUsage);
  if (!method->warning.empty()) log::error("{}", method->warning);
  Result<profile::Run> done = profile::record(*method, [&] { return run(command); });
  if (!done) return complain(done.error(), kProfilerFailed);
  Profile& result = done->profile;
  if (!done->has_started || (result.kernels.empty() && failed_to_start(result.status)))
    return result.status;
  result.command.assign(command.begin(), command.end());
  return write_reports(result, kOutputs, stderr) || result.status != 0 ? result.status
                                                                       : kProfilerFailed;
}

}  // namespace heddle::cli
