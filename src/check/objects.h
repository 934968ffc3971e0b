// The memory that kernels may touch, and that which they once might.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "check/clock.h"
#include "check/shadow.h"
#include "check/written.h"
#include "findings/finding.h"

namespace heddle::check {

inline std::uint64_t address_of(const void* pointer) {
  return std::bit_cast<std::uint64_t>(pointer);
}

using Stack = std::shared_ptr<const std::vector<std::uint64_t>>;  // the host's return addresses
findings::HostStack host_stack(const Stack& stack);
std::uint64_t digest(const Stack& stack);

// What threads have released at each word, for those that acquire there.
class Releases {
 public:
  bool empty() const { return is_empty_.load(std::memory_order_acquire); }
  // What was released there before tick `past` is known to all by now, and is dropped.
  void add(std::uint64_t word, const Clock& clock, std::uint64_t tick, std::uint64_t past);
  Clock at(std::uint64_t word) const;
  void clear();

 private:
  struct Entry {
    Clock clock;
    std::uint64_t tick = 0;
  };
  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, Entry> entries_;
  std::atomic<bool> is_empty_{true};
};

struct Extent {
  enum class Use : std::uint8_t {
    allocation,  // apart from all others, and the program should free it
    apart,       // the same, but something else frees it
    variable,    // may touch the next
    mapping,     // may go on in the next
    heap,        // a kernel made it, and may free it at any time
  };

  const char* what;
  Use use;
  std::uint64_t start, bytes;
  Stack made;
  std::string name;
  std::shared_ptr<const findings::Action> call;  // by which a kernel made it

  std::uint64_t end() const { return start + bytes; }
  bool holds(std::uint64_t address) const { return address - start < bytes; }
};

struct Object : Extent {
  static constexpr std::uint64_t kLive = ~std::uint64_t{0};

  explicit Object(const Extent& extent) : Extent(extent) {}
  findings::Memory describe() const;
  // Shadows count from here, which keeps alignment.
  std::uint64_t base() const { return start / 32 * 32; }
  bool is_freed_for(std::uint64_t submission) const { return submission >= freed_from; }

  std::optional<Written> written;  // counts from `start`; none if anything may have written
  std::optional<Shadow> shadow;
  Releases releases;
  std::uint64_t serial = 0;
  // Work that was submitted before this number may still use it. `freed` is set before this is.
  std::atomic<std::uint64_t> freed_from{kLive};
  Stack freed;
};
using ObjectPtr = std::shared_ptr<Object>;

// All members may be called from any thread.
class Objects {
 public:
  // It replaces any that it overlaps.
  ObjectPtr add(const Extent& extent, bool tracks_writes, bool tracks_races);
  // Leaves only a record of it, with no shadows.
  void bury(const Object& object, std::uint64_t freed_from, const Stack& freed);
  void forget(const Object& object);

  ObjectPtr at(std::uint64_t address) const;
  // The one that is closest, if it is near enough to be what was meant.
  ObjectPtr near(std::uint64_t address) const;
  std::vector<ObjectPtr> live() const;

  // Something that is not followed may write to all that exists now.
  void lose_track() { first_tracked_ = next_serial_.load(); }
  // Null if it must be taken for written.
  Written* written(Object& object) const {
    const bool is_tracked = object.written && object.serial >= first_tracked_;
    return is_tracked && !object.written->settle() ? &*object.written : nullptr;
  }

 private:
  mutable std::shared_mutex mutex_;
  std::map<std::uint64_t, ObjectPtr> by_start_;
  std::atomic<std::uint64_t> next_serial_{0}, first_tracked_{0};
};

// As "at offset 64 of a device allocation of 64 bytes, past its end", for an access of `bytes`.
std::string describe_position(std::uint64_t address, std::uint64_t bytes,
                              const findings::Memory& memory);

}  // namespace heddle::check
