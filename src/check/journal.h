// Where a process puts its findings: one for each site, with a count.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "base/result.h"
#include "findings/finding.h"

namespace heddle::check {

// All members may be called from any thread.
class Journal {
 public:
  // The kind, and whatever tells one site from another.
  using Key = std::pair<findings::Kind, std::array<std::uint64_t, 4>>;
  using Counter = std::atomic<std::uint64_t>;

  // With no folder, findings go to stderr.
  Status open(const std::string& folder);

  // Counts one more, and writes what `describe` gives if it is the first. That has no kind yet.
  Counter& note(const Key& key, const std::function<findings::Finding()>& describe);
  bool has(const Key& key) const;
  void note_launch(bool is_checked);
  // Writes the findings' counts that have changed.
  void flush_counts();
  // The same, and the count of launches.
  void flush();
  // The same, and then forgets the sites: the next finding at each is a first one again.
  void turn_page();

 private:
  struct Entry {
    Counter count{0};
    std::uint64_t written = 1;
  };
  void write(const std::string& line);

  mutable std::mutex mutex_;
  std::string path_;
  std::FILE* file_ = nullptr;
  std::map<Key, Entry*> by_key_;
  std::deque<Entry> entries_;
  std::string mappings_;  // as last written
  std::uint64_t launches_ = 0, checked_ = 0;
};

}  // namespace heddle::check
