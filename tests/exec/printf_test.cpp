#include "exec/printf.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>

#include "base/long_size.h"

namespace heddle::exec {
namespace {

template <class Arguments>
Printed print(const char* format, const Arguments& arguments) {
  return format_printf(format, reinterpret_cast<const std::byte*>(&arguments));
}

TEST(Printf, TakesEachArgumentAtItsAlignment) {
  const struct {
    int a = -5;
    double b = 2.5;
    int c = 'x';
    const char* d = "text";
    int width = 6;
    unsigned e = 255;
    long long f = -(1LL << 40);
    const char* g = nullptr;
  } arguments;
  const Printed printed = print("%+d %.2f %c %.3s [%-*x] %lld %s 100%%", arguments);
  EXPECT_EQ(printed.text, "-5 2.50 x tex [ff    ] -1099511627776 (null) 100%");
  EXPECT_EQ(printed.arguments, 8);
}

TEST(Printf, ALongHasTheProgramsSize) {
  const std::int32_t narrow[] = {-1, 7, 3};
  setenv(kLongBytesVariable, "4", 1);
  EXPECT_EQ(print("%ld %lu %d", narrow).text, "-1 7 3");
  const std::int64_t wide[] = {-(1LL << 40), 7, 3};
  unsetenv(kLongBytesVariable);
  EXPECT_EQ(print("%ld %lu %d", wide).text, "-1099511627776 7 3");
}

TEST(Printf, CopiesWhatIsNoConversion) {
  const int seven = 7;
  EXPECT_EQ(print("%n %y %d %", seven).text, "%n %y 7 %");
  EXPECT_EQ(print("%99999999999999d", seven).text.size(), 65536U);
}

}  // namespace
}  // namespace heddle::exec
