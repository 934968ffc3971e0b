// Between the API's handles and numbers and the core's objects.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

#include "core/capture.h"
#include "core/context.h"
#include "core/pool.h"
#include "core/stream.h"
#include "local/handlers.h"

namespace heddle::local {

template <class Pointer>
core::Handle raw(Pointer* handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

// Converts to whichever type of API handle is wanted.
struct AnyHandle {
  core::Handle value;

  template <class Tag>
  operator Tag*() const {
    return reinterpret_cast<Tag*>(value);
  }
};
inline AnyHandle handle_of(const core::Object& object) { return {object.handle()}; }

template <class T, class Tag>
Result<std::shared_ptr<T>> object(Tag* handle) {
  return core::find<T>(raw(handle));
}

inline std::byte* bytes_at(CUdeviceptr address) { return reinterpret_cast<std::byte*>(address); }
inline CUdeviceptr address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

// For results that the caller may decline.
template <class T>
void put(T* place, std::type_identity_t<T> value) {
  if (place != nullptr) *place = value;
}

// For an attribute, whose place has no type.
template <class T>
Status give(void* data, T value) {
  std::memcpy(data, &value, sizeof value);
  return {};
}

// For the calls that give sizes in 32 bits.
inline unsigned saturate(std::uint64_t bytes) {
  return bytes > ~0U ? ~0U : static_cast<unsigned>(bytes);
}

// Cuts the text to fit, and always ends it with NUL. Returns how many characters it kept.
std::size_t copy_text(char* buffer, std::size_t capacity, std::string_view text);

Status check_flags(std::uint64_t flags, std::uint64_t allowed);
Error bad_value(const char* what, long long value);

inline Result<core::Device*> device_of(CUdevice device) {
  return core::Platform::get().device(device);
}
// For a call whose row says needs=context.
inline core::Context& current() { return *core::ThreadState::get().contexts.back(); }
// For imported memory, which does not say where it lives: the current device, or else the first.
core::Device& some_device();
// Null means the current one.
Result<std::shared_ptr<core::Context>> context_of(CUcontext context);
// Understands the default streams. Fails if the stream's context has.
Result<core::StreamPtr> stream_of(CUstream stream);
Result<core::Location> location_of(const CUmemLocation& location);
Result<os::Access> access_of(CUmemAccess_flags flags);
CUmemAccess_flags flags_of(os::Access access);
// Whether memory with these handle types can be exported; an error for any type but a descriptor.
Result<bool> wants_descriptor(CUmemAllocationHandleType types);
Status check_is_descriptor(CUmemAllocationHandleType type);
// The API passes a descriptor in place of a pointer.
Result<os::SharedFile> import_descriptor(void* descriptor, CUmemAllocationHandleType type);

// Takes an allocation out of use once the work that might touch it is done.
Status free_now(const core::AllocationPtr& allocation);
// Tells the monitor, and gives `error` back.
Error refuse_free(const void* address, Error error);

}  // namespace heddle::local
