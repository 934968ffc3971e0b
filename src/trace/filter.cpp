#include "trace/filter.h"

#include <algorithm>

#include "base/source_frame.h"
#include "base/text.h"

namespace heddle::trace {
namespace {

bool matches_one(std::string_view pattern, std::string_view name) {
  while (!pattern.empty()) {
    const std::string_view piece = take_until(pattern, '*');
    const std::size_t at = name.find(piece);
    if (at == std::string_view::npos) return false;
    name.remove_prefix(at + piece.size());
  }
  return true;
}

}  // namespace

bool matches(std::string_view patterns, std::string_view name) {
  do {
    if (matches_one(take_until(patterns, ','), name)) return true;
  } while (!patterns.empty());
  return false;
}

bool matches_kernel(std::string_view patterns, std::string_view symbol) {
  return matches(patterns, symbol) || matches(patterns, demangle(symbol));
}

}  // namespace heddle::trace
