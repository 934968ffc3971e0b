// The forms of `heddle show` that are for programs. They are written as they come, a line for each
// event, since a trace may be larger than memory.
#include <fmt/format.h>

#include <iterator>
#include <set>

#include "marshal/graphs.h"
#include "trace/describe.h"
#include "trace/show.h"

namespace heddle::trace {
namespace {

class JsonWriter : public View {
 protected:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(out), format, std::forward<Args>(args)...);
  }
  void next_element() { out += std::exchange(is_first_, false) ? "\n" : ",\n"; }

  // The members that both forms give a call. If its results are damaged, it has none.
  Status add_details(Reader& reader, const Call& call) {
    const CallEvent& event = call.event;
    describe_inputs(out += "\"arguments\": {", call.arguments, Style::json);
    out += "}, \"results\": {";
    Status status = event.results.empty() ? Status() : reader.decode_results(event, call.arguments);
    if (status && !event.results.empty()) describe_results(out, call.arguments, Style::json);
    out += '}';
    if (call.arguments.call().status != nullptr)
      add(R"(, "result": "{}")", result_name(call.arguments.call(), event.result));
    if (!event.message.empty()) add(", \"message\": {}", in_quotes(event.message));
    if (call.launch != 0) add(", \"launch\": {}", call.launch);
    if (!call.kernel.empty()) add(", \"kernel\": {}", in_quotes(call.kernel));
    if (!call.routine.empty()) {
      describe_routine(out += ", \"library_arguments\": {", call.routine, call.arguments,
                       Style::json);
      out += '}';
    }
    if (event.outcome.state == Outcome::State::captured) out += ", \"captured\": true";
    if (event.outcome.state >= Outcome::State::unfinished) out += ", \"unfinished\": true";
    if (event.outcome.fault != 0)
      add(R"(, "fault": "{}")", result_name(call.arguments.call(), event.outcome.fault));
    return status;
  }

  bool is_first_ = true;
};

class JsonView final : public JsonWriter {
 public:
  JsonView() { add(R"({{"version": {}, "processes": [)", kVersion); }

  void begin(const Reader& reader) override {
    const Start& start = reader.start();
    next_element();
    add(R"({{"pid": {}, "command": [)", start.process);
    for (const std::string& word : start.command)
      add("{}{}", &word != start.command.data() ? ", " : "", in_quotes(word));
    add(R"(], "driver": {}, "unix_time_ns": {}, "buffers": {}, "calls": [)",
        in_quotes(start.driver.empty() ? "Heddle" : start.driver), start.unix_time,
        start.has_buffers);
    is_first_ = true;
  }

  Status call(Reader& reader, const Call& call) override {
    const CallEvent& event = call.event;
    next_element();
    add(R"({{"name": "{}", "thread": {}, "depth": {}, "start_ns": {}, "duration_ns": {}, )",
        call.arguments.call().name, event.thread, event.depth, event.start, event.nanoseconds);
    Status status = add_details(reader, call);
    if (event.outcome.has_ended()) add(", \"ended_after_ns\": {}", event.outcome.nanoseconds);
    if (event.outcome.state == Outcome::State::dumped) {
      out += ", \"buffers\": [";
      for (const Region& region : event.outcome.regions)
        add(R"({}{{"{}": "{:#x}", "bytes": {}}})",
            &region != event.outcome.regions.data() ? ", " : "",
            region.kind == Region::Kind::array ? "array" : "address", region.box.address,
            region.box.bytes());
      out += ']';
    }
    out += '}';
    return status;
  }

  void other(const Reader& /*reader*/, const Event& event) override {
    if (const auto* note = std::get_if<Note>(&event); note != nullptr && !note->stops)
      notes_.insert(note->text);
    const auto* slot = std::get_if<SlotEvent>(&event);
    if (slot == nullptr) return;
    next_element();
    add(R"({{"name": {}, "thread": {}, "start_ns": {})", in_quotes(slot_name(*slot)), slot->thread,
        slot->start);
    if (!slot->table.empty())
      add(R"(, "table": {}, "slot": {})", in_quotes(slot->table), slot->index);
    out += ", \"words\": [";
    for (const std::uint64_t& word : slot->arguments)
      add("{}\"{:#x}\"", &word != slot->arguments.data() ? ", " : "", word);
    out += "]}";
  }

  void end(const Reader& reader, std::string_view damage) override {
    out += "\n], \"modules\": [";
    is_first_ = true;
    for (const auto& [number, module] : reader.modules()) {
      next_element();
      add(R"({{"number": {}, "bytes": {}, "file": "{}"}})", number, module.bytes, module.file());
    }
    const std::string why = damage.empty() ? reader.shortfall() : std::string(damage);
    if (!why.empty()) notes_.insert(why);
    add(R"(], "complete": {}, "notes": [)", why.empty());
    is_first_ = true;
    for (const std::string& note : std::exchange(notes_, {})) {
      next_element();
      append_quoted(out, note);
    }
    out += "]}";
    is_first_ = false;
  }

  void finish() override { out += "]}\n"; }

 private:
  std::set<std::string> notes_;
};

// The Trace Event format, which Perfetto and chrome://tracing open.
class TimelineView final : public JsonWriter {
 public:
  TimelineView() { out += R"({"displayTimeUnit": "ns", "traceEvents": [)"; }

  void begin(const Reader& reader) override {
    const Start& start = reader.start();
    if (++process_ == 1) origin_ = start.clock;
    offset_ = start.clock - origin_;
    tracks_.clear();
    name("process_name", 0,
         fmt::format("{} ({})", start.command.empty() ? "" : start.command[0], start.process));
  }

  Status call(Reader& reader, const Call& call) override {
    const CallEvent& event = call.event;
    const marshal::Call& row = call.arguments.call();
    if (row.is_driver_call() && row.is_work() && event.result == 0 &&
        event.outcome.state != Outcome::State::captured) {
      // When work ran is known only if it was awaited. Otherwise a mark shows its submission.
      const bool has_time = event.outcome.has_ended();
      open(call.kernel.empty() ? row.name : call.kernel, stream_track(call), event.start);
      if (has_time)
        add(R"("cat": "ran", "ph": "X", "dur": {}}})", microseconds(event.outcome.nanoseconds));
      else
        out += R"("cat": "submitted", "ph": "i"})";
    }
    open(row.name, thread_track(event.thread), event.start);
    add(R"("cat": "call", "ph": "X", "dur": {}, "args": {{)", microseconds(event.nanoseconds));
    Status status = add_details(reader, call);
    out += "}}";
    return status;
  }

  void other(const Reader& /*reader*/, const Event& event) override {
    if (const auto* slot = std::get_if<SlotEvent>(&event)) {
      open(slot_name(*slot), thread_track(slot->thread), slot->start);
      out += R"("cat": "call", "ph": "i"})";
    }
  }

  void end(const Reader& /*reader*/, std::string_view /*damage*/) override {}
  void finish() override { out += "\n]}\n"; }

 private:
  static std::string microseconds(std::uint64_t nanoseconds) {
    return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
  }

  void name(const char* what, std::size_t track, std::string_view text) {
    next_element();
    add(R"({{"name": "{}", "ph": "M", "pid": {}, "tid": {}, "args": {{"name": {}}}}})", what,
        process_, track, in_quotes(text));
  }

  void open(std::string_view title, std::size_t track, std::uint64_t time) {
    next_element();
    append_quoted(out += "{\"name\": ", title);
    add(R"(, "pid": {}, "tid": {}, "ts": {}, )", process_, track, microseconds(offset_ + time));
  }

  std::size_t track(const std::string& title) {
    const auto [row, is_new] = tracks_.try_emplace(title, tracks_.size() + 1);
    if (is_new) name("thread_name", row->second, title);
    return row->second;
  }

  std::size_t thread_track(std::uint32_t thread) { return track(fmt::format("thread {}", thread)); }

  std::size_t stream_track(const Call& call) {
    const CUstream stream = marshal::stream_of(call.arguments);
    return track(stream == CU_STREAM_LEGACY ? "default stream"
                 : stream == CU_STREAM_PER_THREAD
                     ? fmt::format("default stream of thread {}", call.event.thread)
                     : fmt::format("stream {:#x}", marshal::number_of(stream)));
  }

  unsigned process_ = 0;
  std::uint64_t origin_ = 0, offset_ = 0;
  std::map<std::string, std::size_t> tracks_;
};

}  // namespace

std::unique_ptr<View> make_json_view() { return std::make_unique<JsonView>(); }
std::unique_ptr<View> make_timeline_view() { return std::make_unique<TimelineView>(); }

}  // namespace heddle::trace
