#include "check/checker.h"

#include "base/log.h"
#include "base/os/threads.h"
#include "check/frees.h"
#include "check/launch.h"
#include "check/streams.h"
#include "check/transfers.h"
#include "program/observer.h"

namespace heddle::check {
namespace {

using findings::Finding;
using findings::Kind;
using Use = Extent::Use;

struct Treatment {
  const char* what;
  Use use;
  bool starts_unwritten = false;  // and only the device writes to it
};
// By core::Allocation::Kind.
constexpr Treatment kTreatments[] = {{"device allocation", Use::allocation, true},
                                     {"managed allocation", Use::allocation},
                                     {"pinned allocation", Use::allocation},
                                     {"registered host range", Use::mapping},
                                     {"pool allocation", Use::allocation, true},
                                     {"graph allocation", Use::apart, true},
                                     {"global variable", Use::variable},
                                     {"virtual memory mapping", Use::mapping},
                                     {"mapping from another process", Use::mapping},
                                     {"mapping of external memory", Use::mapping},
                                     {"graphics buffer", Use::mapping}};
static_assert(std::size(kTreatments) ==
              static_cast<std::size_t>(core::Allocation::Kind::graphics) + 1);

class Checker final : public Streams, public program::Observer {
 public:
  using Streams::Streams;

  void added(const core::Allocation& allocation) override {
    const Treatment& treatment = kTreatments[static_cast<std::size_t>(allocation.kind)];
    const Stack stack = treatment.use != Use::variable ? current_stack() : nullptr;
    state_.objects.add(
        {treatment.what, treatment.use, address_of(allocation.data), allocation.bytes, stack},
        state_.options.init && treatment.starts_unwritten && !allocation.host_visible(),
        state_.options.races);
  }

  void removed(const core::Allocation& allocation, Removal how) override {
    const ObjectPtr object = state_.objects.at(address_of(allocation.data));
    // A graph's memory leaves the map before the launch that frees it has been submitted.
    if (!object || object->use == Use::apart) return;
    if (how == Removal::with_context) note_leak(object);
    if (how == Removal::freed) retract_leak(*object);
    if (object->freed_from != Object::kLive) return;
    if (allocation.kind == core::Allocation::Kind::registered)
      return state_.objects.forget(*object);
    state_.objects.bury(*object, next_submission(),
                        object->use != Use::variable ? current_stack() : nullptr);
  }

  core::WorkPtr frees_in_order(const core::Allocation& allocation) override {
    const ObjectPtr object = state_.objects.at(address_of(allocation.data));
    if (!object || object->freed_from != Object::kLive) return nullptr;
    object->freed = current_stack();
    object->freed_from = next_submission() + 1;
    return core::make_step([this, object, data = allocation.data] {
      check_transfer(state_, *Streams::begin({.noun = "free"}), {data}, nullptr, {object->bytes});
      state_.objects.bury(*object, 0, object->freed);
      return Status();
    });
  }

  void exposed(const void* data, std::size_t bytes) override {
    const ObjectPtr object = state_.objects.at(address_of(data));
    if (object && object->written) object->written->add(address_of(data) - object->start, bytes);
  }

  void refused_free(const void* address) override {
    refused(
        describe_bad_free(state_.objects.at(address_of(address)).get(), address_of(address), false),
        "free");
  }

  void refused_copy(const void* address, std::string_view why) override {
    Finding finding{Kind::bad_copy, std::string(why)};
    if (const ObjectPtr object = state_.objects.near(address_of(address))) {
      finding.memory = object->describe();
      if (object->holds(address_of(address)) && object->freed_from != Object::kLive)
        finding = {Kind::use_after_free,
                   fmt::format("the {} was freed before this call", object->what),
                   {},
                   finding.memory};
    }
    refused(std::move(finding), "copy or fill");
  }

  void moves(const core::Region& to, const core::Region* from,
             const core::Extent& extent) override {
    check_transfer(state_, *Streams::begin({.noun = from != nullptr ? "copy" : "fill"}), to, from,
                   extent);
    state_.journal.flush_counts();
  }

  void moves(const exec::Deferred& work) override {
    const auto region = [](const exec::Deferred::Place& place) {
      return core::Region{place.data, place.row_bytes, place.slice_bytes};
    };
    const core::Region from = region(work.source);
    moves(region(work.destination), work.kind == exec::Deferred::Kind::copy ? &from : nullptr,
          {work.bytes, work.rows, work.slices});
  }

  abi::Probes probes_for(const ptx::Kernel& kernel) override {
    const findings::Options& options = state_.options;
    const std::scoped_lock lock(mutex_);
    const auto [left, fresh] =
        launches_left_.try_emplace(kernel.name, options.launch_count.value_or(1));
    if (fresh && !options.selects(demangle(kernel.name))) left->second = 0;
    const bool is_checked = left->second != 0;
    if (is_checked && options.launch_count) --left->second;
    state_.journal.note_launch(is_checked);
    return is_checked ? check::probes_for(options) : kUncheckedProbes;
  }

  std::unique_ptr<exec::GridObserver> begin(
      const std::shared_ptr<const ptx::Program>& program, const ptx::Kernel& kernel,
      const std::shared_ptr<const passes::InlinedLines>& lines,
      const exec::GridSpec& spec) override {
    std::unique_lock lock(mutex_);
    KernelFacts& facts =
        kernels_.try_emplace({&kernel, lines.get()}, program, kernel, lines).first->second;
    for (const ptx::Placed& variable : facts.placement.statics) {
      const Extent extent{"static variable", Use::variable, address_of(spec.data) + variable.offset,
                          variable.bytes,    nullptr,       variable.name};
      const ObjectPtr known = state_.objects.at(extent.start);
      if (!known || known->name != extent.name)
        state_.objects.add(extent, false, state_.options.races);
    }
    lock.unlock();
    if (spec.probes == kUncheckedProbes) state_.objects.lose_track();
    return watch_launch(state_,
                        Streams::begin({.kernel = &facts, .grid = spec.grid, .block = spec.block}),
                        spec, kernel.parameter_bytes);
  }

  void turn_page() { state_.journal.turn_page(); }

  void finish() {
    // Programs often end without waiting for their last kernel, but that may also run for ever.
    constexpr unsigned kMilliseconds = 5000;
    for (unsigned waited = 0; waited < kMilliseconds && !is_idle(); ++waited)
      os::sleep(std::chrono::milliseconds(1));
    if (!is_idle())
      log::write(
          "check: work that was still running is not checked; wait for the device before exit");
    for (const ObjectPtr& object : state_.objects.live()) note_leak(object, true);
    state_.journal.flush();
  }

 private:
  void refused(Finding finding, const char* what) {
    if (!state_.options.memory) return;
    const Stack stack = current_stack();
    finding.actions = {{.what = what, .host = host_stack(stack)}};
    state_.journal.note({finding.kind, {digest(stack)}}, [&] { return finding; });
    state_.journal.flush_counts();
  }

  // Once a kernel has failed, the program can no longer free anything.
  void note_leak(const ObjectPtr& object, bool may_yet_be_freed = false) {
    if (!state_.options.leaks || has_failed() || !should_be_freed(*object)) return;
    Journal::Counter& counter = report_leak(state_, *object);
    const std::scoped_lock lock(mutex_);
    if (may_yet_be_freed) leaks_at_exit_[object->start] = &counter;
  }

  // Other libraries' destructors may run after ours.
  void retract_leak(const Object& object) {
    const std::scoped_lock lock(mutex_);
    if (const auto leak = leaks_at_exit_.extract(object.start)) {
      --*leak.mapped();
      state_.journal.flush();
    }
  }

  std::mutex mutex_;
  std::map<std::string, unsigned, std::less<>> launches_left_;  // to check, by the kernel's name
  std::map<std::pair<const ptx::Kernel*, const passes::InlinedLines*>, KernelFacts> kernels_;
  std::map<std::uint64_t, Journal::Counter*> leaks_at_exit_;
};

// Never destroyed. Null in a forked child, which must not report what its parent holds.
Checker* checker = nullptr;

// This comes after the program's exit handlers, and the destructors of its static objects.
[[gnu::destructor]] void finish() {
  if (checker != nullptr) checker->finish();
}

Status start_once() {
  if (settings::text(findings::kChecks).empty()) return {};
  auto state = std::make_unique<State>();
  HEDDLE_TRY(state->options, findings::Options::read());
  HEDDLE_CHECK(state->journal.open(settings::text(findings::kFolder)));
  if (program::observer != nullptr)
    return Error{Errc::not_supported,
                 "a program cannot be checked while its counters are profiled; do one at a time"};
  checker = new Checker(*state.release());
  core::the_monitor = checker;
  program::observer = checker;
  os::after_fork([] { checker = nullptr; });
  return {};
}

}  // namespace

Status start() {
  static const auto* const once = new Status(start_once());
  return *once;
}

void turn_page() {
  if (checker != nullptr) checker->turn_page();
}

}  // namespace heddle::check
