// The terminal that a command's output may go to.
#pragma once

#include <string_view>

namespace heddle::os {

enum class Stream { out, error };

// Whether the stream goes to a terminal that takes escape sequences.
bool is_terminal(Stream stream);

// Shows a line on stderr's terminal, in place of the last one; an empty one removes it. Whatever
// the process then writes to that terminal through stdout or stderr removes it first. Nothing is
// shown after an unfinished line, or from the background. Any thread may call this.
void show_status(std::string_view line);
// Comes before the first of those calls, and before other threads print.
void prepare_status();

}  // namespace heddle::os
