// Also the calls that every library has.
#include "libraries/objects.h"

#include <unordered_map>

#include "api/cuda.h"

namespace heddle::libraries {
namespace {

struct Table {
  std::mutex mutex;
  std::unordered_map<Word, std::shared_ptr<Object>> objects;
  Word last = 0;
};

// Never destroyed: calls may come from exit handlers.
Table& table() {
  static auto* const kTable = new Table;
  return *kTable;
}

// Options that change nothing here.
struct Settings : Object {};

}  // namespace

Word publish(std::shared_ptr<Object> object) {
  const std::scoped_lock lock(table().mutex);
  table().objects[++table().last] = std::move(object);
  return table().last;
}

Status publish(const Request& request, std::shared_ptr<Object> object) {
  return request.give({publish(std::move(object))});
}

std::shared_ptr<Object> find_any(Word number) {
  const std::scoped_lock lock(table().mutex);
  const auto found = table().objects.find(number);
  return found != table().objects.end() ? found->second : nullptr;
}

void retire(Word number) {
  const std::shared_ptr<Object> last_use = find_any(number);
  const std::scoped_lock lock(table().mutex);
  table().objects.erase(number);
}

unsigned long long current_context_id() {
  CUcontext context = nullptr;
  unsigned long long id = 0;
  if (cuCtxGetCurrent(&context) == CUDA_SUCCESS && context != nullptr) cuCtxGetId(context, &id);
  return id;
}

// Memory of another context may have gone with it, and is otherwise freed with it.
Scratch::~Scratch() {
  if (address_ != 0 && context_ == current_context_id()) cuMemFree_v2(address_);
}

Status check_not_captured(CUstream stream, const char* why) {
  HEDDLE_CHECK(need_context());
  CUstreamCaptureStatus capture{};
  HEDDLE_CHECK(driver(cuStreamIsCapturing(stream, &capture)));
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return Error{Errc::stream_capture_unsupported, why};
  return {};
}

Result<std::byte*> Scratch::reserve(std::size_t bytes) {
  HEDDLE_CHECK(need_context());
  const unsigned long long context = current_context_id();
  if (context != context_ || bytes > bytes_) {
    if (address_ != 0 && context == context_) cuMemFree_v2(address_);
    address_ = bytes_ = 0;
    constexpr std::size_t kLeast = 1024;
    HEDDLE_CHECK(driver(cuMemAlloc_v2(&address_, bytes + kLeast)));
    bytes_ = bytes + kLeast;
    context_ = context;
  }
  return reinterpret_cast<std::byte*>(address_);
}

Status fetch(void* to, const void* from, std::size_t bytes, CUstream stream) {
  HEDDLE_CHECK(
      driver(cuMemcpyDtoHAsync_v2(to, reinterpret_cast<CUdeviceptr>(from), bytes, stream)));
  return driver(cuStreamSynchronize(stream));
}

Status create_handle(Args& args) {
  HEDDLE_CHECK(need_context());
  return publish(args, std::make_shared<Handle>());
}

Status destroy_handle(Args& args) {
  HEDDLE_CHECK(find<Handle>(args.handle));
  retire(args.handle);
  return {};
}

Status create_settings(Args& args) { return publish(args, std::make_shared<Settings>()); }

Status use_settings(Args& args) {
  if (find_any(args.object) != nullptr) return {};
  return Error{Errc::invalid_value, "the descriptor was never created, or has been destroyed"};
}

Status destroy_object(Args& args) {
  if (args.object != 0) HEDDLE_CHECK(use_settings(args));
  retire(args.object);
  return {};
}

Status use_handle(Args& args) {
  HEDDLE_CHECK(find<Handle>(args.handle));
  return {};
}

Status set_stream(Args& args) {
  HEDDLE_TRY(const auto handle, find<Handle>(args.handle));
  handle->stream = static_cast<CUstream>(args.stream);
  return {};
}

Status get_stream(Args& args) {
  HEDDLE_TRY(const auto handle, find<Handle>(args.handle));
  return args.give({reinterpret_cast<Word>(handle->stream)});
}

Status set_option(Args& args) {
  HEDDLE_TRY(const auto handle, find<Handle>(args.handle));
  HEDDLE_CHECK(check_range("the value", args.value, args.least, args.most));
  handle->options[args.option] = args.value - args.least;
  return {};
}

Status get_option(Args& args) {
  HEDDLE_TRY(const auto handle, find<Handle>(args.handle));
  return args.give({static_cast<Word>(handle->options[args.option] + args.least)});
}

// The routines take their working memory from the host. Some programs cannot allocate 0 bytes.
Status size_workspace(Args& args) {
  HEDDLE_CHECK(find<Handle>(args.handle));
  for (const Int size : {args.m, args.n, args.k}) HEDDLE_CHECK(check_range("a size", size, 0));
  return args.give({16});
}

// `value` is what the major number counts for.
Status get_version(Args& args) {
  const Word version =
      (heddle_version[0] * args.value) + (heddle_version[1] * 100) + heddle_version[2];
  if (args.call->slot_count == 0) args.returned = version;
  return args.give({version});
}

Status get_runtime_version(Args& args) {
  args.returned = Word{1000} * heddle_version[0];
  return {};
}

Status get_property(Args& args) {
  HEDDLE_CHECK(check_range("the property", args.value, 0, 2));
  return args.give({static_cast<Word>(heddle_version[args.value])});
}

Status name_status(Args& args) {
  const char* name = kLibrary.name_of(args.value);
  args.returned = reinterpret_cast<Word>(name != nullptr ? name : "unknown status");
  return {};
}

}  // namespace heddle::libraries
