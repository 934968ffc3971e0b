// A kernel's `long` is that of its program's system, which on Windows has 32 bits. A server and a
// replay, which work for another process, tell the device through this variable.
#pragma once

#include <string>

#include "base/os/environment.h"

namespace heddle {

inline constexpr const char* kLongBytesVariable = "HEDDLE_LONG_BYTES";

inline bool has_narrow_long() {
  const std::string bytes = os::environment(kLongBytesVariable);
  return bytes.empty() ? sizeof(long) == 4 : bytes == "4";
}

}  // namespace heddle
