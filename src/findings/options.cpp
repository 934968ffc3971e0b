#include "findings/options.h"

#include <algorithm>

#include "base/text.h"
#include "findings/suppressions.h"

namespace heddle::findings {
namespace {

struct Check {
  std::string_view name;
  bool Options::* flag;
  bool is_usual = true;
};
constexpr Check kCheckNames[] = {{"memory", &Options::memory},
                                 {"leaks", &Options::leaks},
                                 {"init", &Options::init},
                                 {"races", &Options::races},
                                 {"sync", &Options::sync},
                                 {"nan", &Options::nan, false},
                                 {"same-value", &Options::same_value, false}};

bool any_occurs(std::string_view patterns, std::string_view text) {
  while (!patterns.empty())
    if (const std::string_view pattern = take_until(patterns, '|');
        !pattern.empty() && occurs(pattern, text))
      return true;
  return false;
}

}  // namespace

Result<Options> Options::read() {
  Options options{.kernels = settings::text(kKernel),
                  .skipped_kernels = settings::text(kSkipKernel)};
  std::string list = settings::text(kChecks);
  if (list.starts_with("no-")) list.insert(0, "all,");
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view word = take_until(rest, ',');
    const bool is_wanted = !word.starts_with("no-");
    bool is_known = false;
    for (const Check& check : kCheckNames) {
      if (word.substr(is_wanted ? 0 : 3) != check.name && (word != "all" || !check.is_usual))
        continue;
      options.*check.flag = is_wanted;
      is_known = true;
    }
    if (!is_known)
      return fail(Errc::invalid_value,
                  "{} ({}) has '{}'; use all, memory, leaks, init, races, sync, nan or same-value",
                  kChecks.flag, kChecks.variable, word);
  }
  options.races |= options.same_value;
  HEDDLE_TRY(options.launch_count, settings::number(kLaunchCount));
  HEDDLE_TRY(options.seed, settings::number(kSeed));
  HEDDLE_TRY(const std::optional<unsigned> seconds, settings::number(kPatience));
  options.deadlock_seconds = seconds.value_or(0);
  return options;
}

bool Options::selects(std::string_view kernel) const {
  return (kernels.empty() || any_occurs(kernels, kernel)) && !any_occurs(skipped_kernels, kernel);
}

}  // namespace heddle::findings
