#include "trace/replay.h"

#include <algorithm>
#include <functional>
#include <semaphore>

#include "base/long_size.h"
#include "base/os/process.h"
#include "base/os/threads.h"
#include "base/settings.h"
#include "trace/player.h"

namespace heddle::trace {
namespace {

constexpr std::size_t kMaxThreads = 8192;

// A thread has its own contexts, default stream and captures, so each recorded one is played by
// one.
class Understudy {
 public:
  Status start() {
    return os::start_thread(
        "heddle replay", [](void* self) { static_cast<Understudy*>(self)->serve(); }, this);
  }

  Status run(const std::function<Status()>& job) {
    job_ = &job;
    begun_.release();
    ended_.acquire();
    return result_;
  }

  static Status guarded(const std::function<Status()>& job) {
    try {
      return job();
    } catch (const std::exception& error) {
      return Error{Errc::unknown, error.what()};
    }
  }

 private:
  [[noreturn]] void serve() {
    for (;; ended_.release()) {
      begun_.acquire();
      result_ = guarded(*job_);
    }
  }

  std::binary_semaphore begun_{0}, ended_{0};
  const std::function<Status()>* job_ = nullptr;
  Status result_;
};

struct Survey {
  DevicesEvent devices;
  bool is_cooperative = false;
  std::uint64_t launches = 0;
};

Status note_needs(Reader& reader, const CallEvent& event, marshal::Arguments& arguments,
                  Addresses& addresses) {
  const marshal::Call& call = *marshal::find_call(event.key);
  if (event.result != 0 || call.is_question() || call.does == marshal::Does::launch) return {};
  HEDDLE_CHECK(reader.decode(event, arguments, nullptr));
  if (event.bytes != 0) {
    if (!marshal::Box{event.address, event.bytes}.is_sound())
      return reader.damaged("an allocation leaves the address space");
    addresses.need(event.address, event.bytes, arguments.named("name") == nullptr);
  }
  for (const marshal::Span& span : marshal::spans_of(arguments, nullptr))
    if (span.side != marshal::Shape::device)
      addresses.need(span.box.address, span.box.extent(), false);
  return {};
}

Result<bool> asks_for_cooperation(Reader& reader, const CallEvent& event,
                                  marshal::Arguments& arguments) {
  using enum api::CallId;
  const auto id = static_cast<api::CallId>(event.key);
  if (id != LaunchKernelEx && id != GraphKernelNodeSetAttribute)
    return id == LaunchCooperativeKernel;
  HEDDLE_CHECK(reader.decode(event, arguments, nullptr));
  if (id == GraphKernelNodeSetAttribute)
    return arguments.as<api::GraphKernelNodeSetAttribute>().attribute ==
           CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  const CUlaunchConfig* config = arguments.as<api::LaunchKernelEx>().config;
  if (config == nullptr || config->attrs == nullptr) return false;
  return std::ranges::any_of(std::span(config->attrs, config->numAttrs), [](const auto& each) {
    return each.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && each.value.cooperative != 0;
  });
}

// Reads the whole trace, so damage is found before any of its code runs.
Result<Survey> survey(const std::string& folder, Addresses& addresses) {
  HEDDLE_TRY(const auto reader, Reader::open(folder));
  if (reader->start().pointer_bytes != sizeof(void*))
    return fail(Errc::not_supported,
                "{} is of a 32-bit program, which cannot be replayed; `heddle show` reads it",
                folder);
  if (!reader->start().call_filter.empty())
    return fail(Errc::invalid_value, "{} lacks the calls that --call left out; record it without",
                folder);
  Survey found;
  marshal::Arguments arguments;
  for (;;) {
    HEDDLE_TRY(const Event* next, reader->next());
    if (next == nullptr) return Survey{reader->devices(), found.is_cooperative, reader->launches()};
    const auto* event = std::get_if<CallEvent>(next);
    if (event == nullptr || event->key >= api::kCallSlots) continue;
    if (!found.is_cooperative) {
      HEDDLE_TRY(found.is_cooperative, asks_for_cooperation(*reader, *event, arguments));
    }
    HEDDLE_CHECK(note_needs(*reader, *event, arguments, addresses));
  }
}

// As near to the recorded devices as Heddle comes, unless the user has chosen.
void imitate(const Survey& found) {
  const auto suggest = [](const settings::Setting& setting, const std::string& value) {
    if (std::getenv(setting.variable) == nullptr) os::set_environment(setting.variable, value);
  };
  const DevicesEvent& devices = found.devices;
  if (devices.count == 0) return;
  suggest(settings::kDevices, std::to_string(std::min(devices.count, settings::kDevices.max)));
  os::unset_environment("CUDA_VISIBLE_DEVICES");
  const std::string_view known = settings::kArch.choices;
  std::string_view arch = known.substr(0, 3);
  for (std::size_t at = 0; at < known.size(); at += 4)
    if (((known[at] - '0') * 10U) + (known[at + 2] - '0') <= devices.arch)
      arch = known.substr(at, 3);
  suggest(settings::kArch, std::string(arch));
  // All blocks of a cooperative grid must run at once.
  if (found.is_cooperative && devices.processors != 0)
    suggest(settings::kThreads,
            std::to_string(std::min(devices.processors, settings::kThreads.max)));
}

}  // namespace

Result<Verdict> replay(const std::string& folder, const ReplayRequest& request) {
  // These are never destroyed: kernels and understudies may outlast this call.
  auto& addresses = *new Addresses;
  HEDDLE_TRY(const Survey found, survey(folder, addresses));
  if (request.launch > found.launches)
    return fail(Errc::invalid_value, "there is no launch {}; {} has {}", request.launch, folder,
                found.launches);
  HEDDLE_CHECK(addresses.reserve());
  imitate(found);
  HEDDLE_TRY(const std::string path, marshal::find_driver(""));
  HEDDLE_TRY(marshal::Driver opened, marshal::Driver::open(path));
  if (opened.extras() == nullptr)
    return fail(Errc::not_initialized, "{} is of another version; install Heddle again", path);
  HEDDLE_TRY(auto owned, Reader::open(folder));
  Reader& reader = *owned.release();
  os::set_environment(kLongBytesVariable, std::to_string(reader.start().long_bytes));
  auto& player = *new Player(reader, *new marshal::Driver(std::move(opened)), addresses, request);
  auto& understudies = *new std::map<std::uint32_t, Understudy>;

  while (!player.has_difference() && (request.launch == 0 || reader.launches() < request.launch)) {
    HEDDLE_TRY(const Event* next, reader.next());
    if (next == nullptr) break;
    const auto* event = std::get_if<CallEvent>(next);
    if (event == nullptr) player.take_note(*next);
    if (event == nullptr || event->key >= api::kCallSlots) continue;
    if (request.progress)
      request.progress(reader.launches(), request.launch != 0 ? request.launch : found.launches);
    const std::function<Status()> job = [&] { return player.play(*event); };
    if (event->thread == 1) {
      HEDDLE_CHECK(Understudy::guarded(job));
      continue;
    }
    const auto [understudy, is_new] = understudies.try_emplace(event->thread);
    if (understudies.size() > kMaxThreads)
      return fail(Errc::not_supported, "a replay has at most {} threads", kMaxThreads);
    if (is_new) HEDDLE_CHECK(understudy->second.start());
    HEDDLE_CHECK(understudy->second.run(job));
  }
  Verdict verdict = player.verdict();
  if (const std::string why = reader.shortfall();
      verdict.kind != Verdict::Kind::differs && request.launch == 0 && !why.empty())
    verdict.text += fmt::format("Note: {}.\n", why);
  return verdict;
}

}  // namespace heddle::trace
