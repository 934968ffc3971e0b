// `heddle replay`: makes a trace's calls again, on Heddle, and compares what comes of them.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "trace/compare.h"

namespace heddle::trace {

struct ReplayRequest {
  double tolerance = 0;
  const Element* element = nullptr;  // for buffers whose type is not known
  std::uint64_t launch = 0;          // only this one, if it is not 0
  // Called before each call, with the launches begun so far and their total.
  std::function<void(std::uint64_t, std::uint64_t)> progress;
};

struct Verdict {
  enum class Kind : std::uint8_t { agrees, differs, unsure } kind;  // as exit statuses
  std::string text;                                                 // whole lines
};

// For one process's folder. This process must not have used the driver, and cannot replay again.
// Fails with already_mapped if the recorded addresses are taken; another start may do better.
Result<Verdict> replay(const std::string& folder, const ReplayRequest& request);

// Writes a trace of one launch and the calls that prepare for it.
Status extract(const std::string& folder, std::uint64_t launch, const std::string& out);

}  // namespace heddle::trace
