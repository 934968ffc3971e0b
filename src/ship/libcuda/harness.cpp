#include "ship/libcuda/harness.h"

#include <algorithm>

#include "check/checker.h"
#include "core/context.h"
#include "core/monitor.h"
#include "core/scheduler.h"

namespace heddle::api {

constinit const Harness kHarness{
    .is_in_use = []() noexcept -> int { return has_served; },
    .is_busy = []() noexcept -> int {
      return std::ranges::any_of(core::all_tails(),
                                 [](const core::Point& point) { return !point.reached(); });
    },
    .wait =
        [](int orders) noexcept {
          for (const core::Point& point : core::all_tails()) {
            core::scheduler().wait(point);
            if (orders != 0) core::note_reached(point);
          }
          core::flush_all_output();
        },
    .recover = []() noexcept { return static_cast<int>(core::recover_all()); },
    .turn_page = []() noexcept { check::turn_page(); }};

}  // namespace heddle::api
