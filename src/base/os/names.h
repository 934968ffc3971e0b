// The names that depend on the system.
#pragma once

namespace heddle::os {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
inline constexpr const char* kDriverLibrary = "nvcuda.dll";
inline constexpr const char* kRemoteLibrary = "heddle-remote.dll";
inline constexpr const char* kTraceLibrary = "heddle-trace.dll";
inline constexpr const char* kJitLibrary = "heddle-jit.dll";
#else
inline constexpr bool kIsWindows = false;
inline constexpr const char* kDriverLibrary = "libcuda.so.1";
inline constexpr const char* kRemoteLibrary = "libheddle-remote.so";
inline constexpr const char* kTraceLibrary = "libheddle-trace.so";
inline constexpr const char* kJitLibrary = "libheddle-jit.so";
#endif

}  // namespace heddle::os

// The assembler's name for a name of C.
#if defined(_WIN32) && defined(__i386__)
#define HEDDLE_C_SYMBOL(name) "_" name
#else
#define HEDDLE_C_SYMBOL(name) name
#endif
