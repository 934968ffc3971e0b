#include "base/os/environment.h"

#include <cstdio>
#include <cstdlib>

namespace heddle::os {

std::string environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

void write_error(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

bool is_last_thread() { return false; }

bool is_in_environment(const char* variable) { return std::getenv(variable) != nullptr; }

void at_exit(void (*action)()) { std::atexit(action); }

}  // namespace heddle::os
