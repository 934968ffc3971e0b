#include "trace/recorder.h"

#include <algorithm>

#include "base/log.h"
#include "base/os/host.h"
#include "base/os/process.h"
#include "base/os/threads.h"
#include "base/source_frame.h"
#include "trace/filter.h"
#include "trace/settings.h"

namespace heddle::trace {
namespace {

using marshal::Arguments;
using marshal::Does;
using State = Outcome::State;

constexpr std::size_t kLogBytes = std::size_t{64} << 10;

template <class Clock>
std::uint64_t nanoseconds() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

bool is_on(const settings::Setting& setting) { return settings::text(setting) == "on"; }

// A bad value fails the first call to the driver.
unsigned value_of(const settings::Setting& setting) {
  const auto value = settings::number(setting);
  return value ? **value : 0;
}

// The recorder learns nothing from such a call.
bool is_harmless(const marshal::Call& call) {
  const auto gives_handle = [](const marshal::Field& field) {
    return field.direction != marshal::Direction::in &&
           (field.type->kind == marshal::Kind::handle || field.type->kind == marshal::Kind::record);
  };
  return call.does == Does::wait ||
         (call.is_question() && std::ranges::none_of(call.record->fields, gives_handle));
}

std::uint32_t code_of(const Status& status) {
  return status ? 0 : static_cast<std::uint32_t>(status.error().code);
}

}  // namespace

// One call under way. Frames are used again, so that a call allocates nothing.
struct Recorder::Frame {
  Arguments arguments;
  CallEvent event;
  std::string inputs, results, scratch, logs;
  std::uint64_t captured_in = 0;
  bool is_wanted = false;

  void encode_results(Writer& writer) {
    results.clear();
    arguments.encode_results(results, &writer);
    event.results = results;
  }
};

struct Recorder::Thread {
  const Recorder* recorder;
  unsigned number;
  std::vector<std::unique_ptr<Frame>> frames;
  std::size_t open = 0;
  bool is_in_driver = false;
};

Recorder::Recorder(const marshal::Driver& driver)
    : driver_(driver),
      start_{.process = static_cast<std::uint32_t>(os::process_id()),
             .command = os::command_line(),
             .driver = settings::text(api::kDriver),
             .clock = nanoseconds<std::chrono::steady_clock>(),
             .unix_time = nanoseconds<std::chrono::system_clock>(),
             .has_buffers = is_on(kBuffers),
             .call_filter = settings::text(kCalls),
             .kernel_filter = settings::text(kKernels)},
      awaits_work_(start_.has_buffers || is_on(kWait)),
      patience_(value_of(kPatience)),
      writer_(settings::text(api::kTrace), start_),
      kernels_(driver, start_.has_buffers),
      reach_(driver, kernels_, writer_, std::bind_front(&Recorder::add_call, this)),
      host_functions_(writer_) {
  for (const marshal::Call& call : marshal::all_calls())
    wanted_calls_.push_back(call.name != nullptr && matches(start_.call_filter, call.name));
}

std::uint64_t Recorder::now() const {
  return nanoseconds<std::chrono::steady_clock>() - start_.clock;
}

Recorder::Thread& Recorder::this_thread() {
  constinit thread_local Thread* own = nullptr;
  static const os::ThreadExitHook kHook([](void*) { delete std::exchange(own, nullptr); });
  // A forked child has a recorder of its own.
  if (own == nullptr || own->recorder != this) kHook.arm(own = new Thread{this, ++threads_});
  return *own;
}

Recorder::Frame& Recorder::push(Thread& thread, const marshal::Call& call, const void* record) {
  if (thread.open == thread.frames.size()) thread.frames.push_back(std::make_unique<Frame>());
  Frame& frame = *thread.frames[thread.open];
  const auto depth = std::count_if(thread.frames.data(), thread.frames.data() + thread.open,
                                   [](const auto& outer) { return outer->is_wanted; });
  frame.event = {call.key, thread.number, static_cast<std::uint32_t>(depth)};
  frame.arguments.capture(call, record, &kernels_);
  frame.is_wanted = wanted_calls_[call.key];
  frame.captured_in = 0;
  frame.inputs.clear();
  frame.logs.clear();
  frame.arguments.encode(frame.inputs, &writer_);
  ++thread.open;
  return frame;
}

void Recorder::write(Thread& thread, Frame& frame, const Status& status) {
  --thread.open;
  if (!frame.is_wanted) return;
  frame.event.result = code_of(status);
  if (!status) frame.event.message = status.error().message;
  frame.event.inputs = frame.inputs;
  writer_.write(frame.event, frame.scratch);
}

void Recorder::begin(unsigned key, const void* record) {
  push(this_thread(), *marshal::find_call(key), record).event.start = now();
}

void Recorder::end(std::uint32_t result) {
  Thread& thread = this_thread();
  if (thread.open == 0) return;  // it began before a fork
  Frame& frame = *thread.frames[thread.open - 1];
  frame.event.nanoseconds = now() - frame.event.start;
  if (result == 0 && frame.arguments.call().has_results) {
    frame.arguments.capture_results(true, false);
    frame.encode_results(writer_);
  }
  write(thread, frame, result == 0 ? Status() : Error{static_cast<Errc>(result), {}});
}

bool Recorder::is_wanted(const Arguments& arguments) {
  if (start_.kernel_filter.empty() || !arguments.call().is_launch()) return true;
  const auto kernel = kernels_.find(arguments.input(marshal::type::kCUfunction));
  return kernel && matches_kernel(start_.kernel_filter, kernel->name);
}

Status Recorder::record(api::CallId id, const void* record, const Serve& instead) {
  Thread& thread = this_thread();
  if (thread.is_in_driver || writer_.is_stopped())
    return instead ? instead(record) : driver_.serve(id, record);
  const marshal::Call& call = marshal::call_of(id);
  std::unique_lock lock(serial_, std::defer_lock);
  if (awaits_work_ && !is_harmless(call)) lock.lock();

  Frame& frame = push(thread, call, record);
  const bool has_stream = call.is_work() || call.does == Does::enqueue || call.does == Does::gate ||
                          id == api::CallId::MemAllocAsync ||
                          id == api::CallId::MemAllocFromPoolAsync;
  if (has_stream && captures_ > 0)
    frame.captured_in = marshal::capturing_graph(driver_, marshal::stream_of(frame.arguments));
  if (frame.captured_in != 0) {
    frame.event.outcome.state = State::captured;
  } else if (!is_wanted(frame.arguments)) {
    for (std::size_t i = 0; i < thread.open; ++i) thread.frames[i]->is_wanted = false;
  }

  std::optional<std::multiset<std::uint64_t>::iterator> freed;
  if (const auto fields = call.record->fields; !fields.empty() && fields[0].frees) {
    const std::scoped_lock guard(freeing_mutex_);
    freed = freeing_.insert(marshal::load(frame.arguments.record(), fields[0].type->bytes));
  }
  thread.is_in_driver = true;
  Status status = awaits_work_ && call.is_work() && frame.captured_in == 0
                      ? serve_work(frame, record, lock)
                      : serve(frame, record, instead);
  take_in(frame, status);
  thread.is_in_driver = false;
  if (status && call.does == Does::change)
    frame.arguments.for_each_result([&](const Arguments::Value& value) {
      if (value.type.kind != marshal::Kind::record) await_frees(value.get());
    });
  write(thread, frame, status);
  if (freed) {
    const std::scoped_lock guard(freeing_mutex_);
    freeing_.erase(*freed);
  }
  if (id == api::CallId::Init && status && !knows_devices_.exchange(true)) describe_devices();
  return status;
}

// The free has happened, so its thread is about to write it.
void Recorder::await_frees(std::uint64_t value) {
  for (std::unique_lock lock(freeing_mutex_); value != 0 && freeing_.contains(value); lock.lock()) {
    lock.unlock();
    os::yield();
  }
}

Status Recorder::serve(Frame& frame, const void* record, const Serve& instead) {
  Arguments& arguments = frame.arguments;
  const api::CallId id = arguments.call().id();
  const bool in_place = start_.has_buffers &&
                        (frame.captured_in != 0 || marshal::Graphs::concerns(arguments)) &&
                        host_functions_.wrap(arguments);
  frame.event.start = now();
  Status status = instead ? instead(record)
                  : !arguments.images().empty() && driver_.is_foreign()
                      ? serve_with_logs(frame, record)
                      : driver_.serve(id, in_place ? arguments.record() : record);
  frame.event.nanoseconds = now() - frame.event.start;
  arguments.capture_results(static_cast<bool>(status), in_place);
  if (in_place || (start_.has_buffers && host_functions_.unwrap(arguments))) arguments.deliver();
  return status;
}

// A program that passes no options asks for no log, so it is asked for here.
Status Recorder::serve_with_logs(Frame& frame, const void* record) {
  std::string info(kLogBytes, '\0'), errors(kLogBytes, '\0');
  CUjit_option options[] = {CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
                            CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {info.data(), reinterpret_cast<void*>(kLogBytes), errors.data(),
                    reinterpret_cast<void*>(kLogBytes)};
  const auto with_logs = [&](auto call) {
    if (call.num_options == 0)
      std::tie(call.num_options, call.options, call.option_values) =
          std::tuple(4U, options, values);
    return driver_(call);
  };
  const api::CallId id = frame.arguments.call().id();
  Status status;
  if (id == api::CallId::ModuleLoadData && driver_.has(api::CallId::ModuleLoadDataEx)) {
    const auto& call = *static_cast<const api::ModuleLoadData*>(record);
    status = with_logs(api::ModuleLoadDataEx{call.module, call.image});
  } else if (id == api::CallId::ModuleLoadDataEx) {
    status = with_logs(*static_cast<const api::ModuleLoadDataEx*>(record));
  } else {
    // A library is compiled later, and its driver may keep the options until then.
    status = driver_.serve(id, record);
  }
  frame.logs = std::string(info.c_str()) + errors.c_str();
  return status;
}

std::optional<Status> Recorder::await(CUstream stream) {
  const auto deadline = std::chrono::steady_clock::now() + patience_;
  for (unsigned round = 0;; ++round) {
    const Status status = driver_(api::StreamQuery{stream});
    if (status || status.error().code != Errc::not_ready) return status;
    if (std::chrono::steady_clock::now() > deadline) break;
    if (round < 100)
      os::yield();
    else
      os::sleep(std::chrono::microseconds(std::min(round / 10, 1000U)));
  }
  stuck_ = stream;
  note(fmt::format(
      "a stream is still busy after {} s, and may be waiting for the program; nothing is awaited "
      "or dumped until it ends. If it is only slow, raise --patience",
      patience_.count()));
  return std::nullopt;
}

// All earlier work has been awaited, so only this stream can be busy, with a callback or a gate.
Status Recorder::serve_work(Frame& frame, const void* record,
                            std::unique_lock<std::recursive_mutex>& lock) {
  std::optional<Relaxed> relaxed(driver_);
  // The call may block, for something that another thread has yet to do.
  const auto serve_unwatched = [&] {
    relaxed.reset();
    lock.unlock();
    Status status = serve(frame, record, {});
    lock.lock();
    return status;
  };
  if (stuck_ != nullptr) {
    const Status status = driver_(api::StreamQuery{stuck_});
    if (!status && status.error().code == Errc::not_ready) return serve_unwatched();
    stuck_ = nullptr;
  }

  const CUstream stream = marshal::stream_of(frame.arguments);
  const std::optional<Status> ready = await(stream);
  if (!ready || !*ready) return serve_unwatched();

  const DeviceMemory memory(driver_, stream);
  Outcome outcome;
  const bool dumps = start_.has_buffers && frame.is_wanted &&
                     reach_.dump_before(frame.arguments, memory, outcome.regions);
  if (dumps && frame.arguments.call().does == Does::graph && host_functions_.has_any()) {
    std::vector<marshal::Box> boxes;
    for (const Region& region : outcome.regions)
      if (reach_.is_host_visible(region)) boxes.push_back(region.box);
    host_functions_.watch(std::move(boxes));
  }
  // A kernel may crash or hang the program, and is then the one that matters most.
  if (dumps && frame.arguments.call().is_launch()) {
    CallEvent ahead = frame.event;
    ahead.start = now();
    ahead.inputs = frame.inputs;
    ahead.outcome = {.state = State::begun, .regions = outcome.regions};
    writer_.write(ahead);
  }
  relaxed.reset();
  Status status = serve(frame, record, {});
  relaxed.emplace(driver_);
  const std::optional<Status> ended = status ? await(stream) : status;
  outcome.nanoseconds = now() - frame.event.start;
  outcome.host_writes = host_functions_.end_watch();
  if (!ended && !dumps) return status;
  outcome.state = !ended ? State::unfinished : dumps ? State::dumped : State::ended;
  outcome.fault = ended ? code_of(*ended) : 0;
  if (!dumps) outcome.regions.clear();
  if (ended && *ended) reach_.dump_after(frame.arguments, memory, outcome.regions);
  frame.event.outcome = std::move(outcome);
  return status;
}

Status Recorder::add_call(api::CallId id, const void* record) {
  Thread& thread = this_thread();
  Frame& frame = push(thread, marshal::call_of(id), record);
  frame.event.is_added = true;
  Status status = serve(frame, record, {});
  frame.is_wanted = frame.is_wanted && status;
  take_in(frame, status);
  write(thread, frame, status);
  return status;
}

marshal::Box Recorder::memory_made(const Arguments& arguments) const {
  if (const marshal::Box made = marshal::allocated_by(arguments); made.address != 0) return made;
  // A variable, or memory from elsewhere.
  const std::uint64_t address = arguments.result(marshal::type::kCUdeviceptr);
  if (address == 0 || arguments.call().id() == api::CallId::MemHostGetDevicePointer_v2) return {};
  if (const Arguments::Block* size = arguments.named("bytes"))
    return {address, marshal::load(size->data, size->bytes)};
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  if (!driver_(api::MemGetAddressRange_v2{&base, &bytes, address})) return {};
  return {address, base + bytes - address};
}

void Recorder::take_in(Frame& frame, const Status& status) {
  Arguments& arguments = frame.arguments;
  const marshal::Call& call = arguments.call();
  if (call.does == Does::change) captures_ += marshal::capture_change(call.id(), status);
  if (status && call.has_results) frame.encode_results(writer_);
  if (!arguments.images().empty() || (!status && call.does == Does::launch))
    log_outcome(frame, status);
  if (!status || is_harmless(call) || (call.is_work() && frame.captured_in == 0)) return;

  if (marshal::Kernels::concerns(call)) {
    const std::vector<std::uint64_t> added = kernels_.observe(arguments);
    for (const std::uint64_t handle : added)
      if (const auto kernel = kernels_.find(handle))
        writer_.write(
            KernelEvent{handle, kernel->name, kernel->code ? kernel->code->image_number : 0});
    // An answer that holds a kernel's parameters can be read only once the kernel is known.
    if (!added.empty() && call.is_question()) {
      arguments.capture_results(true, false);
      frame.encode_results(writer_);
    }
  }
  const marshal::Box made = call.does == Does::change || call.does == Does::share
                                ? memory_made(arguments)
                                : marshal::Box();
  frame.event.address = made.address;
  frame.event.bytes = made.width;
  if (start_.has_buffers) reach_.observe(arguments, made, frame.captured_in);
}

void Recorder::log_outcome(const Frame& frame, const Status& status) {
  const Arguments& arguments = frame.arguments;
  const auto kernel = kernels_.find(arguments.input(marshal::type::kCUfunction));
  const std::uint64_t module = !arguments.images().empty() ? arguments.images().front().number
                               : kernel && kernel->code    ? kernel->code->image_number
                                                           : 0;
  if (module == 0) return;
  const char* result = arguments.call().status->name_of(code_of(status));
  std::string text = fmt::format("{}: {}\n{}", arguments.call().name,
                                 result != nullptr ? result : "an unknown error", frame.logs);
  const std::size_t before = text.size();
  for (const Arguments::Block& block : arguments.blocks())
    if (block.data != nullptr && block.type == marshal::type::kChar &&
        block.field->codec == marshal::Codec::jit_options)
      text += reinterpret_cast<const char*>(block.data);
  if (!status && text.size() == before) text += status.error().message;
  writer_.add_to_log(module, text.ends_with('\n') ? text : text + "\n");
}

void Recorder::describe_devices() {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    return driver_(api::DeviceGetAttribute{&value, which, 0}) ? static_cast<std::uint32_t>(value)
                                                              : 0;
  };
  int count = 0;
  char name[256] = {};
  if (!driver_(api::DeviceGetCount{&count})) return;
  std::ignore = driver_(api::DeviceGetName{name, sizeof name - 1, 0});
  writer_.write(DevicesEvent{static_cast<std::uint32_t>(count), name,
                             (attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10) +
                                 attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                             attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)});
}

void Recorder::record_slot(SlotEvent event) {
  event.thread = this_thread().number;
  event.start = now();
  writer_.write(event);
}

void Recorder::note(const std::string& text) {
  log::error("{}", text);
  writer_.write(Note{text});
}

}  // namespace heddle::trace
