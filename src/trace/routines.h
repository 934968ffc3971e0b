// The arguments of a library's call, from the launch that it made. See abi/routine.h.
#pragma once

#include <string>
#include <vector>

#include "trace/describe.h"
#include "trace/reader.h"

namespace heddle::trace {

// A parameter as the routine's module declares it.
struct RoutineParameter {
  std::string type, name;
};
using RoutineParameters = std::vector<RoutineParameter>;

// Those after the record. Empty for any other kernel, or if its module cannot be read.
RoutineParameters routine_parameters(Reader& reader, const KernelEvent& kernel);
// Named values with commas between them.
void describe_routine(std::string& out, const RoutineParameters& parameters,
                      const marshal::Arguments& launch, Style style);

}  // namespace heddle::trace
