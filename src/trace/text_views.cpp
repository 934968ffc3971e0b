// The forms of `heddle show` that are for people.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "trace/describe.h"
#include "trace/show.h"

namespace heddle::trace {
namespace {

// Calls that were made inside another wait for it, so that it is shown above them.
constexpr std::size_t kMostWaitingBytes = std::size_t{4} << 20;
constexpr std::uint32_t kMostIndent = 8;

std::string duration(std::uint64_t nanoseconds) {
  const auto value = static_cast<double>(nanoseconds);
  if (value < 1e6) return fmt::format("{:.1f} us", value / 1e3);
  return value < 1e9 ? fmt::format("{:.2f} ms", value / 1e6) : fmt::format("{:.2f} s", value / 1e9);
}

void add_heading(std::string& out, const Start& start) {
  out += fmt::format("process {}:", start.process);
  for (const std::string& word : start.command) out += " " + plain(word);
  out += fmt::format("\ndriver: {}\n", start.driver.empty() ? "Heddle" : plain(start.driver));
  if (!start.call_filter.empty())
    out += "only calls that match: " + plain(start.call_filter) + "\n";
  if (!start.kernel_filter.empty())
    out += "only kernels that match: " + plain(start.kernel_filter) + "\n";
}

void add_ending(std::string& out, const Reader& reader, std::string_view damage) {
  if (const std::string why = reader.shortfall(); damage.empty() && !why.empty())
    out += "note: " + plain(why) + "\n";
}

std::string module_line(const ModuleEvent& module) {
  return fmt::format("module {}: {} bytes, in {}\n", module.number, module.bytes, module.file());
}

class TextView final : public View {
 public:
  explicit TextView(bool all) : all_(all) {}

  void begin(const Reader& reader) override {
    add_heading(out, reader.start());
    out += "    seconds thread\n";
  }

  Status call(Reader& reader, const Call& call) override {
    const CallEvent& event = call.event;
    const marshal::Call& row = call.arguments.call();
    if (!all_ && event.depth != 0 && event.result == 0 && row.is_question()) return {};
    begin_line(event.start, event.thread, event.depth);
    if (call.launch != 0) add("launch {}: ", call.launch);
    add("{}(", row.name);
    describe_inputs(line_, call.arguments, Style::text);
    line_ += ')';
    if (row.status != nullptr) add(" = {}", result_name(row, event.result));
    if (!event.results.empty()) {
      HEDDLE_CHECK(reader.decode_results(event, call.arguments));
      const std::size_t before = line_.size();
      describe_results(line_ += " -> ", call.arguments, Style::text);
      if (line_.size() == before + 4) line_.resize(before);
    }
    add(" [{}]", duration(event.nanoseconds));
    if (!call.kernel.empty()) add(" kernel {}", plain(call.kernel));
    if (!call.routine.empty()) {
      describe_routine(line_ += '(', call.routine, call.arguments, Style::text);
      line_ += ')';
    }
    describe(event.outcome);
    if (!event.message.empty()) add(": {}", plain(event.message));
    end_line(event.thread, event.depth);
    return {};
  }

  void other(const Reader& /*reader*/, const Event& event) override {
    if (const auto* module = std::get_if<ModuleEvent>(&event)) out += module_line(*module);
    if (const auto* note = std::get_if<Note>(&event); note != nullptr && !note->stops)
      out += "note: " + plain(note->text) + "\n";
    if (const auto* slot = std::get_if<SlotEvent>(&event)) {
      begin_line(slot->start, slot->thread, 0);
      add("{}(", plain(slot_name(*slot)));
      for (const std::uint64_t& word : slot->arguments)
        add("{}{:#x}", &word != slot->arguments.data() ? ", " : "", word);
      line_ += slot->arguments.empty() ? "...)" : ")";
      end_line(slot->thread, 0);
    }
  }

  void end(const Reader& reader, std::string_view damage) override {
    release_all();
    add_ending(out, reader, damage);
  }

 private:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(line_), format, std::forward<Args>(args)...);
  }

  void describe(const Outcome& outcome) {
    if (outcome.state == Outcome::State::captured) add("; captured");
    if (outcome.has_ended()) add("; ended after {}", duration(outcome.nanoseconds));
    if (outcome.state >= Outcome::State::unfinished) add("; not seen to end");
    if (outcome.fault != 0)
      add(" with {}", result_name(marshal::call_of(api::CallId::Init), outcome.fault));
    if (outcome.state != Outcome::State::dumped) return;
    std::uint64_t bytes = 0;
    for (const Region& region : outcome.regions) bytes += region.box.bytes();
    add("; {} bytes in {} buffer{}", bytes, outcome.regions.size(),
        outcome.regions.size() == 1 ? "" : "s");
  }

  void begin_line(std::uint64_t time, std::uint32_t thread, std::uint32_t depth) {
    line_.clear();
    add("{:4}.{:06} {:6} {:{}}", time / 1'000'000'000, time / 1000 % 1'000'000, thread, "",
        2 * std::min(depth, kMostIndent));
  }

  void end_line(std::uint32_t thread, std::uint32_t depth) {
    line_ += '\n';
    const auto inner = waiting_.find({thread, depth + 1});
    if (inner != waiting_.end()) {
      line_ += inner->second;
      waiting_bytes_ -= inner->second.size();
      waiting_.erase(inner);
    }
    (depth == 0 ? out : waiting_[{thread, depth}]) += line_;
    waiting_bytes_ += depth == 0 ? 0 : line_.size();
    if (waiting_bytes_ > kMostWaitingBytes) release_all();
  }

  void release_all() {
    for (const auto& [place, lines] : std::exchange(waiting_, {})) out += lines;
    waiting_bytes_ = 0;
  }

  const bool all_;
  std::string line_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::string> waiting_;  // by thread and depth
  std::size_t waiting_bytes_ = 0;
};

class SummaryView final : public View {
 public:
  void begin(const Reader& reader) override { add_heading(out, reader.start()); }

  Status call(Reader& /*reader*/, const Call& call) override {
    const CallEvent& event = call.event;
    row(calls_, call.arguments.call().name).add(event.result != 0, event.nanoseconds);
    if (call.launch == 0) return {};
    row(kernels_, call.kernel.empty() ? "(a graph, or not known)" : call.kernel)
        .add(event.result != 0 || event.outcome.fault != 0, event.outcome.nanoseconds);
    return {};
  }

  void other(const Reader& /*reader*/, const Event& event) override {
    if (const auto* slot = std::get_if<SlotEvent>(&event))
      row(calls_, slot_name(*slot)).add(false, 0);
    if (const auto* note = std::get_if<Note>(&event); note != nullptr && !note->stops)
      out += "note: " + plain(note->text) + "\n";
  }

  void end(const Reader& reader, std::string_view damage) override {
    if (const DevicesEvent& devices = reader.devices(); devices.count != 0)
      out += fmt::format("devices: {}; the first is {}, of compute capability {}.{}\n",
                         devices.count, plain(devices.name), devices.arch / 10, devices.arch % 10);
    for (const auto& [number, module] : reader.modules()) out += module_line(module);
    add_table(std::exchange(calls_, {}), "calls", "call");
    add_table(std::exchange(kernels_, {}), "launches", "kernel");
    add_ending(out, reader, damage);
  }

 private:
  struct Row {
    std::uint64_t count = 0, failures = 0, nanoseconds = 0;

    void add(bool failed, std::uint64_t time) {
      ++count;
      failures += failed ? 1 : 0;
      nanoseconds += time;
    }
  };
  using Table = std::map<std::string, Row, std::less<>>;

  static Row& row(Table& table, std::string_view name) {
    const auto found = table.find(name);
    return found != table.end() ? found->second : table[std::string(name)];
  }

  // A kernel has a time only if it was awaited.
  void add_table(const Table& table, const char* counted, const char* named) {
    if (table.empty()) return;
    std::vector<std::pair<std::string, Row>> rows(table.begin(), table.end());
    std::ranges::stable_sort(rows, std::greater(),
                             [](auto& each) { return each.second.nanoseconds; });
    constexpr const char* kLine = "{:>10} {:>8} {:>11} {:>11}  {}\n";
    out += "\n" + fmt::format(kLine, counted, "failed", "time", "mean", named);
    for (const auto& [name, each] : rows)
      out += fmt::format(kLine, each.count, each.failures,
                         each.nanoseconds != 0 ? duration(each.nanoseconds) : "-",
                         each.nanoseconds != 0 ? duration(each.nanoseconds / each.count) : "-",
                         plain(name));
  }

  Table calls_, kernels_;
};

}  // namespace

std::unique_ptr<View> make_text_view(bool all) { return std::make_unique<TextView>(all); }
std::unique_ptr<View> make_summary_view() { return std::make_unique<SummaryView>(); }

}  // namespace heddle::trace
