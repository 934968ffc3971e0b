// Handles, plans and descriptors. The program holds a number for each, so a stale one is an error.
#pragma once

#include <memory>
#include <mutex>

#include "libraries/arguments.h"

namespace heddle::libraries {

struct Object {
  virtual ~Object() = default;
};

// Gives its number as the call's output.
Status publish(const Request& request, std::shared_ptr<Object> object);
Word publish(std::shared_ptr<Object> object);
std::shared_ptr<Object> find_any(Word number);
void retire(Word number);

template <class T>
Result<std::shared_ptr<T>> find(Word number) {
  if (auto found = std::dynamic_pointer_cast<T>(find_any(number))) return found;
  return Error{T::kIfMissing,
               std::string("the ") + T::kNoun + " was never created, or has been destroyed"};
}

// 0 if there is none.
unsigned long long current_context_id();

// Device memory for an object's own state, or for results that the program wants on the host.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  Result<std::byte*> reserve(std::size_t bytes);

  std::mutex mutex;  // held until the results are back

 private:
  CUdeviceptr address_ = 0;
  std::size_t bytes_ = 0;
  unsigned long long context_ = 0;
};

// For a call that is about to wait for the stream.
Status check_not_captured(
    CUstream stream,
    const char* why =
        "a result on the host cannot be captured in a graph; use the device pointer mode");
// Copies from the device, and waits for the stream.
Status fetch(void* to, const void* from, std::size_t bytes, CUstream stream);

// Anything that puts work in a stream.
struct Handle : Object {
  static constexpr const char* kNoun = "handle";
  static constexpr Errc kIfMissing = Errc::invalid_handle;

  CUstream stream = nullptr;
  Int options[5] = {};  // the first is the pointer mode
  Scratch scratch;

  bool has_device_pointers() const { return options[0] != 0; }
};

// Checks a dense call's modes and shapes, and gives whether it has any work.
Result<bool> check_dense(Args& args);
// Checks a dense call's shapes and scalars, and launches it. Without a handle it has no results on
// the host.
Status launch_dense(Args& args, CUstream stream, bool on_device, Handle* handle);
// Sets the types of the arithmetic and the scalars of a product, from a cublasComputeType_t.
Status choose_product_types(Args& args, Int compute, Type result);

}  // namespace heddle::libraries
