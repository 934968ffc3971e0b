// Where loaded code came from.
#pragma once

#include <string>

namespace heddle::os {

// The folder of the library that holds `address`; empty if there is none.
std::string folder_of(const void* address);

}  // namespace heddle::os
