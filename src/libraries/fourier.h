// What the parts of cuFFT share.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "libraries/objects.h"

namespace heddle::libraries::fourier {

constexpr Errc kInvalidType = own_status(3), kInvalidSize = own_status(8);

using Array = math::Fourier::Array;
using Sizes = std::array<Int, 4>;  // the batch, then the axes

struct Embedding {
  Type type = Type::unknown;
  bool is_given = false;
  Int sizes[3] = {1, 1, 1}, stride = 1, distance = 0;
};

struct Geometry {
  Int sizes[3] = {1, 1, 1}, batch = 0;
  Embedding in, out;
  Type narrow = Type::unknown;  // f16 or bf16, if the program's numbers are; the sides say f32

  // How many elements `in` or `out` has along each axis.
  Sizes stored(const Embedding& side) const;
  Array array(Embedding side, void* data, bool in_place) const;
};

// A kernel that moves elements between the program's array and working memory, before or after
// the transform. It calls a callback for each, or converts it.
struct Stage {
  Stage() = default;
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  unsigned long long context = 0;
  void* caller_info = nullptr;
};

// The input's or the output's.
struct End {
  std::optional<Int> callback;                 // a cufftXtCallbackType
  std::vector<std::unique_ptr<Stage>> stages;  // none, or one for each GPU
  unsigned shared_bytes = 0;
};

struct Plan : Handle {
  static constexpr const char* kNoun = "plan";

  bool is_made() const { return geometry.batch != 0; }

  Geometry geometry;
  std::vector<int> gpus;  // empty for a plan on one GPU
  End ends[2];
};

// fourier.cpp
Result<std::shared_ptr<Plan>> find_made(const Args& args);
// Checks the types and the direction that a call gives.
Status check_transform(const Args& args, const Geometry& geometry);
math::Fourier record_of(const Args& args, const Geometry& geometry, void* in, void* out);

// fourier_stages.cpp
// For a plan that is about to get this geometry.
Status prepare_stages(Plan& plan, const Geometry& geometry);
// Puts a transform in the stream, between the stages of the plan's GPU with that index.
Status transform(const Args& args, Plan& plan, std::size_t gpu, CUstream stream,
                 const Geometry& geometry, void* in, void* out);

// fourier_gpus.cpp
Status check_for_gpus(const Geometry& geometry, Int gpus);
// Calls `body` with the device's primary context current.
Status on_gpu(int device, const std::function<Status()>& body);

}  // namespace heddle::libraries::fourier
