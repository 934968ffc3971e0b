#include "check/journal.h"

#include <chrono>
#include <cstring>

#include "base/log.h"
#include "base/os/profiling.h"
#include "findings/json.h"
#include "findings/text.h"

namespace heddle::check {

Status Journal::open(const std::string& folder) {
  if (folder.empty()) return {};
  // The names sort by age.
  path_ = fmt::format("{}/{:020}-{}", folder,
                      std::chrono::steady_clock::now().time_since_epoch().count(), os::thread_id());
  file_ = std::fopen(path_.c_str(), "wxe");
  if (file_ != nullptr) return {};
  return fail(Errc::operating_system,
              "cannot write findings to {} ({}); let the program write there, or set TMPDIR", path_,
              std::strerror(errno));
}

void Journal::write(const std::string& line) {
  if (file_ == nullptr) return;
  if (std::fputs(line.c_str(), file_) >= 0 && std::fflush(file_) == 0) return;
  log::write(
      fmt::format("check: cannot store findings ({}); the rest follow here", std::strerror(errno)));
  file_ = nullptr;
  // A full disk has room for this.
  std::rename(path_.c_str(), (path_ + findings::kCutShort).c_str());
}

Journal::Counter& Journal::note(const Key& key,
                                const std::function<findings::Finding()>& describe) {
  const std::scoped_lock lock(mutex_);
  Entry*& entry = by_key_[key];
  if (entry == nullptr) {
    findings::Finding finding = describe();
    finding.kind = key.first;
    entry = &entries_.emplace_back();
    if (std::string now = findings::mappings_line(os::code_mappings(os::thread_id()));
        now != mappings_)
      write(mappings_ = std::move(now));
    write(findings::finding_line(finding));
    if (file_ == nullptr) findings::print(finding);
  }
  ++entry->count;
  return entry->count;
}

bool Journal::has(const Key& key) const {
  const std::scoped_lock lock(mutex_);
  return by_key_.contains(key);
}

void Journal::note_launch(bool is_checked) {
  const std::scoped_lock lock(mutex_);
  ++launches_;
  checked_ += is_checked ? 1 : 0;
  // Later ones wait for flush(), so that the file stays small.
  if (launches_ < 1000 || launches_ % 1000 == 0)
    write(findings::launches_line(launches_, checked_));
}

void Journal::flush_counts() {
  const std::scoped_lock lock(mutex_);
  std::string lines;
  for (std::size_t number = 0; number < entries_.size(); ++number) {
    Entry& entry = entries_[number];
    if (const std::uint64_t count = entry.count; std::exchange(entry.written, count) != count)
      lines += findings::count_line(number, count);
  }
  if (!lines.empty()) write(lines);
}

void Journal::flush() {
  flush_counts();
  const std::scoped_lock lock(mutex_);
  write(findings::launches_line(launches_, checked_));
}

void Journal::turn_page() {
  flush();
  const std::scoped_lock lock(mutex_);
  by_key_.clear();
}

}  // namespace heddle::check
