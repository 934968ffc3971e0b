// The code generator as seen from outside its library. Nothing here mentions LLVM.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "abi/block.h"
#include "abi/code_map.h"
#include "base/result.h"
#include "ir/ir.h"
#include "passes/options.h"

namespace heddle::jit {

enum class Isa : std::uint8_t { host, avx512, avx2, baseline };
enum class Stage : std::uint8_t { plan, llvm, optimized, assembly, object };

struct Compiled {
  abi::KernelTraits traits;
  std::string output;  // of the stage that was asked for
  std::vector<passes::Remark> remarks;
  passes::InlinedLines inlined_lines;  // only with abi::kProbeOrigins
};

// Code in memory, until this is destroyed.
class Code {
 public:
  virtual ~Code() = default;
  abi::Entry* entry = nullptr;
  std::shared_ptr<void> registration;  // with gdb
};

// All members may be called from any number of threads.
class Backend {
 public:
  // Names the instructions that code for `isa` uses on this processor.
  virtual Result<std::string> describe(Isa isa) = 0;
  virtual Result<Compiled> compile(ir::Module module, passes::Options options, Isa isa,
                                   Stage stage) = 0;
  virtual Result<std::unique_ptr<Code>> load(std::string_view object,
                                             void* (*find_routine)(std::string_view)) = 0;

  // For code that was compiled with debug information, and loaded from `object`.
  virtual void show_to_gdb(std::string_view object, Code& code) = 0;
  virtual abi::CodeMap map(std::string_view object, const Code& code) = 0;

 protected:
  ~Backend() = default;
};

// Comes before the PTX name in the symbol of a function that a kernel calls.
inline constexpr const char* kDevicePrefix = "device.";

inline constexpr const char* kFactory = "heddle_backend";
using Factory = Backend*();

}  // namespace heddle::jit
