// `heddle findings`, by which the pytest plugin reads what one test has added to the journals.
#include <algorithm>

#include "findings/collect.h"
#include "findings/options.h"
#include "findings/text.h"
#include "ship/cli/commands.h"

namespace heddle::cli {
namespace {

// The interpreter's own calls say nothing about the test.
void cut_at_interpreter(findings::HostStack& stack) {
  const auto is_interpreters = [](const SourceFrame& frame) {
    constexpr std::string_view kFunctions[] = {"Py", "_Py", "__pyx", "__Pyx", "ffi_call"};
    constexpr std::string_view kFiles[] = {"/libffi", ".cpython-", "/libpython", "/bin/python"};
    return std::ranges::any_of(kFunctions,
                               [&](auto start) { return frame.function.starts_with(start); }) ||
           std::ranges::any_of(
               kFiles, [&](auto part) { return frame.file.find(part) != std::string::npos; });
  };
  stack.frames.erase(std::ranges::find_if(stack.frames, is_interpreters), stack.frames.end());
}

Status print_stretches(std::span<const std::string> words) {
  if (words.size() % 3 != 0)
    return Error{Errc::invalid_value, "give FILE FROM TO for each journal"};
  std::vector<findings::Stretch> stretches;
  for (; !words.empty(); words = words.subspan(3))
    stretches.push_back({words[0], std::stoull(words[1]), std::stoull(words[2])});
  findings::Suppressions suppressions;
  if (const std::string path = settings::text(findings::kSuppressions); !path.empty()) {
    HEDDLE_TRY(suppressions, findings::Suppressions::read(path));
  }
  HEDDLE_TRY(findings::Summary summary, findings::collect(stretches, suppressions));
  for (findings::Finding& finding : summary.findings) {
    for (findings::Action& action : finding.actions) cut_at_interpreter(action.host);
    if (finding.memory) {
      cut_at_interpreter(finding.memory->made);
      cut_at_interpreter(finding.memory->freed);
    }
    fmt::print("{}{}", describe(finding), '\0');
  }
  return {};
}

}  // namespace

int print_findings(std::span<const std::string> stretches) {
  const Status printed = print_stretches(stretches);
  return printed ? 0 : complain(printed.error());
}

}  // namespace heddle::cli
