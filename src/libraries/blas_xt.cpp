// cuBLASXt. The operands may be anywhere, so a call copies them to one device, and back.
#include <algorithm>
#include <set>
#include <span>

#include "api/cuda.h"
#include "libraries/objects.h"
#include "math/shapes.h"

namespace heddle::libraries {
namespace xt {
namespace {

// Holds a device's primary context.
class Primary {
 public:
  explicit Primary(CUdevice device)
      : device_(device), status_(driver(cuDevicePrimaryCtxRetain(&context_, device))) {}
  Primary(const Primary&) = delete;
  Primary& operator=(const Primary&) = delete;
  ~Primary() {
    CUcontext popped = nullptr;
    if (is_current_) cuCtxPopCurrent_v2(&popped);
    if (status_) cuDevicePrimaryCtxRelease_v2(device_);
  }

  Status make_current() {
    HEDDLE_CHECK(status_);
    HEDDLE_CHECK(driver(cuCtxPushCurrent_v2(context_)));
    is_current_ = true;
    return {};
  }

 private:
  const CUdevice device_;
  CUcontext context_ = nullptr;
  const Status status_;
  bool is_current_ = false;
};

struct Devices : Handle {
  CUdevice first = 0;
  std::unique_ptr<Primary> kept;  // so that the context outlasts each call
};

Result<int> count_devices() {
  int count = 0;
  if (cuInit(0) != CUDA_SUCCESS) return Error{Errc::no_device, {}};
  HEDDLE_CHECK(driver(cuDeviceGetCount(&count)));
  return count;
}

Result<std::span<const int>> devices_of(const Args& args) {
  HEDDLE_TRY(const int count, count_devices());
  HEDDLE_CHECK(check_range("nbDevices", args.value, 1));
  const std::span<const int> devices(static_cast<const int*>(args.buffer), args.value);
  for (const int device : devices) HEDDLE_CHECK(check_range("a device", device, 0, count - 1));
  return devices;
}

Status copy_operand(const math::Operand& from, const math::Operand& to, const math::Shape& shape) {
  if (shape.is_empty() || from.data == nullptr) return {};
  const std::size_t bytes = bytes_of(from.type);
  CUDA_MEMCPY2D copy{.srcPitch = from.ld * bytes,
                     .dstPitch = to.ld * bytes,
                     .WidthInBytes = shape.rows * bytes,
                     .Height = static_cast<std::size_t>(shape.columns)};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = reinterpret_cast<CUdeviceptr>(from.data);
  copy.dstDevice = reinterpret_cast<CUdeviceptr>(to.data);
  if (from.ld != shape.rows || to.ld != shape.rows) return driver(cuMemcpy2DUnaligned_v2(&copy));
  return driver(cuMemcpy(copy.dstDevice, copy.srcDevice, copy.WidthInBytes * copy.Height));
}

// Gives the operand room of its own, without gaps.
Status make_room(math::Operand& operand, const math::Shape& shape, Scratch& room) {
  operand.ld = std::max<Int>(shape.rows, 1);
  if (shape.is_empty() || operand.data == nullptr) return {};
  if (shape.columns > INT64_MAX / bytes_of(operand.type) / shape.rows)
    return Error{Errc::out_of_memory, "a matrix is larger than any memory"};
  HEDDLE_TRY(operand.data, room.reserve(shape.rows * shape.columns * bytes_of(operand.type)));
  return {};
}

Status unpack(const Args& args, const math::Operand& packed, Int order, Scratch& room) {
  math::Dense call{.routine = math::Dense::Routine::tpttr,
                   .type = args.type,
                   .upper = args.upper,
                   .n = order,
                   .a = args.a,
                   .x = packed};
  const math::Shape line{.rows = 1, .columns = order * (order + 1) / 2};
  HEDDLE_CHECK(make_room(call.x, line, room));
  HEDDLE_CHECK(copy_operand({.data = packed.data, .type = packed.type}, call.x, line));
  return launch(args, nullptr, call);
}

}  // namespace
}  // namespace xt

Status create_xt(Args& args) {
  HEDDLE_CHECK(xt::count_devices());
  auto handle = std::make_shared<xt::Devices>();
  handle->options[1] = 1024 - 1;  // the block size, less its least value
  return publish(args, std::move(handle));
}

Status select_devices(Args& args) {
  HEDDLE_TRY(const auto handle, find<xt::Devices>(args.handle));
  HEDDLE_TRY(const auto devices, xt::devices_of(args));
  handle->first = devices[0];
  handle->kept = nullptr;
  return {};
}

// Each device is a board.
Status count_boards(Args& args) {
  HEDDLE_TRY(const int count, xt::count_devices());
  if (!args.takes(&args.buffer)) return args.give({static_cast<Word>(count)});
  HEDDLE_TRY(const auto devices, xt::devices_of(args));
  return args.give({std::set(devices.begin(), devices.end()).size()});
}

// The device is the processor already, so there is no work to share with it.
Status share_with_processor(Args& args) {
  HEDDLE_CHECK(find<xt::Devices>(args.handle));
  HEDDLE_CHECK(check_range("blasOp", args.attribute, 0, 11));
  HEDDLE_CHECK(check_range("the type", args.value, 0, 3));
  if (args.ratio >= 0 && args.ratio <= 1) return {};
  return Error{Errc::invalid_value, "the ratio must be from 0 to 1"};
}

// The row's `option` is 1 if `a` is a packed triangle.
Status dense_anywhere(Args& args) {
  HEDDLE_TRY(const auto handle, find<xt::Devices>(args.handle));
  const Int order = args.right != 0 ? args.n : args.m;
  if (args.option != 0) args.a.ld = std::max<Int>(order, 1);
  HEDDLE_TRY(const bool has_output, check_dense(args));
  if (!has_output) return {};
  xt::Primary context(handle->first);
  HEDDLE_CHECK(context.make_current());
  if (const std::scoped_lock lock(handle->scratch.mutex); handle->kept == nullptr)
    handle->kept = std::make_unique<xt::Primary>(handle->first);
  const math::Dense given = args;
  const math::Shapes shapes = shapes_of(args);
  Scratch rooms[std::size(shapes.all)], *room = rooms;
  for (const math::Shape& shape : shapes) {
    HEDDLE_CHECK(xt::make_room(args.*shape.operand, shape, *room++));
    const bool is_packed = args.option != 0 && shape.operand == &math::Dense::a;
    HEDDLE_CHECK(is_packed && given.a.data != nullptr
                     ? xt::unpack(args, given.a, order, *room++)
                     : xt::copy_operand(given.*shape.operand, args.*shape.operand, shape));
  }
  HEDDLE_CHECK(launch_dense(args, nullptr, false, nullptr));
  for (const math::Shape& shape : shapes)
    if (shape.has(math::Shape::kWritten))
      HEDDLE_CHECK(xt::copy_operand(args.*shape.operand, given.*shape.operand, shape));
  return driver(cuStreamSynchronize(nullptr));
}

}  // namespace heddle::libraries
