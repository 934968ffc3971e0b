// The report for a terminal.
#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>

#include "base/text.h"
#include "profile/profile.h"

namespace heddle::profile {
namespace {

constexpr std::size_t kMaxNameBytes = 100, kPlacesWithRegisters = 3;

std::string shorten(std::string_view name) { return shortened(name, kMaxNameBytes); }

template <class List>
std::string join(const List& list, std::string_view between) {
  std::string text;
  for (const auto& each : list)
    text += fmt::format("{}{}", &each == list.data() ? "" : between, each);
  return text;
}

std::string percent(std::uint64_t part, std::uint64_t whole) {
  return fmt::format("{:.1f}%", whole == 0 ? 0 : 100.0 * part / whole);
}

std::string ratio(std::uint64_t part, std::uint64_t whole) {
  return fmt::format("{:.2f}", static_cast<double>(part) / whole);
}

// The entries with the greatest `weight`, in that order.
template <class Map, class Weight = std::identity>
auto heaviest(const Map& map, std::size_t count, Weight weight = {}) {
  std::vector<const typename Map::value_type*> entries;
  for (const auto& entry : map) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(),
                           [&](const auto* entry) { return weight(entry->second); });
  entries.resize(std::min(count, entries.size()));
  return entries;
}

class Summary {
 public:
  Summary(const Profile& profile, std::size_t rows) : profile_(profile), rows_(rows) {
    for (Index at = 0; const Node& node : profile.nodes) {
      const Ancestors above = node.parent != kNone ? ancestors_[node.parent] : Ancestors();
      const Function& function = profile.function_of(at);
      ancestors_.push_back({above.kernel == kNone && function.kind == "kernel" ? at : above.kernel,
                            function.is_on_device() ? at : above.device,
                            node.inlined ? above.symbol : at});
      ++at;
    }
    for (const Tally& tally : profile.tallies) {
      samples_ += tally.samples;
      total_ += tally.weight;
    }
  }

  std::string write() {
    heading();
    kernels();
    functions();
    registers();
    counters();
    return std::move(text_);
  }

 private:
  using Row = std::vector<std::string>;
  // Of a node, itself included.
  struct Ancestors {
    Index kernel = kNone;  // the kernel's own frame
    Index device = kNone;  // the innermost frame of device code
    Index symbol = kNone;  // the innermost frame that is not inlined
  };

  // Names come from users' files, and must not restyle the terminal.
  void line(std::string_view text) {
    for (const char c : text) text_ += static_cast<unsigned char>(c) < ' ' || c == 0x7f ? ' ' : c;
    text_ += '\n';
  }

  // The first row has the headings. All but the last column are set to the right.
  void table(std::string_view title, const std::vector<Row>& rows) {
    if (rows.size() == 1) return;
    std::vector<std::size_t> widths(rows[0].size() - 1);
    for (const Row& row : rows)
      for (std::size_t i = 0; i < widths.size(); ++i)
        widths[i] = std::max(widths[i], row[i].size());
    line("");
    line(title);
    for (const Row& row : rows) {
      std::string text;
      for (std::size_t i = 0; i < widths.size(); ++i)
        text += fmt::format("  {:>{}}", row[i], widths[i]);
      line(text + "  " + row.back());
    }
  }

  std::string name_of(Index node) const { return shorten(profile_.function_of(node).name); }

  // Its line, the kernel's own line that led there, and the kernel.
  std::string describe_in_kernel(Index node) const {
    const Index kernel = ancestors_[node].kernel != kNone ? ancestors_[node].kernel : node;
    const std::string place = place_of(profile_, node);
    const std::string call = kernel != node ? place_of(profile_, kernel) : "";
    return fmt::format("{}{} in {}", place.empty() ? "no line" : place,
                       call.empty() ? "" : " from " + call, name_of(kernel));
  }

  void heading() {
    line(fmt::format("Profile of {}", shorten(join(profile_.command, " "))));
    line(fmt::format("It {} after {:.3f} s.",
                     profile_.signal != 0 ? fmt::format("was killed by signal {} ({})",
                                                        profile_.signal, strsignal(profile_.signal))
                                          : fmt::format("exited with {}", profile_.status),
                     profile_.nanoseconds / 1e9));
    line(fmt::format("{} samples of {} at {} Hz, from {}; {} lost.", samples_,
                     profile_.unit == "cycles" ? "cycles" : "the CPU clock", profile_.frequency,
                     profile_.sampler == "perf" ? "perf events" : "a timer signal", profile_.lost));
    for (const std::string& note : profile_.notes) line(note);
  }

  void kernels() {
    struct Line {
      std::uint64_t weight = 0;
      std::map<Index, std::uint64_t> instructions;
    };
    std::map<Index, std::uint64_t> weights;
    std::map<std::pair<Index, std::string>, Line> lines;
    for (const Tally& tally : profile_.tallies) {
      const Ancestors& above = ancestors_[tally.node];
      if (above.kernel == kNone) continue;
      const Index kernel = profile_.nodes[above.kernel].function;
      weights[kernel] += tally.weight;
      Line& line = lines[{kernel, describe_in_kernel(above.device)}];
      line.weight += tally.weight;
      line.instructions[profile_.nodes[above.device].instruction] += tally.weight;
    }

    std::map<const Kernel*, std::pair<std::uint64_t, std::uint64_t>> order;
    for (const Kernel& kernel : profile_.kernels)
      order[&kernel] = {weights[kernel.function], kernel.nanoseconds};
    std::vector<Row> rows{{"share", "launches", "wall time", "hottest block", "kernel"}};
    for (const auto* entry : heaviest(order, rows_)) {
      const Kernel& kernel = *entry->first;
      rows.push_back({percent(entry->second.first, total_), std::to_string(kernel.launches),
                      fmt::format("{:.3f} ms", kernel.nanoseconds / 1e6),
                      kernel.blocks.empty()
                          ? "-"
                          : fmt::format("({}) {}", join(kernel.blocks[0].index, ","),
                                        percent(kernel.blocks[0].weight, entry->second.first)),
                      shorten(profile_.functions[kernel.function].name)});
    }
    table("Kernels", rows);

    rows = {{"share", "of kernel", "hottest PTX line", "line"}};
    for (const auto* entry : heaviest(lines, rows_, [](const Line& line) { return line.weight; })) {
      const auto& [key, line] = *entry;
      const Index instruction = heaviest(line.instructions, 1)[0]->first;
      rows.push_back(
          {percent(line.weight, total_), percent(line.weight, weights[key.first]),
           instruction == kNone ? "-" : std::to_string(profile_.instructions[instruction].line),
           key.second});
    }
    table("Lines of kernels", rows);
    if (!lines.empty() && std::ranges::none_of(profile_.nodes, [&](const Node& node) {
          return node.instruction != kNone && node.file != kNone;
        }))
      line("  Build with -lineinfo to see source lines.");
  }

  void functions() {
    std::map<Index, std::pair<std::uint64_t, std::uint64_t>> own;
    for (const Tally& tally : profile_.tallies) {
      auto& [weight, samples] = own[profile_.nodes[ancestors_[tally.node].symbol].function];
      weight += tally.weight;
      samples += tally.samples;
    }
    std::vector<Row> rows{{"share", "samples", "in", "function"}};
    for (const auto* entry : heaviest(own, rows_)) {
      const Function& function = profile_.functions[entry->first];
      rows.push_back({percent(entry->second.first, total_), std::to_string(entry->second.second),
                      function.is_on_device() ? "[device]" : function.module,
                      shorten(function.name)});
    }
    table("Functions, without what they call", rows);
  }

  void registers() {
    std::map<std::string, std::vector<const Capture*>> by_place;
    for (const Capture& capture : profile_.captures) {
      const std::string place = place_of(profile_, capture.node);
      by_place[(place.empty() ? "" : place + " in ") + name_of(capture.node)].push_back(&capture);
    }
    for (const auto* entry :
         heaviest(by_place, std::min(rows_, kPlacesWithRegisters), std::ranges::size)) {
      const auto& [place, captures] = *entry;
      std::vector<Row> rows{{"set", "register", "how often", "commonest value"}};
      const auto add = [&, &captures = captures](const char* set,
                                                 const std::vector<std::string>& names,
                                                 Values Capture::* values) {
        for (std::size_t i = 0; i < names.size(); ++i) {
          std::map<std::string_view, std::uint64_t> counts;
          for (const Capture* capture : captures) ++counts[(capture->*values).values[i]];
          if (const auto* top = heaviest(counts, 1)[0]; !top->first.empty())
            rows.push_back(
                {set, names[i], percent(top->second, captures.size()), std::string(top->first)});
        }
      };
      add("user", profile_.user_registers, &Capture::user);
      add("interrupt", profile_.interrupt_registers, &Capture::interrupt);
      const unsigned abi = captures[0]->user.abi;
      table(fmt::format("Registers in {} samples at {} (ABI {})", captures.size(), place,
                        abi == 0 ? "none" : std::to_string(abi)),
            rows);
    }
  }

  void counters() {
    if (profile_.counters.empty()) return;
    std::map<std::string, std::map<std::string, Counter>> by_event;
    for (const Counter& counter : profile_.counters) {
      Counter& sum = by_event[counter.event][describe_in_kernel(counter.node)];
      for (const auto member :
           {&Counter::requests, &Counter::lanes, &Counter::cost, &Counter::least})
        sum.*member += counter.*member;
    }
    line("");
    line(
        "The counts below are exact, and carry over to a GPU. The times above are this CPU's, and "
        "do not.");
    const auto add = [&](const char* event, const char* title, Row headings,
                         Row (*cells)(const Counter&)) {
      std::vector<Row> rows{std::move(headings)};
      for (const auto* entry : heaviest(by_event[event], rows_, [](const Counter& sum) {
             return std::pair(sum.cost - sum.least, sum.requests);
           })) {
        rows.push_back(cells(entry->second));
        rows.back().push_back(entry->first);
      }
      table(title, rows);
    };
    add("branch", "Branches", {"executed", "divergent", "active lanes", "line"},
        [](const Counter& it) {
          return Row{std::to_string(it.requests), std::to_string(it.cost),
                     ratio(it.lanes, it.requests)};
        });
    add("global", "Global memory", {"requests", "sectors", "per request", "at best", "line"},
        [](const Counter& it) {
          return Row{std::to_string(it.requests), std::to_string(it.cost),
                     ratio(it.cost, it.requests), ratio(it.least, it.requests)};
        });
    add("shared", "Shared memory", {"requests", "bank conflicts", "per request", "line"},
        [](const Counter& it) {
          return Row{std::to_string(it.requests), std::to_string(it.cost - it.least),
                     ratio(it.cost - it.least, it.requests)};
        });
  }

  const Profile& profile_;
  const std::size_t rows_;
  std::vector<Ancestors> ancestors_;
  std::uint64_t samples_ = 0, total_ = 0;
  std::string text_;
};

}  // namespace

std::string place_of(const Profile& profile, Index at) {
  const Node& node = profile.nodes[at];
  if (node.file != kNone)
    return fmt::format("{}:{}",
                       std::filesystem::path(profile.files[node.file].path).filename().string(),
                       node.line);
  if (node.instruction == kNone) return {};
  return fmt::format("PTX line {}", profile.instructions[node.instruction].line);
}

std::string summarize(const Profile& profile, std::size_t rows) {
  return Summary(profile, rows).write();
}

}  // namespace heddle::profile
