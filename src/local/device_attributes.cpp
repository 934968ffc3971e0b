// What a device says it has. Nothing is advertised that does not work.
#include "local/device_attributes.h"

#include <algorithm>
#include <climits>

#include "abi/limits.h"
#include "base/os/names.h"
#include "core/image.h"
#include "local/common.h"

namespace heddle::local {
namespace {

struct Fixed {
  CUdevice_attribute attribute;
  std::size_t value;
};

#define ROW(name, value) {CU_DEVICE_ATTRIBUTE_##name, value}

// Any other attribute that does not depend on the device is 0.
constexpr Fixed kFixed[] = {
    ROW(MAX_THREADS_PER_BLOCK, abi::kMaxBlockThreads),
    ROW(MAX_BLOCK_DIM_X, abi::kMaxBlock.x),
    ROW(MAX_BLOCK_DIM_Y, abi::kMaxBlock.y),
    ROW(MAX_BLOCK_DIM_Z, abi::kMaxBlock.z),
    ROW(MAX_GRID_DIM_X, abi::kMaxGrid.x),
    ROW(MAX_GRID_DIM_Y, abi::kMaxGrid.y),
    ROW(MAX_GRID_DIM_Z, abi::kMaxGrid.z),
    ROW(MAX_SHARED_MEMORY_PER_BLOCK, core::Device::kDefaultSharedBytes),
    ROW(TOTAL_CONSTANT_MEMORY, 65536),
    ROW(WARP_SIZE, abi::kWarpSize),
    ROW(MAX_PITCH, INT_MAX),
    ROW(MAX_REGISTERS_PER_BLOCK, 65536),
    ROW(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
    ROW(MAX_THREADS_PER_MULTIPROCESSOR, core::Device::kMaxThreadsPerProcessor),
    ROW(MAX_BLOCKS_PER_MULTIPROCESSOR, abi::kMaxResidentBlocks),
    ROW(CLOCK_RATE, core::kClockKilohertz),
    ROW(MEMORY_CLOCK_RATE, core::kMemoryKilohertz),
    ROW(GLOBAL_MEMORY_BUS_WIDTH, 128),  // nominal: two channels
    ROW(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2),
    ROW(MAX_ACCESS_POLICY_WINDOW_SIZE, std::size_t{128} << 20),
    ROW(MEM_SYNC_DOMAIN_COUNT, 1),
    ROW(ASYNC_ENGINE_COUNT, 2),

    ROW(TEXTURE_ALIGNMENT, core::kTextureAlignment),
    ROW(SURFACE_ALIGNMENT, core::kTextureAlignment),
    ROW(TEXTURE_PITCH_ALIGNMENT, core::kPitchAlignment),
    ROW(MAXIMUM_TEXTURE1D_WIDTH, core::kMaxWidth),
    ROW(MAXIMUM_TEXTURE1D_LINEAR_WIDTH, core::kMaxLinearTexels),
    ROW(MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURE1D_LAYERED_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURE1D_LAYERED_LAYERS, core::kMaxLayers),
    ROW(MAXIMUM_TEXTURE2D_WIDTH, core::kMaxWidth),
    ROW(MAXIMUM_TEXTURE2D_HEIGHT, core::kMaxHeight),
    ROW(MAXIMUM_TEXTURE2D_LINEAR_WIDTH, core::kMaxWidth),
    ROW(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT, core::kMaxHeight),
    ROW(MAXIMUM_TEXTURE2D_LINEAR_PITCH, core::kMaxWidth * 16),
    ROW(MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURE2D_GATHER_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURE2D_GATHER_HEIGHT, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURE2D_LAYERED_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURE2D_LAYERED_HEIGHT, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURE2D_LAYERED_LAYERS, core::kMaxLayers),
    ROW(MAXIMUM_TEXTURE3D_WIDTH, core::kMax3D),
    ROW(MAXIMUM_TEXTURE3D_HEIGHT, core::kMax3D),
    ROW(MAXIMUM_TEXTURE3D_DEPTH, core::kMax3D),
    ROW(MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE, core::kMax3D),
    ROW(MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE, core::kMax3D),
    ROW(MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE, core::kMax3D),
    ROW(MAXIMUM_TEXTURECUBEMAP_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS, core::kMaxLayers),
    ROW(MAXIMUM_SURFACE1D_WIDTH, core::kMaxWidth),
    ROW(MAXIMUM_SURFACE1D_LAYERED_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_SURFACE1D_LAYERED_LAYERS, core::kMaxLayers),
    ROW(MAXIMUM_SURFACE2D_WIDTH, core::kMaxWidth),
    ROW(MAXIMUM_SURFACE2D_HEIGHT, core::kMaxHeight),
    ROW(MAXIMUM_SURFACE2D_LAYERED_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_SURFACE2D_LAYERED_HEIGHT, core::kMaxLayeredSide),
    ROW(MAXIMUM_SURFACE2D_LAYERED_LAYERS, core::kMaxLayers),
    ROW(MAXIMUM_SURFACE3D_WIDTH, core::kMax3D),
    ROW(MAXIMUM_SURFACE3D_HEIGHT, core::kMax3D),
    ROW(MAXIMUM_SURFACE3D_DEPTH, core::kMax3D),
    ROW(MAXIMUM_SURFACECUBEMAP_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH, core::kMaxLayeredSide),
    ROW(MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS, core::kMaxLayers),

    ROW(GPU_OVERLAP, 1),
    ROW(CAN_MAP_HOST_MEMORY, 1),
    ROW(CONCURRENT_KERNELS, 1),
    ROW(UNIFIED_ADDRESSING, 1),
    ROW(CAN_TEX2D_GATHER, 1),
    ROW(STREAM_PRIORITIES_SUPPORTED, 1),
    ROW(GLOBAL_L1_CACHE_SUPPORTED, 1),
    ROW(LOCAL_L1_CACHE_SUPPORTED, 1),
    ROW(MANAGED_MEMORY, 1),
    ROW(CONCURRENT_MANAGED_ACCESS, 1),
    ROW(DIRECT_MANAGED_MEM_ACCESS_FROM_HOST, 1),
    ROW(HOST_NATIVE_ATOMIC_SUPPORTED, 1),
    ROW(COMPUTE_PREEMPTION_SUPPORTED, 1),
    ROW(HOST_REGISTER_SUPPORTED, 1),
    ROW(READ_ONLY_HOST_REGISTER_SUPPORTED, 1),
    ROW(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1),
    ROW(CAN_USE_STREAM_MEM_OPS_V1, 1),
    ROW(CAN_USE_64_BIT_STREAM_MEM_OPS_V1, 1),
    ROW(CAN_USE_STREAM_WAIT_VALUE_NOR_V1, 1),
    ROW(CAN_USE_64_BIT_STREAM_MEM_OPS, 1),
    ROW(CAN_USE_STREAM_WAIT_VALUE_NOR, 1),
    ROW(COOPERATIVE_LAUNCH, 1),
    ROW(IPC_EVENT_SUPPORTED, !os::kIsWindows),
    ROW(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, !os::kIsWindows),
    ROW(HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, !os::kIsWindows),
    ROW(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, !os::kIsWindows),
    ROW(MEMORY_POOLS_SUPPORTED, 1),
    ROW(HOST_MEMORY_POOLS_SUPPORTED, 1),
    ROW(MEMPOOL_SUPPORTED_HANDLE_TYPES,
        os::kIsWindows ? CU_MEM_HANDLE_TYPE_NONE : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
};

#undef ROW

int value_of(const core::Device& device, CUdevice_attribute attribute) {
  const core::Identity& identity = device.identity();
  const auto number = [](std::uint64_t value) {
    return static_cast<int>(std::min<std::uint64_t>(value, INT_MAX));
  };
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return number(core::scheduler().threads());
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
    case CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE:
      return number(identity.processor.cache_bytes);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return number(identity.arch / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return number(identity.arch % 10);
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return number(identity.pci_bus);
    case CU_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD_GROUP_ID: return number(identity.index);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return number(device.shared_bytes_per_processor());
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return number(device.max_shared_bytes());
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return number(device.reserved_shared_bytes());
    case CU_DEVICE_ATTRIBUTE_NUMA_ID:
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID: return -1;
    default:
      const auto* row = std::ranges::find(kFixed, attribute, &Fixed::attribute);
      return row != std::end(kFixed) ? number(row->value) : 0;
  }
}

}  // namespace

std::optional<int> read_attribute(const core::Device& device, int number) {
  if (number < 1 || number >= CU_DEVICE_ATTRIBUTE_MAX) return std::nullopt;
  return value_of(device, static_cast<CUdevice_attribute>(number));
}

Status serve(const api::DeviceGetAttribute& call) {
  HEDDLE_TRY(const core::Device* device, device_of(call.device));
  // Clients built with a newer toolkit ask for attributes that this version lacks, and carry on.
  const std::optional<int> value = read_attribute(*device, call.attribute);
  if (!value) return Error{Errc::invalid_value, {}};
  *call.value = *value;
  return {};
}

Status serve(const api::DeviceGetProperties& call) {
  HEDDLE_TRY(const core::Device* device, device_of(call.device));
#define GET(name) value_of(*device, CU_DEVICE_ATTRIBUTE_##name)
  *call.prop = {GET(MAX_THREADS_PER_BLOCK),
                {GET(MAX_BLOCK_DIM_X), GET(MAX_BLOCK_DIM_Y), GET(MAX_BLOCK_DIM_Z)},
                {GET(MAX_GRID_DIM_X), GET(MAX_GRID_DIM_Y), GET(MAX_GRID_DIM_Z)},
                GET(MAX_SHARED_MEMORY_PER_BLOCK),
                GET(TOTAL_CONSTANT_MEMORY),
                GET(WARP_SIZE),
                GET(MAX_PITCH),
                GET(MAX_REGISTERS_PER_BLOCK),
                GET(CLOCK_RATE),
                GET(TEXTURE_ALIGNMENT)};
#undef GET
  return {};
}

Status serve(const api::DeviceComputeCapability& call) {
  HEDDLE_TRY(const core::Device* device, device_of(call.device));
  *call.major = value_of(*device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  *call.minor = value_of(*device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  return {};
}

}  // namespace heddle::local
