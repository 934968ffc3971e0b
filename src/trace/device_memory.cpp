#include "trace/device_memory.h"

#include "api/texels.h"
#include "base/os/pages.h"

namespace heddle::trace {

Result<CUDA_MEMCPY3D> DeviceMemory::shape_of(std::uint64_t array) const {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  HEDDLE_CHECK(driver_(api::Array3DGetDescriptor_v2{&shape, reinterpret_cast<CUarray>(array)}));
  CUDA_MEMCPY3D copy{};
  copy.srcPitch = copy.dstPitch = copy.WidthInBytes = api::row_bytes(shape);
  copy.srcHeight = copy.dstHeight = copy.Height = api::row_count(shape);
  copy.Depth = std::max<std::size_t>(shape.Depth, 1);
  if (copy.WidthInBytes == 0) return Error{Errc::not_supported, "it is a video array"};
  return copy;
}

Result<std::uint64_t> DeviceMemory::array_bytes(std::uint64_t array) const {
  HEDDLE_TRY(const CUDA_MEMCPY3D copy, shape_of(array));
  return copy.WidthInBytes * copy.Height * copy.Depth;
}

Status DeviceMemory::move(Region::Kind kind, const marshal::Box& box, std::uint64_t offset,
                          std::span<std::byte> host, bool to_host) const {
  if (kind == Region::Kind::array) {
    HEDDLE_TRY(CUDA_MEMCPY3D copy, shape_of(box.address));
    if (copy.WidthInBytes * copy.Height * copy.Depth != host.size())
      return Error{Errc::invalid_value, "the array has another size"};
    copy.srcMemoryType = to_host ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_HOST;
    copy.dstMemoryType = to_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_ARRAY;
    (to_host ? copy.srcArray : copy.dstArray) = reinterpret_cast<CUarray>(box.address);
    copy.srcHost = copy.dstHost = host.data();
    HEDDLE_CHECK(driver_(api::Memcpy3DAsync_v2{&copy, stream_}));
    return driver_(api::StreamSynchronize{stream_});
  }
  const auto move_run = [&](std::uint64_t address, std::uint64_t at, std::size_t bytes) -> Status {
    std::byte* part = host.data() + (at - offset);
    if (kind == Region::Kind::memory)
      return to_host ? driver_(api::MemcpyDtoHAsync_v2{part, address, bytes, stream_})
                     : driver_(api::MemcpyHtoDAsync_v2{address, part, bytes, stream_});
    auto* pageable = reinterpret_cast<std::byte*>(address);
    if (!to_host)
      std::memcpy(pageable, part, bytes);
    else if (!os::copy_if_readable(part, pageable, bytes))
      return Error{Errc::invalid_value, "the host memory is not there"};
    return {};
  };
  HEDDLE_CHECK(box.for_each_run(offset, host.size(), move_run));
  return kind == Region::Kind::memory ? driver_(api::StreamSynchronize{stream_}) : Status();
}

Status DeviceMemory::read(Region::Kind kind, const marshal::Box& box, std::uint64_t offset,
                          std::span<std::byte> to) const {
  return move(kind, box, offset, to, true);
}

Status DeviceMemory::write(Region::Kind kind, const marshal::Box& box, std::uint64_t offset,
                           std::span<std::byte> from) const {
  return move(kind, box, offset, from, false);
}

}  // namespace heddle::trace
