// Which calls are made again, and with what arguments.
#include "trace/player.h"

#include <algorithm>

#include "base/source_frame.h"
#include "marshal/graphs.h"
#include "trace/describe.h"
#include "trace/show.h"

namespace heddle::trace {
namespace {

using marshal::Arguments;
using marshal::Does;
using marshal::Kind;
using Value = Arguments::Value;
namespace type = marshal::type;

constexpr std::uint64_t kNoHandle = 0xDEAD0;

// A kernel's fault, which any later call may be the first to return.
bool is_fault(std::uint32_t result) {
  return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_ASSERT ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

std::string name_of(std::uint32_t result) {
  return result_name(marshal::call_of(api::CallId::Init), result);
}

std::string counted(std::uint64_t count, const char* one, const char* many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace

std::uint64_t Player::put(const std::shared_ptr<const std::string>& image) {
  return reader_.put(image);
}

// Another driver's linker gives machine code, so Heddle's result takes its place.
Result<std::shared_ptr<const std::string>> Player::get(std::uint64_t number) {
  const auto linked = linked_.find(number);
  return linked != linked_.end() ? linked->second : reader_.get(number);
}

std::string Player::place() const {
  const char* name = recorded_.call().name;
  if (reader_.launch_number() == 0)
    return fmt::format("{}, {}", name,
                       reader_.launches() == 0
                           ? "before the first launch"
                           : fmt::format("after launch {}", reader_.launches()));
  const KernelEvent* kernel = reader_.kernel_of(recorded_);
  return fmt::format("launch {}, {}", reader_.launch_number(),
                     kernel != nullptr ? plain(demangle(kernel->name)) : name);
}

Result<bool> Player::is_played(const CallEvent& event) {
  const marshal::Call& call = recorded_.call();
  if (is_fault(event.result) && recorded_fault_ == 0) recorded_fault_ = event.result;
  const Outcome::State state = event.outcome.state;
  // These spoil a capture, so they are more than a failure.
  if (event.result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
      event.result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
    return true;
  if (event.result == CUDA_ERROR_NOT_INITIALIZED) return false;
  if ((call.id() == api::CallId::MemSetAccess || call.id() == api::CallId::MemUnmap) &&
      stand_ins_.contains(recorded_.input(type::kCUdeviceptr)))
    return false;
  // The order of the calls has done a wait's work. A batch may also have written its words.
  if (call.does == Does::gate && state != Outcome::State::captured) {
    recorded_.for_each_input([&](const Value& value) {
      if (value.type.kind == Kind::address) forget_contents(value.get(), 1);
    });
    return false;
  }
  if (event.result == 0 && (call.does == Does::share || call.does == Does::unsupported)) {
    left_out_.insert(call.name);
    return false;
  }
  if (call.is_question() && (event.result != 0 || !Handles::gives_any(recorded_))) return false;
  if (event.result != 0 && (call.does == Does::copy || call.does >= Does::share ||
                            event.result == CUDA_ERROR_OUT_OF_MEMORY))
    return false;
  if (call.is_work() && event.outcome.state != Outcome::State::captured) {
    if (request_.launch != 0 && reader_.launch_number() != request_.launch &&
        reader_.start().has_buffers)
      return false;
    // One that outlasted patience may be waiting for a program that is not there.
    if (reader_.start().has_buffers && state != Outcome::State::dumped &&
        state != Outcome::State::begun &&
        (state != Outcome::State::unfinished || request_.launch == 0)) {
      undumped_ +=
          event.result == 0 && (call.is_launch() || state != Outcome::State::ended) ? 1 : 0;
      return false;
    }
  }
  if (event.result != 0 || handles_.knows_inputs(recorded_)) return true;
  if (call.is_work())
    return fail(Errc::not_supported,
                "{}, uses an object that came from a call which was not recorded or cannot be "
                "replayed; --launch N replays another launch alone",
                place());
  if (!call.is_question()) left_out_.insert(call.name);
  return false;
}

// Memory from another process or library becomes an ordinary allocation.
Status Player::stand_in_memory(const CallEvent& event) {
  if (event.bytes == 0 || recorded_.named("name") != nullptr) return {};
  std::erase_if(stand_ins_, [&](const auto& old) {
    const bool overlaps =
        old.first < event.address + event.bytes && event.address < old.first + old.second;
    if (overlaps) std::ignore = driver_(api::MemFree_v2{old.first});
    return overlaps;
  });
  HEDDLE_CHECK(addresses_.open(event.address, event.bytes));
  CUdeviceptr address = 0;
  driver_.extras()->place_allocations(event.address);
  const Status made = driver_(api::MemAlloc_v2{&address, event.bytes});
  driver_.extras()->place_allocations(0);
  if (made) stand_ins_[address] = event.bytes;
  return {};
}

Status Player::translate(Arguments& live) {
  for (marshal::Span& span : marshal::spans_of(live, nullptr)) {
    if (span.side == marshal::Shape::device ||
        addresses_.moved(span.box.address) != span.box.address)
      continue;
    // Those of a call that failed were never looked at.
    if (const Result<std::uint64_t> now = addresses_.open(span.box.address, span.box.extent()))
      span.move_to(*now);
  }
  live.for_each_input([&](const Value& value) {
    if (Handles::is_handle(value)) {
      const std::uint64_t* now = handles_.find(value.type, value.get());
      value.set(now != nullptr ? *now : kNoHandle);
    } else if (value.type.kind == Kind::address) {
      value.set(addresses_.moved(value.get()));
    }
  });
  const bool may_write = live.call().id() != api::CallId::UserObjectCreate;
  callbacks_.wrap(live, this, [&](const marshal::Type& kind, const marshal::Callback&) {
    return marshal::number_of(&kind == type::kCUhostFn && may_write ? &run_host_function
                                                                    : +[](void*) {});
  });
  for (const Arguments::Block& block : live.blocks())
    if (block.role == Arguments::Role::parameter)
      addresses_.move_pointers({block.data, block.bytes}, 0);
  return {};
}

Status Player::serve(const CallEvent& event, Arguments& live) {
  const api::CallId id = live.call().id();
  // Another driver may choose another pitch.
  const api::MemAlloc_v2 pitched{
      id == api::CallId::MemAllocPitch_v2 ? live.as<api::MemAllocPitch_v2>().dptr : nullptr,
      event.bytes};
  const bool is_placed = event.bytes != 0 && live.named("name") == nullptr;
  driver_.extras()->place_allocations(is_placed ? event.address : 0);
  Status status =
      pitched.dptr != nullptr && is_placed ? driver_(pitched) : driver_.serve(id, live.record());
  driver_.extras()->place_allocations(0);
  return status;
}

void Player::bind_results(const CallEvent& event, const Arguments& live) {
  std::vector<std::uint64_t> given;
  live.for_each_result([&](const Value& value) {
    if (value.type.kind == Kind::handle) given.push_back(value.get());
  });
  const std::set<std::uint64_t> all_given(given.begin(), given.end());
  std::size_t index = 0;
  recorded_.for_each_result([&](const Value& value) {
    if (value.type.kind != Kind::handle || index == given.size()) return;
    const std::uint64_t now = given[index++];
    // Drivers may list the same objects in different orders.
    const std::uint64_t* known = handles_.find(value.type, value.get());
    if (!Handles::is_handle(value) || now == 0 || (known != nullptr && all_given.contains(*known)))
      return;
    handles_.bind(value.type, value.get(), now);
    if (marshal::is_image_object(value.type)) driver_.extras()->name_image(value.get(), now);
    if (&value.type == type::kCUgraphConditionalHandle && value.get() > UINT32_MAX)
      addresses_.relocate(value.get(), 1, now);
  });
  recorded_.for_each_input([&](const Value& value) {
    if (!value.field.frees || !Handles::is_handle(value)) return;
    handles_.erase(value);
  });

  const std::uint64_t was = recorded_.result(type::kCUdeviceptr),
                      is = live.result(type::kCUdeviceptr);
  if (event.bytes != 0 && was == event.address && is != 0)
    addresses_.relocate(was, event.bytes, is);
  if (live.call().id() == api::CallId::LinkComplete && !recorded_.images().empty() &&
      !live.images().empty())
    linked_[recorded_.images().front().number] = live.images().front().bytes;
}

void Player::compare_results(std::uint32_t recorded, const Status& replayed, bool is_exact) {
  const std::uint32_t now = replayed ? 0 : static_cast<std::uint32_t>(replayed.error().code);
  const std::string outcome =
      fmt::format("{}: recorded {}, replayed {}{}{}", place(), name_of(recorded), name_of(now),
                  replayed || replayed.error().message.empty() ? "" : ": ",
                  replayed ? "" : replayed.error().message);
  if (is_fault(now) && replayed_fault_.empty()) replayed_fault_ = outcome;
  if (is_fault(recorded) && recorded_fault_ == 0) recorded_fault_ = recorded;
  if (is_exact ? now != recorded
               : (now == 0) != (recorded == 0) && !is_fault(now) && !is_fault(recorded))
    difference_ = outcome;
}

Status Player::play(const CallEvent& event) {
  HEDDLE_CHECK(reader_.decode(event, recorded_, nullptr));
  if (!event.results.empty()) HEDDLE_CHECK(reader_.decode_results(event, recorded_));
  HEDDLE_TRY(const bool played, is_played(event));
  if (!played) {
    if (!recorded_.call().is_question()) handles_.forget_results(recorded_);
    return stand_in_memory(event);
  }

  const api::CallId id = recorded_.call().id();
  if (!live_) live_ = std::make_unique<Arguments>();
  Arguments& live = *live_;
  HEDDLE_CHECK(reader_.decode(event, live, this));
  if (event.bytes != 0 && live.named("name") == nullptr) {
    addresses_.forget(event.address, event.bytes);
    forget_contents(event.address, event.bytes);
    if (id != api::CallId::MemAddressReserve && id != api::CallId::MemMap)
      HEDDLE_CHECK(addresses_.open(event.address, event.bytes));
  }
  HEDDLE_CHECK(translate(live));
  ++calls_;
  launches_ += reader_.launch_number() != 0 ? 1 : 0;
  if (event.outcome.state >= Outcome::State::dumped) return play_dumped(event, live);

  const Status status = serve(event, live);
  if (live.call().does != Does::ask && (!status || event.result != 0))
    compare_results(event.result, status, false);
  live.capture_results(static_cast<bool>(status), true);
  if (status && event.result == 0) bind_results(event, live);
  if (id == api::CallId::LinkCreate || id == api::CallId::LinkCreate_v2)
    kept_.push_back(std::move(live_));
  return {};
}

void Player::take_note(const Event& event) {
  if (const auto* note = std::get_if<Note>(&event); note != nullptr && !note->stops)
    notes_.insert(plain(note->text));
  const auto* slot = std::get_if<SlotEvent>(&event);
  if (slot != nullptr && (slot->name.empty() || slot->table.empty()))
    left_out_.insert(plain(slot_name(*slot)));
}

Verdict Player::verdict() {
  const bool has_buffers = reader_.start().has_buffers;
  if (recorded_fault_ == 0 && !replayed_fault_.empty() && !has_buffers)
    doubts_.insert("a kernel failed on its zeros; " + replayed_fault_);
  if (recorded_fault_ == 0 && difference_.empty() && has_buffers && doubts_.empty())
    difference_ = replayed_fault_;
  if (recorded_fault_ != 0 && replayed_fault_.empty() && !has_buffers)
    doubts_.insert("the recording's " + name_of(recorded_fault_) + " did not come again");
  if (undumped_ != 0)
    doubts_.insert(counted(undumped_, "launch or copy", "launches or copies") +
                   " had no buffers, and did not run");
  if (reader_.was_stopped()) doubts_.insert("the trace stopped before the program did");
  if (launches_ == 0 && (request_.launch != 0 || !reader_.start().kernel_filter.empty()))
    doubts_.insert("no launch ran");
  if (difference_.empty() && recorded_fault_ != 0 && replayed_fault_.empty() &&
      request_.launch == 0 && doubts_.empty() && reader_.start().kernel_filter.empty())
    difference_ =
        fmt::format("a kernel failed with {} in the recording, and none did in the replay",
                    name_of(recorded_fault_));
  std::string text = has_difference() ? fmt::format("First difference: {}.\n", difference_)
                                      : fmt::format("No difference in {}, {} and {}.\n",
                                                    counted(calls_, "call", "calls"),
                                                    counted(launches_, "launch", "launches"),
                                                    counted(buffers_, "buffer", "buffers"));
  if (tolerated_ != 0)
    text += fmt::format("Within the tolerance, but not equal: {}.\n",
                        counted(tolerated_, "element", "elements"));
  if (!reader_.start().has_buffers)
    text +=
        "The trace has no buffers, so copies and kernels got zeros, and only the calls' results "
        "were compared. Record with --buffers to compare data.\n";
  for (const std::string& doubt : doubts_) text += fmt::format("Not shown to agree: {}.\n", doubt);
  for (const std::string& note : notes_) text += fmt::format("Note: {}.\n", note);
  for (const std::string& name : left_out_)
    text += fmt::format("{}{}", name == *left_out_.begin() ? "Left out: " : ", ", name);
  using enum Verdict::Kind;
  return {has_difference()  ? differs
          : doubts_.empty() ? agrees
                            : unsure,
          left_out_.empty() ? text : text + ".\n"};
}

}  // namespace heddle::trace
