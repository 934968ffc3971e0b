#include "profile/record.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/os/held_child.h"
#include "base/os/host.h"
#include "base/os/library.h"
#include "base/os/process.h"
#include "base/os/profiling.h"
#include "base/os/temporary_folder.h"
#include "base/os/threads.h"
#include "profile/channel_reader.h"
#include "profile/collector.h"

namespace heddle::profile {
namespace {

namespace fs = std::filesystem;

// An event is handled once it is this old, when those before it have arrived from all processors.
constexpr std::uint64_t kSettlingTime = 10'000'000;
// A record that stays half written for this long is a dead process's. No round counts for more
// than its usual time, since the whole job may have been suspended.
constexpr std::chrono::nanoseconds kPatience = std::chrono::seconds(5);

void prepend(const char* variable, const std::string& item) {
  const char* list = std::getenv(variable);
  os::set_environment(variable, list != nullptr && *list != '\0' ? item + ':' + list : item);
}

Status preload_signal_sampler() {
  const std::string library = os::library_folder() + "/libheddle_sampler.so";
  if (!fs::exists(library))
    return fail(Errc::file_not_found, "{} is missing; build or install Heddle again", library);
  // LD_PRELOAD cannot hold a path with a blank, but the launcher puts the folder on the search
  // path.
  prepend("LD_PRELOAD",
          library.find(' ') == std::string::npos ? library : fs::path(library).filename().string());
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  return {};
}

// Waking costs the program time, so it is as rare as the room in the channel allows.
std::chrono::milliseconds time_between_rounds(const os::PerfRequest& request) {
  const std::uint64_t bytes_per_second = std::uint64_t{os::usable_cpus()} * request.frequency *
                                         (request.stack_bytes + sizeof(agent::SignalSample));
  return std::chrono::milliseconds(
      std::clamp<std::uint64_t>(1000 * agent::Channel::kBytes / 4 / bytes_per_second, 5, 100));
}

// Brings the events of all processors and processes into one order.
class Merger {
 public:
  Merger(const Method& method, os::PerfEvents* perf, agent::Channel& channel, Collector& collector)
      : method_(method), perf_(perf), reader_(channel), collector_(collector) {}

  void wait() const { perf_ != nullptr ? perf_->wait(round_) : os::sleep(round_); }

  void advance(bool is_last) {
    const std::uint64_t now = os::monotonic_time();
    if (perf_ != nullptr)
      perf_->drain([&](std::string_view record) {
        Result<Event> event = decode_perf_record(record, method_.request);
        pending_.push_back(event ? std::move(*event) : Event{.what = Lost{1}});
      });
    const std::size_t before = pending_.size();
    const bool is_whole = reader_.drain(pending_, is_last || stuck_for_ > kPatience);
    stuck_for_ += std::min<std::chrono::nanoseconds>(
        round_, std::chrono::nanoseconds(now - std::exchange(advanced_at_, now)));
    if (is_whole || pending_.size() != before) stuck_for_ = {};
    if (is_whole)
      settled_ = is_last ? ~std::uint64_t{0} : now - kSettlingTime;
    else if (pending_.size() != before)
      settled_ = std::max(settled_, pending_.back().time - kSettlingTime);

    std::vector<Event*> order;
    for (Event& event : pending_) order.push_back(&event);
    std::ranges::stable_sort(order, {}, &Event::time);
    later_.clear();
    for (Event* event : order)
      event->time <= settled_ ? collector_.add(*event) : later_.push_back(std::move(*event));
    pending_.swap(later_);
  }

  std::uint64_t skipped() const { return reader_.skipped(); }

 private:
  const Method& method_;
  os::PerfEvents* const perf_;
  ChannelReader reader_;
  Collector& collector_;
  const std::chrono::milliseconds round_ = time_between_rounds(method_.request);
  std::vector<Event> pending_, later_;
  std::uint64_t settled_ = 0, advanced_at_ = 0;
  std::chrono::nanoseconds stuck_for_{};
};

void describe_method(const Method& method, const agent::Channel& channel, Profile& profile) {
  profile.sampler = method.uses_perf ? "perf" : "signal";
  profile.unit = method.request.counts_cycles ? "cycles" : "nanoseconds";
  profile.frequency = method.request.frequency;
  std::vector<std::string>& notes = profile.notes;
  if (!method.warning.empty()) notes.push_back(method.warning);
  if (!method.uses_perf)
    notes.emplace_back(
        "Host code was sampled no faster than the system's tick. Shares are of CPU time, not of "
        "samples.");
  else if (!method.request.includes_os)
    notes.emplace_back(
        "Time inside the operating system is left out, as this user may not sample it.");
  if (method.counts)
    notes.emplace_back("Counting slowed the kernels; for their times, profile without --counters.");
  if (channel.lost_threads != 0)
    notes.push_back(fmt::format("{} threads got no timer and were not sampled; see ulimit -i.",
                                channel.lost_threads.load()));
}

}  // namespace

Result<Run> record(const Method& method, const std::function<int()>& start) {
  HEDDLE_TRY(const auto files, symbols::open_address_space());
  os::TemporaryFolder folder;
  HEDDLE_CHECK(folder.make());
  HEDDLE_TRY(const std::string path, os::make_shared_memory(sizeof(agent::Channel)));
  HEDDLE_TRY(void* const memory, os::map_shared(path, sizeof(agent::Channel)));
  agent::Channel& channel = *new (memory) agent::Channel;
  channel.period = 1'000'000'000 / method.request.frequency;
  channel.stack_bytes = method.request.stack_bytes;
  channel.wants_counts = method.counts;
  os::set_environment(agent::kChannelVariable, path);
  if (!method.uses_perf) HEDDLE_CHECK(preload_signal_sampler());

  HEDDLE_TRY(auto child, os::HeldChild::make(start));
  os::raise_file_limit();
  os::keep_freed_memory();
  std::unique_ptr<os::PerfEvents> perf;
  if (method.uses_perf) {
    auto opened = os::PerfEvents::open(method.request, child->id());
    if (!opened)
      return fail(opened.error().code, "{}; try --sampler signal", opened.error().message);
    perf = std::move(*opened);
  }
  Collector collector({folder.path(), os::monotonic_time(), method.user_registers,
                       method.request.interrupt_registers, method.uses_perf},
                      *files);
  Merger merger(method, perf.get(), channel, collector);
  Run run{child->release()};
  std::optional<os::Ending> ending;
  for (; !(ending = child->ending()); merger.advance(false)) merger.wait();
  const bool was_given_up = channel.is_closed.exchange(true);
  child.reset();
  const std::uint64_t end_time = os::monotonic_time();
  merger.advance(true);

  Profile& profile = run.profile = name_frames(collector.finish(end_time), *files);
  profile.status = ending->status;
  profile.signal = ending->signal;
  profile.lost =
      std::max(profile.lost, perf ? perf->lost() : 0) + channel.lost_samples + merger.skipped();
  describe_method(method, channel, profile);
  if (was_given_up)
    profile.notes.emplace_back(
        "The profiler stood still for so long that the program went on without it, so the later "
        "kernels are missing.");
  return run;
}

}  // namespace heddle::profile
