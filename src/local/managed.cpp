// Advice about managed memory, and prefetches.
#include <algorithm>
#include <bit>

#include "local/common.h"

namespace heddle::local {
namespace {

// Managed memory never moves here. Advice is only kept, page by page, so that it reads back.
struct PageAdvice {
  struct Place {
    std::int8_t type = CU_MEM_LOCATION_TYPE_INVALID;
    std::int16_t id = CU_DEVICE_INVALID;
    bool operator==(const Place&) const = default;
  };

  bool read_mostly = false;
  Place preferred, prefetched;
  std::uint32_t accessed_by = 0;  // a bit for each Location::index()
};

struct AdviceLock {
  std::mutex mutex;
};

Result<core::AllocationPtr> managed_range(CUdeviceptr address, std::size_t bytes) {
  HEDDLE_TRY(auto allocation,
             core::addresses().covering(bytes_at(address), bytes, os::Access::none));
  if (!allocation->managed || bytes == 0)
    return fail(Errc::invalid_value, "the {} bytes at {:#x} are not managed memory", bytes,
                address);
  return allocation;
}

template <class Use>
Status with_advice(CUdeviceptr address, std::size_t bytes, Use use) {
  HEDDLE_TRY(const auto allocation, managed_range(address, bytes));
  const auto page = [&](CUdeviceptr at) {
    return (at / os::page_size()) - (address_of(allocation->data) / os::page_size());
  };
  const std::scoped_lock lock(core::immortal<AdviceLock>().mutex);
  if (!allocation->advice)
    allocation->advice = std::make_shared<std::vector<PageAdvice>>(
        page(address_of(allocation->data) + allocation->bytes - 1) + 1);
  auto& pages = *static_cast<std::vector<PageAdvice>*>(allocation->advice.get());
  return use(std::span(&pages[page(address)], page(address + bytes - 1) - page(address) + 1));
}

CUmemLocation location_for(CUdevice device) {
  if (device == CU_DEVICE_CPU) return {CU_MEM_LOCATION_TYPE_HOST, 0};
  return {CU_MEM_LOCATION_TYPE_DEVICE, device};
}

PageAdvice::Place place_of(const CUmemLocation& location) {
  return {static_cast<std::int8_t>(location.type), static_cast<std::int16_t>(location.id)};
}

// What all the pages agree on.
PageAdvice common_to(std::span<const PageAdvice> pages) {
  PageAdvice common = pages[0];
  for (const PageAdvice& page : pages) {
    common.read_mostly = common.read_mostly && page.read_mostly;
    common.accessed_by &= page.accessed_by;
    if (common.preferred != page.preferred) common.preferred = {};
    if (common.prefetched != page.prefetched) common.prefetched = {};
  }
  return common;
}

Status describe_range(void* data, std::size_t bytes, CUmem_range_attribute attribute,
                      const PageAdvice& advice) {
  const bool list = attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY;
  if (data == nullptr || bytes == 0 || (list ? bytes % sizeof(int) != 0 : bytes != sizeof(int)))
    return fail(Errc::invalid_value, "{} bytes are not the size of this attribute", bytes);
  const auto device = [](const PageAdvice::Place& place) {
    return place.type >= CU_MEM_LOCATION_TYPE_HOST ? CU_DEVICE_CPU : int{place.id};
  };
  switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY: return give(data, int{advice.read_mostly});
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION: return give(data, device(advice.preferred));
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE:
      return give(data, int{advice.preferred.type});
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID: return give(data, int{advice.preferred.id});
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION:
      return give(data, device(advice.prefetched));
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE:
      return give(data, int{advice.prefetched.type});
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID:
      return give(data, int{advice.prefetched.id});
    case CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY:
      std::uint32_t left = advice.accessed_by;
      for (int& out : std::span(static_cast<int*>(data), bytes / sizeof(int))) {
        const int index = std::countr_zero(left);
        out = left == 0 ? CU_DEVICE_INVALID : index == core::kMaxDevices ? CU_DEVICE_CPU : index;
        left &= left - 1;
      }
      return {};
  }
  return bad_value("range attribute", attribute);
}

// Each location serves the ranges from its index up to the next one's.
template <class Call>
Status prefetch_batch(const Call& call) {
  HEDDLE_CHECK(check_flags(call.flags, 0));
  if (call.count == 0 || call.num_prefetch_locs == 0 || call.prefetch_loc_idxs[0] != 0)
    return Error{Errc::invalid_value, "the batch needs ranges, and a location for the first"};
  for (std::size_t i = 0, at = 0; i < call.count; ++i) {
    if (at + 1 < call.num_prefetch_locs && call.prefetch_loc_idxs[at + 1] <= i) ++at;
    HEDDLE_CHECK(serve(api::MemPrefetchAsync_v2{call.dptrs[i], call.sizes[i],
                                                call.prefetch_locs[at], 0, call.stream}));
  }
  return {};
}

}  // namespace

Status serve(const api::MemAdvise_v2& call) {
  std::uint32_t bit = 0;
  if (call.advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION ||
      call.advice == CU_MEM_ADVISE_SET_ACCESSED_BY ||
      call.advice == CU_MEM_ADVISE_UNSET_ACCESSED_BY) {
    HEDDLE_TRY(const core::Location location, location_of(call.location));
    bit = 1U << location.index();
  }
  return with_advice(call.dptr, call.bytes, [&](std::span<PageAdvice> pages) -> Status {
    for (PageAdvice& page : pages) {
      switch (call.advice) {
        case CU_MEM_ADVISE_SET_READ_MOSTLY: page.read_mostly = true; break;
        case CU_MEM_ADVISE_UNSET_READ_MOSTLY: page.read_mostly = false; break;
        case CU_MEM_ADVISE_SET_PREFERRED_LOCATION: page.preferred = place_of(call.location); break;
        case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION: page.preferred = {}; break;
        case CU_MEM_ADVISE_SET_ACCESSED_BY: page.accessed_by |= bit; break;
        case CU_MEM_ADVISE_UNSET_ACCESSED_BY: page.accessed_by &= ~bit; break;
        default: return bad_value("piece of advice", call.advice);
      }
    }
    return {};
  });
}

Status serve(const api::MemAdvise& call) {
  return serve(api::MemAdvise_v2{call.dptr, call.bytes, call.advice, location_for(call.device)});
}

Status serve(const api::MemPrefetchAsync_v2& call) {
  HEDDLE_CHECK(check_flags(call.flags, 0));
  HEDDLE_CHECK(location_of(call.location));
  HEDDLE_CHECK(stream_of(call.stream));
  return with_advice(call.dptr, call.bytes, [&](std::span<PageAdvice> pages) {
    const PageAdvice::Place place = place_of(call.location);
    for (PageAdvice& page : pages) page.prefetched = place;
    return Status();
  });
}

Status serve(const api::MemPrefetchAsync& call) {
  return serve(
      api::MemPrefetchAsync_v2{call.dptr, call.bytes, location_for(call.dst), 0, call.stream});
}

Status serve(const api::MemPrefetchBatchAsync& call) { return prefetch_batch(call); }

Status serve(const api::MemDiscardAndPrefetchBatchAsync& call) { return prefetch_batch(call); }

// Discarding makes the contents undefined, which leaving them as they are satisfies.
Status serve(const api::MemDiscardBatchAsync& call) {
  HEDDLE_CHECK(check_flags(call.flags, 0));
  HEDDLE_CHECK(stream_of(call.stream));
  for (std::size_t i = 0; i < call.count; ++i)
    HEDDLE_CHECK(managed_range(call.dptrs[i], call.sizes[i]));
  return {};
}

// Managed memory is open to the host and to every stream at all times.
Status serve(const api::StreamAttachMemAsync& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_CHECK(managed_range(call.dptr, std::max<std::size_t>(call.bytes, 1)));
  const bool single =
      call.flags == CU_MEM_ATTACH_SINGLE && stream->queue().order() != core::Queue::Order::legacy;
  if (!single && call.flags != CU_MEM_ATTACH_GLOBAL && call.flags != CU_MEM_ATTACH_HOST)
    return bad_value("way to attach memory to this stream", call.flags);
  return {};
}

Status serve(const api::MemRangeGetAttributes& call) {
  return with_advice(call.dptr, call.bytes, [&](std::span<PageAdvice> pages) -> Status {
    const PageAdvice common = common_to(pages);
    for (std::size_t i = 0; i < call.num_attributes; ++i)
      HEDDLE_CHECK(describe_range(call.data[i], call.data_sizes[i], call.attributes[i], common));
    return {};
  });
}

Status serve(const api::MemRangeGetAttribute& call) {
  return with_advice(call.dptr, call.bytes, [&](std::span<PageAdvice> pages) {
    return describe_range(call.data, call.data_size, call.attribute, common_to(pages));
  });
}

}  // namespace heddle::local
