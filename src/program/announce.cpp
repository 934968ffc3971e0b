#include "program/announce.h"

#include <algorithm>

#include "agent/agent.h"
#include "agent/channel.h"
#include "agent/jitdump.h"
#include "agent/settings.h"
#include "base/log.h"

namespace heddle::program {
namespace {

using Level = passes::Debug::Level;

// These would merge lines, run those of a branch that is not taken, or hide a call.
constexpr std::string_view kSkippedForGdb =
    "simplify,inline,merge-accesses,sink-chains,drop-flushes";
constexpr std::size_t kMaxInstructionBytes = 200;

Result<Level> wanted_level() {
  HEDDLE_TRY(const unsigned for_gdb, settings::choice(settings::kGdb));
  const bool for_profiler =
      agent::channel() != nullptr || !settings::text(settings::kJitdump).empty();
  if (for_gdb != 0 && for_profiler)
    return fail(Errc::invalid_value, "code for gdb cannot be profiled; switch --gdb off");
  return for_gdb != 0 ? Level::source : for_profiler ? Level::lines : Level::none;
}

// Gives lines of PTX, which must be asked for in order.
struct LineReader {
  std::string read(const ptx::Position& position) {
    if (unit != position.unit) *this = {position.unit};
    for (; line < position.ptx_line; ++line) rest.remove_prefix(rest.find('\n') + 1);
    std::string text;
    for (const char c : rest.substr(0, std::min(rest.find('\n'), kMaxInstructionBytes))) {
      const bool is_blank = static_cast<unsigned char>(c) <= ' ';
      if (!is_blank || (!text.empty() && text.back() != ' ')) text += is_blank ? ' ' : c;
    }
    return text;
  }

  const ptx::Unit* unit = nullptr;
  std::string_view rest = unit != nullptr ? std::string_view(unit->text) : "";
  std::uint32_t line = 1;
};

agent::Places places_of(const ptx::Program& program, const ptx::Kernel& kernel,
                        const Lines& lines) {
  agent::Places places{kernel.name};
  std::map<std::string, std::uint32_t> numbers;
  const auto number = [&](const std::string& text) {
    const auto [entry, fresh] = numbers.try_emplace(text, places.strings.size());
    if (fresh) places.strings.push_back(text);
    return entry->second;
  };
  LineReader reader;
  for (const std::uint32_t line : lines) {
    ptx::Position position = program.position(line);
    if (position.function.empty()) continue;
    if (position.frames.empty()) position.frames.push_back({std::string(position.function)});
    agent::Places::Place& place = places.by_line[line] = {position.ptx_line, reader.read(position)};
    for (const SourceFrame& frame : position.frames)
      place.frames.push_back({number(frame.function), number(frame.file), frame.line});
  }
  return places;
}

}  // namespace

Status prepare_for_tools(const ptx::Program& program, const ir::Module& module,
                         passes::Options& options) {
  HEDDLE_TRY(options.debug.level, wanted_level());
  if (options.debug.level != Level::source) return {};
  options.thread_mode = true;
  options.skipped += fmt::format("{}{}", options.skipped.empty() ? "" : ",", kSkippedForGdb);
  for (const std::uint32_t line : lines_for_tools(module))
    if (ptx::Position position = program.position(line); !position.frames.empty())
      options.debug.frames[line] = std::move(position.frames);
  return {};
}

Lines lines_for_tools(const ir::Module& module) {
  if (const Result<Level> level = wanted_level(); !level || *level == Level::none) return {};
  Lines lines;
  for (const ir::Function& function : module.functions)
    for (const ir::Instr& instr : function.instrs) lines.push_back(instr.line);
  std::ranges::sort(lines);
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  return lines;
}

Status announce(const ptx::Program& program, const ptx::Kernel& kernel, jit::Backend& backend,
                std::string_view object, jit::Code& code, const Lines& lines) {
  HEDDLE_TRY(const Level level, wanted_level());
  if (level == Level::source) backend.show_to_gdb(object, code);
  if (level != Level::lines) return {};

  const agent::CodeNote note{places_of(program, kernel, lines), backend.map(object, code)};
  if (agent::channel() != nullptr) agent::send(agent::Topic::code, encode(note));
  if (const std::string folder = settings::text(settings::kJitdump); !folder.empty())
    if (const Status added = add_to_jitdump(folder, note); !added)
      log::error("{}", added.error().message);
  return {};
}

}  // namespace heddle::program
