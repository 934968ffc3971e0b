#include "base/os/pages.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "base/os/peek.h"

namespace heddle::os {
namespace {

Error mapping_error(std::size_t bytes) {
  return fail(Errc::out_of_memory,
              "cannot map {} bytes ({}); check ulimit -d and the setting vm.max_map_count", bytes,
              std::strerror(errno));
}

}  // namespace

Status protect(std::byte* pages, std::size_t bytes, Access access) {
  constexpr int kProtection[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
  if (mprotect(pages, bytes, kProtection[static_cast<int>(access)]) != 0)
    return mapping_error(bytes);
  return {};
}

void discard(std::byte* pages, std::size_t bytes) { madvise(pages, bytes, MADV_DONTNEED); }

Status unmap(std::byte* pages, std::size_t bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (mmap(pages, bytes, PROT_NONE, kFlags, -1, 0) == MAP_FAILED) return mapping_error(bytes);
  return {};
}

void prefer_huge_pages(std::byte* pages, std::size_t bytes) {
  madvise(pages, bytes, MADV_HUGEPAGE);
}

bool is_mapped(const void* data, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::size_t before = address % page_size();
  return msync(reinterpret_cast<void*>(address - before), before + bytes, MS_ASYNC) == 0;
}

bool copy_if_readable(void* to, const void* from, std::size_t bytes) {
  errno = 0;
  if (peek({static_cast<std::byte*>(to), bytes}, static_cast<const std::byte*>(from))) return true;
  if ((errno != EPERM && errno != ENOSYS) || !is_mapped(from, bytes)) return false;
  std::memcpy(to, from, bytes);
  return true;
}

}  // namespace heddle::os
