// The checker, and kernels in gdb and perf, are for Linux alone. A program is not run without a
// tool that was asked for.
#include "agent/jitdump.h"
#include "agent/settings.h"
#include "check/checker.h"
#include "findings/options.h"

namespace heddle {
namespace {

Error linux_only(const settings::Setting& tool) {
  return fail(Errc::not_supported, "{} works only on Linux; unset it, or run the program there",
              tool.variable);
}

}  // namespace

Status check::start() {
  for (const settings::Setting* tool : {&findings::kChecks, &settings::kGdb, &settings::kJitdump})
    if (settings::text(*tool) != tool->fallback) return linux_only(*tool);
  return {};
}

Status agent::add_to_jitdump(const std::string& /*folder*/, const CodeNote& /*note*/) {
  return linux_only(settings::kJitdump);
}

}  // namespace heddle
