// An export table for a test runner in the program's own process: python/heddle/_harness.py.
#pragma once

#include <atomic>

#include "api/call.h"

namespace heddle::api {

struct Harness {
  static constexpr CUuuid kId{"Heddle harness1"};

  // Whether the driver has served a call, and so may have read its settings.
  int (*is_in_use)();
  // Whether any context has work that is not done.
  int (*is_busy)();
  // Waits for that work. With `orders`, the checker takes this for a wait of the program's.
  void (*wait)(int orders);
  // Makes failed contexts usable again, and gives the error of one of them, or 0.
  int (*recover)();
  // Writes out the checker's counts, and has it report each site anew.
  void (*turn_page)();
};

extern const Harness kHarness;
inline constinit std::atomic<bool> has_served{false};

}  // namespace heddle::api
