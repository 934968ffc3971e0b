// The folder of a trace, which has one for each process.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace heddle::trace {

// Makes the folder, or takes an empty one. With `overwrites` it also takes an old trace, and
// sets that trace's files aside, but no others.
Status prepare_folder(const std::string& folder, bool overwrites);
// Puts them back, when the program could not be started.
void restore_replaced(const std::string& folder);
// Removes them, when a process of the new trace begins.
void remove_replaced(const std::string& folder);

// The folders of the processes, oldest first. One of those may be given instead.
Result<std::vector<std::string>> find_processes(const std::string& folder);

}  // namespace heddle::trace
