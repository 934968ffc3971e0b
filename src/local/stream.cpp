// Streams, their events and their callbacks.
#include <cstring>

#include "local/actions.h"

namespace heddle::local {
namespace {

using core::Event;
using core::Queue;

Status check_stream_attribute(CUstreamAttrID id) {
  switch (id) {
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN: return {};
    default: return bad_value("stream attribute", id);
  }
}

}  // namespace

Status serve(const api::StreamCreateWithPriority& call) {
  HEDDLE_CHECK(check_flags(call.flags, CU_STREAM_NON_BLOCKING));
  const auto order = call.flags != 0 ? Queue::Order::independent : Queue::Order::blocking;
  *call.stream =
      handle_of(*core::create<core::Stream>(current().id(), current(), order, call.priority));
  return {};
}

Status serve(const api::StreamDestroy_v2& call) {
  return core::destroy<core::Stream>(raw(call.stream));
}

Status serve(const api::StreamSynchronize& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  if (stream->diverted()) HEDDLE_CHECK(core::refuse_capture(*stream, "waiting for the stream"));
  return stream->synchronize();
}

Status serve(const api::StreamQuery& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_CHECK(core::refuse_capture(*stream, "querying the stream"));
  return stream->query();
}

Status serve(const api::StreamGetFlags& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  const bool independent = stream->queue().order() == Queue::Order::independent;
  *call.flags = independent ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
  return {};
}

Status serve(const api::StreamGetPriority& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  *call.priority = stream->queue().priority();
  return {};
}

Status serve(const api::StreamGetId& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  *call.id = stream->id();
  return {};
}

Status serve(const api::StreamGetDevice& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  *call.device = stream->context().device().ordinal();
  return {};
}

Status serve(const api::StreamGetCtx_v2& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  if (call.context == nullptr && call.green_ctx == nullptr)
    return Error{Errc::invalid_value, "the argument 'context' is null"};
  put(call.context, handle_of(stream->context()));
  put(call.green_ctx, nullptr);
  return {};
}

Status serve(const api::StreamGetGreenCtx& call) {
  return serve(api::StreamGetCtx_v2{call.stream, nullptr, call.green_ctx});
}

Status serve(const api::StreamGetAttribute& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_CHECK(check_stream_attribute(call.attribute));
  *call.value = {};
  if (call.attribute == CU_LAUNCH_ATTRIBUTE_PRIORITY)
    call.value->priority = stream->queue().priority();
  if (call.attribute == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY)
    call.value->syncPolicy = CU_SYNC_POLICY_AUTO;
  const std::scoped_lock lock(core::graph_mutex());
  if (const auto set = stream->hints.find(call.attribute); set != stream->hints.end())
    std::memcpy(call.value, set->second.data(), sizeof *call.value);
  return {};
}

Status serve(const api::StreamSetAttribute& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_CHECK(check_stream_attribute(call.attribute));
  if (call.attribute == CU_LAUNCH_ATTRIBUTE_PRIORITY) {
    stream->set_priority(call.value->priority);
    return {};
  }
  const std::scoped_lock lock(core::graph_mutex());
  std::memcpy(stream->hints[call.attribute].data(), call.value, sizeof *call.value);
  return {};
}

Status serve(const api::StreamCopyAttributes& call) {
  HEDDLE_TRY(const auto to, stream_of(call.dst_stream));
  HEDDLE_TRY(const auto from, stream_of(call.src_stream));
  to->set_priority(from->queue().priority());
  const std::scoped_lock lock(core::graph_mutex());
  to->hints = from->hints;
  return {};
}

Status serve(const api::StreamAddCallback& call) {
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_CHECK(check_flags(call.flags, 0));
  if (call.callback == nullptr) return Error{Errc::invalid_value, "the callback is null"};
  HEDDLE_CHECK(core::refuse_capture(*stream, "a callback (unlike cuLaunchHostFunc)"));
  stream->submit(core::make_callback(
      [call](Errc failure) {
        call.callback(call.stream, static_cast<CUresult>(failure), call.user_data);
      },
      true));
  return {};
}

Status serve(const api::LaunchHostFunc& call) {
  CUgraphNodeParams node = node_params(CU_GRAPH_NODE_TYPE_HOST);
  node.host = {call.fn, call.user_data};
  return submit(call.stream, node);
}

Status serve(const api::EventCreate& call) {
  HEDDLE_CHECK(check_flags(
      call.flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
  const bool timed = (call.flags & CU_EVENT_DISABLE_TIMING) == 0;
  std::shared_ptr<core::SharedProgress> shared;
  if ((call.flags & CU_EVENT_INTERPROCESS) != 0) {
    if (timed)
      return Error{Errc::invalid_value, "an event shared between processes needs timing disabled"};
    HEDDLE_TRY(auto file, os::SharedFile::make(sizeof(core::SharedProgress::Counters)));
    HEDDLE_TRY(shared, core::SharedProgress::map(std::move(file)));
  }
  *call.event = handle_of(
      *core::create<Event>(current().id(), current().shared_from_this(), timed, std::move(shared)));
  return {};
}

Status serve(const api::EventDestroy_v2& call) { return core::destroy<Event>(raw(call.event)); }

Status serve(const api::EventRecordWithFlags& call) {
  HEDDLE_TRY(const auto event, object<Event>(call.event));
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_CHECK(check_flags(call.flags, CU_EVENT_RECORD_EXTERNAL));
  if (&event->context() != &stream->context())
    return Error{Errc::invalid_handle, "the event and the stream belong to different contexts"};
  return core::record_event(event, *stream, call.flags != 0);
}

Status serve(const api::StreamWaitEvent& call) {
  HEDDLE_TRY(const auto event, object<Event>(call.event));
  HEDDLE_TRY(const auto stream, stream_of(call.stream));
  HEDDLE_CHECK(check_flags(call.flags, CU_EVENT_WAIT_EXTERNAL));
  return core::wait_for_event(event, stream, call.flags != 0);
}

Status serve(const api::EventQuery& call) {
  HEDDLE_TRY(const auto event, object<Event>(call.event));
  return event->query();
}

Status serve(const api::EventSynchronize& call) {
  HEDDLE_TRY(const auto event, object<Event>(call.event));
  return event->synchronize();
}

Status serve(const api::EventElapsedTime_v2& call) {
  HEDDLE_TRY(const auto start, object<Event>(call.start));
  HEDDLE_TRY(const auto end, object<Event>(call.end));
  HEDDLE_TRY(*call.milliseconds, end->milliseconds_since(*start));
  return {};
}

}  // namespace heddle::local
