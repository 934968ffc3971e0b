// Runs code that may touch bad addresses, without harm to the process.
#pragma once

#include <cstddef>
#include <cstdint>

namespace heddle::os {

struct Outcome {
  enum class Kind : std::uint8_t { returned, abandoned, bad_address, bad_instruction, misaligned };
  Kind kind;
  std::uintptr_t address = 0;  // 0 where the processor does not tell
};

// Calls body(argument) on the given stack, with IEEE default arithmetic whatever the caller has
// set. Faults on other threads still reach the program's own handlers.
Outcome run_guarded(std::byte* stack_top, void (*body)(void*), void* argument);

// For the rest of this thread's run_guarded. Only x86 has such a mode.
void read_subnormals_as_zeros();

// Leaves this thread's run_guarded at once, without unwinding.
[[noreturn]] void abandon_guarded();

}  // namespace heddle::os
