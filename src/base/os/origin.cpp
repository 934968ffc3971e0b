#include "base/os/origin.h"

#include <dlfcn.h>

#include <filesystem>

namespace heddle::os {

std::string folder_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? std::filesystem::path(info.dli_fname).parent_path() : "";
}

}  // namespace heddle::os
