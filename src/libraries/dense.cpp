// cuBLAS and cuSOLVER.
#include <algorithm>
#include <cstring>

#include "api/cuda.h"
#include "libraries/objects.h"
#include "math/shapes.h"

namespace heddle::libraries {
namespace {

using math::Dense;
using math::Operand;
using math::Shape;
using enum Dense::Routine;

// That of the parameter which sets the member.
const char* name_of(const Args& args, const void* member, const char* otherwise) {
  const auto offset =
      static_cast<const std::byte*>(member) - reinterpret_cast<const std::byte*>(&args);
  for (int i = 0; i < args.call->slot_count; ++i)
    if (args.call->slots[i].offset == offset) return args.call->slots[i].name;
  return otherwise;
}

Error bad_type(Type type) {
  return fail(Errc::not_supported,
              "data type {} does not go with the others, or with this call; see its manual",
              static_cast<int>(type));
}

Status check_modes(const Args& args) {
  const Int last_op = args.call->type == Type::unknown && !args.takes(&args.op_a) ? 3 : 2;
  const struct {
    const char* name;
    Int value, least, most;
  } ranges[] = {{"transa", args.op_a, 0, last_op},  {"transb", args.op_b, 0, last_op},
                {"uplo", args.upper, 0, 1},         {"side", args.right, 0, 1},
                {"diag", args.unit, 0, 1},          {"jobz", args.vectors, 0, 1},
                {"jobvl", args.left_vectors, 0, 1}, {"itype", args.problem, 1, 3}};
  for (const auto& [name, value, least, most] : ranges)
    HEDDLE_CHECK(check_range(name, value, least, most));
  for (const Int* size : {&args.n, &args.m, &args.k, &args.kl, &args.ku, &args.batch})
    if (!is_level_1(args)) HEDDLE_CHECK(check_range(name_of(args, size, "a size"), *size, 0));
  const Dense::Routine routine = args.routine;
  const bool symmetric = routine == syrk || routine == syr2k || routine == syrkx;
  const bool hermitian =
      routine == herk || routine == her2k || routine == herkx || routine == unmqr;
  if (is_complex(args.type) && args.op_a == (symmetric ? math::kAdjoint : math::kTransposed) &&
      (symmetric || hermitian))
    return fail(Errc::invalid_value, "the operation must be N or {}", symmetric ? 'T' : 'C');
  return {};
}

Status check_lapack(const Args& args) {
  const Int m = args.m, n = args.n;
  switch (args.routine) {
    case ungqr: HEDDLE_CHECK(check_range("n", n, 0, m)); return check_range("k", args.k, 0, n);
    case unmqr: return check_range("k", args.k, 0, args.right != 0 ? n : m);
    case gels:
    case least_squares:
      if (m >= n && args.op_a == 0) return {};
      return Error{Errc::not_supported, "it solves only systems with m >= n, and no transpose"};
    case gesvd:
      for (const int job : {args.job_u, args.job_v})
        if (job == 0 || std::strchr("ASON", job) == nullptr ||
            (args.job_u == 'O' && args.job_v == 'O'))
          return Error{Errc::invalid_value, "each job must be A, S, N or O, and only one may be O"};
      return {};
    case gesvdj:
      return args.takes(&args.k) ? check_range("rank", args.k, 1, std::min(m, n)) : Status();
    case geev: {
      const bool fits = args.x.type == complex_of(args.type) || args.x.type == args.type;
      return fits ? Status() : bad_type(args.x.type);
    }
    default: return {};
  }
}

// The calls that end in Ex give the type of each operand.
Status choose_types(Args& args) {
  if (args.routine == gemm) {
    if (args.takes(&args.compute)) return choose_product_types(args, args.compute, args.c.type);
    if (args.takes(&args.a.type))
      return choose_product_types(args, static_cast<Int>(args.type), args.c.type);
    if (args.type != Type::f16) return {};
    args.a.type = args.b.type = args.c.type = Type::f16;
    return choose_product_types(args, static_cast<Int>(Type::f16), Type::f16);
  }
  const bool has_vectors = is_level_1(args) && args.routine != rotg;
  const Type stored = (has_vectors ? args.x : args.a).type;
  if (stored == Type::unknown && args.call->type != Type::unknown) return {};
  const bool is_half = stored == Type::f16 || stored == Type::bf16;
  if (!is_native(stored) && (!is_half || is_lapack(args))) return bad_type(stored);
  if (has_vectors && args.takes(&args.y.type) && args.y.type != stored)
    return bad_type(args.y.type);
  const Type own = is_half ? Type::f32 : stored, asked = args.type;
  const bool fits = asked == own || asked == stored || (has_vectors && asked == real_of(own));
  if (!fits && (asked != Type::unknown || args.takes(&args.type))) return bad_type(asked);
  args.type = own;
  return {};
}

Status complete(Args& args, const Shape& shape) {
  Operand& operand = args.*shape.operand;
  const Type usual = shape.operand == &Dense::info ? Type::i32
                     : shape.has(Shape::kIndex)    ? (args.wide != 0 ? Type::i64 : Type::i32)
                     : shape.has(Shape::kReal)     ? real_of(args.type)
                                                   : args.type;
  if (operand.type == Type::unknown || shape.is_empty()) operand.type = usual;
  const bool is_free = args.routine == geev ? shape.operand == &Dense::x : shape.has(Shape::kSmall);
  const bool is_tied = is_lapack(args) ? !is_free : shape.has(Shape::kSmall) && is_complex(usual);
  if (bytes_of(operand.type) == 0 || (is_tied && operand.type != usual))
    return bad_type(operand.type);
  const char* ld = name_of(args, &operand.ld, "a leading dimension");
  // LAPACK wants one even for a matrix that it does not use.
  if (is_lapack(args) && shape.is_empty()) operand.ld = std::max<Int>({operand.ld, shape.rows, 1});
  if (!shape.has(Shape::kVector))
    HEDDLE_CHECK(check_range(ld, operand.ld, std::max<Int>(shape.rows, 1)));
  else if (operand.ld == 0 && !shape.has(Shape::kAnyStep))
    return fail(Errc::invalid_value, "{} is 0", ld);
  if (shape.has(Shape::kPacked) && !args.takes(&operand.stride))
    operand.stride = operand.ld * shape.columns;
  const bool is_needed = shape.has(Shape::kWritten | Shape::kSmall) && !shape.has(Shape::kOptional);
  if (operand.data == nullptr && is_needed && !shape.is_empty() && args.batch != 0)
    return fail(Errc::invalid_value, "{} is null", name_of(args, &operand.data, "an output"));
  return {};
}

Status take_scalars(Args& args, bool on_device) {
  const Dense::Routine routine = args.routine;
  const bool is_real[] = {
      routine == real_scal || routine == rot || routine == real_rot || routine == her ||
          routine == hpr || routine == herk,
      routine == real_rot || routine == herk || routine == her2k || routine == herkx};
  // One parameter gives the type of both.
  if (args.takes(&args.scalars[0].type)) args.scalars[1].type = args.scalars[0].type;
  for (const int i : {0, 1}) {
    math::Scalar& scalar = args.scalars[i];
    if (!args.takes(&scalar.pointer)) {
      scalar.type = Type::unknown;
      continue;
    }
    if (scalar.type == Type::unknown) scalar.type = is_real[i] ? real_of(args.type) : args.type;
    if (bytes_of(scalar.type) == 0 || (is_complex(scalar.type) && !is_complex(args.type)))
      return bad_type(scalar.type);
    HEDDLE_CHECK(take_scalar(scalar, name_of(args, &scalar.pointer, ""), on_device,
                             routine == rotm ? 5 : 1));
  }
  return {};
}

// Stands device memory in for the operands that are on the host, and waits for them.
Status launch_for_host(Args& args, const math::Shapes& shapes, Handle& handle) {
  const std::scoped_lock lock(handle.scratch.mutex);
  const std::size_t room = (args.batch + 4) * 16;
  HEDDLE_CHECK(check_not_captured(handle.stream));
  HEDDLE_TRY(std::byte * place, handle.scratch.reserve(room * std::size(shapes.all)));
  const auto bytes = [&](const Shape& shape) {
    return shape.columns * args.batch * bytes_of((args.*shape.operand).type);
  };
  Dense call = args;
  for (const Shape& shape : shapes) {
    if (!shape.has(Shape::kSmall)) continue;
    std::byte* const own =
        std::exchange((call.*shape.operand).data, std::exchange(place, place + room));
    if (args.routine == rotg || args.routine == rotmg)
      HEDDLE_CHECK(driver(cuMemcpyHtoDAsync_v2(reinterpret_cast<CUdeviceptr>(place - room), own,
                                               bytes(shape), handle.stream)));
  }
  HEDDLE_CHECK(launch(args, handle.stream, call));
  for (const Shape& shape : shapes)
    if (shape.has(Shape::kSmall) && shape.has(Shape::kWritten))
      HEDDLE_CHECK(fetch((args.*shape.operand).data, (call.*shape.operand).data, bytes(shape),
                         handle.stream));
  return {};
}

Status copy_rows(const Args& args, Int bytes, Int rows) {
  HEDDLE_CHECK(need_context());
  if (bytes == 0 || rows == 0) return {};
  CUDA_MEMCPY2D copy{.srcPitch = static_cast<std::size_t>(args.a.ld * args.value),
                     .dstPitch = static_cast<std::size_t>(args.b.ld * args.value),
                     .WidthInBytes = static_cast<std::size_t>(bytes),
                     .Height = static_cast<std::size_t>(rows)};
  if (copy.srcPitch == copy.WidthInBytes && copy.dstPitch == copy.WidthInBytes)
    copy.srcPitch = copy.dstPitch = copy.WidthInBytes *= std::exchange(copy.Height, 1);
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = reinterpret_cast<CUdeviceptr>(args.a.data);
  copy.dstDevice = reinterpret_cast<CUdeviceptr>(args.b.data);
  constexpr int kMappingError = 11;
  const CUresult result = args.takes(&args.stream)
                              ? cuMemcpy2DAsync_v2(&copy, static_cast<CUstream>(args.stream))
                              : cuMemcpy2DUnaligned_v2(&copy);
  return result == CUDA_SUCCESS ? Status() : Error{own_status(kMappingError), {}};
}

}  // namespace

Status choose_product_types(Args& args, Int compute, Type result) {
  using enum Type;
  // Programs also pass a cudaDataType, as they did before CUDA 11.
  constexpr struct {
    int first, last;
    Type type;
  } kComputeTypes[] = {{64, 65, f16}, {68, 69, f32}, {70, 71, f64}, {72, 73, i32},
                       {74, 78, f32}, {79, 79, f64}, {0, 0, f32},   {1, 1, f64},
                       {2, 2, f16},   {4, 4, f32},   {5, 5, f64},   {10, 10, i32}};
  constexpr struct {
    Type compute, factors, result, scalars, arithmetic;
  } kProducts[] = {
      {f16, f16, f16, f16, f32},   {f32, f16, f16, f32, f32},  {f32, f16, f32, f32, f32},
      {f32, bf16, bf16, f32, f32}, {f32, bf16, f32, f32, f32}, {f32, i8, f32, f32, f32},
      {f32, f32, f32, f32, f32},   {f32, c32, c32, c32, c32},  {f64, f64, f64, f64, f64},
      {f64, c64, c64, c64, c64},   {i32, i8, i32, i32, f64},   {i32, i8, i8, f32, f64}};
  for (const auto& [first, last, type] : kComputeTypes) {
    for (const auto& row : kProducts) {
      if (compute < first || compute > last || row.compute != type || row.factors != args.a.type ||
          row.factors != args.b.type || row.result != result ||
          (result == i8 && args.routine == gemm))
        continue;
      args.type = row.arithmetic;
      for (math::Scalar& scalar : args.scalars) scalar.type = row.scalars;
      return {};
    }
  }
  return fail(
      Errc::not_supported,
      "data types {} and {} do not give type {} with compute type {}; see cublasGemmEx's manual",
      static_cast<int>(args.a.type), static_cast<int>(args.b.type), static_cast<int>(result),
      compute);
}

Result<bool> check_dense(Args& args) {
  HEDDLE_CHECK(check_modes(args));
  if (is_lapack(args)) HEDDLE_CHECK(check_lapack(args));
  bool has_output = false;
  for (const Shape& shape : shapes_of(args)) {
    HEDDLE_CHECK(complete(args, shape));
    has_output |= shape.has(Shape::kWritten) && !shape.is_empty();
  }
  return has_output && args.batch != 0;
}

Status launch_dense(Args& args, CUstream stream, bool on_device, Handle* handle) {
  HEDDLE_TRY(const bool has_work, check_dense(args));
  if (!has_work) return {};
  const math::Shapes shapes = shapes_of(args);
  const bool is_for_host = !on_device && std::ranges::any_of(shapes, [&](const Shape& shape) {
    return shape.has(Shape::kSmall) && (args.*shape.operand).data != nullptr;
  });
  HEDDLE_CHECK(take_scalars(args, on_device));
  return is_for_host ? launch_for_host(args, shapes, *handle) : launch<Dense>(args, stream, args);
}

Status dense(Args& args) {
  HEDDLE_TRY(const auto handle, find<Handle>(args.handle));
  if (is_lapack(args) && !args.takes(&args.m)) args.m = args.n;
  HEDDLE_CHECK(choose_types(args));
  HEDDLE_CHECK(launch_dense(args, handle->stream, handle->has_device_pointers(), handle.get()));
  return args.give({0});
}

// Its `info` is one number, about the arguments.
Status solve_batch(Args& args) {
  HEDDLE_CHECK(check_range("nrhs", args.k, 0, 1));
  const auto info = reinterpret_cast<CUdeviceptr>(std::exchange(args.info.data, nullptr));
  HEDDLE_CHECK(dense(args));
  HEDDLE_TRY(const auto handle, find<Handle>(args.handle));
  return info != 0 ? driver(cuMemsetD32Async(info, 0, 1, handle->stream)) : Status();
}

Status copy_vector(Args& args) {
  HEDDLE_CHECK(check_range("n", args.n, 0));
  HEDDLE_CHECK(check_range("elemSize", args.value, 1));
  HEDDLE_CHECK(check_range("an increment", std::min(args.a.ld, args.b.ld), 1));
  return copy_rows(args, args.value, args.n);
}

Status copy_matrix(Args& args) {
  HEDDLE_CHECK(check_range("a size", std::min(args.m, args.n), 0));
  HEDDLE_CHECK(check_range("elemSize", args.value, 1));
  HEDDLE_CHECK(check_range("a leading dimension", std::min(args.a.ld, args.b.ld),
                           args.n > 1 ? std::max<Int>(args.m, 1) : 1));
  if (args.n == 1) args.a.ld = args.b.ld = args.m;
  return copy_rows(args, args.m * args.value, args.n);
}

}  // namespace heddle::libraries
