// Memory pools, and allocation in the order of a stream.
#include <cstring>

#include "core/graph_memory.h"
#include "core/monitor.h"
#include "local/actions.h"

namespace heddle::local {
namespace {

using core::Pool;
using Kind = core::Allocation::Kind;

// Managed memory need not name a location.
Result<Pool::Properties> properties_of(const CUmemLocation& location, CUmemAllocationType type) {
  const bool managed = type == CU_MEM_ALLOCATION_TYPE_MANAGED;
  if (!managed && type != CU_MEM_ALLOCATION_TYPE_PINNED)
    return bad_value("type of allocation", type);
  const bool anywhere = managed && location.type == CU_MEM_LOCATION_TYPE_NONE;
  HEDDLE_TRY(const core::Location where,
             location_of(anywhere ? CUmemLocation{CU_MEM_LOCATION_TYPE_HOST, 0} : location));
  return Pool::Properties{where, managed};
}

Status allocate(CUdeviceptr* address, std::size_t bytes, Pool& pool, core::Stream& stream) {
  HEDDLE_TRY(const bool captured, core::is_captured(stream));
  *address = 0;
  if (bytes == 0) return {};
  if (!captured) {
    HEDDLE_TRY(const auto allocation, pool.allocate(bytes, stream));
    *address = address_of(allocation->data);
    return {};
  }
  const core::Location& location = pool.properties.location;
  CUgraphNodeParams node = node_params(CU_GRAPH_NODE_TYPE_MEM_ALLOC);
  node.alloc.poolProps.allocType =
      pool.properties.managed ? CU_MEM_ALLOCATION_TYPE_MANAGED : CU_MEM_ALLOCATION_TYPE_PINNED;
  node.alloc.poolProps.location = {
      location.host ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE,
      location.device->ordinal()};
  node.alloc.bytesize = bytes;
  const std::scoped_lock lock(core::graph_mutex());
  if (!stream.capture())
    return Error{Errc::stream_capture_invalidated, "another thread ended the capture meanwhile"};
  const Position position{*stream.capture()->graph, stream.frontier};
  HEDDLE_TRY(core::Action action, make_action(node, &position));
  *address = address_of(action.memory->data);
  return core::add_to_capture(stream, std::move(action));
}

Status reset_peak(core::Gauge& gauge, const void* value) {
  if (*static_cast<const std::uint64_t*>(value) != 0)
    return Error{Errc::invalid_value, "a high watermark can only be reset to 0"};
  gauge.reset_peak();
  return {};
}

}  // namespace

Status serve(const api::MemPoolCreate& call) {
  HEDDLE_TRY(Pool::Properties properties, properties_of(call.prop->location, call.prop->allocType));
  HEDDLE_TRY(properties.exportable, wants_descriptor(call.prop->handleTypes));
  if (properties.exportable && (properties.managed || properties.location.host))
    return Error{Errc::not_supported, "only pools of device memory can be exported"};
  properties.max_bytes = call.prop->maxSize;
  *call.pool = handle_of(*core::create<Pool>(core::kNoContext, properties));
  return {};
}

Status serve(const api::MemPoolDestroy& call) {
  HEDDLE_TRY(const auto pool, object<Pool>(call.pool));
  if (pool->properties.built_in) return Error{Errc::invalid_value, "a default pool cannot end"};
  return core::destroy<Pool>(pool->handle());
}

Status serve(const api::MemGetDefaultMemPool& call) {
  HEDDLE_TRY(const auto wanted, properties_of(*call.location, call.type));
  *call.pool = handle_of(*Pool::built_in(wanted.location, wanted.managed));
  return {};
}

Status serve(const api::MemGetMemPool& call) {
  HEDDLE_TRY(const auto wanted, properties_of(*call.location, call.type));
  *call.pool = handle_of(*Pool::current(wanted.location, wanted.managed));
  return {};
}

Status serve(const api::MemSetMemPool& call) {
  HEDDLE_TRY(const auto wanted, properties_of(*call.location, call.type));
  HEDDLE_TRY(const auto pool, object<Pool>(call.pool));
  if (pool->imported_file || pool->properties.managed != wanted.managed ||
      pool->properties.location.index() != wanted.location.index())
    return Error{Errc::invalid_value, "the pool allocates another kind of memory, or elsewhere"};
  pool->make_current();
  return {};
}

Status serve(const api::DeviceGetDefaultMemPool& call) {
  CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, call.device};
  return serve(api::MemGetDefaultMemPool{call.pool, &location, CU_MEM_ALLOCATION_TYPE_PINNED});
}

Status serve(const api::DeviceGetMemPool& call) {
  CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, call.device};
  return serve(api::MemGetMemPool{call.pool, &location, CU_MEM_ALLOCATION_TYPE_PINNED});
}

Status serve(const api::DeviceSetMemPool& call) {
  CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, call.device};
  return serve(api::MemSetMemPool{&location, CU_MEM_ALLOCATION_TYPE_PINNED, call.pool});
}

Status serve(const api::MemAllocAsync& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  const auto pool = Pool::current({&stream->context().device()}, false);
  return allocate(call.dptr, call.bytes, *pool, *stream);
}

Status serve(const api::MemAllocFromPoolAsync& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_TRY(const auto pool, object<Pool>(call.pool));
  return allocate(call.dptr, call.bytes, *pool, *stream);
}

Status serve(const api::MemFreeAsync& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_TRY(const bool captured, core::is_captured(*stream));
  if (call.dptr == 0) return {};
  if (captured) {
    CUgraphNodeParams node = node_params(CU_GRAPH_NODE_TYPE_MEM_FREE);
    node.free = {call.dptr};
    return submit(call.stream, node);
  }
  const core::AllocationPtr found = core::addresses().at(bytes_at(call.dptr));
  const auto refuse = [&] {
    return refuse_free(
        bytes_at(call.dptr),
        fail(Errc::invalid_value,
             "{:#x} is not the start of a live device allocation; was it freed already?",
             call.dptr));
  };
  if (!found || found->data != bytes_at(call.dptr)) return refuse();
  if (found->kind == Kind::graph) {
    std::unique_lock lock(core::graph_mutex());
    core::GraphMemory& memory = core::GraphMemory::of(*found);
    if (!memory.live()) return refuse();
    memory.free();
    lock.unlock();
    stream->submit(core::make_holder(memory.use()));
    return {};
  }
  const bool freeable = found->kind == Kind::device || found->kind == Kind::managed ||
                        found->source != 0;  // a pool's, here or in another process
  if (freeable && core::monitor() != nullptr)
    stream->submit(core::monitor()->frees_in_order(*found));
  if (!freeable || !core::addresses().remove(*found)) return refuse();
  if (found->kind == Kind::pooled)
    Pool::release(*found, stream.get());
  else
    stream->submit(core::make_holder(found));
  return {};
}

Status serve(const api::MemPoolTrimTo& call) {
  HEDDLE_TRY(const auto pool, object<Pool>(call.pool));
  pool->heap().trim();
  return {};
}

Status serve(const api::MemPoolGetAttribute& call) {
  HEDDLE_TRY(const auto pool, object<Pool>(call.pool));
  switch (call.attribute) {
    case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
      return give(call.value,
                  pool->reuse_policies[static_cast<std::size_t>(call.attribute - 1)].load());
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: return give(call.value, pool->release_threshold.load());
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: return give(call.value, pool->reserved.current());
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: return give(call.value, pool->reserved.peak());
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: return give(call.value, pool->used.current());
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return give(call.value, pool->used.peak());
  }
  return bad_value("pool attribute", call.attribute);
}

Status serve(const api::MemPoolSetAttribute& call) {
  HEDDLE_TRY(const auto pool, object<Pool>(call.pool));
  switch (call.attribute) {
    case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
      pool->reuse_policies[static_cast<std::size_t>(call.attribute - 1)] =
          *static_cast<const int*>(call.value);
      return {};
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      pool->release_threshold = *static_cast<const std::uint64_t*>(call.value);
      return {};
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: return reset_peak(pool->reserved, call.value);
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return reset_peak(pool->used, call.value);
    default:
      return fail(Errc::invalid_value, "pool attribute {} cannot be set", int{call.attribute});
  }
}

Status serve(const api::MemPoolSetAccess& call) {
  HEDDLE_TRY(const auto pool, object<Pool>(call.pool));
  for (const CUmemAccessDesc& wanted : std::span(call.desc, call.count)) {
    HEDDLE_TRY(const core::Location who, location_of(wanted.location));
    HEDDLE_TRY(const os::Access access, access_of(wanted.flags));
    if (who.index() == pool->properties.location.index() && access != os::Access::read_write)
      return Error{Errc::invalid_device, "a pool's own device always has full access to it"};
    pool->access[who.index()] = access;
  }
  return {};
}

Status serve(const api::MemPoolGetAccess& call) {
  HEDDLE_TRY(const auto pool, object<Pool>(call.pool));
  HEDDLE_TRY(const core::Location who, location_of(*call.location));
  *call.flags = flags_of(pool->access[who.index()]);
  return {};
}

// A graph's memory is reserved exactly while it is in use.
Status serve(const api::DeviceGetGraphMemAttribute& call) {
  HEDDLE_TRY(const core::Device* device, device_of(call.device));
  auto& value = *static_cast<std::uint64_t*>(call.value);
  switch (call.attribute) {
    case CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT:
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT: value = device->graph_memory.current(); return {};
    case CU_GRAPH_MEM_ATTR_USED_MEM_HIGH:
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH: value = device->graph_memory.peak(); return {};
  }
  return bad_value("graph memory attribute", call.attribute);
}

Status serve(const api::DeviceSetGraphMemAttribute& call) {
  HEDDLE_TRY(core::Device* const device, device_of(call.device));
  if (call.attribute != CU_GRAPH_MEM_ATTR_USED_MEM_HIGH &&
      call.attribute != CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)
    return fail(Errc::invalid_value, "graph memory attribute {} cannot be set",
                int{call.attribute});
  return reset_peak(device->graph_memory, call.value);
}

Status serve(const api::DeviceGraphMemTrim& call) {
  HEDDLE_TRY(core::Device* const device, device_of(call.device));
  const std::scoped_lock lock(core::graph_mutex());
  core::GraphMemory::trim(*device);
  return {};
}

}  // namespace heddle::local
