#include "base/os/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

#include "base/os/environment.h"

namespace heddle::os {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";

struct StatusLine {
  std::mutex mutex;
  bool is_shown = false, is_amid_line = false;
};
constinit StatusLine status_line;

bool write_whole(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file, text.data(), text.size()));
    if (count < 0) return false;
    text.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

template <int file>
ssize_t write_past_status(void* /*cookie*/, const char* bytes, std::size_t count) {
  const std::scoped_lock lock(status_line.mutex);
  if (std::exchange(status_line.is_shown, false)) write_whole(STDERR_FILENO, kEraseLine);
  if (count != 0) status_line.is_amid_line = bytes[count - 1] != '\n';
  return write_whole(file, {bytes, count}) ? static_cast<ssize_t>(count) : 0;
}

// Kernels print from within libcuda, so only the C library's own streams see all that is written.
template <int file>
void divert(std::FILE*& stream, int buffering) {
  if (isatty(file) == 0) return;
  std::FILE* diverted = fopencookie(nullptr, "w", {.write = write_past_status<file>});
  if (diverted == nullptr) return;
  std::setvbuf(diverted, nullptr, buffering, BUFSIZ);
  std::fflush(std::exchange(stream, diverted));
}

}  // namespace

bool is_terminal(Stream stream) {
  return isatty(stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO) != 0 &&
         environment("TERM") != "dumb";
}

void prepare_status() {
  static std::once_flag once;
  std::call_once(once, [] {
    divert<STDOUT_FILENO>(stdout, _IOLBF);
    divert<STDERR_FILENO>(stderr, _IONBF);
  });
}

void show_status(std::string_view line) {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  const std::scoped_lock lock(status_line.mutex);
  if (status_line.is_amid_line || (foreground > 0 && foreground != getpgrp())) line = {};
  if (!std::exchange(status_line.is_shown, !line.empty()) && line.empty()) return;
  // A line that wraps could not be erased.
  winsize size{};
  const bool knows_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0;
  write_whole(STDERR_FILENO,
              std::string(kEraseLine).append(line.substr(0, knows_width ? size.ws_col - 1 : 79)));
}

}  // namespace heddle::os
