// Gathers what the processes of one run have found.
#pragma once

#include <span>
#include <string>

#include "base/result.h"
#include "findings/finding.h"
#include "findings/suppressions.h"

namespace heddle::findings {

// Reads each journal in the folder, names the host's frames, and makes one finding of all that have
// the same kind and the same places in the source.
Result<Summary> collect(const std::string& folder, const Suppressions& suppressions);

// The lines of a journal between two offsets.
struct Stretch {
  std::string path;
  std::size_t from = 0, to = std::string::npos;
};
// The same for the findings that these stretches add, or count again.
Result<Summary> collect(std::span<const Stretch> stretches, const Suppressions& suppressions);

}  // namespace heddle::findings
