#include "ship/cli/terminal.h"

#include <algorithm>

#include "base/log.h"
#include "base/os/environment.h"
#include "base/text.h"
#include "ship/cli/device_code.h"

namespace heddle::cli {
namespace {

bool takes_colour(os::Stream stream) {
  return os::environment("NO_COLOR").empty() && os::is_terminal(stream);
}

}  // namespace

std::string painted(std::string_view text, Tone tone, os::Stream stream) {
  constexpr std::string_view kCodes[] = {"", "1", "1;32", "1;31"};
  if (tone == Tone::plain || !takes_colour(stream)) return std::string(text);
  return fmt::format("\033[{}m{}\033[0m", kCodes[static_cast<int>(tone)], text);
}

void say(std::string_view lines, Tone tone) {
  for (; !lines.empty(); tone = Tone::plain) {
    const std::string_view line = take_until(lines, '\n');
    if (takes_colour(os::Stream::error))
      os::write_error(
          fmt::format("heddle: {}\n", painted(printable(line), tone, os::Stream::error)));
    else
      log::write(line);
  }
}

Progress::~Progress() {
  if (!ticker_.joinable()) return;
  std::unique_lock lock(mutex_);
  has_ended_ = true;
  lock.unlock();
  ended_.notify_one();
  ticker_.join();
  os::show_status({});
}

void Progress::at(std::uint64_t item, std::uint64_t total, std::string_view name) {
  if (!is_wanted_) return;
  const std::scoped_lock lock(mutex_);
  item_ = item;
  total_ = total;
  name_ = name;
  if (ticker_.joinable()) return;
  os::prepare_status();
  ticker_ = std::thread([this] { tick(); });
}

void Progress::tick() {
  using namespace std::chrono_literals;
  std::unique_lock lock(mutex_);
  for (auto next = start_ + 1s; !ended_.wait_until(lock, next, [&] { return has_ended_; });) {
    const auto now = std::chrono::steady_clock::now();
    const std::string line = fmt::format("heddle: {} {} {} of {} ({} s) {}", verb_, noun_, item_,
                                         total_, (now - start_) / 1s, printable(name_));
    lock.unlock();
    os::show_status(line);
    lock.lock();
    next = now + 200ms;
  }
}

}  // namespace heddle::cli
