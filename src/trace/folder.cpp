#include "trace/folder.h"

#include <algorithm>
#include <filesystem>

#include "base/log.h"
#include "base/os/file.h"
#include "trace/reader.h"

namespace heddle::trace {
namespace {

namespace fs = std::filesystem;

// A process that was killed as it began has stored no event.
bool has_begun(const fs::path& folder) {
  std::error_code error;
  const fs::file_status file = fs::status(folder / kCallsFile, error);
  const bool has_modules = !fs::is_empty(folder / kModulesFolder, error) && !error;
  if (has_modules || (fs::exists(file) && !fs::is_regular_file(file))) return true;
  std::ifstream calls(folder / kCallsFile, std::ios::binary);
  char start[kMagic.size() + 8] = {};
  calls.read(start, sizeof start);
  const std::string_view text(start, sizeof start);
  const std::size_t used = text.find_last_not_of('\0') + 1;
  return used > kMagic.size() + 1 ||
         !kMagic.starts_with(text.substr(0, std::min(used, kMagic.size())));
}

// Whether a program starts is known only when it calls CUDA. Until then the old trace is kept here.
constexpr const char* kReplacedFolder = "replaced-trace";

// Moves each process's files to another folder; with none, removes them.
std::error_code move_processes(const fs::path& from, const fs::path& to) {
  std::error_code error, ignored;
  std::vector<fs::path> processes;
  for (fs::directory_iterator entry(from, ignored); entry != fs::directory_iterator();
       entry.increment(ignored))
    if (!entry->is_symlink(ignored) && fs::exists(entry->path() / kCallsFile, ignored))
      processes.push_back(entry->path());
  for (const fs::path& process : processes) {
    const fs::path place = to / process.filename();
    if (!to.empty() && (fs::create_directories(place, error), error)) return error;
    for (const char* part : {kCallsFile, kBuffersFile, kModulesFolder}) {
      if (to.empty())
        fs::remove_all(process / part, error);
      else if (fs::exists(fs::symlink_status(process / part, ignored)))
        fs::rename(process / part, place / part, error);
      if (error) return error;
    }
    fs::remove(process, ignored);  // unless the user has put something there
  }
  return {};
}

void empty_replaced(const fs::path& folder, const fs::path& into) {
  std::error_code ignored;
  const fs::path aside = folder / kReplacedFolder;
  if (!fs::is_directory(fs::symlink_status(aside, ignored))) return;
  move_processes(aside, into);
  fs::remove(aside, ignored);
}

}  // namespace

Status prepare_folder(const std::string& folder, bool overwrites) {
  std::error_code error;
  const fs::path mark = fs::path(folder) / kMarkFile;
  fs::create_directories(folder, error);
  const bool is_empty = !error && fs::is_empty(folder, error);
  if (error)
    return fail(Errc::operating_system, "cannot use {} for a trace: {}", folder, error.message());
  if (!is_empty && !fs::exists(mark, error))
    return fail(Errc::invalid_value, "{} holds files that are no trace; name a new or empty folder",
                folder);
  if (!is_empty && !overwrites)
    return fail(Errc::invalid_value,
                "{} holds a trace already; name another folder, or give `heddle trace` --force",
                folder);
  if (error = move_processes(folder, fs::path(folder) / kReplacedFolder); error) {
    restore_replaced(folder);
    return fail(Errc::operating_system, "cannot empty {}: {}", folder, error.message());
  }
  return os::write_file(mark.string(),
                        "A trace of a CUDA program. `heddle show` and `heddle replay` read it.\n");
}

void restore_replaced(const std::string& folder) { empty_replaced(folder, folder); }

void remove_replaced(const std::string& folder) { empty_replaced(folder, {}); }

Result<std::vector<std::string>> find_processes(const std::string& folder) {
  std::error_code error;
  if (fs::exists(fs::path(folder) / kCallsFile, error)) return std::vector{folder};
  const fs::directory_iterator entries(folder, error);
  if (error)
    return fail(Errc::file_not_found, "cannot read the trace {}: {}", folder, error.message());
  std::vector<std::pair<std::uint64_t, std::string>> found;
  for (const fs::directory_entry& entry : entries) {
    if (!has_begun(entry.path())) continue;
    const auto reader = Reader::open(entry.path().string());  // the caller meets any damage, last
    found.emplace_back(reader ? (*reader)->start().clock : UINT64_MAX, entry.path().string());
  }
  if (found.empty() && !fs::exists(fs::path(folder) / kMarkFile, error))
    return fail(Errc::invalid_value, "{} is not a trace; make one with `heddle trace -o DIR`",
                folder);
  if (const fs::path aside = fs::path(folder) / kReplacedFolder;
      found.empty() && fs::is_directory(aside, error))
    log::error("the trace that --force was to replace is kept in {}", aside.string());
  std::ranges::sort(found);
  std::vector<std::string> folders;
  for (auto& [clock, path] : found) folders.push_back(std::move(path));
  return folders;
}

}  // namespace heddle::trace
