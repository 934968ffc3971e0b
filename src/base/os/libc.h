// What the C library of Windows lacks, or has under another name.
#pragma once

#include <cstddef>
#include <cstdlib>

#ifdef _WIN32
#include <malloc.h>

extern "C" double roundeven(double value);
extern "C" float roundevenf(float value);

// Marks a function that code from an ELF object calls as it would on Linux.
#define HEDDLE_ELF_CONVENTION [[gnu::sysv_abi]]
#else
#define HEDDLE_ELF_CONVENTION
#endif

namespace heddle::os {

#ifdef _WIN32
inline void* allocate_aligned(std::size_t alignment, std::size_t bytes) {
  return _aligned_malloc(bytes, alignment);
}
inline void free_aligned(void* memory) { _aligned_free(memory); }
#else
inline void* allocate_aligned(std::size_t alignment, std::size_t bytes) {
  return std::aligned_alloc(alignment, bytes);
}
inline void free_aligned(void* memory) { std::free(memory); }
#endif

}  // namespace heddle::os
