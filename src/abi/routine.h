// Library routines: kernels whose code is in libheddle-math.so instead of their module.
#pragma once

#include <cstddef>
#include <cstdint>

namespace heddle::abi {

// Every kernel of a module that defines this variable is a routine. Its first parameter is a record
// that says what to compute, and its body, which only another driver would run, traps.
inline constexpr const char* kRoutineMark = "__heddle_library_routine";

// Any other parameters are the arguments of the library's call, for traces to show. Their names
// have this prefix. An address is a .b64, a number an .s64, .u64 or .f64, and alpha or its like is
// this:
inline constexpr const char* kArgumentPrefix = "argument_";
struct RoutineScalar {
  std::int64_t type;  // a cudaDataType, or -1 if the value is its address on the device
  std::byte value[16];
};

// The threads that run a routine. A bad address, in the routine or in a task, fails the launch.
class Crew {
 public:
  using Task = void(const void* context, std::size_t index);

  // 1 inside a task that shares the threads with others.
  virtual unsigned count() const = 0;
  // Returns when tasks 0 to `tasks` - 1 have run.
  virtual void run(std::size_t tasks, Task* task, const void* context) = 0;
  // Tells the checker of an output. Not from inside a task.
  virtual void writes(std::byte* data, std::size_t bytes, std::size_t rows, std::size_t pitch) = 0;
  // Does not unwind. `what` follows the routine's name in the message.
  [[noreturn]] virtual void fail(const char* what) = 0;

 protected:
  ~Crew() = default;
};

using Routine = void(const std::byte* record, std::size_t bytes, Crew& crew);
inline constexpr const char* kRoutineLibrary = "libheddle-math.so";
inline constexpr const char* kRoutineSymbol = "heddle_math";

}  // namespace heddle::abi
