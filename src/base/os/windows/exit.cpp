// ExitProcess ends the other threads before any library's exit handlers run. kernel32.dll does that
// through an import, so ours can come first.
#include <array>
#include <atomic>
#include <cstdlib>
#include <tuple>

#include "base/os/environment.h"
#include "base/os/windows/system.h"

namespace heddle::os {
namespace {

constinit std::array<std::atomic<void (*)()>, 4> exit_actions{};
constinit std::atomic<unsigned> exit_action_count{0};

void run_exit_actions() {
  for (auto& each : exit_actions)
    if (auto* action = each.exchange(nullptr)) action();
}

void NTAPI exit_process(LONG status);
constinit decltype(&exit_process) next_exit_process = nullptr;

void NTAPI exit_process(LONG status) {
  run_exit_actions();
  next_exit_process(status);
}

}  // namespace

void at_exit(void (*action)()) {
  const unsigned index = exit_action_count++;
  exit_actions.at(index) = action;
  if (index != 0) return;
  pin(reinterpret_cast<const void*>(&exit_process));
  std::atexit(run_exit_actions);  // for any other way out, and in case the next step fails
  std::ignore =
      replace_import("kernel32.dll", "RtlExitUserProcess", exit_process, next_exit_process);
}

}  // namespace heddle::os
