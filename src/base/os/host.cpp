#include "base/os/host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string_view>
#include <vector>

#include "base/os/file.h"
#include "base/os/memory.h"
#include "base/text.h"

namespace heddle::os {
namespace {

// Empty if there is no such file.
std::string read_text(const std::string& path) {
  Result<std::string> text = read_file(path, std::size_t{16} << 20);
  return text ? std::move(*text) : std::string();
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) parts.push_back(take_until(text, separator));
  return parts;
}

// Nothing for "max" and "-1", which both mean that there is no limit.
std::optional<std::uint64_t> leading_number(std::string_view text) {
  std::uint64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return {};
  return value;
}

// The value in a "key : value" line, as in /proc/cpuinfo and /proc/meminfo.
std::string_view field(std::string_view text, std::string_view key) {
  for (std::string_view line : split(text, '\n')) {
    if (!line.starts_with(key) || line.find(':') == std::string_view::npos) continue;
    line.remove_prefix(line.find(':') + 1);
    return line.substr(std::min(line.size(), line.find_first_not_of(" \t")));
  }
  return {};
}

bool lists(std::string_view names, std::string_view name) {
  return std::ranges::count(split(names, ','), name) != 0;
}

// The folders of this process's group and its ancestors. Version 2 has no controller's name.
std::vector<std::string> group_folders(const std::string& root, std::string_view groups,
                                       std::string_view mounts, std::string_view controller) {
  std::string_view path;
  for (const std::string_view line : split(groups, '\n')) {
    const auto parts = split(line, ':');  // number, controllers, path
    if (parts.size() >= 3 && (controller.empty() ? parts[1].empty() : lists(parts[1], controller)))
      path = line.substr(parts[0].size() + parts[1].size() + 2);
  }
  if (path.empty()) return {};
  for (const std::string_view line : split(mounts, '\n')) {
    const auto words = split(line, ' ');  // 3: the group at the top; 4: the mount point
    const auto dash = std::ranges::find(words, "-");
    if (dash - words.begin() < 5 || words.end() - dash < 4) continue;
    if (controller.empty() ? dash[1] != "cgroup2"
                           : dash[1] != "cgroup" || !lists(dash[3], controller))
      continue;
    if (words[3] != "/") path = path.starts_with(words[3]) ? path.substr(words[3].size()) : "";
    std::vector<std::string> folders{root + std::string(words[4])};
    for (const std::string_view name : split(path, '/'))
      if (!name.empty()) folders.push_back(folders.back() + '/' + std::string(name));
    return folders;
  }
  return {};
}

unsigned affinity_count() {
  std::vector<cpu_set_t> mask(16);  // room for 16384 CPUs
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) != 0) return 1;
  return static_cast<unsigned>(CPU_COUNT_S(bytes, mask.data()));
}

}  // namespace

GroupLimits group_limits(const std::string& root) {
  const std::string groups = read_text(root + "/proc/self/cgroup");
  const std::string mounts = read_text(root + "/proc/self/mountinfo");
  GroupLimits limits;
  const auto limit_cpus = [&](std::string_view quota_text, std::string_view period_text) {
    const auto quota = leading_number(quota_text);
    const auto period = leading_number(period_text);
    if (!quota || !period || *period == 0) return;
    const auto cpus = std::clamp<std::uint64_t>((*quota + *period - 1) / *period, 1, 1U << 20);
    limits.cpus = std::min(limits.cpus.value_or(~0U), static_cast<unsigned>(cpus));
  };
  const auto limit_memory = [&](const std::string& path) {
    if (const auto bytes = leading_number(read_text(path)))
      limits.memory = std::min(limits.memory.value_or(*bytes), *bytes);
  };
  for (const std::string& folder : group_folders(root, groups, mounts, "")) {
    const std::string text = read_text(folder + "/cpu.max");
    if (const auto words = split(text, ' '); words.size() == 2) limit_cpus(words[0], words[1]);
    limit_memory(folder + "/memory.max");
  }
  for (const std::string& folder : group_folders(root, groups, mounts, "cpu"))
    limit_cpus(read_text(folder + "/cpu.cfs_quota_us"), read_text(folder + "/cpu.cfs_period_us"));
  for (const std::string& folder : group_folders(root, groups, mounts, "memory"))
    limit_memory(folder + "/memory.limit_in_bytes");
  return limits;
}

unsigned usable_cpus() { return std::min(affinity_count(), group_limits().cpus.value_or(~0U)); }

std::uint64_t total_memory() {
  const std::uint64_t physical = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
  return std::min(physical, group_limits().memory.value_or(physical));
}

std::uint64_t available_memory() {
  const auto kibibytes = leading_number(field(read_text("/proc/meminfo"), "MemAvailable"));
  return std::min(total_memory(), kibibytes ? *kibibytes << 10 : ~std::uint64_t{0});
}

Processor describe_processor() {
  const std::string text = read_text("/proc/cpuinfo");
  Processor processor;
  if (const std::string_view name = field(text, "model name"); !name.empty())
    processor.name = name.substr(0, name.find_last_not_of(' ') + 1);
#ifdef _SC_LEVEL3_CACHE_SIZE
  if (const long bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0)
    processor.cache_bytes = static_cast<std::uint64_t>(bytes);
#endif
  return processor;
}

int process_id() { return getpid(); }

}  // namespace heddle::os
