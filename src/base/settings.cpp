#include "base/settings.h"

#include <algorithm>
#include <charconv>

#include "base/os/environment.h"
#include "base/text.h"

namespace heddle::settings {

std::string text(const Setting& setting) {
  const std::string value = os::environment(setting.variable);
  return value.empty() ? setting.fallback : value;
}

Result<unsigned> choice(const Setting& setting) {
  const std::string value = text(setting);
  std::string_view rest = setting.choices;
  for (unsigned index = 0; !rest.empty(); ++index)
    if (take_until(rest, '|') == value) return index;
  return fail(Errc::invalid_value, "{} ({}) is '{}'; use one of {}", setting.flag, setting.variable,
              value, setting.choices);
}

Result<std::optional<unsigned>> number(const Setting& setting) {
  const std::string value = text(setting);
  if (value.empty()) return std::nullopt;
  unsigned parsed = 0;
  const char* end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), end, parsed);
  if (error != std::errc() || stop != end || parsed < setting.min || parsed > setting.max)
    return fail(Errc::invalid_value, "{} ({}) is '{}'; use a whole number from {} to {}",
                setting.flag, setting.variable, value, setting.min, setting.max);
  return parsed;
}

Result<unsigned> arch() {
  HEDDLE_CHECK(choice(kArch));
  const std::string value = text(kArch);
  return static_cast<unsigned>(((value[0] - '0') * 10) + (value[2] - '0'));
}

Status validate(std::span<const Setting* const> list) {
  for (const Setting* setting : list) {
    if (!setting->choices.empty()) HEDDLE_CHECK(choice(*setting));
    if (setting->max != 0) HEDDLE_CHECK(number(*setting));
  }
  return {};
}

}  // namespace heddle::settings
