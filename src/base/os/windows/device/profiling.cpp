// No profiler can attach on Windows, since map_shared() fails.
#include "base/os/profiling.h"

#include <chrono>

#include "base/os/windows/system.h"

namespace heddle::os {

std::uint32_t thread_id() { return GetCurrentThreadId(); }

std::uint64_t monotonic_time() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::vector<std::uint64_t> call_stack() { return {}; }

Result<void*> map_shared(const std::string& /*path*/, std::size_t /*bytes*/) {
  return Error{Errc::not_supported, "`heddle profile` works only on Linux"};
}

}  // namespace heddle::os
