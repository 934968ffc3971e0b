// How nvcuda.dll reaches the device in this process. It lies in a library of its own, which only a
// build with an LLVM has, and which a program that is traced or has a remote device never loads.
#pragma once

#include "api/call.h"

namespace heddle::windows {

// Takes nvcuda.dll's own dispatch() and entry_points(), and gives what serves calls on this CPU.
using StartDevice = api::Dispatch*(api::Dispatch* dispatch,
                                   std::span<const api::EntryPoint> entry_points);
inline constexpr const char* kStartDevice = "heddle_device";

}  // namespace heddle::windows
