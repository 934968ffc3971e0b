// The format is that of tools/perf/Documentation/jitdump-specification.txt in Linux.
#include "agent/jitdump.h"

#include <filesystem>
#include <fstream>
#include <mutex>

#include "agent/channel.h"
#include "base/architecture.h"
#include "base/os/host.h"
#include "base/os/profiling.h"
#include "base/source_frame.h"

namespace heddle::agent {
namespace {

enum RecordKind : std::uint32_t { kCodeLoad = 0, kDebugInfo = 2 };
using std::uint32_t;
using std::uint64_t;

template <class... Plain>
std::string packed(const Plain&... values) {
  return (std::string(bytes_of(values)) + ...);
}

std::string record(RecordKind kind, const std::string& body) {
  constexpr std::size_t kHeaderBytes = 16;
  return packed(kind, static_cast<uint32_t>(kHeaderBytes + body.size()), os::monotonic_time()) +
         body;
}

std::string lines_record(const CodeNote& note, const abi::CodeMap::Function& function) {
  std::string entries;
  uint64_t count = 0;
  for (const abi::CodeMap::Row& row : note.map.rows) {
    const auto place = note.places.by_line.find(row.line);
    if (row.offset - function.offset >= function.bytes || place == note.places.by_line.end())
      continue;
    const Places::Frame& frame = place->second.frames[0];
    if (frame.line == 0) continue;
    entries += packed(note.map.address + row.offset, frame.line, uint32_t{0}) +
               note.places.strings[frame.file] + '\0';
    ++count;
  }
  if (count == 0) return {};
  return record(kDebugInfo, packed(note.map.address + function.offset, count) + entries);
}

}  // namespace

Status add_to_jitdump(const std::string& folder, const CodeNote& note) {
  static std::mutex mutex;
  static uint64_t function_count = 0;
  const std::scoped_lock lock(mutex);
  const auto process = static_cast<uint32_t>(os::process_id());
  std::error_code ignored;  // a failure shows when the file is written
  // Never destroyed: kernels may be compiled from exit handlers.
  static const auto* const path = new std::filesystem::path(
      std::filesystem::absolute(folder, ignored) / fmt::format("jit-{}.dump", process));

  const bool is_first = function_count == 0;
  std::string bytes;
  if (is_first) {
    std::filesystem::create_directories(path->parent_path(), ignored);
    constexpr uint32_t kMagic = 0x4a695444, kVersion = 1, kHeaderBytes = 40;
    bytes = packed(kMagic, kVersion, kHeaderBytes, uint32_t{kElfMachine}, uint32_t{0}, process,
                   os::monotonic_time(), uint64_t{0});
  }
  for (const abi::CodeMap::Function& function : note.map.functions) {
    const uint64_t address = note.map.address + function.offset;
    bytes += lines_record(note, function);
    bytes += record(
        kCodeLoad,
        packed(process, os::thread_id(), address, address, function.bytes, function_count++) +
            demangle(function.name.empty() ? note.places.kernel : function.name) + '\0' +
            std::string(reinterpret_cast<const char*>(address), function.bytes));
  }
  std::ofstream file(*path, std::ios::binary | (is_first ? std::ios::trunc : std::ios::app));
  if (!(file << bytes << std::flush))
    return fail(Errc::operating_system, "cannot write {}; give --jitdump another folder",
                path->string());
  // perf finds the file by seeing it mapped as code.
  return is_first ? os::map_as_code(*path) : Status();
}

}  // namespace heddle::agent
