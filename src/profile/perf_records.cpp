// The layouts are those of perf_event_open(2).
#include <bit>

#include "agent/messages.h"
#include "profile/events.h"

namespace heddle::profile {
namespace {

enum RecordType : std::uint32_t {
  kMmap = 1,
  kLost = 2,
  kComm = 3,
  kExit = 4,
  kThrottle = 5,
  kFork = 7,
  kSample = 9
};
constexpr std::uint16_t kModeBits = 7, kUserMode = 2, kByExec = 1U << 13;
// x86's BX and R12 to R15, which the system has not saved yet when it is interrupted early in a
// call.
constexpr unsigned kSavedLate[] = {1, 20, 21, 22, 23};

// Gives zeros past the end.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::uint64_t bytes) {
    is_short |= bytes > rest_.size();
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class Number = std::uint64_t>
  Number get() {
    Number value = 0;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::string text() { return std::string(rest_.substr(0, rest_.find('\0'))); }

  bool is_short = false;

 private:
  std::string_view rest_;
};

RegisterSet read_registers(Fields& in, std::uint64_t mask) {
  RegisterSet set;
  const std::uint64_t abi = in.get();
  if (abi == 0) return set;
  set.abi = abi == 1 ? 32 : 64;
  set.known = mask;
  bool has_xmm = false;
  for (std::uint64_t left = mask; left != 0; left &= left - 1) {
    const int index = std::countr_zero(left);
    const std::uint64_t word = set.words[index] = in.get();
    has_xmm |= index >= 32 && word != 0;
  }
  if (!has_xmm) set.known &= ~kXmmMask;  // the system writes zeros if it has no such state
  return set;
}

// A 64-bit system leaves the upper halves of a 32-bit process's registers undefined.
void narrow(RegisterSet& set) {
  if (set.abi != 32) return;
  for (std::uint64_t& word : std::span(set.words).first(32)) word &= 0xffffffff;
}

void read_identity(Fields& in, Event& event) {
  event.process = in.get<std::uint32_t>();
  event.thread = in.get<std::uint32_t>();
  event.time = in.get();
}

void read_sample(Fields& in, bool in_os, const os::PerfRequest& request, Event& event) {
  Sample& sample = event.what.emplace<Sample>();
  const std::uint64_t ip = in.get();
  read_identity(in, event);
  sample.weight = in.get();
  sample.user = read_registers(in, request.user_registers);
  if (const std::uint64_t room = in.get(); room != 0) {
    std::string_view stack = in.take(room);
    stack = stack.substr(0, in.get());
    const std::size_t marked = agent::through_mark(stack);
    sample.stack = marked != 0 ? stack.substr(0, marked) : stack;
  }
  if (request.interrupt_registers != 0)
    sample.interrupt = read_registers(in, request.interrupt_registers);
  if (in_os) {
    sample.os_ip = ip;
    for (const unsigned index : kSavedLate)
      if (!kIsArm && sample.user.words[index] == ~std::uint64_t{0})
        sample.user.known &= ~(1ULL << index);
    // The record has the process's ABI, but these are the system's own registers.
    if (sample.interrupt.abi != 0 && ip > 0xffffffff) sample.interrupt.abi = 64;
  }
  narrow(sample.user);
  narrow(sample.interrupt);
}

}  // namespace

Result<Event> decode_perf_record(std::string_view record, const os::PerfRequest& request) {
  constexpr std::size_t kIdentityBytes = 16;
  Fields in(record);
  const auto type = in.get<std::uint32_t>();
  const auto flags = in.get<std::uint16_t>();
  in.get<std::uint16_t>();
  Event event;
  if (type == kSample) {
    read_sample(in, (flags & kModeBits) != kUserMode, request, event);
  } else {
    Fields trailer(record.substr(record.size() - std::min(record.size(), kIdentityBytes)));
    read_identity(trailer, event);
    in.is_short |= trailer.is_short;
  }

  if (type == kMmap) {
    in.get();
    const std::uint64_t start = in.get();
    event.what = os::CodeMapping{start, start + in.get(), in.get(), in.text()};
  } else if (type == kLost) {
    in.get();
    event.what = Lost{in.get()};
  } else if (type == kComm && (flags & kByExec) != 0) {
    in.get();
    event.what = Started{in.text()};
  } else if (type == kExit) {
    event.what = Ended{};
  } else if (type == kThrottle) {
    event.what = Throttled{};
  } else if (type == kFork) {
    event.process = in.get<std::uint32_t>();
    if (const auto parent = in.get<std::uint32_t>(); parent != event.process)
      event.what = Forked{parent};
  }
  if (in.is_short) return fail(Errc::invalid_value, "a perf record of type {} is cut short", type);
  return event;
}

}  // namespace heddle::profile
