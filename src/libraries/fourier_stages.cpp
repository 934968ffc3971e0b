// cuFFT's callbacks and 16-bit numbers. For either, the transform works on a packed copy, which
// one kernel fills before it and another empties after it.
#include <algorithm>

#include "api/cuda.h"
#include "libraries/fourier.h"
#include "libraries/fourier_kernels.h"
#include "libraries/lto.h"

namespace heddle::libraries {
namespace fourier {
namespace {

constexpr Errc kMissingDependency = own_status(17), kLinkFailure = own_status(19);

// From a cufftXtCallbackType.
Result<StageKernel> kernel_for(Int callback) {
  constexpr Type kTypes[] = {Type::c32, Type::c64, Type::f32, Type::f64};
  if (callback < 0 || callback >= 8)
    return fail(kInvalidType, "there is no type of callback {}", callback);
  return StageKernel{callback >= 4, kTypes[callback % 4]};
}

Status check_callback(const Geometry& geometry, Int callback) {
  HEDDLE_TRY(const StageKernel kernel, kernel_for(callback));
  if (geometry.narrow != Type::unknown)
    return Error{Errc::not_supported, "callbacks need single or double precision"};
  if (kernel.type != (kernel.stores ? geometry.out : geometry.in).type)
    return fail(kInvalidType, "the callback's type is not that of the plan's {}",
                kernel.stores ? "output" : "input");
  return {};
}

Status add_stage(End& end, const StageKernel& kernel, const std::string& image,
                 void* caller_info = nullptr) {
  HEDDLE_CHECK(need_context());
  Stage& stage = *end.stages.emplace_back(std::make_unique<Stage>());
  stage.context = current_context_id();
  stage.caller_info = caller_info;
  HEDDLE_CHECK(driver(cuModuleLoadData(&stage.module, image.c_str())));
  return driver(cuModuleGetFunction(&stage.kernel, stage.module, kernel.name()));
}

void* caller_info_for(const Args& args, std::size_t gpu) {
  return args.caller_infos != nullptr ? static_cast<void**>(args.caller_infos)[gpu] : nullptr;
}

// One end of one transform.
class Staging {
 public:
  Staging(const End& end, std::size_t gpu, const Sizes& sizes, const Array& array)
      : end_(end),
        stage_(end.stages.empty() ? nullptr : end.stages[gpu].get()),
        sizes_(sizes),
        array_(array) {}

  // Rounded up to whole cache lines.
  Int packed_bytes() const {
    const Int elements = sizes_[0] * sizes_[1] * sizes_[2] * sizes_[3];
    return ((elements * bytes_of(array_.type)) + 63) / 64 * 64;
  }
  // Of working memory.
  Int bytes() const { return stage_ != nullptr ? packed_bytes() : 0; }

  // What the transform works on.
  Array inner(std::byte* memory) const {
    if (stage_ == nullptr) return array_;
    const Int row = sizes_[3], plane = row * sizes_[2];
    return {memory, {plane * sizes_[1], plane, row, 1}, array_.type};
  }

  Status launch(std::byte* memory, CUstream stream) const {
    if (stage_ == nullptr) return {};
    StageParameters parameters{array_.data, memory, stage_->caller_info};
    // Axes that follow on without a gap are joined, for longer rows.
    StageParameters::Axis* last = parameters.axes;
    for (int axis = 3; axis >= 0; --axis) {
      if (sizes_[axis] == 1) continue;
      if (last->size != 1 && last->size * last->step != array_.steps[axis]) ++last;
      if (last->size == 1) last->step = array_.steps[axis];
      last->size *= sizes_[axis];
    }
    const StageParameters::Axis* const axes = parameters.axes;
    parameters.pieces = ((axes[0].size - 1) / StageParameters::kThreads) + 1;
    const Int blocks = parameters.pieces * axes[1].size * axes[2].size * axes[3].size;
    if (blocks > INT32_MAX)
      return Error{Errc::not_supported, "the array has 2^31 rows or more; use smaller batches"};
    void* list[] = {&parameters};
    return driver(cuLaunchKernel(stage_->kernel, blocks, 1, 1, StageParameters::kThreads, 1, 1,
                                 end_.shared_bytes, stream, list, nullptr));
  }

 private:
  const End& end_;
  const Stage* const stage_;
  const Sizes sizes_;
  const Array array_;
};

// Working memory is allocated in the stream, so that a plan may run in several at once. But that
// would limit what can be done with a graph, so captured transforms use memory of the plan's.
Status with_memory(Plan& plan, CUstream stream, Int bytes, Int most_bytes,
                   const std::function<Status(std::byte*)>& body) {
  HEDDLE_CHECK(need_context());
  CUstreamCaptureStatus capture{};
  HEDDLE_CHECK(driver(cuStreamIsCapturing(stream, &capture)));
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    HEDDLE_CHECK(driver(cuThreadExchangeStreamCaptureMode(&mode)));
    const Result<std::byte*> memory = plan.scratch.reserve(most_bytes);
    HEDDLE_CHECK(driver(cuThreadExchangeStreamCaptureMode(&mode)));
    return memory ? body(*memory) : memory.error();
  }
  CUdeviceptr memory = 0;
  HEDDLE_CHECK(driver(cuMemAllocAsync(&memory, bytes, stream)));
  const Status status = body(reinterpret_cast<std::byte*>(memory));
  const Status freed = driver(cuMemFreeAsync(memory, stream));
  return status ? freed : status;
}

}  // namespace

// A module of another context may have gone with it, and is otherwise unloaded with it.
Stage::~Stage() {
  if (module != nullptr && context == current_context_id()) cuModuleUnload(module);
}

Status prepare_stages(Plan& plan, const Geometry& geometry) {
  for (const End& end : plan.ends)
    if (end.callback) HEDDLE_CHECK(check_callback(geometry, *end.callback));
  End converting[2];
  if (geometry.narrow != Type::unknown)
    for (const StageKernel kernel :
         {StageKernel{false, geometry.in.type}, {true, geometry.out.type}})
      HEDDLE_CHECK(
          add_stage(converting[kernel.stores], kernel, kernel.converting(geometry.narrow)));
  for (int side = 0; side < 2; ++side)
    if (!plan.ends[side].callback) plan.ends[side] = std::move(converting[side]);
  return {};
}

Status transform(const Args& args, Plan& plan, std::size_t gpu, CUstream stream,
                 const Geometry& geometry, void* in, void* out) {
  math::Fourier record = record_of(args, geometry, in, out);
  const Staging load(plan.ends[0], gpu, geometry.stored(geometry.in), record.in);
  const Staging store(plan.ends[1], gpu, geometry.stored(geometry.out), record.out);
  const Int bytes = load.bytes() + store.bytes();
  if (bytes == 0) return launch(args, stream, record);
  // A graph keeps its memory's address, so there must be room for a callback that is set later.
  const Int most_bytes = load.packed_bytes() + store.packed_bytes();
  return with_memory(plan, stream, bytes, most_bytes, [&](std::byte* memory) -> Status {
    record.in = load.inner(memory);
    record.out = store.inner(memory + load.bytes());
    HEDDLE_CHECK(load.launch(memory, stream));
    HEDDLE_CHECK(launch(args, stream, record));
    return store.launch(memory + load.bytes(), stream);
  });
}

}  // namespace fourier

Status set_callback(Args& args) {
  HEDDLE_TRY(const auto plan, fourier::find_made(args));
  HEDDLE_CHECK(fourier::check_callback(plan->geometry, args.option));
  if (!plan->gpus.empty() && plan->geometry.batch == 1)
    return Error{Errc::not_supported, "on several GPUs, only batches can have callbacks"};
  const fourier::StageKernel kernel = *fourier::kernel_for(args.option);
  fourier::End end{.callback = args.option};
  const auto add = [&]() -> Status {
    const std::size_t gpu = end.stages.size();
    return fourier::add_stage(end, kernel, kernel.calling(static_cast<Word*>(args.callbacks)[gpu]),
                              fourier::caller_info_for(args, gpu));
  };
  if (plan->gpus.empty()) HEDDLE_CHECK(add());
  for (const int device : plan->gpus) HEDDLE_CHECK(fourier::on_gpu(device, add));
  plan->ends[kernel.stores] = std::move(end);
  return {};
}

Status set_lto_callback(Args& args) {
  HEDDLE_TRY(const auto plan, find<fourier::Plan>(args.handle));
  if (plan->is_made())
    return Error{Errc::invalid_handle, "the plan has been made; set the callback before that"};
  if (!plan->gpus.empty())
    return Error{Errc::not_supported, "on several GPUs, use cufftXtSetCallback"};
  HEDDLE_TRY(const fourier::StageKernel kernel, fourier::kernel_for(args.option));
  const std::string_view name = static_cast<const char*>(args.callback_name);
  HEDDLE_TRY(const std::string ptx, kernel.calling(name));
  HEDDLE_CHECK(need_context());
  const Result<std::string> image =
      link_with_lto(ptx, {static_cast<const char*>(args.callbacks), args.bytes});
  if (!image && image.error().code == Errc::file_not_found)
    return Error{fourier::kMissingDependency, image.error().message};
  if (!image && image.error().code == Errc::invalid_image)
    return fail(fourier::kLinkFailure,
                "{}; the LTO IR must define {} with the parameters that cufftXt.h gives",
                image.error().message, name);
  if (!image) return image.error();
  fourier::End end{.callback = args.option};
  HEDDLE_CHECK(fourier::add_stage(end, kernel, *image, fourier::caller_info_for(args, 0)));
  plan->ends[kernel.stores] = std::move(end);
  return {};
}

Status clear_callback(Args& args) {
  HEDDLE_TRY(const auto plan, find<fourier::Plan>(args.handle));
  HEDDLE_TRY(const fourier::StageKernel kernel, fourier::kernel_for(args.option));
  if (plan->ends[kernel.stores].callback == args.option) plan->ends[kernel.stores] = {};
  return {};
}

Status set_callback_memory(Args& args) {
  constexpr Word kMostBytes = 16384;
  HEDDLE_TRY(const auto plan, find<fourier::Plan>(args.handle));
  HEDDLE_TRY(const fourier::StageKernel kernel, fourier::kernel_for(args.option));
  fourier::End& end = plan->ends[kernel.stores];
  if (end.callback != args.option)
    return Error{Errc::invalid_handle, "the plan has no callback of this type; set that first"};
  if (args.bytes > kMostBytes)
    return fail(Errc::out_of_memory, "a callback may have at most {} bytes of shared memory",
                kMostBytes);
  end.shared_bytes = args.bytes;
  return {};
}

}  // namespace heddle::libraries
