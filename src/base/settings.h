// Every option, once: its flag for `heddle run`, and the environment variable that carries it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace heddle::settings {

struct Setting {
  const char* flag;
  const char* variable;
  const char* help;
  std::string_view choices;  // separated by '|'; empty if the value is free
  const char* fallback = "";
  unsigned min = 0, max = 0;  // bounds, if the value is a number
};

inline constexpr Setting kThreads{.flag = "--threads",
                                  .variable = "HEDDLE_THREADS",
                                  .help = "Worker threads (default: the CPUs allowed)",
                                  .min = 1,
                                  .max = 4096};
inline constexpr Setting kDevices{.flag = "--devices",
                                  .variable = "HEDDLE_DEVICES",
                                  .help = "Number of devices to report",
                                  .fallback = "1",
                                  .min = 1,
                                  .max = 16};
inline constexpr Setting kArch{"--arch", "HEDDLE_ARCH",
                               "Compute capability that the device reports",
                               "5.0|5.2|5.3|6.0|6.1|6.2|7.0|7.2|7.5|8.0|8.6|8.7|8.9", "8.0"};
inline constexpr Setting kMode{"--mode", "HEDDLE_MODE",
                               "Run warps as vectors, or threads one at a time", "warp|thread",
                               "warp"};
inline constexpr Setting kIsa{"--isa", "HEDDLE_ISA", "Widest vector instructions to use",
                              "host|avx512|avx2|baseline", "host"};
inline constexpr Setting kLog{"--log", "HEDDLE_LOG", "What to print on stderr",
                              "off|error|info|debug", "error"};
inline constexpr Setting kCache{"--cache", "HEDDLE_CACHE", "Keep compiled kernels on disk",
                                "on|off", "on"};
inline constexpr Setting kCacheDir{"--cache-dir", "HEDDLE_CACHE_DIR",
                                   "Folder for compiled kernels (default: ~/.cache/heddle)"};
inline constexpr Setting kSkipPasses{"--skip-passes", "HEDDLE_SKIP_PASSES",
                                     "Optimisations to switch off, separated by commas"};
inline constexpr Setting kEmptyKernels{"--empty-kernels", "HEDDLE_EMPTY_KERNELS",
                                       "What to do with a kernel that is empty in newer PTX",
                                       "refuse|run", "refuse"};

inline constexpr const Setting* kAll[] = {&kThreads,    &kDevices,     &kArch,  &kMode,
                                          &kIsa,        &kLog,         &kCache, &kCacheDir,
                                          &kSkipPasses, &kEmptyKernels};

// The variable's value, or the fallback if it is unset or empty.
std::string text(const Setting& setting);
// The position of the value among the setting's choices.
Result<unsigned> choice(const Setting& setting);
// The value of a numeric setting; nothing if it is unset and has no fallback.
Result<std::optional<unsigned>> number(const Setting& setting);
// The compute capability as major * 10 + minor.
Result<unsigned> arch();
// Fails on the first variable that holds a value it cannot take.
Status validate(std::span<const Setting* const> list = kAll);

}  // namespace heddle::settings
