// Sends the calls of a runtime and of libraries that are linked into a program to ours.
#pragma once

#include <cstdint>

namespace heddle::loader {

// Patches the object loaded at `base` from `path`, if it holds NVIDIA's runtime or one of its
// static libraries. None of its code may have run yet. Call it under the loader's lock.
void redirect_embedded_code(const char* path, std::uintptr_t base, bool may_hold_runtime);

}  // namespace heddle::loader
