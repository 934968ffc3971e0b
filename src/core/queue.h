// Work, and the ordered queues that hold it. Scheduler runs them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "base/os/threads.h"
#include "base/result.h"
#include "exec/workers.h"

namespace heddle::core {

// One operation of a stream. It does not change, so a graph can run it many times.
class Work {
 public:
  virtual ~Work() = default;
  // An error fails the queue's whole group for good.
  virtual Status run(exec::Workers& workers) const = 0;
  // Called in place of run() once the group has failed.
  virtual void skip(Errc /*failure*/) const {}
  // Whether it never waits, and takes less time than handing it to another thread.
  virtual bool brief() const { return false; }
};
using WorkPtr = std::shared_ptr<const Work>;

class Queue;

// All the work that comes before something, in the monitor's own form. Null without a monitor.
using History = std::shared_ptr<const void>;

// The moment when a queue has finished its first `position` entries. An empty one is in the past.
struct Point {
  std::shared_ptr<Queue> queue;
  std::uint64_t position = 0;
  History history;

  bool reached() const;
};

// The queues of one context.
class QueueGroup {
 public:
  // The first error of any of its work, without a message: that was printed when it happened.
  Status health() const {
    const Errc code = failure_.load(std::memory_order_acquire);
    if (code == Errc{}) return {};
    return Error{code, {}};
  }
  // Lets later work run again, which no call of the API does. Gives the error that there was.
  Errc recover() { return failure_.exchange(Errc{}); }

  mutable std::shared_ptr<void> monitored;  // what the monitor keeps for it

 private:
  friend class Scheduler;
  std::atomic<Errc> failure_{};
  std::vector<std::shared_ptr<Queue>> busy_;
  Point gate_;         // new work waits for this
  Point legacy_tail_;  // empty while the legacy queue is idle
};

// Everything that changes in a queue is guarded by the scheduler's lock.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  // Work in a group's legacy queue is ordered with that in its blocking queues, both ways.
  enum class Order : std::uint8_t { legacy, blocking, independent };

  // A lower `priority` runs first.
  Queue(std::shared_ptr<QueueGroup> group, Order order, int priority)
      : group_(std::move(group)), order_(order), priority_(priority) {}

  const QueueGroup& group() const { return *group_; }
  Order order() const { return order_; }
  int priority() const { return priority_; }
  std::uint64_t completed() const { return completed_.load(std::memory_order_acquire); }

  std::shared_ptr<void> monitored;  // what the monitor keeps for it

 private:
  friend class Scheduler;
  enum class State : std::uint8_t { idle, ready, running, blocked };

  struct Entry {
    WorkPtr work;  // null if the entry is a wait
    Point after;
  };
  struct Sleeper {
    std::uint64_t position;
    os::WaitWord* woken;
  };

  const std::shared_ptr<QueueGroup> group_;
  const Order order_;
  std::atomic<int> priority_;
  State state_ = State::idle;
  std::deque<Entry> entries_;
  std::uint64_t submitted_ = 0;
  std::atomic<std::uint64_t> completed_{0};
  std::uint64_t ticket_ = 0;       // when it last became ready
  std::uint64_t legacy_seen_ = 0;  // the last position in the legacy queue that it waited for
  std::uint64_t seen_by_legacy_ = 0;
  std::size_t busy_index_ = 0;
  std::vector<Queue*> dependents_;  // those blocked on this one
  std::vector<Sleeper> sleepers_;
};

inline bool Point::reached() const { return !queue || queue->completed() >= position; }

}  // namespace heddle::core
