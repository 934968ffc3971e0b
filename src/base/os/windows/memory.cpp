// Address space and pages.
//
// Windows reserves in units of 64 KiB, and Wine spends a byte on each page that is reserved, which
// would be 8 GiB for a remote device's window. So a range at a chosen address is only noted, and
// the blocks of it that are used are reserved then.
#include "base/os/memory.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/os/pages.h"
#include "base/os/peek.h"
#include "base/os/windows/system.h"

namespace heddle::os {
namespace {

constexpr std::uintptr_t kPageBytes = 4096, kBlockBytes = kHugePageBytes;

void* pointer_to(std::uintptr_t address) { return reinterpret_cast<void*>(address); }
std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// Calls `visit(start, bytes, region)` for each run of pages that are alike, until it gives false.
template <class Visit>
bool for_each_region(const void* data, std::size_t bytes, Visit visit) {
  const std::uintptr_t end = address_of(data) + bytes;
  MEMORY_BASIC_INFORMATION region;
  for (std::uintptr_t at = address_of(data); at < end;) {
    if (VirtualQuery(pointer_to(at), &region, sizeof region) == 0) return false;
    const std::uintptr_t stop =
        std::min<std::uintptr_t>(end, address_of(region.BaseAddress) + region.RegionSize);
    if (!visit(pointer_to(at), stop - at, region)) return false;
    at = stop;
  }
  return end >= bytes;
}

class NotedRanges {
 public:
  static NotedRanges& get() {
    static NotedRanges& all = *new NotedRanges;
    return all;
  }

  bool add(std::uintptr_t start, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto is_ours_or_free = [&](void*, std::size_t, const MEMORY_BASIC_INFORMATION& region) {
      return region.State == MEM_FREE || blocks_.contains(address_of(region.AllocationBase));
    };
    const std::uintptr_t first = start / kBlockBytes * kBlockBytes;
    const std::uintptr_t end = (start + bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
    if (first == 0 || overlaps(start, bytes) ||
        !for_each_region(pointer_to(first), end - first, is_ours_or_free))
      return false;
    ends_[start] = start + bytes;
    return true;
  }

  // False if it is not one of these.
  bool remove(std::uintptr_t start, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (ends_.erase(start) == 0) return false;
    auto block = blocks_.lower_bound(start / kBlockBytes * kBlockBytes);
    while (block != blocks_.end() && *block < start + bytes) {
      if (overlaps(*block, kBlockBytes)) {
        const std::uintptr_t from = std::max(start, *block);
        VirtualFree(pointer_to(from), std::min(start + bytes, *block++ + kBlockBytes) - from,
                    MEM_DECOMMIT);
      } else {
        VirtualFree(pointer_to(*block), 0, MEM_RELEASE);
        block = blocks_.erase(block);
      }
    }
    return true;
  }

  // Fails if something else has taken the addresses since they were noted.
  bool reserve(std::uintptr_t start, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (!overlaps(start, bytes)) return true;
    for (std::uintptr_t at = start / kBlockBytes * kBlockBytes; at < start + bytes;
         at += kBlockBytes) {
      if (blocks_.contains(at)) continue;
      if (VirtualAlloc(pointer_to(at), kBlockBytes, MEM_RESERVE, PAGE_NOACCESS) == nullptr)
        return false;
      blocks_.insert(at);
    }
    return true;
  }

 private:
  bool overlaps(std::uintptr_t start, std::size_t bytes) const {
    const auto next = ends_.lower_bound(start + bytes);
    return next != ends_.begin() && std::prev(next)->second > start;
  }

  std::mutex mutex_;
  std::map<std::uintptr_t, std::uintptr_t> ends_;  // by start
  std::set<std::uintptr_t> blocks_;                // that are reserved
};

Error out_of_memory(std::size_t bytes) {
  return fail(Errc::out_of_memory, "cannot have {} bytes of memory: {}", bytes,
              failed("VirtualAlloc").message);
}

extern "C" const char heddle_peek_copy[] asm("heddle_peek_copy");
extern "C" const char heddle_peek_end[] asm("heddle_peek_end");

// Gives the number of bytes that a fault left uncopied.
[[gnu::noinline, gnu::noclone]] std::size_t copy_until_fault(void* to, const void* from,
                                                             std::size_t bytes) {
  asm volatile("heddle_peek_copy: rep movsb\nheddle_peek_end:"
               : "+D"(to), "+S"(from), "+c"(bytes)
               :
               : "memory");
  return bytes;
}

LONG NTAPI end_faulting_copy(EXCEPTION_POINTERS* fault) {
  if (fault->ExceptionRecord->ExceptionAddress != heddle_peek_copy ||
      fault->ExceptionRecord->ExceptionCode != EXCEPTION_ACCESS_VIOLATION)
    return EXCEPTION_CONTINUE_SEARCH;
#ifdef _WIN64
  fault->ContextRecord->Rip = address_of(heddle_peek_end);
#else
  fault->ContextRecord->Eip = address_of(heddle_peek_end);
#endif
  return EXCEPTION_CONTINUE_EXECUTION;
}

}  // namespace

std::size_t page_size() { return kPageBytes; }

Reservation::~Reservation() {
  if (data_ != nullptr && !NotedRanges::get().remove(address_of(data_), size_))
    VirtualFree(data_, 0, MEM_RELEASE);
}

// Until pages are committed their access means nothing, but Wine gives it to those of a growing
// stack.
Result<Reservation> Reservation::make(std::size_t bytes) {
  Reservation reservation;
  reservation.data_ =
      static_cast<std::byte*>(VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_READWRITE));
  if (reservation.data_ == nullptr) return out_of_memory(bytes);
  reservation.size_ = bytes;
  return reservation;
}

Result<Reservation> Reservation::make_at(std::uintptr_t address, std::size_t bytes) {
  if (!NotedRanges::get().add(address, bytes))
    return fail(
        Errc::already_mapped,
        "cannot have the {} bytes of address space at {:#x}: this process uses some of them", bytes,
        address);
  Reservation reservation;
  reservation.data_ = static_cast<std::byte*>(pointer_to(address));
  reservation.size_ = bytes;
  return reservation;
}

Status Reservation::commit(std::size_t offset, std::size_t bytes) const {
  return protect(data_ + offset, bytes, Access::read_write);
}

// No call may span two reservations.
Status protect(std::byte* pages, std::size_t bytes, Access access) {
  constexpr DWORD kProtection[] = {PAGE_NOACCESS, PAGE_READONLY, PAGE_READWRITE};
  const DWORD protection = kProtection[static_cast<int>(access)];
  const auto change = [&](void* start, std::size_t run, const MEMORY_BASIC_INFORMATION& region) {
    DWORD before = 0;
    return region.State == MEM_COMMIT ? VirtualProtect(start, run, protection, &before) != 0
                                      : VirtualAlloc(start, run, MEM_COMMIT, protection) != nullptr;
  };
  if (NotedRanges::get().reserve(address_of(pages), bytes) && for_each_region(pages, bytes, change))
    return {};
  return out_of_memory(bytes);
}

void discard(std::byte* pages, std::size_t bytes) {
  for_each_region(pages, bytes, [](void* start, std::size_t run, const auto& region) {
    if (region.State == MEM_COMMIT && VirtualFree(start, run, MEM_DECOMMIT))
      VirtualAlloc(start, run, MEM_COMMIT, region.Protect);
    return true;
  });
}

Status unmap(std::byte* pages, std::size_t bytes) {
  const auto drop = [](void* start, std::size_t run, const MEMORY_BASIC_INFORMATION& region) {
    return region.State != MEM_COMMIT || VirtualFree(start, run, MEM_DECOMMIT) != 0;
  };
  return for_each_region(pages, bytes, drop) ? Status() : failed("VirtualFree");
}

// Large pages need a privilege, and cannot be asked for afterwards.
void prefer_huge_pages(std::byte* /*pages*/, std::size_t /*bytes*/) {}

bool is_mapped(const void* data, std::size_t bytes) {
  return for_each_region(data, bytes, [](void*, std::size_t, const auto& region) {
    return region.State == MEM_COMMIT;
  });
}

// Asking first keeps guard pages intact and debuggers quiet. The handler is for a thread that frees
// the memory meanwhile.
bool peek(std::span<std::byte> to, const std::byte* from) {
  [[maybe_unused]] static const void* const kHandler =
      AddVectoredExceptionHandler(1, end_faulting_copy);
  const auto is_readable = [](void*, std::size_t, const MEMORY_BASIC_INFORMATION& region) {
    return region.State == MEM_COMMIT && (region.Protect & (PAGE_NOACCESS | PAGE_GUARD)) == 0;
  };
  return for_each_region(from, to.size(), is_readable) &&
         copy_until_fault(to.data(), from, to.size()) == 0;
}

bool copy_if_readable(void* to, const void* from, std::size_t bytes) {
  return peek({static_cast<std::byte*>(to), bytes}, static_cast<const std::byte*>(from));
}

}  // namespace heddle::os
