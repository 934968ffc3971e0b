#include "findings/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/log.h"
#include "base/text.h"

namespace heddle::findings {
namespace {

bool is_users(const SourceFrame& frame) {
  constexpr std::string_view kForeign[] = {"/usr/include/",
                                           "/targets/x86_64-linux/",
                                           "/targets/sbsa-linux/",
                                           "/nvidia/cu",
                                           "/include/crt/",
                                           "/include/cuda_runtime",
                                           "/lib/clang/",
                                           "tmpxft_",
                                           "/cuda/include/",
                                           "/cuda/bin/",
                                           "/cuda-12.",
                                           "/cuda-13.",
                                           "/include/cccl/"};
  return frame.line != 0 && frame.file != kPtxFile &&
         std::ranges::none_of(kForeign, [&](std::string_view part) {
           return frame.file.find(part) != std::string::npos;
         });
}

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

void add_frames(std::string& text, std::string_view first, std::string_view later,
                std::span<const SourceFrame> frames) {
  for (const SourceFrame& frame : frames) {
    text += fmt::format("\n    {} {}", &frame == frames.data() ? first : later, describe(frame));
    if (!frame.function.empty()) text += " in " + shortened(frame.function);
  }
}

}  // namespace

const SourceFrame* place_of(const Action& action) {
  const std::vector<SourceFrame>& frames =
      action.frames.empty() ? action.host.frames : action.frames;
  const auto found = std::ranges::find_if(frames, is_users);
  if (found != frames.end()) return &*found;
  return frames.empty() ? nullptr : frames.data();
}

std::string describe(const SourceFrame& frame) {
  return frame.line != 0 ? fmt::format("{}:{}", frame.file, frame.line) : frame.file;
}

std::string describe(const Finding& finding) {
  std::string text = fmt::format("{}: {}", info(finding.kind).name, finding.message);
  if (finding.count > 1) text += fmt::format(" ({} times)", finding.count);
  for (const Action& action : finding.actions) {
    text += "\n  " + action.what;
    if (action.thread) text += fmt::format(" by thread ({})", fmt::join(*action.thread, ","));
    if (action.block) text += fmt::format(" of block ({})", fmt::join(*action.block, ","));
    if (!action.kernel.empty()) text += " in kernel " + shortened(action.kernel);
    add_frames(text, "at", "inlined at", action.frames);
    add_frames(text, action.kernel.empty() ? "at" : "launched at", "called at", action.host.frames);
  }
  if (const std::optional<Memory>& memory = finding.memory) {
    text += fmt::format("\n  {}{}{}: {} at {:#x}", memory->what, memory->name.empty() ? "" : " ",
                        shortened(memory->name), counted(memory->bytes, "byte", "bytes"),
                        memory->address);
    add_frames(text, "made at", "called at", memory->made.frames);
    add_frames(text, "freed at", "called at", memory->freed.frames);
  }
  return text;
}

void print(const Finding& finding) {
  const std::string text = describe(finding) + '\n';
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos;
       start = end + 1)
    log::write(text.substr(start, end - start));
}

std::string describe(const Summary& summary) {
  if (summary.processes == 0) return "nothing was checked: the program did not start CUDA";
  std::string text = summary.findings.empty()
                         ? "no findings"
                         : counted(summary.findings.size(), "finding", "findings");
  if (summary.suppressed != 0) text += fmt::format(", {} suppressed", summary.suppressed);
  return fmt::format("{}; checked {} of {}", text, summary.checked_launches,
                     counted(summary.launches, "launch", "launches"));
}

}  // namespace heddle::findings
