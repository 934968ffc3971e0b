#include "core/work.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/os/threads.h"
#include "core/context.h"
#include "core/monitor.h"

namespace heddle::core {
namespace {

class Callback final : public Work {
 public:
  Callback(std::function<void(Errc)> callback, bool after_failure)
      : callback_(std::move(callback)), after_failure_(after_failure) {}

  Status run(exec::Workers& /*workers*/) const override {
    call(Errc{});
    return {};
  }
  void skip(Errc failure) const override {
    if (after_failure_) call(failure);
  }

 private:
  struct Inside {
    Inside() { ThreadState::get().in_callback = true; }
    ~Inside() { ThreadState::get().in_callback = false; }
  };

  void call(Errc failure) const {
    const Scheduler::Blocked blocked(scheduler());
    flush_all_output();
    const Inside inside;
    if (monitor() != nullptr) monitor()->contact(Monitor::Contact::calls);
    callback_(failure);
    if (monitor() != nullptr) monitor()->contact(Monitor::Contact::called);
  }

  const std::function<void(Errc)> callback_;
  const bool after_failure_;
};

class Step final : public Work {
 public:
  Step(std::function<Status()> step, bool blocks) : step_(std::move(step)), blocks_(blocks) {}

  Status run(exec::Workers& /*workers*/) const override {
    if (!blocks_) return step_();
    const Scheduler::Blocked blocked(scheduler());
    return step_();
  }
  bool brief() const override { return !blocks_; }

 private:
  const std::function<Status()> step_;
  const bool blocks_;
};

class Poll final : public Work {
 public:
  explicit Poll(std::function<Result<bool>()> done) : done_(std::move(done)) {}

  Status run(exec::Workers& workers) const override {
    const Scheduler::Blocked blocked(scheduler());
    Status status = poll_until(done_, [&] { return workers.health(); });
    if (monitor() != nullptr) monitor()->contact(Monitor::Contact::waited);
    return status;
  }

 private:
  const std::function<Result<bool>()> done_;
};

class Sequence final : public Work {
 public:
  explicit Sequence(std::vector<WorkPtr> steps) : steps_(std::move(steps)) {}

  Status run(exec::Workers& workers) const override {
    for (const WorkPtr& step : steps_) {
      HEDDLE_CHECK(workers.health());
      HEDDLE_CHECK(step->run(workers));
      // A later step may write a flag that someone polls, and Arm would let that show first.
      std::atomic_thread_fence(std::memory_order_release);
    }
    return {};
  }

 private:
  const std::vector<WorkPtr> steps_;
};

}  // namespace

WorkPtr make_callback(std::function<void(Errc)> callback, bool after_failure) {
  return std::make_shared<Callback>(std::move(callback), after_failure);
}

WorkPtr make_step(std::function<Status()> step) {
  return std::make_shared<Step>(std::move(step), false);
}

WorkPtr make_blocking(std::function<Status()> step) {
  return std::make_shared<Step>(std::move(step), true);
}

WorkPtr make_poll(std::function<Result<bool>()> done) {
  return std::make_shared<Poll>(std::move(done));
}

WorkPtr make_holder(std::shared_ptr<const void> object) {
  return make_step([object = std::move(object)] { return Status(); });
}

WorkPtr make_sequence(std::vector<WorkPtr> steps) {
  return std::make_shared<Sequence>(std::move(steps));
}

Status poll_until(const std::function<Result<bool>()>& done,
                  const std::function<Status()>& health) {
  constexpr unsigned kYields = 100;
  constexpr unsigned kLongestSleep = 500;
  for (unsigned turn = 0;; turn = std::min(turn + 1, kYields + kLongestSleep)) {
    HEDDLE_TRY(const bool finished, done());
    if (finished) return {};
    HEDDLE_CHECK(health());
    if (turn < kYields)
      os::yield();
    else
      os::sleep(std::chrono::microseconds(turn - kYields));
  }
}

}  // namespace heddle::core
