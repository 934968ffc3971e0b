#include <bit>
#include <cstring>
#include <random>
#include <regex>

#include "base/os/file.h"
#include "fuzz/checks.h"
#include "ir/text.h"
#include "ptx/forms.h"
#include "ptx/limits.h"
#include "ptx/support.h"

namespace heddle::ptx {
namespace {

std::string read_source(const std::string& path) {
  return *os::read_file(SOURCE_FOLDER "/" + path, 1 << 20);
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string repeat(std::string_view text, std::size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

// A function's address holds a digest of the module's text.
std::string without_addresses(const ir::Module& module) {
  return std::regex_replace(ir::print(module), std::regex(R"(i64:[4-9]\d{18})"), "address");
}

TEST(Syntax, LineEndsTabsAndByteOrderMarkMakeNoDifference) {
  const std::string text = read_source("tests/ptx/sample.ptx");
  const auto plain = lower(text);
  ASSERT_TRUE(succeeds(plain));
  for (const std::string& other :
       {replace_all(text, "\n", "\r\n"), replace_all(text, " ", "\t"), "\xEF\xBB\xBF" + text,
        replace_all(text, ", ", ","), replace_all(text, "ld.", "ld ."), text + "// no line end"}) {
    const auto respelled = lower(other);
    ASSERT_TRUE(succeeds(respelled));
    EXPECT_EQ(without_addresses(*respelled), without_addresses(*plain));
  }
  EXPECT_TRUE(succeeds(lower(replace_all(kernel_with("", "// a comment\n"), "\n", "\r"))));
}

TEST(Syntax, ErrorsAreFoundAtLoadWithLineAndColumn) {
  const std::pair<std::string, const char*> kRows[] = {
      {"", "line 1, column 1: expected .version"},
      {"\xEF\xBB\xBFhello", "line 1, column 1: expected .version"},
      {".version 8\n", "line 1, column 10: expected a version"},
      {".version 8.0\r\n.entry k(){}", "line 2, column 1: expected .target"},
      {".version 8.0\n.target gfx90\n", "line 2, column 9: expected a target"},
      {kernel_with("add.u32 %r0, %r1 %r2;"), "line 6, column 18: expected ';', found '%r2'"},
      {kernel_with("\tadd.u32 %r0, , %r2;"), "line 6, column 15: expected an operand"},
      {kernel_with("ld.u32 %r0, [%d0;"), "line 6, column 17: expected ']'"},
      {kernel_with("mov.f32 %r0, 0f3F80;"),
       "line 6, column 14: this floating-point number needs 8"},
      {kernel_with("mov.u32 %r0, 09;"), "line 6, column 14: malformed number"},
      {kernel_with("mov.u64 %d0, 18446744073709551616;"), "does not fit 64 bits"},
      {kernel_with("mov.u32 %r0, 1 / 0;"), "division by zero"},
      {kernel_with(".reg .u33 %x;"), "line 6, column 6: expected a type"},
      {kernel_with("/* open"), "line 6, column 1: this comment never ends"},
      {kernel_with("{"), "but the text ends"},
      {kernel_with("ret; \x01"),
       "line 6, column 6: expected an instruction, a label or a directive, found byte 0x01"},
      {kHeader + ".file 1 \"a\n", "line 4, column 9: this string never ends"},
      {kHeader + "#include <a.h>\n", "line 4, column 1"},
      {kHeader + ".global .align 3 .b8 a;", "power of two"},
      {kHeader + ".global .u32 a[2] = {1, 2, 3};", "line 4, column 28: more initial values"},
      {kHeader + ".global .u32 a = 1.5;", "is not a .u32"},
      {kHeader + ".shared .u32 a = 1;", "only .global and .const"},
      {kHeader + ".section .debug_info { .b8 1", "but the text ends"},
  };
  for (const auto& [text, words] : kRows) EXPECT_TRUE(fails(load(text), Errc::invalid_ptx, words));
  EXPECT_TRUE(fails(load(".version 10.0\n.target sm_80"), Errc::unsupported_ptx_version, "10.0"));
  EXPECT_TRUE(load(".version 9.2\n.target sm_80"));
}

// A unit with this at its end has its bodies skimmed.
const std::string kBulk = "\n//" + std::string(kMaxEagerBytes, ' ');

TEST(Syntax, InALargeUnitABodysErrorsAreFoundWhenAKernelReachesIt) {
  const auto program = load(kHeader + R"(.entry fine() { /* } */ .pragma "}"; { ret; } // }
}
.func f() {
  ld.u32 %r0, [%d0;
}
.entry k() { call f; })" + kBulk);
  ASSERT_TRUE(succeeds(program));
  EXPECT_TRUE(succeeds((*program)->find_kernel("fine")->syntax));
  const Kernel& k = *(*program)->find_kernel("k");
  EXPECT_TRUE(fails(k.syntax, Errc::invalid_ptx, "line 7, column 19: expected ']'"));
  EXPECT_TRUE(fails((*program)->lower(k, 0), Errc::invalid_ptx, "line 7, column 19"));
  EXPECT_TRUE(fails(load(kernel_with("ret; {") + kBulk), Errc::invalid_ptx, "but the text ends"));
}

TEST(Syntax, SkimmingMissesNoVariable) {
  for (const char* before : {"", "ret;", "ret; {}", "a:", "ret; /**/", "ret; //\n", "ret;\r\n\t"}) {
    for (std::size_t blanks = 0; blanks <= 32; ++blanks) {
      const auto program =
          load(kernel_with(std::string(blanks, ' ') + before + ".shared .b8 s[24];") + kBulk);
      ASSERT_TRUE(succeeds(program)) << before;
      EXPECT_EQ((*program)->find_kernel("k")->shared_bytes, 24U) << before;
    }
  }
}

TEST(Syntax, NestingAndSizesHaveLimits) {
  const auto nest = [](std::string_view open, std::string_view inner, std::string_view close,
                       std::size_t depth) {
    return repeat(open, depth) + std::string(inner) + repeat(close, depth);
  };
  EXPECT_TRUE(succeeds(lower(kernel_with(nest("{", "ret;", "}", kMaxNesting - 1)))));
  constexpr std::size_t kDeep = 1'000'000;
  for (const std::string& body : {nest("{", "", "}", kMaxNesting), nest("{", "", "}", kDeep),
                                  "mov.u32 %r0, " + nest("(", "1", ")", kDeep) + ";",
                                  "mov.u32 %r0, " + nest("-", "1", "", kDeep) + ";",
                                  "mov.u32 %r0, " + nest("1?1:", "1", "", kDeep) + ";",
                                  "ld.u32 %r0, " + nest("[", "1", "]", kDeep) + ";"})
    EXPECT_TRUE(fails(lower(kernel_with(body)), Errc::invalid_ptx, "limit of 256"));
  EXPECT_TRUE(
      fails(load(kHeader + ".global .b64 a[1048576][1048576];"), Errc::invalid_ptx, "limit"));
  EXPECT_TRUE(succeeds(lower(kernel_with(".reg .b32 %x<4000000000>; mov.u32 %x3999999999, 1;"))));
}

// Source: PTX ISA, "Constant Expressions".
TEST(Syntax, ConstantExpressions) {
  const auto real = [](double value) { return std::bit_cast<std::uint64_t>(value); };
  const std::tuple<const char*, const char*, std::uint64_t> kRows[] = {
      {"u64", "0x1F + 017 + 0b101 + 9U", 31 + 15 + 5 + 9},
      {"u64", "2 + 3 * 4 - 10 / 3 % 2", 13},
      {"u64", "1 << 2 + 1 | 1 ^ 3 & 2", 11},
      {"s64", "-7 / 2", -3},
      {"s64", "-8 >> 1", -4},
      {"u64", "(.u64)-8 >> 60", 15},
      {"u64", "~0 >> 63", 1},
      {"u64", "(-1 < 0) + 2 * (-1 < 0U) + 4 * !0 + 8 * (1 && 2) + 16 * (0 || 0)", 13},
      {"u64", "1 == 2 ? 5 : 3 >= 3 ? 6 : 7", 6},
      {"u64", "WARP_SZ", 32},
      {"u64", "0xFF00(0x1234)", 0x12},
      {"f64", "1.5e1 / -.5", real(-30)},
      {"f64", "0d4000000000000000", real(2)},
      {"f64", "-0f3F800000", real(-1)},
      {"f32", "0.1", 0x3dcccccd},
      {"f32", "0f7FA00001", 0x7fa00001},
      {"f16", "65519.9", 0x7bff},
      {"f16", "-6e-8", 0x8001},
      {"bf16", "3.0", 0x4040},
  };
  for (const auto& [type, expression, expected] : kRows) {
    const auto program = load(kHeader + ".global ." + type + " a = " + expression + ";");
    ASSERT_TRUE(succeeds(program)) << expression;
    std::uint64_t value = 0;
    (*program)->initialize(reinterpret_cast<std::byte*>(&value));
    EXPECT_EQ(value, expected) << expression;
  }
}

TEST(Syntax, ReadsTheSpellingOfIsa14) {
  EXPECT_TRUE(succeeds(lower(R"(.version 1.4
    .target sm_10, map_f64_to_f32
    .file 1 "<command-line>"
    .tex .u64 old;
    .const[0] .u32 bank;
    .local .u32 scratch;
    .entry k (.param .u64 __cudaparm_k_p) {
      .reg .u16 %rh<2>; .reg .u32 %r<6>; .reg .u64 %rd<2>; .reg .f32 %f<5>;
      .loc 1 4 0
    $LBB1_k:
      mov.u16 %rh1, %ctaid.x; cvt.u32.u16 %r1, %tid.x; mul24.lo.u32 %r2, %r1, 4;
      tex.1d.v4.f32.s32 {%f1,%f2,%f3,%f4},[old,{%r1,%r2,%r3,%r4}];
      mad.f32 %f1, %f1, %f2, %f3; st.local.f32 [scratch], %f1;
      exit;
    $LDWend_k:
    } // k
    @@DWARF .byte 0x11, 0x01
  )")));
}

TEST(Syntax, DamagedTextIsRefusedOrLowersToValidIr) {
  const std::string text = read_source("tests/ptx/sample.ptx");
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = text;
    const std::size_t length = random() % 6;
    damaged.replace(random() % text.size(), round % 2 == 0 ? length : random() % 6,
                    text.substr(random() % text.size(), length));
    ASSERT_EQ(fuzz::check_ptx(damaged), "") << damaged;
    ASSERT_EQ(fuzz::check_skimming(damaged), "") << damaged;
  }
  for (std::size_t size = 0; size < text.size(); ++size)
    ASSERT_EQ(fuzz::check_ptx(text.substr(0, size)), "") << size;
}

TEST(Docs, TheTableOfInstructionsIsCurrent) {
  const std::string page = read_source("docs/instructions.md");
  const std::string_view marker = "<!-- The rest is generated from spec/ptx.def. -->\n\n";
  const std::size_t start = page.find(marker);
  ASSERT_NE(start, std::string::npos);
  const std::string current = page.substr(0, start + marker.size()) + describe_forms();
  if (std::getenv("HEDDLE_UPDATE_DOCS") != nullptr) {
    ASSERT_TRUE(succeeds(os::replace_file(SOURCE_FOLDER "/docs/instructions.md", current)));
  }
  EXPECT_TRUE(page == current) << "run this test with HEDDLE_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace heddle::ptx
