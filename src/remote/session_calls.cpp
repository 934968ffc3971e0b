// Serving one call on the driver.
#include "marshal/graphs.h"
#include "remote/session.h"

namespace heddle::remote {
namespace {

using marshal::Arguments;
using marshal::number_of;
using Way = Transfer::Way;
namespace type = marshal::type;

Error malformed() { return {Errc::invalid_value, "the request does not fit its call"}; }

bool is_batch(api::CallId id) {
  using enum api::CallId;
  return id == MemcpyBatchAsync || id == MemcpyBatchAsync_v2 || id == Memcpy3DBatchAsync ||
         id == Memcpy3DBatchAsync_v2;
}

// Runs when the stream gets there, even if it has failed.
Status after(const marshal::Driver& driver, CUstream stream, std::function<void(bool)> action) {
  auto owned = std::make_unique<std::function<void(bool)>>(std::move(action));
  const auto run = [](CUstream, CUresult status, void* opaque) {
    (*std::unique_ptr<std::function<void(bool)>>(static_cast<std::function<void(bool)>*>(opaque)))(
        status == CUDA_SUCCESS);
  };
  HEDDLE_CHECK(driver(api::StreamAddCallback{stream, run, owned.get(), 0}));
  std::ignore = owned.release();
  return {};
}

// This callback has no argument by which to find its way.
constinit thread_local const marshal::Callback* shared_bytes_function = nullptr;

}  // namespace

// The client keeps the stack of contexts. Making one leaves it on the stack here too.
void Session::make_current(std::uint64_t context) const {
  CUcontext now = nullptr;
  if (!driver_(api::CtxGetCurrent{&now}) || number_of(now) == context) return;
  while (now != nullptr && driver_(api::CtxPopCurrent_v2{nullptr}))
    std::ignore = driver_(api::CtxGetCurrent{&now});
  if (context != 0) std::ignore = driver_(api::CtxSetCurrent{reinterpret_cast<CUcontext>(context)});
}

std::uint64_t Session::call_back(Callback callback) {
  std::unique_lock lock(mutex_);
  callback.ticket = tickets_++;
  lock.unlock();
  std::ignore = flush();
  forward_output();
  std::ignore = send(channel_, callback);
  lock.lock();
  has_returned_.wait(lock, [&] { return returns_.contains(callback.ticket); });
  return returns_.extract(callback.ticket).mapped();
}

void Session::wrap_callbacks(const Arguments& arguments) {
  static constexpr auto kPass = [](Callback::Type kind, const void* opaque,
                                   std::uint64_t stream = 0, std::uint32_t status = 0) {
    const auto& [function, argument, owner] = *static_cast<const marshal::Callback*>(opaque);
    return static_cast<Session*>(owner)->call_back({0, kind, function, argument, stream, status});
  };
  const bool is_destructor = arguments.call().id() == api::CallId::UserObjectCreate;
  const std::scoped_lock lock(mutex_);
  callbacks_.wrap(
      arguments, this, [&](const marshal::Type& kind, const marshal::Callback& wrapped) {
        if (&kind == type::kCUstreamCallback)
          return number_of(+[](CUstream stream, CUresult status, void* opaque) {
            kPass(Callback::Type::stream, opaque, number_of(stream), status);
          });
        if (&kind == type::kCUoccupancyB2DSize) {
          shared_bytes_function = &wrapped;
          return number_of(+[](int threads) -> std::size_t {
            return kPass(Callback::Type::shared_bytes, shared_bytes_function, 0, threads);
          });
        }
        return is_destructor
                   ? number_of(+[](void* opaque) { kPass(Callback::Type::destructor, opaque); })
                   : number_of(+[](void* opaque) { kPass(Callback::Type::host, opaque); });
      });
}

// To the driver, an attachment is pageable memory, which it has read by the time that it returns.
Status Session::serve_copy(Job& job, Arguments& arguments, Answer& answer) {
  std::vector<marshal::Span> spans = marshal::spans_of(arguments, &driver_);
  const CUstream stream = marshal::stream_of(arguments);
  std::size_t next = job.request.images;
  std::vector<std::pair<std::uint64_t, marshal::Box>> later;
  for (const Transfer& transfer : job.request.transfers) {
    if (transfer.span >= spans.size()) return malformed();
    marshal::Span& span = spans[transfer.span];
    const auto move_to_scratch = [&] {
      span.move_to(
          number_of(answer.scratch.emplace_back(link::make_buffer(span.box.extent())).data()));
    };
    if (transfer.way == Way::later) {
      reveal(span.box.address);
      later.emplace_back(transfer.download, span.box);
    } else if (transfer.way == Way::replied) {
      move_to_scratch();
      answer.downloads.push_back(span.box);
    } else {
      std::vector<link::Buffer>& attached = job.received.attachments;
      if (next >= attached.size() || attached[next].size() != span.box.bytes()) return malformed();
      const std::byte* contents = answer.scratch.emplace_back(std::move(attached[next++])).data();
      // The driver would make this thread wait for a busy stream, unless the memory is pinned.
      const bool stays = transfer.way == Way::attached_pinned && !driver_(api::StreamQuery{stream});
      if (!stays && span.box.extent() == span.box.bytes()) {
        span.move_to(number_of(contents));
        continue;
      }
      stays ? reveal(span.box.address) : move_to_scratch();
      unpack(contents, span.box);
    }
  }

  const Status status = driver_.serve(arguments.call().id(), arguments.record());
  for (const auto& [number, box] : later) {
    const auto deliver = [this, number, box](bool has_run) {
      std::ignore = flush();  // so that the mirror's twin has these bytes too
      std::vector<link::Buffer> copy;
      const link::Attachment contents{has_run ? contents_of(box, copy) : std::span<std::byte>()};
      std::ignore = send(channel_, Download{number}, {&contents, has_run ? 1U : 0U});
    };
    if (status && after(driver_, stream, deliver)) continue;
    deliver(status && driver_(api::StreamSynchronize{stream}));
  }
  if (!status) return status;
  if (!answer.downloads.empty()) return driver_(api::StreamSynchronize{stream});
  // A batch reads pageable memory only when the stream gets there.
  if (!is_batch(arguments.call().id()) || answer.scratch.empty()) return {};
  const auto held = std::make_shared<std::vector<link::Buffer>>(std::move(answer.scratch));
  return after(driver_, stream, [held](bool) {});
}

void Session::describe(Arguments& arguments, const Status& status, Answer& answer) {
  Reply& reply = answer.reply;
  CUcontext context = nullptr;
  std::ignore = driver_(api::CtxGetCurrent{&context});
  reply.context = number_of(context);
  std::unique_lock lock(mutex_);
  callbacks_.unwrap(arguments);
  const auto linker = kept_.find(arguments.input(type::kCUlinkState));
  if (linker != kept_.end()) linker->second->encode_results(reply.linker_logs, nullptr);
  lock.unlock();
  arguments.encode_results(reply.results, &answer.images);

  const std::uint64_t address =
      status && !arguments.call().is_question() ? arguments.result(type::kCUdeviceptr) : 0;
  reply.is_host_visible = address != 0 && marshal::is_host_visible(driver_, address);
}

void Session::keep(std::unique_ptr<Arguments> arguments) {
  const std::scoped_lock lock(mutex_);
  arguments->for_each_input([&](const Arguments::Value& value) {
    if (value.field.frees) kept_.erase(value.get());
  });
  const bool is_library = !arguments->images().empty() && driver_.is_foreign();
  if (const std::uint64_t made =
          arguments->result(is_library ? type::kCUlibrary : type::kCUlinkState))
    kept_[made] = std::move(arguments);
}

Status Session::serve_call(Job& job, Answer& answer) {
  const Request& request = job.request;
  const marshal::Call* call = marshal::find_call(request.key);
  if (call == nullptr || !call->is_driver_call() || call->does >= marshal::Does::share)
    return Error{Errc::not_supported, "the server does not make this call; update it"};
  auto arguments = std::make_unique<Arguments>();
  Enclosures images(job.received.attachments, request.images);
  HEDDLE_CHECK(arguments->decode(*call, request.inputs, &images, &kernels_));
  make_current(request.context);
  wrap_callbacks(*arguments);

  Status status = request.transfers.empty() ? driver_.serve(call->id(), arguments->record())
                                            : serve_copy(job, *arguments, answer);
  if (request.is_queued()) return status;
  const bool concerns_code = status && marshal::Kernels::concerns(*call);
  // An answer may hold the arguments of a function that it is the first to name.
  if (concerns_code && call->is_question()) kernels_.observe(*arguments);
  arguments->capture_results(static_cast<bool>(status), true);
  describe(*arguments, status, answer);
  if (concerns_code && !call->is_question()) {
    kernels_.observe(*arguments);
    keep(std::move(arguments));
  }
  return status;
}

}  // namespace heddle::remote
