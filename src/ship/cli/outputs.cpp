#include <cstring>
#include <filesystem>
#include <fstream>

#include "ship/cli/commands.h"

namespace heddle::cli {

namespace fs = std::filesystem;

Status check_outputs(std::span<const settings::Setting* const> outputs,
                     std::vector<std::string> taken) {
  std::erase(taken, "");
  for (const settings::Setting* output : outputs) {
    const std::string path = settings::text(*output);
    std::error_code ignored;
    const fs::file_status status = fs::status(path, ignored);
    if (path.empty() || fs::is_other(status)) continue;
    for (const std::string& other : taken)
      if (fs::weakly_canonical(fs::absolute(path), ignored) ==
          fs::weakly_canonical(fs::absolute(other), ignored))
        return fail(Errc::invalid_value, "{} would overwrite {}; give it a file of its own",
                    output->flag, other);
    taken.push_back(path);
    if (!std::ofstream(path, std::ios::app))
      return fail(Errc::invalid_value, "cannot write {} ({}); give {} another file", path,
                  std::strerror(errno), output->flag);
    if (!fs::exists(status)) fs::remove(fs::canonical(path, ignored), ignored);
  }
  return {};
}

bool failed_to_start(int status) {
  if (status != kCannotExecute && status != kNotFound) return false;
  complain(fail(Errc::file_not_found,
                "the program did not start (status {}), so no report is written", status));
  return true;
}

}  // namespace heddle::cli
