#include "base/os/temporary_folder.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace heddle::os {

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

Status TemporaryFolder::make() {
  const char* chosen = std::getenv("TMPDIR");
  const std::filesystem::path parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string name = std::filesystem::absolute(parent).lexically_normal() / "heddle-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    return fail(Errc::operating_system, "cannot make the folder {}: {}; set TMPDIR", name,
                std::strerror(errno));
  path_ = name;
  return {};
}

}  // namespace heddle::os
