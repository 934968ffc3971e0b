// Stacks that Windows grows as it does a thread's.
//
// Memory that is committed counts against the system's limit even if it is never touched, and each
// warp has a stack of many megabytes. Also, an exception is delivered on the stack that caused it,
// so only the system can leave room to report an overflow.
#pragma once

#include <cstddef>

#include "base/result.h"

namespace heddle::os {

// What is committed at first; and what is left for handlers when the stack overflows.
inline constexpr std::size_t kFirstStackBytes = 32 << 10, kSpareStackBytes = 32 << 10;

// Lies at the top of each such stack. A running thread has its stack's bounds in its own block.
struct alignas(64) StackBounds {
  std::byte* bottom;
  std::byte* first_committed;
};

// Makes the stack as it was when new. After an overflow it has no guard pages left.
Status reset_stack(std::byte* top);

}  // namespace heddle::os
