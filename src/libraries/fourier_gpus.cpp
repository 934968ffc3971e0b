// cuFFT's plans for several GPUs. Each GPU transforms its share of a batch. One transform is
// gathered on the first GPU, and dealt out again in the order that cuFFT's manual describes.
#include <algorithm>
#include <bit>
#include <map>
#include <span>

#include "api/cuda.h"
#include "libraries/fourier.h"

namespace heddle::libraries {
namespace fourier {
namespace {

constexpr Errc kInvalidDevice = own_status(11);
constexpr Int kMostGpus = 16;

// cufftXtSubFormat, cudaXtDesc, cudaLibXtDesc and cufftXt1dFactors.
enum Format : int { kInput, kOutput, kInPlace, kShuffled, kInputShuffled };

struct Parts {
  int version, count, devices[64];
  std::byte* data[64];
  std::size_t bytes[64];
  void* state;
};

struct Descriptor {
  int version;
  Parts* parts;
  int library, format;
  void* state;
};

struct Factors {
  Int size, strings, string_length, substring_length, first, second;
  Int masks[4];  // of the last four, as are the shifts
  int shifts[4];
};

// Rows of the whole array that follow one another in a GPU's part. All in bytes.
struct Piece {
  Int start, width, rows = 1, pitch = 0;
};

// The first GPUs have one more, if there is a remainder.
struct Share {
  Share(Int total, Int gpus, Int gpu)
      : first((total / gpus * gpu) + std::min(gpu, total % gpus)),
        count((total / gpus) + (gpu < total % gpus ? 1 : 0)) {}

  Int first, count;
};

// Of the complex side, without axes of length 1.
std::vector<Int> shape_of(const Geometry& geometry) {
  const Sizes stored = geometry.stored(is_complex(geometry.in.type) ? geometry.in : geometry.out);
  std::vector<Int> shape;
  for (int axis = 0; axis < 3; ++axis)
    if (geometry.sizes[axis] > 1) shape.push_back(stored[axis + 1]);
  return shape;
}

bool is_one_line(const Geometry& geometry) {
  return geometry.batch == 1 && shape_of(geometry).size() == 1;
}

// A GPU has one string.
Factors factors_of(const Geometry& geometry, Int gpus) {
  const Int size = shape_of(geometry)[0], second = Int{1} << (std::countr_zero<Word>(size) / 2);
  Factors factors{size, gpus, size / gpus, size / gpus / second, size / second, second};
  const Int lengths[] = {factors.string_length, factors.substring_length, factors.first, second};
  for (int i = 0; i < 4; ++i) {
    factors.masks[i] = lengths[i] - 1;
    factors.shifts[i] = std::countr_zero<Word>(lengths[i]);
  }
  return factors;
}

// In bytes: from one member of a batch to the next, and from its first element to its end.
struct Extent {
  Extent(const Geometry& geometry, const Embedding& side, bool in_place) {
    const Array array = geometry.array(side, nullptr, in_place);
    const Sizes stored = geometry.stored(side);
    for (int axis = 1; axis < 4; ++axis) span += (stored[axis] - 1) * array.steps[axis];
    span *= bytes_of(side.type);
    distance = array.steps[0] * bytes_of(side.type);
  }

  Int of(Int members) const { return members == 0 ? 0 : ((members - 1) * distance) + span; }

  Int distance, span = 1;
};

Piece piece_of_batch(const Geometry& geometry, Int gpus, Int gpu, int format) {
  const bool in_place = format != kInput && format != kOutput;
  const Extent in(geometry, geometry.in, in_place), out(geometry, geometry.out, in_place);
  const Extent& extent = format == kInput || (in_place && in.of(2) > out.of(2)) ? in : out;
  const Share share(geometry.batch, gpus, gpu);
  return {share.first * extent.distance, extent.of(share.count)};
}

Piece piece_of(const Plan& plan, Int gpu, int format) {
  const Geometry& geometry = plan.geometry;
  const Int gpus = std::ssize(plan.gpus);
  if (geometry.batch > 1) return piece_of_batch(geometry, gpus, gpu, format);
  // Either way the array is a matrix, and a GPU has some of its rows or some of its columns.
  std::vector<Int> shape = shape_of(geometry);
  if (shape.size() == 1) {
    const Factors factors = factors_of(geometry, gpus);
    shape = {factors.second, factors.first};
    if (format == kInputShuffled) std::swap(shape[0], shape[1]);
  }
  const Int cell = bytes_of(complex_of(geometry.in.type)) * (shape.size() == 3 ? shape[2] : 1);
  const Int row = cell * shape[1];
  if (format == kInput || format == kInPlace) {
    const Share rows(shape[0], gpus, gpu);
    return {rows.first * row, rows.count * row};
  }
  const Share columns(shape[1], gpus, gpu);
  return {columns.first * cell, columns.count * cell, shape[0], row};
}

Int bytes_in(const Piece& piece) { return piece.width * piece.rows; }

Status check_format(const Plan& plan, Int format) {
  const bool has_planes = plan.geometry.batch == 1 && !is_one_line(plan.geometry);
  return check_range("the format", format, kInput, has_planes ? kShuffled : kInputShuffled);
}

// Programs also make descriptors themselves.
Result<Descriptor*> descriptor_at(const Plan& plan, void* address) {
  auto* const descriptor = static_cast<Descriptor*>(address);
  const Parts* const parts = descriptor->parts;
  if (parts == nullptr || parts->count != std::ssize(plan.gpus) ||
      !std::ranges::equal(std::span(parts->devices, parts->count), plan.gpus))
    return Error{Errc::invalid_value, "a descriptor is not for the plan's GPUs"};
  HEDDLE_CHECK(check_format(plan, descriptor->format));
  return descriptor;
}

Status check_room(const Descriptor& descriptor, Int gpu, Int bytes) {
  const Parts& parts = *descriptor.parts;
  if (bytes == 0 || (parts.data[gpu] != nullptr && parts.bytes[gpu] >= static_cast<Word>(bytes)))
    return {};
  return fail(Errc::invalid_value, "part {} of a descriptor has {} bytes, and the plan needs {}",
              gpu, parts.data[gpu] != nullptr ? parts.bytes[gpu] : 0, bytes);
}

Status check_room(const Plan& plan, const Descriptor& descriptor, int format) {
  for (Int gpu = 0; gpu < std::ssize(plan.gpus); ++gpu)
    HEDDLE_CHECK(check_room(descriptor, gpu, bytes_in(piece_of(plan, gpu, format))));
  return {};
}

// Between the parts and the whole array in its natural order, on the host or on a device.
Status copy_parts(const Plan& plan, const Descriptor& descriptor, std::byte* whole, bool gathers) {
  for (Int gpu = 0; gpu < std::ssize(plan.gpus); ++gpu) {
    const Piece piece = piece_of(plan, gpu, descriptor.format);
    if (piece.width == 0) continue;
    CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                       .srcDevice = reinterpret_cast<CUdeviceptr>(whole + piece.start),
                       .srcPitch = static_cast<std::size_t>(piece.pitch),
                       .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                       .dstDevice = reinterpret_cast<CUdeviceptr>(descriptor.parts->data[gpu]),
                       .dstPitch = static_cast<std::size_t>(piece.width),
                       .WidthInBytes = static_cast<std::size_t>(piece.width),
                       .Height = static_cast<std::size_t>(piece.rows)};
    if (gathers) {
      std::swap(copy.srcDevice, copy.dstDevice);
      std::swap(copy.srcPitch, copy.dstPitch);
    }
    HEDDLE_CHECK(driver(piece.rows == 1 ? cuMemcpy(copy.dstDevice, copy.srcDevice, piece.width)
                                        : cuMemcpy2DUnaligned_v2(&copy)));
  }
  return {};
}

Status wait_for_gpus(const Plan& plan) {
  for (const int device : plan.gpus)
    HEDDLE_CHECK(on_gpu(device, [] { return driver(cuCtxSynchronize()); }));
  return {};
}

// Runs `body` on the first GPU, after all earlier work of the plan's GPUs, and waits for its own.
Status in_turn(const Plan& plan, const std::function<Status()>& body) {
  if (plan.stream != nullptr) {
    if (!check_not_captured(plan.stream))
      return Error{Errc::not_supported, "a plan for several GPUs cannot be captured in a graph"};
    HEDDLE_CHECK(driver(cuStreamSynchronize(plan.stream)));
  }
  HEDDLE_CHECK(wait_for_gpus(plan));
  const Status status = on_gpu(plan.gpus[0], body);
  const Status waited = wait_for_gpus(plan);
  return status ? waited : status;
}

// Gathers `from`, calls `change` on the whole, and deals that out to `to` in the given format.
Status rearrange(const Plan& plan, const Descriptor& from, Descriptor& to, int format,
                 const std::function<Status(std::byte*)>& change) {
  HEDDLE_CHECK(check_room(plan, from, from.format));
  HEDDLE_CHECK(check_room(plan, to, format));
  Int bytes = 0;
  for (Int gpu = 0; gpu < std::ssize(plan.gpus); ++gpu) {
    for (const Piece& piece : {piece_of(plan, gpu, from.format), piece_of(plan, gpu, format)})
      bytes = std::max(bytes, piece.start + ((piece.rows - 1) * piece.pitch) + piece.width);
  }
  return in_turn(plan, [&]() -> Status {
    Scratch memory;
    HEDDLE_TRY(std::byte* const whole, memory.reserve(bytes));
    HEDDLE_CHECK(copy_parts(plan, from, whole, true));
    HEDDLE_CHECK(change(whole));
    to.format = format;
    HEDDLE_CHECK(copy_parts(plan, to, whole, false));
    return driver(cuCtxSynchronize());
  });
}

// Copies and transforms must agree on where a batch's members lie.
Status check_out_of_place(const Plan& plan, const Descriptor& descriptor, const Embedding& side) {
  if (descriptor.format == kInput || descriptor.format == kOutput) return {};
  const Int first = Share(plan.geometry.batch, std::ssize(plan.gpus), 1).first;
  if (piece_of(plan, 1, descriptor.format).start ==
      first * Extent(plan.geometry, side, false).distance)
    return {};
  return Error{kInvalidType,
               "a descriptor has the layout of a transform in place; use CUFFT_XT_FORMAT_INPUT and "
               "CUFFT_XT_FORMAT_OUTPUT"};
}

Status execute_batch(const Args& args, Plan& plan, const Descriptor& in, const Descriptor& out) {
  const Int gpus = std::ssize(plan.gpus);
  if (in.parts->data[0] != out.parts->data[0]) {
    HEDDLE_CHECK(check_out_of_place(plan, in, plan.geometry.in));
    HEDDLE_CHECK(check_out_of_place(plan, out, plan.geometry.out));
  }
  std::vector<Geometry> shares(gpus, plan.geometry);
  for (Int gpu = 0; gpu < gpus; ++gpu) {
    Geometry& own = shares[gpu];
    own.batch = Share(own.batch, gpus, gpu).count;
    const bool in_place = in.parts->data[gpu] == out.parts->data[gpu];
    HEDDLE_CHECK(check_room(in, gpu, Extent(own, own.in, in_place).of(own.batch)));
    HEDDLE_CHECK(check_room(out, gpu, Extent(own, own.out, in_place).of(own.batch)));
  }
  return in_turn(plan, [&]() -> Status {
    for (Int gpu = 0; gpu < gpus && shares[gpu].batch != 0; ++gpu)
      HEDDLE_CHECK(on_gpu(plan.gpus[gpu], [&] {
        return transform(args, plan, gpu, nullptr, shares[gpu], in.parts->data[gpu],
                         out.parts->data[gpu]);
      }));
    return {};
  });
}

Result<std::shared_ptr<Plan>> find_for_gpus(const Args& args) {
  HEDDLE_TRY(auto plan, find_made(args));
  if (!plan->gpus.empty()) return plan;
  return Error{Errc::invalid_handle,
               "the plan is for one GPU; call cufftXtSetGPUs before making it"};
}

// What cufftXtMalloc has made.
struct Allocated {
  Descriptor descriptor{};
  Parts parts{};

  Status free() const {
    for (int gpu = 0; gpu < parts.count; ++gpu)
      if (const auto data = reinterpret_cast<CUdeviceptr>(parts.data[gpu]); data != 0)
        HEDDLE_CHECK(on_gpu(parts.devices[gpu], [&] { return driver(cuMemFree_v2(data)); }));
    return {};
  }
};

struct Allocations {
  std::mutex mutex;
  std::map<const void*, std::unique_ptr<Allocated>> by_descriptor;
};

// Never destroyed: calls may come from exit handlers.
Allocations& allocations() {
  static auto* const kAll = new Allocations;
  return *kAll;
}

}  // namespace

Status on_gpu(int device, const std::function<Status()>& body) {
  CUcontext context = nullptr;
  unsigned flags = 0;
  int was_active = 0;
  HEDDLE_CHECK(driver(cuDevicePrimaryCtxGetState(device, &flags, &was_active)));
  HEDDLE_CHECK(driver(cuDevicePrimaryCtxRetain(&context, device)));
  Status status = driver(cuCtxPushCurrent_v2(context));
  if (status) {
    status = body();
    cuCtxPopCurrent_v2(&context);
  }
  // As the runtime does, whoever starts a primary context keeps it.
  if (was_active != 0) cuDevicePrimaryCtxRelease_v2(device);
  return status;
}

Status check_for_gpus(const Geometry& geometry, Int gpus) {
  if (geometry.narrow != Type::unknown)
    return Error{Errc::not_supported, "several GPUs need single or double precision"};
  for (const Embedding& side : {geometry.in, geometry.out}) {
    const Extent extent(geometry, side, true);
    const bool is_packed = extent.span == Extent(geometry, {side.type}, true).span;
    if (geometry.batch > 1 ? extent.distance < extent.span : !is_packed)
      return Error{Errc::not_supported,
                   "on several GPUs, one transform must have the basic layout, and those of a "
                   "batch must not be interleaved"};
  }
  if (geometry.batch > 1) return {};
  const std::vector<Int> shape = shape_of(geometry);
  if (shape.size() > 1) {
    constexpr Int kLeast = 32;
    const Int second = shape.size() == 2 && geometry.sizes[2] > 1 ? geometry.sizes[2] : shape[1];
    if (shape[0] >= kLeast && second >= kLeast) return {};
    return fail(kInvalidSize, "on several GPUs, the first two sizes must be at least {}", kLeast);
  }
  const Int least = gpus == 16 ? 1024 : gpus == 8 ? 128 : 64;
  if (geometry.in.type == geometry.out.type && !shape.empty() && shape[0] >= least &&
      std::has_single_bit<Word>(shape[0]) && std::has_single_bit<Word>(gpus))
    return {};
  return fail(kInvalidSize,
              "one line on several GPUs must be complex, and its length a power of two of at least "
              "{}; the GPUs must be 2, 4, 8 or 16",
              least);
}

}  // namespace fourier

Status set_gpus(Args& args) {
  HEDDLE_TRY(const auto plan, find<fourier::Plan>(args.handle));
  if (plan->is_made())
    return Error{Errc::invalid_handle, "the plan has been made; choose its GPUs before that"};
  if (plan->ends[0].callback || plan->ends[1].callback)
    return Error{Errc::not_supported, "on several GPUs, use cufftXtSetCallback, not LTO callbacks"};
  HEDDLE_CHECK(check_range("the number of GPUs", args.value, 2, fourier::kMostGpus));
  int count = 0;
  HEDDLE_CHECK(driver(cuDeviceGetCount(&count)));
  const std::span devices(static_cast<const int*>(args.gpus), args.value);
  for (const int device : devices)
    if (device < 0 || device >= count)
      return fail(fourier::kInvalidDevice, "there is no device {}; --devices gives more than {}",
                  device, count);
  plan->gpus.assign(devices.begin(), devices.end());
  return {};
}

Status allocate_on_gpus(Args& args) {
  HEDDLE_TRY(const auto plan, fourier::find_for_gpus(args));
  HEDDLE_CHECK(fourier::check_format(*plan, args.value));
  auto made = std::make_unique<fourier::Allocated>();
  fourier::Parts& parts = made->parts;
  made->descriptor = {.parts = &parts, .format = static_cast<int>(args.value)};
  for (const int device : plan->gpus) {
    const int gpu = parts.count++;
    const auto bytes_as = [&](int format) {
      return fourier::bytes_in(fourier::piece_of(*plan, gpu, format));
    };
    // One transform changes the format.
    const Int bytes = plan->geometry.batch > 1
                          ? bytes_as(made->descriptor.format)
                          : std::max(bytes_as(fourier::kInPlace), bytes_as(fourier::kShuffled));
    parts.devices[gpu] = device;
    parts.bytes[gpu] = bytes;
    CUdeviceptr data = 0;
    const Status status =
        bytes == 0 ? Status()
                   : fourier::on_gpu(device, [&] { return driver(cuMemAlloc_v2(&data, bytes)); });
    parts.data[gpu] = reinterpret_cast<std::byte*>(data);
    if (status) continue;
    HEDDLE_CHECK(made->free());
    return status;
  }
  const void* const descriptor = &made->descriptor;
  const std::scoped_lock lock(fourier::allocations().mutex);
  fourier::allocations().by_descriptor[descriptor] = std::move(made);
  return args.give({reinterpret_cast<Word>(descriptor)});
}

Status free_on_gpus(Args& args) {
  if (args.descriptor == nullptr) return {};
  std::unique_lock lock(fourier::allocations().mutex);
  const auto entry = fourier::allocations().by_descriptor.extract(args.descriptor);
  lock.unlock();
  if (entry) return entry.mapped()->free();
  return Error{Errc::invalid_value, "the descriptor is not from cufftXtMalloc, or has been freed"};
}

Status copy_between_gpus(Args& args) {
  enum Direction : Int { kToDevice, kToHost, kOnDevices };
  HEDDLE_TRY(const auto plan, fourier::find_for_gpus(args));
  HEDDLE_CHECK(check_range("the type of copy", args.value, kToDevice, kOnDevices));
  std::byte *const from = args.a.data, *const to = args.b.data;
  const bool gathers = args.value != kToDevice;
  HEDDLE_TRY(const fourier::Descriptor* const first,
             fourier::descriptor_at(*plan, gathers ? from : to));
  if (args.value == kOnDevices) {
    HEDDLE_TRY(fourier::Descriptor* const second, fourier::descriptor_at(*plan, to));
    if (plan->geometry.batch > 1 && fourier::piece_of(*plan, 0, first->format).width !=
                                        fourier::piece_of(*plan, 0, second->format).width)
      return Error{fourier::kInvalidType, "the two descriptors' formats hold different arrays"};
    return fourier::rearrange(*plan, *first, *second, second->format,
                              [](std::byte*) { return Status(); });
  }
  HEDDLE_CHECK(fourier::check_room(*plan, *first, first->format));
  return fourier::in_turn(
      *plan, [&] { return fourier::copy_parts(*plan, *first, gathers ? to : from, gathers); });
}

Status execute_on_gpus(Args& args) {
  HEDDLE_TRY(const auto plan, fourier::find_for_gpus(args));
  const fourier::Geometry& geometry = plan->geometry;
  HEDDLE_CHECK(fourier::check_transform(args, geometry));
  HEDDLE_TRY(fourier::Descriptor* const in, fourier::descriptor_at(*plan, args.a.data));
  HEDDLE_TRY(const fourier::Descriptor* const out, fourier::descriptor_at(*plan, args.b.data));
  if (geometry.batch > 1) return fourier::execute_batch(args, *plan, *in, *out);
  if (in != out)
    return Error{Errc::not_supported, "one transform on several GPUs must be in place"};
  const bool is_shuffled = in->format == fourier::kShuffled || in->format == fourier::kOutput;
  if (is_shuffled && fourier::is_one_line(geometry))
    return Error{fourier::kInvalidType,
                 "the data is in a transform's shuffled order; put it in the natural one with "
                 "cufftXtMemcpy"};
  return fourier::rearrange(
      *plan, *in, *in, is_shuffled ? fourier::kInPlace : fourier::kShuffled, [&](std::byte* whole) {
        return launch(args, nullptr, fourier::record_of(args, geometry, whole, whole));
      });
}

Status query_plan(Args& args) {
  HEDDLE_TRY(const auto plan, fourier::find_for_gpus(args));
  HEDDLE_CHECK(check_range("the query", args.value, 0, 0));
  if (!fourier::is_one_line(plan->geometry))
    return Error{Errc::invalid_handle, "only a plan for one line has factors"};
  *static_cast<fourier::Factors*>(args.buffer) =
      fourier::factors_of(plan->geometry, std::ssize(plan->gpus));
  return {};
}

}  // namespace heddle::libraries
