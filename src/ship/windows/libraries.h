// The libraries that each process under `heddle.exe` gets.
#pragma once

#include "base/os/library.h"
#include "base/os/loader.h"
#include "base/os/names.h"
#include "base/os/windows/inject.h"

namespace heddle::windows {

// The 32-bit build traces another driver, and does no more.
inline constexpr bool kOnlyTraces = sizeof(void*) == 4;

inline constexpr const char* kInjector = "heddle-inject.dll";

inline std::string device_library() { return os::library_folder() + "\\heddle-device.dll"; }
inline bool has_device() { return os::file_exists(device_library().c_str()); }

inline os::Injection injection() {
  if (kOnlyTraces)
    return {os::library_folder(),
            {kInjector, os::kDriverLibrary},
            "start it with the heddle.exe in the folder above x86"};
  return {os::library_folder(),
          {kInjector, os::kDriverLibrary, "cudart64_110.dll", "cudart64_12.dll", "cudart64_13.dll"},
          "x86\\heddle.exe can trace it"};
}

}  // namespace heddle::windows
