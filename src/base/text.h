// Small operations on text.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace heddle {

// Removes the text up to the first separator, with that, and gives it.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), first.size() + 1));
  return first;
}

// Template names run to pages. One that is too long ends in "...", after a whole UTF-8 character.
inline std::string shortened(std::string_view name, std::size_t max_bytes = 200) {
  if (name.size() <= max_bytes) return std::string(name);
  std::size_t end = max_bytes - 3;
  while (end != 0 && (name[end] & 0xc0) == 0x80) --end;
  return std::string(name.substr(0, end)) + "...";
}

}  // namespace heddle
