// Contexts, and what each host thread has made current.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "core/device.h"
#include "core/handle.h"
#include "core/queue.h"

namespace heddle::exec {
class Services;
}

namespace heddle::core {

class Stream;

// Each value equals the CUlimit of the same meaning.
enum class Limit : std::uint8_t {
  stack_bytes,
  printf_bytes,
  heap_bytes,
  sync_depth,
  pending_launches,
  l2_fetch_bytes,
  persisting_l2_bytes,
  count,
};

class Context final : public Object, public std::enable_shared_from_this<Context> {
 public:
  static constexpr Kind kKind{"context", Errc::invalid_context};

  Context(Device& device, unsigned flags, bool primary);
  ~Context() override;

  Device& device() const { return device_; }
  ContextId id() const { return id_; }
  bool primary() const { return primary_; }
  bool destroyed() const { return destroyed_.load(std::memory_order_acquire); }
  const std::shared_ptr<QueueGroup>& queues() const { return queues_; }
  // The error of the first kernel that failed.
  Status health() const { return queues_->health(); }

  std::shared_ptr<Stream> legacy_stream();
  std::shared_ptr<Stream> per_thread_stream();

  // Waits for all work submitted so far.
  Status drain();
  // Keeps `object` alive until that work is done, without waiting.
  void keep_until_drained(std::shared_ptr<const void> object);
  // Ends its work, its objects and its memory.
  void destroy();

  // Enters an allocation in the address map, to be freed with this context.
  Status adopt(const AllocationPtr& allocation) const;

  std::size_t limit(Limit which) const { return limits_[static_cast<std::size_t>(which)]; }
  Status set_limit(Limit which, std::size_t value);
  exec::Services& services();
  // Writes out what its kernels have printed, as CUDA does wherever the host waits for the device.
  void flush_output();
  // The same, and then health().
  Status after_waiting();

  Status enable_peer(const Context& peer);
  Status disable_peer(const Context& peer);

  // Values that NVIDIA's runtime stores with a context. `destroy` is called when the context ends.
  struct Stored {
    void* value;
    std::function<void()> destroy;
  };
  void store(const void* key, Stored stored);
  void erase_stored(const void* key);
  Result<void*> stored(const void* key);

  // Hints that change nothing on a CPU, kept so that they read back.
  std::atomic<unsigned> flags;
  std::atomic<int> cache_config{0};

  std::atomic<unsigned> attachments{1};
  std::atomic<unsigned> capturing_streams{0};

 private:
  Device& device_;
  const ContextId id_ = unique_id();
  const bool primary_;
  std::atomic<bool> ending_{false}, destroyed_{false};
  const std::shared_ptr<QueueGroup> queues_ = std::make_shared<QueueGroup>();
  std::unique_ptr<Stream> legacy_;
  std::array<std::atomic<std::size_t>, static_cast<std::size_t>(Limit::count)> limits_{
      1024, std::size_t{8} << 20, std::size_t{8} << 20, 2, 2048, 64, 0};

  std::mutex mutex_;
  std::atomic<exec::Services*> services_{nullptr};
  std::atomic<bool> has_old_services_{false};
  std::vector<std::shared_ptr<exec::Services>> all_services_;  // pending kernels may use old ones
  std::set<ContextId> peers_;
  std::map<const void*, Stored> stored_;
};

// The same as find<Context>, but a primary context that has been reset is an error too.
Result<std::shared_ptr<Context>> find_context(Handle handle);

// Each value equals the CUstreamCaptureMode of the same name.
enum class CaptureMode : std::uint8_t { global, this_thread, relaxed };

struct ThreadState {
  std::vector<std::shared_ptr<Context>> contexts;  // the last is current
  std::vector<std::shared_ptr<Stream>> default_streams;
  const std::uint64_t id = unique_id();
  CaptureMode capture_mode = CaptureMode::global;
  bool in_callback = false;

  static ThreadState& get();
};

// Valid until this thread changes its current context.
Result<Context*> current_context();

// The ends of the work that every context has submitted so far.
std::vector<Point> all_tails();
// Waits for that work.
Status drain_all();
// For test runners: ends the failure of every context, and gives the error of one, or none.
Errc recover_all();

void flush_all_output();

// Scheduler::wait, but an error inside a stream callback, where it might never return.
Status await(const Point& point);

}  // namespace heddle::core
