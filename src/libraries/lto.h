// LTO IR, which only NVIDIA's nvJitLink can read.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace heddle::libraries {

// Links PTX with LTO IR, or with a fatbin that holds some, for the current device. Gives a cubin
// that keeps the PTX of both. The error is file_not_found without nvJitLink, and invalid_image if
// that refuses.
Result<std::string> link_with_lto(const std::string& ptx, std::string_view lto);

}  // namespace heddle::libraries
