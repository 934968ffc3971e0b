// `heddle check`, inside the checked process.
#pragma once

#include "base/result.h"

namespace heddle::check {

// Starts to check the process if HEDDLE_CHECK asks for that. Call it before the driver starts; only
// the first call does anything.
Status start();

// Between two tests of a test runner: what is found from now on is reported even at a known site.
void turn_page();

}  // namespace heddle::check
