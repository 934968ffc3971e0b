// Findings as JSON: for users, and on their way from a checked process to `heddle check`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/os/mappings.h"
#include "findings/finding.h"

namespace heddle::findings {

inline constexpr int kJsonVersion = 1;

std::string as_json(const Summary& summary);
// SARIF 2.1.0. Paths below `root` become relative to it, as code scanning services want.
std::string as_sarif(const Summary& summary, std::string_view root, std::string_view tool_version);

// Added to the name of a journal that could not be written to its end.
inline constexpr const char* kCutShort = ".cut";

// A process appends these lines to a file of its own, so that a crash loses none. Findings are
// numbered from 0 as they come; a later count replaces an earlier one.
std::string mappings_line(const std::vector<os::CodeMapping>& mappings);
std::string finding_line(const Finding& finding);
std::string count_line(std::size_t finding, std::uint64_t count);
std::string launches_line(std::uint64_t launches, std::uint64_t checked);

struct Journal {
  std::vector<os::CodeMapping> mappings;
  Summary summary;
};
// Stops at a line that was cut short.
Journal read_journal(std::string_view lines);

}  // namespace heddle::findings
