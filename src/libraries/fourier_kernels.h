// The PTX of cuFFT's stages: kernels with a thread for each element of an array.
#pragma once

#include <string>
#include <string_view>

#include "libraries/call.h"

namespace heddle::libraries::fourier {

// The one parameter of a stage's kernel. A block has a piece of one row. Steps are in elements.
struct StageParameters {
  static constexpr unsigned kThreads = 128;

  std::byte *data, *packed;
  void* caller_info;
  Int pieces;  // in a row
  struct Axis {
    Int size = 1, step = 0;
  } axes[4];  // a row's first
};

struct StageKernel {
  bool stores;
  Type type;  // of an element in working memory

  const char* name() const { return stores ? "cufftStoreStage" : "cufftLoadStage"; }
  // Between that type and the same in f16 or bf16.
  std::string converting(Type narrow) const;
  // The PTX joins the module of the function.
  std::string calling(Word address) const;
  // The PTX must be linked with the function, whose name is that in C++, with any namespaces.
  Result<std::string> calling(std::string_view function) const;
};

}  // namespace heddle::libraries::fourier
