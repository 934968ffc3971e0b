#include "core/context.h"

#include <algorithm>
#include <cstdlib>

#include "abi/limits.h"
#include "base/os/environment.h"
#include "base/os/threads.h"
#include "core/device_view.h"
#include "core/monitor.h"
#include "core/stream.h"
#include "core/work.h"
#include "program/instance.h"

namespace heddle::core {
namespace {

struct AllContexts {
  std::mutex mutex;
  std::set<Context*> contexts;
};

constinit thread_local ThreadState* this_thread = nullptr;

void end_thread(void* opaque) {
  // In a forked child, a lock that this would take may have been held by a thread that is not
  // there.
  if (!Platform::check()) return;
  const std::unique_ptr<ThreadState> state(static_cast<ThreadState*>(opaque));
  for (const auto& stream : state->default_streams) stream->retired();
  this_thread = nullptr;
}

Error context_is_gone() {
  return {Errc::context_is_destroyed,
          "the context was destroyed or reset; create or retain one, and make it current"};
}

}  // namespace

ThreadState& ThreadState::get() {
  if (this_thread == nullptr) {
    static const os::ThreadExitHook hook(end_thread);
    this_thread = new ThreadState;
    hook.arm(this_thread);
  }
  return *this_thread;
}

Result<Context*> current_context() {
  auto& contexts = ThreadState::get().contexts;
  if (contexts.empty())
    return Error{Errc::invalid_context,
                 "this thread has no current context; call cuCtxSetCurrent or cuCtxCreate"};
  if (contexts.back()->destroyed()) {
    auto successor = lookup<Context>(contexts.back()->handle());
    if (!successor || successor->destroyed()) return context_is_gone();
    contexts.back() = std::move(successor);
  }
  return contexts.back().get();
}

Result<std::shared_ptr<Context>> find_context(Handle handle) {
  HEDDLE_TRY(auto context, find<Context>(handle));
  if (context->destroyed()) return context_is_gone();
  return context;
}

Status await(const Point& point) {
  if (!point.reached() && ThreadState::get().in_callback)
    return Error{Errc::not_permitted, "a stream callback must not wait for the device"};
  scheduler().wait(point);
  note_reached(point);
  return {};
}

std::vector<Point> all_tails() {
  auto& all = immortal<AllContexts>();
  const std::scoped_lock lock(all.mutex);
  std::vector<Point> tails;
  for (const Context* context : all.contexts)
    std::ranges::move(scheduler().tails(*context->queues()), std::back_inserter(tails));
  return tails;
}

Status drain_all() {
  for (const Point& point : all_tails()) HEDDLE_CHECK(await(point));
  flush_all_output();
  return {};
}

Errc recover_all() {
  auto& all = immortal<AllContexts>();
  const std::scoped_lock lock(all.mutex);
  Errc found{};
  for (const Context* context : all.contexts)
    if (!context->destroyed() && !context->health()) found = context->queues()->recover();
  return found;
}

void flush_all_output() {
  if (!Platform::check()) return;    // a forked child must not repeat its parent's output
  if (os::is_last_thread()) return;  // the locks may be held for good
  auto& all = immortal<AllContexts>();
  const std::scoped_lock lock(all.mutex);
  for (Context* context : all.contexts) context->flush_output();
}

Context::Context(Device& device, unsigned initial_flags, bool primary)
    : flags(initial_flags), device_(device), primary_(primary) {
  legacy_ = std::make_unique<Stream>(*this, Queue::Order::legacy, 0);
  auto& all = immortal<AllContexts>();
  const std::scoped_lock lock(all.mutex);
  all.contexts.insert(this);
}

Context::~Context() {
  auto& all = immortal<AllContexts>();
  const std::scoped_lock lock(all.mutex);
  all.contexts.erase(this);
}

std::shared_ptr<Stream> Context::legacy_stream() { return {shared_from_this(), legacy_.get()}; }

std::shared_ptr<Stream> Context::per_thread_stream() {
  auto& streams = ThreadState::get().default_streams;
  for (const auto& stream : streams)
    if (&stream->context() == this) return stream;
  std::erase_if(streams, [](const auto& stream) {
    if (stream->context().destroyed()) stream->retired();
    return stream->context().destroyed();
  });
  return streams.emplace_back(std::make_shared<Stream>(*this, Queue::Order::blocking, 0));
}

Status Context::drain() {
  for (const Point& point : scheduler().tails(*queues_)) HEDDLE_CHECK(await(point));
  flush_output();
  return {};
}

void Context::keep_until_drained(std::shared_ptr<const void> object) {
  const WorkPtr holder = make_holder(std::move(object));
  for (const Point& point : scheduler().tails(*queues_))
    if (point.queue) scheduler().follow(*point.queue, holder);
}

void Context::destroy() {
  if (ending_.exchange(true)) return;
  static_cast<void>(drain());  // from a callback it cannot wait; the work keeps what it needs

  std::unique_lock lock(mutex_);
  const std::map<const void*, Stored> stored = stored_;
  lock.unlock();
  for (const auto& [key, entry] : stored)
    if (entry.destroy) entry.destroy();

  destroyed_.store(true, std::memory_order_release);
  HandleTable::retire_all(id_);
  addresses().remove_all(id_);
  Platform::get().device_heap.trim();
  Platform::get().host_heap.trim();
}

Status Context::adopt(const AllocationPtr& allocation) const {
  allocation->context = id_;
  allocation->context_handle = handle();
  if (addresses().add(allocation)) return {};
  return fail(Errc::host_memory_already_registered,
              "the {} bytes at {} overlap memory that CUDA has allocated or registered",
              allocation->bytes, static_cast<void*>(allocation->data));
}

Status Context::set_limit(Limit which, std::size_t value) {
  const std::size_t most = which == Limit::stack_bytes      ? abi::kMaxLocalBytes
                           : which == Limit::l2_fetch_bytes ? 128
                           : which == Limit::sync_depth     ? 24
                                                            : device_.identity().memory_bytes;
  if (value > most)
    return fail(Errc::invalid_value, "{} is above the most that this limit takes, {}", value, most);
  if (which == Limit::stack_bytes) value = round_up(value, 16);
  const std::scoped_lock lock(mutex_);
  const bool changed = limits_[static_cast<std::size_t>(which)].exchange(value) != value;
  if (changed && (which == Limit::heap_bytes || which == Limit::printf_bytes)) {
    has_old_services_ = !all_services_.empty();
    services_ = nullptr;
  }
  return {};
}

exec::Services& Context::services() {
  if (exec::Services* ready = services_.load(std::memory_order_acquire)) return *ready;
  const std::scoped_lock lock(mutex_);
  if (services_ == nullptr) {
    [[maybe_unused]] static const bool kRegistered = (os::at_exit(flush_all_output), true);
    all_services_.push_back(program::make_services(
        {limit(Limit::heap_bytes), limit(Limit::printf_bytes), view_of(*this)}));
    services_ = all_services_.back().get();
  }
  return *services_;
}

void Context::flush_output() {
  if (has_old_services_) {
    const std::scoped_lock lock(mutex_);
    for (const auto& services : all_services_) program::flush_output(*services);
  } else if (exec::Services* services = services_.load(std::memory_order_acquire)) {
    program::flush_output(*services);
  }
}

Status Context::after_waiting() {
  flush_output();
  return health();
}

Status Context::enable_peer(const Context& peer) {
  if (&peer.device() == &device_)
    return fail(Errc::invalid_device, "both contexts are on device {}", device_.ordinal());
  const std::scoped_lock lock(mutex_);
  if (!peers_.insert(peer.id()).second) return Error{Errc::peer_access_already_enabled, {}};
  return {};
}

Status Context::disable_peer(const Context& peer) {
  const std::scoped_lock lock(mutex_);
  if (peers_.erase(peer.id()) == 0) return Error{Errc::peer_access_not_enabled, {}};
  return {};
}

void Context::store(const void* key, Stored stored) {
  const std::scoped_lock lock(mutex_);
  stored_[key] = std::move(stored);
}

void Context::erase_stored(const void* key) {
  const std::scoped_lock lock(mutex_);
  stored_.erase(key);
}

Result<void*> Context::stored(const void* key) {
  const std::scoped_lock lock(mutex_);
  const auto found = stored_.find(key);
  if (found == stored_.end()) return Error{Errc::invalid_handle, {}};
  return found->second.value;
}

}  // namespace heddle::core
