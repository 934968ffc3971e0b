// The subcommands of `heddle`. Each returns the exit status. Options are in the environment by now.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/settings.h"

namespace heddle::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
// As the shell and env(1) have them. The loader ends a program that lacks a library with the last.
inline constexpr int kLauncherFailed = 125, kCannotExecute = 126, kNotFound = 127;

// Prints the error and gives `status` back.
int complain(const Error& error, int status = kFailed);

// Finds out before a long run that its results could not be kept. `taken` are files that are read.
Status check_outputs(std::span<const settings::Setting* const> outputs,
                     std::vector<std::string> taken);

// For a program that made no use of CUDA: whether its status says that it never began. If so, this
// tells the user that no report is written, so that earlier ones stay.
bool failed_to_start(int status);

// Returns only if the command cannot be started.
int run(std::span<const std::string> command);

// With no command, reports on a stored profile.
int profile(std::span<const std::string> command);

int check(std::span<const std::string> command);

// Takes FILE FROM TO for each stretch of a journal, and ends each finding with a NUL.
int print_findings(std::span<const std::string> stretches);

// Makes --driver a full path, by which the audit module lets that library through.
Status choose_driver();

// Returns only if the command cannot be started.
int record_trace(std::span<const std::string> command, bool overwrites);

struct ShowOptions {
  bool summary = false, json = false, perfetto = false, all = false;
  std::string calls, kernels;
};
int show_trace(const std::string& folder, const ShowOptions& options);

struct ReplayOptions {
  double tolerance = 0;
  std::string elements, extract;
  std::uint64_t launch = 0;
};
// Returns 0 if all agrees, 1 on a difference, and 2 if it cannot tell.
int replay_trace(const std::string& folder, const ReplayOptions& options);

// Returns only if it fails.
int serve();

int info();

int keygen(const std::string& folder);

// Returns 0 if the file can run.
int inspect(const std::string& path, bool list_kernels);

struct CompileRequest {
  std::string kernel;               // part of a name; empty for every kernel
  std::vector<std::string> blocks;  // each X, XxY or XxYxZ
  std::string stage;                // to print; empty to fill the cache
  bool explain = false;
};
int compile(const std::string& path, const CompileRequest& request);

}  // namespace heddle::cli
