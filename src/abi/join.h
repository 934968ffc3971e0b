// Modules that call a device function of another module, as cuFFT's callbacks need.
#pragma once

#include <string_view>

namespace heddle::abi {

// PTX that starts with this and a function's address, in hexadecimal, is linked by cuModuleLoadData
// with the context's module that has that function, and shares its variables. It has none itself.
inline constexpr std::string_view kJoinMark = "// Heddle: joins the module of ";

}  // namespace heddle::abi
