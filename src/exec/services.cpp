#include "exec/services.h"

#include <algorithm>
#include <bit>
#include <cstdio>

#include "base/os/libc.h"

namespace heddle::exec {

Services::~Services() {
  write_output();
  for (const auto& [memory, bytes] : heap_) os::free_aligned(memory);
}

void* Services::allocate(std::size_t bytes, std::size_t alignment, std::size_t margin) {
  const std::scoped_lock lock(mutex_);
  if (bytes > heap_left_ || !std::has_single_bit(alignment)) return nullptr;
  alignment = std::max<std::size_t>(alignment, 16);
  bytes = std::max(alignment, (bytes + alignment - 1) / alignment * alignment);
  margin = (margin + alignment - 1) / alignment * alignment;
  void* memory = bytes <= heap_left_ ? os::allocate_aligned(alignment, bytes + margin) : nullptr;
  if (memory == nullptr) return nullptr;
  heap_.emplace(memory, bytes);
  heap_left_ -= bytes;
  return memory;
}

bool Services::release(void* memory) {
  const std::scoped_lock lock(mutex_);
  const auto entry = heap_.extract(memory);
  if (entry.empty()) return memory == nullptr;
  heap_left_ += entry.mapped();
  os::free_aligned(memory);
  return true;
}

std::size_t Services::bytes_at(void* memory) {
  const std::scoped_lock lock(mutex_);
  const auto entry = heap_.find(memory);
  return entry != heap_.end() ? entry->second : 0;
}

void Services::print(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  output_ += text;
  if (output_.size() > output_limit_) write_output();
}

void Services::flush() {
  const std::scoped_lock lock(mutex_);
  write_output();
}

void Services::write_output() {
  if (output_.empty()) return;
  std::fwrite(output_.data(), 1, output_.size(), stdout);
  std::fflush(stdout);
  output_.clear();
}

}  // namespace heddle::exec
