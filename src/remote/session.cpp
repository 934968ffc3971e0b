// Messages, threads and memory.
#include "remote/session.h"

#include "base/long_size.h"
#include "base/os/address_space.h"
#include "base/os/children.h"
#include "base/os/pages.h"
#include "base/os/process.h"
#include "base/os/threads.h"

namespace heddle::remote {
namespace {

constexpr std::size_t kMaxThreads = 4096;

constexpr std::size_t kOutputBytes = std::size_t{1} << 20;
constexpr std::chrono::milliseconds kOutputInterval(50);  // for a program that makes no calls

}  // namespace

Status Session::greet() {
  HEDDLE_TRY(const link::Message first, channel_.receive());
  marshal::Decoder in(first.bytes);
  std::uint64_t kind = 0;
  Hello hello;
  in(kind, hello);
  if (kind != 0 || hello.version != kVersion) {
    const Error error = fail(Errc::not_supported,
                             "the server has version {} of the calls, and the client {}; use the "
                             "same Heddle at both ends",
                             kVersion, hello.version);
    HEDDLE_CHECK(send(channel_, Output{true, "heddle: " + error.message + "\n"}));
    return error;
  }
  os::set_environment(kLongBytesVariable, std::to_string(hello.long_bytes));
  for (const auto& [start, end] : os::fill_address_space_above(hello.window_end))
    own_pages_[start] = end;
  for (const bool is_error : {false, true}) {
    HEDDLE_TRY(outputs_[is_error], os::CapturedOutput::start(is_error));
  }
  const auto print = [](void* self) {
    for (;; os::sleep(kOutputInterval)) static_cast<Session*>(self)->forward_output();
  };
  HEDDLE_CHECK(os::start_thread("heddle output", print, this));
  return os::start_thread(
      "heddle mirror",
      [](void* opaque) {
        auto* self = static_cast<Session*>(opaque);
        self->mirror_.keep_flushing([self] { return self->flush(); });
      },
      this);
}

Status Session::run() {
  HEDDLE_CHECK(greet());
  Status status;
  while (status) {
    Result<link::Message> received = channel_.receive();
    if (!received) break;  // the link logs why
    status = take(std::move(*received));
  }
  if (status && is_exiting_) os::end_process(0);
  const std::scoped_lock lock(output_mutex_);
  outputs_[1].reset();
  return status;
}

// All but requests take effect at once, so that they reach work that is waiting for them.
Status Session::take(link::Message received) {
  auto job = std::make_unique<Job>(Job{std::move(received)});
  HEDDLE_TRY(Message message, read_message(job->received.bytes));
  if (auto* request = std::get_if<Request>(&message)) {
    job->request = std::move(*request);
    return enqueue(std::move(job));
  }
  if (const auto* changes = std::get_if<Changes>(&message)) return mirror_.apply(changes->bytes);
  if (const auto* range = std::get_if<Watch>(&message)) {
    watch(*range);
    return {};
  }
  if (std::holds_alternative<Goodbye>(message)) {
    is_exiting_ = true;
    return {};
  }
  const auto* answer = std::get_if<Return>(&message);
  if (answer == nullptr) return Error{Errc::invalid_value, "the client sent a server's message"};
  const std::scoped_lock lock(mutex_);
  if (answer->ticket < tickets_) returns_[answer->ticket] = answer->value;
  has_returned_.notify_all();
  return {};
}

// It never waits: what a call is waiting for may be the next message. The client limits how far
// ahead it gets, and --max-memory stops one that does not.
Status Session::enqueue(std::unique_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  Worker*& worker = workers_[job->request.thread];
  if (worker == nullptr) {
    if (workers_.size() > kMaxThreads)
      return fail(Errc::not_supported, "the program has more than {} threads", kMaxThreads);
    const auto body = [](void* opaque) {
      const std::unique_ptr<Worker> own(static_cast<Worker*>(opaque));
      own->session->work(*own);
    };
    HEDDLE_CHECK(os::start_thread("heddle call", body, worker = new Worker{this}));
  }

  job->turn = job->request.is_queued() ? queued_++ : job->request.is_in_callback ? 0 : queued_;
  const bool is_last = job->request.job == Request::Job::end_thread;
  const std::uint32_t thread = job->request.thread;
  worker->jobs.push_back(std::move(job));
  worker->wakes.notify_one();
  if (is_last) workers_.erase(thread);
  return {};
}

void Session::work(Worker& worker) {
  std::unique_lock lock(mutex_);
  for (bool is_last = false; !is_last;) {
    worker.wakes.wait(lock, [&] { return !worker.jobs.empty(); });
    std::unique_ptr<Job> job = std::move(worker.jobs.front());
    worker.jobs.pop_front();
    has_served_.wait(lock, [&] { return served_ >= job->turn; });

    lock.unlock();
    serve(*job);
    const bool was_queued = job->request.is_queued();
    is_last = job->request.job == Request::Job::end_thread;
    job.reset();
    lock.lock();
    served_ += was_queued ? 1 : 0;
    has_served_.notify_all();
  }
}

// A message that cannot be sent means that the link has ended, and the process with it.
void Session::serve(Job& job) {
  const Request& request = job.request;
  Answer answer;
  Status status;
  try {
    if (request.job <= Request::Job::queued_call) status = serve_call(job, answer);
    if (request.job == Request::Job::make_memory)
      status = make_memory(request.address, request.bytes);
    if (request.job == Request::Job::hide_memory)
      status = hide_memory(request.address, request.bytes);
    if (request.job == Request::Job::drop_memory) drop_memory(request.address, request.bytes);
    if (request.job == Request::Job::parameter_sizes) {
      make_current(request.context);
      if (const auto sizes = kernels_.sizes(request.address))
        marshal::Encoder{answer.reply.results}(*sizes);
    }
  } catch (const std::bad_alloc&) {
    status = Error{Errc::out_of_memory, "the server is out of memory; see its --max-memory"};
  } catch (const std::exception& error) {
    status = Error{Errc::unknown, error.what()};
  }
  Reply& reply = answer.reply;
  if (!status) {
    reply.result = static_cast<std::uint32_t>(status.error().code);
    reply.message = status.error().message;
    answer.downloads.clear();
  }
  if (request.is_queued()) {
    if (!status) std::ignore = send(channel_, Failure{request.key, reply.result, reply.message});
    return;
  }

  const marshal::Call* call = marshal::find_call(request.key);
  if (call != nullptr && call->does != marshal::Does::look_up) std::ignore = flush();
  forward_output();
  std::vector<link::Attachment> attachments = answer.images.attachments();
  reply.thread = request.thread;
  reply.images = static_cast<std::uint32_t>(attachments.size());
  for (const marshal::Box& box : answer.downloads)
    attachments.push_back({contents_of(box, answer.scratch)});
  if (const Status sent = send(channel_, reply, attachments); !sent)
    std::ignore = send(channel_, Reply{request.thread, CUDA_ERROR_UNKNOWN, sent.error().message});
}

Status Session::flush() {
  return mirror_.flush([&](std::string_view bytes) { return send(channel_, Changes{bytes}); });
}

void Session::forward_output() {
  const std::scoped_lock lock(output_mutex_);
  for (const bool is_error : {false, true}) {
    const std::string text = outputs_[is_error] ? outputs_[is_error]->take() : "";
    for (std::size_t at = 0; at < text.size(); at += kOutputBytes)
      std::ignore =
          send(channel_, Output{is_error, std::string_view(text).substr(at, kOutputBytes)});
  }
}

void Session::watch(const Watch& watch) {
  if (watch.source == Watch::Source::none) return mirror_.remove(watch.address, watch.bytes);
  reveal(watch.address);
  if (watch.source == Watch::Source::zeros)
    std::memset(reinterpret_cast<void*>(watch.address), 0, watch.bytes);
  mirror_.add(watch.address, watch.bytes, watch.source == Watch::Source::server);
}

Status Session::make_memory(std::uint64_t address, std::uint64_t bytes) {
  const std::uint64_t page = os::page_size();
  const std::uint64_t start = address / page * page,
                      end = (address + bytes + page - 1) / page * page;
  const std::scoped_lock lock(pages_mutex_);
  for (std::uint64_t at = start; at < end;) {
    const auto next = own_pages_.upper_bound(at);
    if (next != own_pages_.begin() && std::prev(next)->second > at) {
      at = std::prev(next)->second;
      continue;
    }
    const std::uint64_t stop = next == own_pages_.end() ? end : std::min(end, next->first);
    Result<os::Reservation> pages = os::Reservation::make_at(at, stop - at);
    if (!pages)
      return fail(Errc::not_supported,
                  "the server happens to use the address of the host memory at {:#x}; run the "
                  "program again, or use memory from cuMemHostAlloc",
                  address);
    new os::Reservation(std::move(*pages));  // for good
    own_pages_[at] = stop;
  }
  return os::protect(reinterpret_cast<std::byte*>(start), end - start, os::Access::read_write);
}

// These are for whole pages, which nothing else of the client's shares.
Status Session::hide_memory(std::uint64_t address, std::uint64_t bytes) {
  if (address % os::page_size() != 0)
    return fail(Errc::not_supported,
                "the server's pages, of {} KiB, are larger than the client's; use pageable host "
                "memory, or a server with pages of the same size",
                os::page_size() >> 10);
  const std::scoped_lock lock(pages_mutex_);
  bytes += -bytes % os::page_size();
  hidden_[address] = bytes;
  return os::protect(reinterpret_cast<std::byte*>(address), bytes, os::Access::none);
}

void Session::reveal(std::uint64_t address) {
  const std::scoped_lock lock(pages_mutex_);
  auto found = hidden_.upper_bound(address);
  if (found == hidden_.begin()) return;
  const auto [start, bytes] = *--found;
  if (address - start >= bytes) return;
  hidden_.erase(found);
  std::ignore = os::protect(reinterpret_cast<std::byte*>(start), bytes, os::Access::read_write);
}

void Session::drop_memory(std::uint64_t address, std::uint64_t bytes) {
  const std::scoped_lock lock(pages_mutex_);
  hidden_.erase(address);
  bytes -= bytes % os::page_size();  // the client's pages may be smaller
  std::ignore = os::unmap(reinterpret_cast<std::byte*>(address), bytes);
}

}  // namespace heddle::remote
