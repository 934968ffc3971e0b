// Recognises NVIDIA's runtime inside a program or library.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "ship/loader/elf_file.h"

namespace heddle::loader {

// A version of the runtime's ABI that Heddle provides. Symbols in a program carry no version, so
// each is known by functions that all of its releases have, and that its neighbours do not all
// have.
struct RuntimeAbi {
  int major;
  const char* library;
  std::array<std::string_view, 4> marks;
};

inline constexpr RuntimeAbi kRuntimeAbis[] = {
    {11,
     "libcudart.so.11.0",
     {"cudaBindTexture", "cudaStreamGetAttribute", "cudaThreadExit", "cudaProfilerInitialize"}},
    {12,
     "libcudart.so.12",
     {"cudaGetDeviceProperties_v2", "cudaInitDevice", "cudaThreadExit", "cudaMemcpyToArray"}},
    // A major release removes deprecated calls, so these mark the last version that is known.
    {13,
     "libcudart.so.13",
     {"cudaLogsCurrent", "cudaGetDriverEntryPoint", "cudaDeviceSetSharedMemConfig",
      "cudaMemcpyToArray"}},
};

struct EmbeddedRuntime {
  enum class Kind {
    none,
    known,     // `abi` and `entries` are set
    stripped,  // its entry points have no names
    old,       // before CUDA 11: it runs on our driver as it is
    unknown,
  };
  Kind kind = Kind::none;
  const RuntimeAbi* abi = nullptr;
  SymbolTable entries;
};

// Finding a stripped runtime means reading all the constant data of a file.
EmbeddedRuntime find_embedded_runtime(const ElfFile& file, bool look_for_stripped);

// The symbol's name if it defines a function that begins with `prefix`, or with two underscores and
// then that; otherwise empty.
std::string_view entry_name(const SymbolTable& table, const Elf64_Sym& symbol,
                            std::string_view prefix);

// The file name of the library of ours that serves a request for `path`; null if there is none.
const char* replacement_library(std::string_view path);

inline std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

}  // namespace heddle::loader
