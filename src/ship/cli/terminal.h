// Colour and progress. Neither ever reaches a file or a pipe.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "base/os/terminal.h"

namespace heddle::cli {

enum class Tone : std::uint8_t { plain, strong, good, bad };

// The text as it is, unless the stream is a terminal and NO_COLOR is unset or empty.
std::string painted(std::string_view text, Tone tone, os::Stream stream = os::Stream::out);

// As log::write, with a tone for the first line.
void say(std::string_view lines, Tone tone);

// A line on stderr's terminal that tells how far a job is, once that has taken a second.
class Progress {
 public:
  // As in "compiling" and "kernel". Both must outlive this.
  Progress(std::string_view verb, std::string_view noun) : verb_(verb), noun_(noun) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Work starts on this item, counted from 1. The first call starts a thread.
  void at(std::uint64_t item, std::uint64_t total, std::string_view name = {});

 private:
  void tick();

  const std::string_view verb_, noun_;
  const bool is_wanted_ = os::is_terminal(os::Stream::error);
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  std::uint64_t item_ = 0, total_ = 0;
  std::string name_;
  std::thread ticker_;
};

}  // namespace heddle::cli
