// What a library needs of the process around it. Text is UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace heddle::os {

// Empty if it is not set.
std::string environment(const char* variable);
// Even to an empty text.
bool is_in_environment(const char* variable);

// To the standard error stream, in one piece.
void write_error(std::string_view text);

// Whether the process is exiting and its other threads have been ended, perhaps with locks held.
// Windows does that before it runs a library's exit handlers.
bool is_last_thread();

// Calls `action` once as the process exits: before that, unless the program bypasses ExitProcess.
void at_exit(void (*action)());

}  // namespace heddle::os
