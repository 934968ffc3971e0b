// A private folder below TMPDIR, which goes with all that it holds.
#pragma once

#include <string>

#include "base/result.h"

namespace heddle::os {

class TemporaryFolder {
 public:
  TemporaryFolder() = default;
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  Status make();
  // Absolute, since a child may change its folder.
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace heddle::os
