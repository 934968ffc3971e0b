// What a pointer points to.
#include "base/os/names.h"
#include "core/virtual_memory.h"
#include "local/common.h"

namespace heddle::local {
namespace {

using Kind = core::Allocation::Kind;

bool exportable(const core::Allocation& allocation) {
  if (allocation.kind == Kind::mapped)
    return static_cast<const core::Mapping*>(allocation.storage.get())->memory->exportable;
  const auto pool = core::lookup<core::Pool>(allocation.source);
  return pool && pool->properties.exportable;
}

// A null allocation gives the answers for memory that CUDA does not know.
Status describe(void* data, CUpointer_attribute attribute, const core::Allocation* known,
                CUdeviceptr address) {
  if (data == nullptr) return Error{Errc::invalid_value, "a place for an attribute is null"};
  static const core::Allocation kUnknown{
      .kind = Kind::external, .device = CU_DEVICE_INVALID, .id = 0, .access = os::Access::none};
  const core::Allocation& allocation = known != nullptr ? *known : kUnknown;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return give(data, allocation.context_handle);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(data, known == nullptr     ? CUmemorytype{}
                        : allocation.on_host ? CU_MEMORYTYPE_HOST
                                             : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return give(data, known != nullptr ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return give(data, allocation.host_visible() ? address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: return give(data, unsigned{allocation.sync_memops});
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID: return give(data, allocation.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return give(data, unsigned{allocation.managed});
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return give(data, allocation.device);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return give(data, unsigned{allocation.kind == Kind::device && !os::kIsWindows});
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR: return give(data, allocation.data);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: return give(data, allocation.bytes);
    case CU_POINTER_ATTRIBUTE_MAPPED: return give(data, unsigned{known != nullptr});
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return give(data, exportable(allocation) ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                                               : CU_MEM_HANDLE_TYPE_NONE);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS: return give(data, flags_of(allocation.access));
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return give(data, allocation.source);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE: return give(data, 0U);
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
      return Error{Errc::not_supported, "peer-to-peer tokens are for a GPU's kernel driver"};
  }
  return bad_value("pointer attribute", attribute);
}

}  // namespace

Status serve(const api::PointerGetAttribute& call) {
  const core::AllocationPtr found = core::addresses().at(bytes_at(call.dptr));
  // This is how programs ask whether a pointer is CUDA's.
  if (!found || (call.attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && !found->host_visible()))
    return Error{Errc::invalid_value, {}};
  return describe(call.data, call.attribute, found.get(), call.dptr);
}

Status serve(const api::PointerGetAttributes& call) {
  const core::AllocationPtr found = core::addresses().at(bytes_at(call.dptr));
  for (unsigned i = 0; i < call.num_attributes; ++i)
    HEDDLE_CHECK(describe(call.data[i], call.attributes[i], found.get(), call.dptr));
  return {};
}

Status serve(const api::PointerSetAttribute& call) {
  if (call.attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
    return fail(Errc::invalid_value, "pointer attribute {} cannot be set", int{call.attribute});
  HEDDLE_TRY(const auto found,
             core::addresses().covering(bytes_at(call.dptr), 1, os::Access::none));
  found->sync_memops = *static_cast<const unsigned char*>(call.value) != 0;
  return {};
}

}  // namespace heddle::local
