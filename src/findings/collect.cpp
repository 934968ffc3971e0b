#include "findings/collect.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/os/file.h"
#include "base/os/library.h"
#include "findings/json.h"
#include "findings/text.h"
#include "symbols/symbols.h"

namespace heddle::findings {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxJournalBytes = std::size_t{1} << 30;

// What nvcc and the C++ wrappers of the runtime put between the program's call and Heddle.
bool is_glue(const SourceFrame& frame) {
  constexpr std::string_view kStarts[] = {"__device_stub_", "__wrapper__device_stub_",
                                          "__cudaLaunchKernel", "cudaLaunchKernel<", "cudaMalloc<"};
  return std::ranges::any_of(kStarts, [&](std::string_view start) {
    const std::size_t at = frame.function.find(start);
    return at == 0 || (at != std::string::npos && frame.function[at - 1] == ' ');
  });
}

std::string_view bare_name(std::string_view function) {
  return function.substr(0, function.find_first_of("<("));
}

class Namer {
 public:
  explicit Namer(std::unique_ptr<symbols::AddressSpace> space) : space_(std::move(space)) {}

  void name(Finding& finding) {
    for (Action& action : finding.actions) {
      name(action.host);
      // The host's function of the kernel's own name only passes the arguments on.
      std::vector<SourceFrame>& frames = action.host.frames;
      if (!action.kernel.empty() && frames.size() > 1 &&
          bare_name(frames[0].function) == bare_name(action.kernel))
        frames.erase(frames.begin());
    }
    if (!finding.memory) return;
    name(finding.memory->made);
    name(finding.memory->freed);
  }

 private:
  void name(HostStack& stack) {
    for (const std::uint64_t address : std::exchange(stack.addresses, {})) {
      const os::CodeMapping* mapping = space_->mapping_at(address - 1);
      if (mapping == nullptr || is_ours(mapping->path)) continue;
      std::vector<SourceFrame> frames = space_->describe(address - 1);
      if (frames.empty()) frames.emplace_back();
      for (SourceFrame& frame : frames) {
        frame.function = demangle(frame.function);
        if (frame.line == 0)
          frame.file = fmt::format("{}+{:#x}", mapping->path,
                                   address - 1 - mapping->start + mapping->offset);
        if (!is_glue(frame)) stack.frames.push_back(frame);
        if (frame.function == "main") return;
      }
    }
  }

  bool is_ours(const fs::path& path) const {
    const std::string name = path.filename();
    return path.parent_path() == libraries_ &&
           (name.starts_with("libcuda") || name.starts_with("libheddle"));
  }

  std::unique_ptr<symbols::AddressSpace> space_;
  const fs::path libraries_ = fs::weakly_canonical(os::library_folder());
};

// The two sides of a race may come in either order.
using Identity = std::pair<Kind, std::multiset<std::string>>;

Identity identity_of(const Finding& finding) {
  Identity identity{finding.kind, {}};
  for (const Action& action : finding.actions) {
    std::string place = action.kernel;
    for (const SourceFrame& frame : action.kernel.empty() ? action.host.frames : action.frames)
      place += '\n' + describe(frame);
    identity.second.insert(std::move(place));
  }
  return identity;
}

Result<Journal> read_stretch(const Stretch& stretch) {
  HEDDLE_TRY(const std::string text, os::read_file(stretch.path, kMaxJournalBytes));
  const std::string_view lines = std::string_view(text).substr(0, stretch.to);
  Journal journal = read_journal(lines);
  const Journal before = read_journal(lines.substr(0, stretch.from));
  for (std::size_t i = 0; i < before.summary.findings.size(); ++i) {
    std::uint64_t& count = journal.summary.findings[i].count;
    count -= std::min(count, before.summary.findings[i].count);
  }
  return journal;
}

}  // namespace

Result<Summary> collect(const std::string& folder, const Suppressions& suppressions) {
  std::vector<Stretch> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    files.push_back({entry.path()});
  std::ranges::sort(files, {}, &Stretch::path);
  return collect(files, suppressions);
}

Result<Summary> collect(std::span<const Stretch> stretches, const Suppressions& suppressions) {
  Summary all;
  std::map<Identity, std::size_t> places;
  std::set<Identity> suppressed;
  for (const Stretch& stretch : stretches) {
    HEDDLE_TRY(Journal journal, read_stretch(stretch));
    ++all.processes;
    all.launches += journal.summary.launches;
    all.checked_launches += journal.summary.checked_launches;
    if (journal.summary.findings.empty()) continue;
    HEDDLE_TRY(auto space, symbols::open_address_space(journal.mappings));
    Namer namer(std::move(space));
    for (Finding& finding : journal.summary.findings) {
      if (finding.count == 0) continue;
      namer.name(finding);
      if (suppressions.covers(finding)) {
        suppressed.insert(identity_of(finding));
      } else if (const auto [known, fresh] = places.emplace(identity_of(finding), places.size());
                 fresh) {
        all.findings.push_back(std::move(finding));
      } else {
        all.findings[known->second].count += finding.count;
      }
    }
  }
  all.suppressed = suppressed.size();
  return all;
}

}  // namespace heddle::findings
