// Copies and fills. One handler serves a call's plain, Async and per-thread forms.
#include <algorithm>
#include <cstring>

#include "cudart/context.h"
#include "cudart/copy_shape.h"
#include "cudart/formats.h"
#include "cudart/handlers.h"

namespace heddle::cudart {
namespace {

template <class... Parameters, class... Arguments>
Status submit(Queue queue, CUresult (*legacy)(Parameters...), CUresult (*per_thread)(Parameters...),
              auto async, Arguments... arguments) {
  if (queue.is_async) return driver(async(arguments..., queue.stream));
  return driver((queue.stream == CU_STREAM_PER_THREAD ? per_thread : legacy)(arguments...));
}

bool is_empty(const CUDA_MEMCPY3D& copy) {
  return copy.WidthInBytes == 0 || copy.Height == 0 || copy.Depth == 0;
}

Status submit(Queue queue, const Result<CUDA_MEMCPY3D>& copy) {
  if (!copy) return copy.error();
  if (is_empty(*copy)) return {};
  return submit(queue, cuMemcpy3D_v2, cuMemcpy3D_v2_ptds, cuMemcpy3DAsync_v2, &*copy);
}

Result<Place> in_array(CUarray array, size_t x, size_t y) {
  if (array == nullptr) return refuse(cudaErrorInvalidResourceHandle, "the array is null");
  return Place{.array = array, .at = {x, y, 0}};
}

// One end of a copy that runs through an array row after row, as if it were linear memory.
class Cursor {
 public:
  explicit Cursor(const void* pointer) : place_{pointer} {}

  static Result<Cursor> make(CUarray array, size_t x, size_t y, size_t bytes) {
    HEDDLE_TRY(const auto description, describe(array));
    Cursor cursor(nullptr);
    cursor.place_ = {.array = array, .at = {x, y, 0}};
    cursor.row_bytes_ = api::row_bytes(description);
    const size_t rows = api::row_count(description);
    if (x >= cursor.row_bytes_ || y >= rows || bytes > ((rows - y) * cursor.row_bytes_) - x)
      return refuse(cudaErrorInvalidValue, "{} bytes from byte {} of row {} leave the array", bytes,
                    x, y);
    return cursor;
  }

  size_t rest_of_row() const { return is_linear() ? SIZE_MAX : row_bytes_ - place_.at.x; }
  bool continues_in_rows_of(size_t width) const { return is_linear() || width == row_bytes_; }

  // The place for the next piece, which is then passed over.
  Place take(cudaExtent piece) {
    Place place = place_;
    place.pitch = piece.width;
    const size_t bytes = piece.width * piece.height;
    if (is_linear()) {
      place_.pointer = static_cast<const char*>(place_.pointer) + bytes;
    } else {
      place_.at.y += (place_.at.x + bytes) / row_bytes_;
      place_.at.x = (place_.at.x + bytes) % row_bytes_;
    }
    return place;
  }

 private:
  bool is_linear() const { return place_.array == nullptr; }

  Place place_;
  size_t row_bytes_ = 0;
};

Status copy_through(Cursor dst, Cursor src, size_t bytes, cudaMemcpyKind kind, Queue queue) {
  while (bytes != 0) {
    const size_t width = std::min({bytes, dst.rest_of_row(), src.rest_of_row()});
    const bool whole_rows = dst.continues_in_rows_of(width) && src.continues_in_rows_of(width);
    const cudaExtent piece{width, whole_rows ? bytes / width : 1, 1};
    HEDDLE_CHECK(submit(queue, describe_copy(dst.take(piece), src.take(piece), piece, kind)));
    bytes -= piece.width * piece.height;
  }
  return {};
}

}  // namespace

Status copy_1d(void* dst, const void* src, size_t bytes, cudaMemcpyKind kind, Queue queue) {
  HEDDLE_CHECK(check_direction(kind));
  if (bytes == 0) return {};
  const CUdeviceptr to = to_address(dst), from = to_address(src);
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return submit(queue, cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds, cuMemcpyHtoDAsync_v2, to, src,
                    bytes);
    case cudaMemcpyDeviceToHost:
      return submit(queue, cuMemcpyDtoH_v2, cuMemcpyDtoH_v2_ptds, cuMemcpyDtoHAsync_v2, dst, from,
                    bytes);
    case cudaMemcpyDeviceToDevice:
      return submit(queue, cuMemcpyDtoD_v2, cuMemcpyDtoD_v2_ptds, cuMemcpyDtoDAsync_v2, to, from,
                    bytes);
    default: return submit(queue, cuMemcpy, cuMemcpy_ptds, cuMemcpyAsync, to, from, bytes);
  }
}

Status copy_peer(CUdeviceptr dst, int dst_device, CUdeviceptr src, int src_device, size_t bytes,
                 Queue queue) {
  HEDDLE_TRY(CUcontext to, primary_context(dst_device));
  HEDDLE_TRY(CUcontext from, primary_context(src_device));
  if (bytes == 0) return {};
  return submit(queue, cuMemcpyPeer, cuMemcpyPeer_ptds, cuMemcpyPeerAsync, dst, to, src, from,
                bytes);
}

Status copy_to_symbol(const void* symbol, const void* src, size_t bytes, size_t offset,
                      cudaMemcpyKind kind, Queue queue) {
  HEDDLE_TRY(void* dst, symbol_as_destination(symbol, offset, bytes, kind));
  return copy_1d(dst, src, bytes, kind, queue);
}

Status copy_from_symbol(void* dst, const void* symbol, size_t bytes, size_t offset,
                        cudaMemcpyKind kind, Queue queue) {
  HEDDLE_TRY(const void* src, symbol_as_source(symbol, offset, bytes, kind));
  return copy_1d(dst, src, bytes, kind, queue);
}

Status copy_2d(void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width,
               size_t height, cudaMemcpyKind kind, Queue queue) {
  return submit(queue, describe_copy({dst, dst_pitch}, {src, src_pitch}, {width, height, 1}, kind));
}

Status copy_2d_to_array(CUarray dst, size_t x, size_t y, const void* src, size_t pitch,
                        size_t width, size_t height, cudaMemcpyKind kind, Queue queue) {
  HEDDLE_TRY(const Place to, in_array(dst, x, y));
  return submit(queue, describe_copy(to, {src, pitch}, {width, height, 1}, kind));
}

Status copy_2d_from_array(void* dst, size_t pitch, CUarray src, size_t x, size_t y, size_t width,
                          size_t height, cudaMemcpyKind kind, Queue queue) {
  HEDDLE_TRY(const Place from, in_array(src, x, y));
  return submit(queue, describe_copy({dst, pitch}, from, {width, height, 1}, kind));
}

Status copy_2d_between_arrays(CUarray dst, size_t dst_x, size_t dst_y, CUarray src, size_t src_x,
                              size_t src_y, size_t width, size_t height, cudaMemcpyKind kind,
                              Queue queue) {
  HEDDLE_TRY(const Place to, in_array(dst, dst_x, dst_y));
  HEDDLE_TRY(const Place from, in_array(src, src_x, src_y));
  return submit(queue, describe_copy(to, from, {width, height, 1}, kind));
}

Status copy_to_array(CUarray dst, size_t x, size_t y, const void* src, size_t bytes,
                     cudaMemcpyKind kind, Queue queue) {
  HEDDLE_TRY(const Cursor to, Cursor::make(dst, x, y, bytes));
  return copy_through(to, Cursor(src), bytes, kind, queue);
}

Status copy_from_array(void* dst, CUarray src, size_t x, size_t y, size_t bytes,
                       cudaMemcpyKind kind, Queue queue) {
  HEDDLE_TRY(const Cursor from, Cursor::make(src, x, y, bytes));
  return copy_through(Cursor(dst), from, bytes, kind, queue);
}

Status copy_between_arrays(CUarray dst, size_t dst_x, size_t dst_y, CUarray src, size_t src_x,
                           size_t src_y, size_t bytes, cudaMemcpyKind kind, Queue queue) {
  HEDDLE_TRY(const Cursor to, Cursor::make(dst, dst_x, dst_y, bytes));
  HEDDLE_TRY(const Cursor from, Cursor::make(src, src_x, src_y, bytes));
  return copy_through(to, from, bytes, kind, queue);
}

Status copy_3d(const cudaMemcpy3DParms* copy, Queue queue) {
  return submit(queue, describe_copy(*copy));
}

Status copy_3d_peer(const cudaMemcpy3DPeerParms* copy, Queue queue) {
  HEDDLE_TRY(const CUDA_MEMCPY3D shape,
             describe_copy({copy->srcArray, copy->srcPos, copy->srcPtr, copy->dstArray,
                            copy->dstPos, copy->dstPtr, copy->extent, cudaMemcpyDeviceToDevice}));
  // The peer's record has the contexts where the plain one has reserved fields.
  CUDA_MEMCPY3D_PEER peer;
  static_assert(sizeof peer == sizeof shape);
  std::memcpy(&peer, &shape, sizeof peer);
  HEDDLE_TRY(peer.srcContext, primary_context(copy->srcDevice));
  HEDDLE_TRY(peer.dstContext, primary_context(copy->dstDevice));
  if (is_empty(shape)) return {};
  return submit(queue, cuMemcpy3DPeer, cuMemcpy3DPeer_ptds, cuMemcpy3DPeerAsync, &peer);
}

Status fill_1d(CUdeviceptr dst, int value, size_t bytes, Queue queue) {
  if (bytes == 0) return {};
  return submit(queue, cuMemsetD8_v2, cuMemsetD8_v2_ptds, cuMemsetD8Async, dst, value, bytes);
}

Status fill_2d(CUdeviceptr dst, size_t pitch, int value, size_t width, size_t height, Queue queue) {
  if (width == 0 || height == 0) return {};
  return submit(queue, cuMemsetD2D8_v2, cuMemsetD2D8_v2_ptds, cuMemsetD2D8Async, dst, pitch, value,
                width, height);
}

Status fill_3d(cudaPitchedPtr dst, int value, cudaExtent extent, Queue queue) {
  if (extent.width == 0 || extent.height == 0) return {};
  size_t rows = 0;
  if ((extent.depth > 1 && extent.height > dst.ysize) ||
      __builtin_mul_overflow(extent.height, extent.depth, &rows))
    return refuse(cudaErrorInvalidValue, "{} slices of {} rows do not fit slices of {} rows",
                  extent.depth, extent.height, dst.ysize);
  const CUdeviceptr first = to_address(dst.ptr);
  if (extent.height == dst.ysize)
    return fill_2d(first, dst.pitch, value, extent.width, rows, queue);
  for (size_t z = 0; z < extent.depth; ++z)
    HEDDLE_CHECK(fill_2d(first + (z * dst.ysize * dst.pitch), dst.pitch, value, extent.width,
                         extent.height, queue));
  return {};
}

}  // namespace heddle::cudart
