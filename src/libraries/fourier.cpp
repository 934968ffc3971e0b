// cuFFT's plans, and transforms on one GPU.
#include "libraries/fourier.h"

#include <algorithm>

namespace heddle::libraries {
namespace fourier {
namespace {

// From a cufftType, unless the call gives the two types.
Status read_types(const Args& args, Geometry& geometry) {
  Type in = args.a.type, out = args.b.type;
  if (!args.takes(&args.a.type)) {
    const Int kind = args.value & ~Int{0x40};
    if (kind != 0x29 && kind != 0x2a && kind != 0x2c)
      return fail(kInvalidType, "there is no type {:#x}", args.value);
    const Type real = kind == args.value ? Type::f32 : Type::f64;
    in = kind == 0x2a ? real : complex_of(real);
    out = kind == 0x2c ? real : complex_of(real);
  }
  // With CUDA_C_16F and CUDA_C_16BF.
  for (const auto& [real, complex] : {std::pair(Type::f16, Type{6}), {Type::bf16, Type{15}}}) {
    if ((in != real && in != complex) || (out != real && out != complex)) continue;
    geometry.narrow = real;
    in = in == real ? Type::f32 : Type::c32;
    out = out == real ? Type::f32 : Type::c32;
  }
  if (!is_native(in) || !is_native(out) || real_of(in) != real_of(out) ||
      (!is_complex(in) && !is_complex(out)))
    return Error{kInvalidType,
                 "the input and the output must have one floating-point precision, and not both be "
                 "real"};
  geometry.in.type = in;
  geometry.out.type = out;
  return {};
}

Result<Geometry> read_geometry(const Args& args) {
  Geometry geometry{.batch = args.batch};
  HEDDLE_CHECK(read_types(args, geometry));
  const Int rank = args.k, listed[] = {args.nx, args.ny, args.nz};
  if (rank < 1 || rank > 3) return fail(kInvalidSize, "the rank is {}, and must be 1 to 3", rank);
  const auto at = [&](const void* list, Int i) -> Int {
    return args.wide != 0 ? static_cast<const Int*>(list)[i] : static_cast<const int*>(list)[i];
  };
  // Without both embeddings, cuFFT ignores the strides and distances too.
  const bool is_given = args.inembed != nullptr && args.onembed != nullptr;
  geometry.in = {geometry.in.type, is_given, {1, 1, 1}, args.istride, args.idist};
  geometry.out = {geometry.out.type, is_given, {1, 1, 1}, args.ostride, args.odist};
  Int total = args.batch;
  for (Int i = 0, axis = 3 - rank; i < rank; ++i, ++axis) {
    const Int size = geometry.sizes[axis] = args.sizes != nullptr ? at(args.sizes, i) : listed[i];
    if (size < 1 || total < 1 || __builtin_mul_overflow(total, size, &total) ||
        total > Int{1} << 48)
      return Error{kInvalidSize,
                   "each size and the batch must be at least 1, and their product at most 2^48"};
    if (!is_given || i == 0) continue;
    geometry.in.sizes[axis] = at(args.inembed, i);
    geometry.out.sizes[axis] = at(args.onembed, i);
  }
  for (const Embedding& side : {geometry.in, geometry.out})
    if (is_given &&
        (side.stride < 1 || side.distance < 0 || side.sizes[1] < 1 || side.sizes[2] < 1))
      return Error{Errc::invalid_value,
                   "strides and embeddings must be positive, and distances not negative"};
  return geometry;
}

// No plan has a work area, on any of its GPUs.
Status give_work_sizes(const Args& args, std::size_t gpus) {
  if (args.work_sizes != nullptr)
    std::fill_n(static_cast<std::size_t*>(args.work_sizes), std::max<std::size_t>(gpus, 1), 0);
  return {};
}

}  // namespace

Sizes Geometry::stored(const Embedding& side) const {
  const bool is_halved = in.type != out.type && is_complex(side.type);
  return {batch, sizes[0], sizes[1], is_halved ? (sizes[2] / 2) + 1 : sizes[2]};
}

Array Geometry::array(Embedding side, void* data, bool in_place) const {
  if (!side.is_given) {
    const bool is_padded = in_place && !is_complex(side.type);
    const Int row = is_padded ? 2 * ((sizes[2] / 2) + 1) : stored(side)[3];
    side = {side.type, true, {1, sizes[1], row}, 1, sizes[0] * sizes[1] * row};
  }
  const Int row = side.stride * side.sizes[2];
  return {static_cast<std::byte*>(data),
          {side.distance, row * side.sizes[1], row, side.stride},
          side.type};
}

Result<std::shared_ptr<Plan>> find_made(const Args& args) {
  HEDDLE_TRY(auto plan, find<Plan>(args.handle));
  if (plan->is_made()) return plan;
  return Error{Errc::invalid_handle,
               "the plan has not been made; call cufftMakePlan1d or its like"};
}

Status check_transform(const Args& args, const Geometry& geometry) {
  if (args.a.type != Type::unknown &&
      (args.a.type != geometry.in.type || args.b.type != geometry.out.type ||
       geometry.narrow != Type::unknown))
    return Error{Errc::invalid_handle, "the plan was made for another type of transform"};
  if (geometry.in.type == geometry.out.type && args.value != 1 && args.value != -1)
    return fail(Errc::invalid_value, "the direction is {}; use CUFFT_FORWARD or CUFFT_INVERSE",
                args.value);
  return {};
}

math::Fourier record_of(const Args& args, const Geometry& geometry, void* in, void* out) {
  const bool has_direction = geometry.in.type == geometry.out.type;
  return {.sizes = {geometry.batch, geometry.sizes[0], geometry.sizes[1], geometry.sizes[2]},
          .inverse = has_direction ? args.value == 1 : is_complex(geometry.in.type),
          .in = geometry.array(geometry.in, in, in == out),
          .out = geometry.array(geometry.out, out, in == out)};
}

}  // namespace fourier

Status create_plan(Args& args) {
  auto plan = std::make_shared<fourier::Plan>();
  if (args.takes(&args.value)) {
    HEDDLE_TRY(plan->geometry, fourier::read_geometry(args));
  }
  HEDDLE_CHECK(need_context());
  return publish(args, std::move(plan));
}

Status size_plan(Args& args) {
  std::size_t gpus = 1;
  if (args.takes(&args.handle)) {
    HEDDLE_TRY(const auto plan, find<fourier::Plan>(args.handle));
    gpus = plan->gpus.size();
  }
  if (args.k != 0 || args.takes(&args.k)) HEDDLE_CHECK(fourier::read_geometry(args));
  return fourier::give_work_sizes(args, gpus);
}

Status make_plan(Args& args) {
  HEDDLE_TRY(const auto plan, find<fourier::Plan>(args.handle));
  HEDDLE_TRY(const fourier::Geometry geometry, fourier::read_geometry(args));
  if (!plan->gpus.empty()) HEDDLE_CHECK(fourier::check_for_gpus(geometry, std::ssize(plan->gpus)));
  HEDDLE_CHECK(fourier::prepare_stages(*plan, geometry));
  plan->geometry = geometry;
  return fourier::give_work_sizes(args, plan->gpus.size());
}

// Both properties only tune NVIDIA's planning. A reset is a value of 0.
Status set_plan_property(Args& args) {
  HEDDLE_TRY(const auto plan, find<fourier::Plan>(args.handle));
  HEDDLE_CHECK(check_range("the property", args.option, 1, 2));
  plan->options[args.option] = args.value;
  return {};
}

Status get_plan_property(Args& args) {
  HEDDLE_TRY(const auto plan, find<fourier::Plan>(args.handle));
  HEDDLE_CHECK(check_range("the property", args.option, 1, 2));
  return args.give({static_cast<Word>(plan->options[args.option])});
}

Status execute_plan(Args& args) {
  HEDDLE_TRY(const auto plan, fourier::find_made(args));
  if (!plan->gpus.empty())
    return Error{Errc::invalid_handle, "the plan is for several GPUs; use cufftXtExecDescriptor"};
  HEDDLE_CHECK(fourier::check_transform(args, plan->geometry));
  return fourier::transform(args, *plan, 0, plan->stream, plan->geometry, args.a.data, args.b.data);
}

}  // namespace heddle::libraries
