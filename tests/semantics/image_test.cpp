// Source: the appendix "Texture Fetching" of the CUDA programming guide, and the PTX ISA.
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "abi/texture.h"
#include "exec/helpers/half.h"
#include "exec/helpers/packed_texels.h"
#include "semantics/kernels.h"

namespace heddle::test {
namespace {

using abi::AddressMode;
using abi::TexelKind;
using abi::Texture;
using fmt::format;

template <class T>
abi::ImageLevel level_of(std::vector<T>& data, std::uint32_t width, std::uint32_t height = 1,
                         std::uint32_t depth = 1) {
  const std::size_t slice = data.size() * sizeof(T) / depth;
  return {reinterpret_cast<std::byte*>(data.data()), width, height, depth, slice / height, slice};
}

std::vector<float> counting(std::size_t size) {
  std::vector<float> values(size);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

struct Word {
  Word(int value) : bits(value) {}
  Word(double value) : bits(std::bit_cast<std::uint32_t>(static_cast<float>(value))) {}
  std::uint32_t bits;
};

// One thread's work: the operands %r0 and up, and the results wanted in %r8 and up.
struct Fetch {
  Texture texture;
  std::vector<Word> operands, expected;
};

// The threads of one warp use different textures, through the handle %d1.
void expect_fetches(const std::string& code, const std::vector<Fetch>& fetches) {
  struct alignas(16) Input {
    std::uint32_t operands[8];
    const Texture* handle;
  };
  std::vector<Input> in(fetches.size());
  for (std::size_t t = 0; t < fetches.size(); ++t) {
    in[t].handle = &fetches[t].texture;
    std::ranges::transform(fetches[t].operands, in[t].operands, &Word::bits);
  }
  const std::string text = kernel(
      R"(mad.wide.u32 %d2, %tx, 48, %in0; mad.wide.u32 %d3, %tx, 16, %out0; ld.u64 %d1, [%d2+32];
    ld.v4.u32 {%r0, %r1, %r2, %r3}, [%d2]; ld.v4.u32 {%r4, %r5, %r6, %r7}, [%d2+16];)" +
      code + "; st.v4.u32 [%d3], {%r8, %r9, %r10, %r11}; ret;");
  for_each_way([&] {
    Words out(4 * fetches.size());
    ASSERT_TRUE(succeeds(PtxModule(text).launch("k", {1}, {static_cast<unsigned>(fetches.size())},
                                                out.data(), in.data())));
    for (std::size_t t = 0; t < fetches.size(); ++t)
      for (std::size_t i = 0; i < fetches[t].expected.size(); ++i)
        EXPECT_EQ(out[4 * t + i], fetches[t].expected[i].bits)
            << code << ", row " << t << " gave " << std::bit_cast<float>(out[4 * t + i]);
  });
}

std::string tex(const char* form, const char* coordinates, const char* more = "") {
  return format("{} {{%r8, %r9, %r10, %r11}}, [%d1, {{{}}}]{}", form, coordinates, more);
}

TEST(Texture, FiltersAndAddressModesInOneDimension) {
  std::vector<float> data{10, 20, 30, 40};
  const auto with = [&](AddressMode mode, bool normalized, bool linear) {
    return Texture{.levels = {level_of(data, 4)},
                   .address = {mode},
                   .normalized_coordinates = normalized,
                   .linear_filter = linear,
                   .border = {-2}};
  };
  using enum AddressMode;
  expect_fetches(tex("tex.1d.v4.f32.f32", "%r0"),
                 {{with(clamp, false, true), {0.5}, {10.0}},  // texel centres
                  {with(clamp, false, true), {1.0}, {15.0}},
                  {with(clamp, false, true), {0.6}, {10 + 10 * 26 / 256.0}},  // weights have 8 bits
                  {with(clamp, false, true), {1e30}, {40.0}},
                  {with(clamp, false, false), {1.99}, {20.0}},
                  {with(clamp, false, false), {-INFINITY}, {10.0}},
                  {with(clamp, false, false), {NAN}, {10.0}},
                  {with(clamp, true, false), {1.0}, {40.0}},
                  {with(wrap, false, false), {5.0}, {40.0}},  // only normalised coordinates wrap
                  {with(wrap, true, false), {-0.125}, {40.0}},
                  {with(wrap, true, false), {1000.25}, {20.0}},
                  {with(wrap, true, true), {0.0}, {25.0}},
                  {with(mirror, true, false), {1.125}, {40.0}},
                  {with(mirror, true, false), {-0.375}, {20.0}},
                  {with(mirror, true, true), {3.25}, {35.0}},
                  {with(border, false, false), {4.0}, {-2.0}},
                  {with(border, true, true), {0.0}, {4.0}}});
  const Texture buffer{.levels = {level_of(data, 4)}, .linear_memory = true};
  expect_fetches(tex("tex.1d.v4.f32.s32", "%r0"), {{buffer, {3}, {40.0}},
                                                   {buffer, {4}, {0}},
                                                   {buffer, {-1}, {0}},
                                                   {with(clamp, false, true), {9}, {40.0}}});
}

// The filter's first texel, or the offset one, lies before the start of a negative period.
TEST(Texture, NegativePeriodsRepeatToTheirEnds) {
  std::vector<float> data = counting(64);
  const auto with = [&](AddressMode mode, bool linear, std::uint32_t width = 64) {
    return Texture{.levels = {level_of(data, width)},
                   .address = {mode},
                   .normalized_coordinates = true,
                   .linear_filter = linear,
                   .border = {-2}};
  };
  using enum AddressMode;
  expect_fetches(tex("tex.1d.v4.f32.f32", "%r0", ", {%r1}"),
                 {{with(wrap, true), {-1 + 0.25 / 64, 0}, {63 / 4.0}},
                  {with(wrap, true), {-3 + 0.25 / 64, 0}, {63 / 4.0}},
                  {with(mirror, true), {-2 + 0.25 / 64, 0}, {0.0}},
                  {with(wrap, false), {-1 + 0.5 / 64, -8}, {56.0}},
                  {with(mirror, false), {-2 + 0.5 / 64, -8}, {7.0}},
                  {with(wrap, true, 4), {-1 + 0.25 / 4, -8}, {3 / 4.0}}});
}

TEST(Texture, EachFormat) {
  std::vector<std::uint8_t> data{0xff, 0x80, 0x00, 0x3c, 0x00, 0x80, 0xff, 0x7f};
  const auto as = [&](TexelKind kind, std::uint8_t bytes, std::uint8_t channels,
                      bool normalized = false, bool srgb = false) {
    return Texture{.levels = {level_of(data, 1)},
                   .kind = kind,
                   .channel_bytes = bytes,
                   .channels = channels,
                   .normalized_values = normalized,
                   .srgb = srgb};
  };
  using enum TexelKind;
  expect_fetches(
      tex("tex.1d.v4.u32.s32", "%r0"),
      {{as(unsigned_int, 1, 4), {0}, {255, 128, 0, 60}},
       {as(signed_int, 1, 2), {0}, {-1, -128, 0}},
       {as(unsigned_int, 2, 4), {0}, {0x80ff, 0x3c00, 0x8000, 0x7fff}},
       {as(signed_int, 2, 1), {0}, {0x80ff - 0x10000, 0}},
       {as(signed_int, 4, 2), {0}, {0x3c0080ff, 0x7fff8000}},
       {as(unsigned_int, 1, 4, true), {0}, {1.0, 128 / 255.0, 0.0, 60 / 255.0}},
       {as(signed_int, 1, 2, true), {0}, {-1 / 127.0, -1.0}},
       {as(signed_int, 2, 4, true), {0}, {-32513 / 32767.0, 0x3c00 / 32767.0, -1.0, 1.0}},
       {as(floating, 2, 4), {0}, {-255 * 0x1p-24, 1.0, -0.0}}});
  // sRGB's middle grey is a fifth of white; alpha is linear.
  expect_fetches(
      tex("tex.1d.v4.f32.s32", "%r0") + "; mul.f32 %r9, %r9, 10000.0; cvt.rni.s32.f32 %r9, %r9",
      {{as(unsigned_int, 1, 4, true, true), {0}, {1.0, 2159, 0.0, 60 / 255.0}}});
  expect_fetches("tex.1d.v2.f16x2.s32 {%r8, %r9}, [%d1, {%r0}]",
                 {{as(floating, 2, 4), {0}, {0x3c0080ff, 0x7fff8000}}});
}

// Source: Khronos's Data Format Specification.
TEST(Texture, PackedFormats) {
  // Texel i of the first row has code i. The colours are red and blue, in either order.
  constexpr std::uint64_t kFour = 0xe4'001f'f800, kThree = 0xe4'f800'001f;
  // The codes are 0, 2, 6 and 7.
  constexpr std::uint64_t kEight = 0xf90'00ff, kSix = 0xf90'7f80;
  std::vector<std::uint64_t> data[] = {{kFour},          {kThree},
                                       {0xf3a0, kThree}, {kEight, kFour},
                                       {kEight, kSix},   {1023 | 341 << 10 | 1 << 30}};
  const auto as = [&](abi::Packing packing, int which, std::uint8_t channels = 4,
                      TexelKind kind = TexelKind::unsigned_int) {
    return Texture{.levels = {level_of(data[which], 4)},
                   .kind = kind,
                   .channel_bytes = 1,
                   .channels = channels,
                   .packing = packing,
                   .normalized_values = true};
  };
  using enum abi::Packing;
  expect_fetches(tex("tex.2d.v4.f32.s32", "%r0, 0"),
                 {{as(bc1, 0), {0}, {1.0, 0.0, 0.0, 1.0}},
                  {as(bc1, 0), {3}, {1 / 3.0, 0.0, 2 / 3.0, 1.0}},
                  {as(bc1, 1), {2}, {0.5, 0.0, 0.5, 1.0}},
                  {as(bc1, 1), {3}, {0.0, 0.0, 0.0, 0.0}},
                  {as(bc2, 2), {2}, {1 / 3.0, 0.0, 2 / 3.0, 0.2}},
                  {as(bc3, 3), {1}, {0.0, 0.0, 1.0, 6 / 7.0}},
                  {as(bc4, 3, 1), {3}, {1 / 7.0}},
                  {as(bc5, 4, 2), {2}, {2 / 7.0, (128 * 2 + 127 * 5) / (7 * 255.0)}},
                  {as(bc5, 4, 2, TexelKind::signed_int), {1}, {-4 / (5 * 127.0), -0.6}},
                  {as(bc5, 4, 2, TexelKind::signed_int), {2}, {-1.0, -1.0}},
                  {as(rgb10_a2, 5), {0}, {1.0, 1 / 3.0, 0.0, 1 / 3.0}}});
}

// The sums are those of another decoder, bcdec 0.98, for the same blocks.
TEST(Texture, RandomBlocksOfBc6hAndBc7) {
  const auto checksum = [](abi::Packing packing, bool is_signed) {
    const bool is_bc7 = packing == abi::Packing::bc7;
    std::minstd_rand random;
    std::uint32_t sum = 0;
    for (unsigned number = 0; number < 512; ++number) {
      std::byte block[16];
      for (std::byte& byte : block) byte = static_cast<std::byte>(random() >> 8);
      if (is_bc7) block[0] = (block[0] | std::byte{1}) << number % 8;  // each mode in turn
      for (unsigned i = 0; i < 16; ++i) {
        const auto texel = exec::unpack_texel(packing, is_signed, block, i);
        for (const float value : std::span(texel).first(is_bc7 ? 4 : 3))
          sum = sum * 31 + (is_bc7 ? std::lround(value * 255) : exec::to_half(value));
      }
    }
    return sum;
  };
  EXPECT_EQ(checksum(abi::Packing::bc7, false), 0xfa01f721);
  EXPECT_EQ(checksum(abi::Packing::bc6h, false), 0xbb0f79a0);
  EXPECT_EQ(checksum(abi::Packing::bc6h, true), 0xe63a6618);
}

TEST(Texture, Queries) {
  expect_fetches(
      R"(txq.addr_mode_0.b32 %r8, [%d1]; txq.addr_mode_2.b32 %r9, [%d1];
      txq.normalized_coords.b32 %r10, [%d1]; txq.array_size.b32 %r11, [%d1])",
      {{{.address = {AddressMode::mirror, {}, AddressMode::border}, .normalized_coordinates = true},
        {},
        {1, 4, 1, 0}},
       {{.levels = {{{.depth = 12}}}, .layered = true, .cubemap = true}, {}, {3, 3, 0, 2}}});
  expect_fetches(
      R"(txq.channel_data_type.b32 %r8, [%d1]; suq.channel_order.b32 %r9, [%d1];
      suq.memory_layout.b32 %r10, [%d1]; istypep.texref %p0, %d1; istypep.surfref %p1, %d1;
      selp.b32 %r11, 1, 0, %p0; @%p1 add.u32 %r11, %r11, 2)",
      {{{.linear_memory = true}, {}, {0x10de, 0x10b0, 1, 1}},
       {{.kind = TexelKind::signed_int, .channel_bytes = 2, .channels = 2, .is_surface = true},
        {},
        {0x10d8, 0x10b2, 0, 2}},
       {{.kind = TexelKind::unsigned_int,
         .channel_bytes = 1,
         .channels = 4,
         .normalized_values = true},
        {},
        {0x10d2, 0x10b5, 0, 1}}});
}

TEST(Texture, TwoAndThreeDimensionsLayersOffsetsAndGather) {
  // Texel (x, y, z) is x + 5y + 15z; the fifth of each row is padding.
  std::vector<float> data = counting(30);
  const Texture point{.levels = {level_of(data, 4, 3, 2)}};
  Texture linear = point;
  linear.linear_filter = true;
  expect_fetches(tex("tex.2d.v4.f32.f32", "%r0, %r1"),
                 {{point, {9.0, 1.5}, {8.0}}, {linear, {1.75, 2.0}, {8.75}}});
  expect_fetches(tex("tex.2d.v4.f32.f32", "%r0, %r1", ", {%r2, %r3}"),
                 {{point, {1.5, 1.5, 2, -1}, {3.0}}});
  expect_fetches(tex("tex.3d.v4.f32.f32", "%r0, %r1, %r2, %r2"),
                 {{point, {1.0, 2.0, 1.0}, {26.0}}, {linear, {1.75, 2.0, 0.75}, {12.5}}});
  expect_fetches(tex("tex.a2d.v4.f32.f32", "%r0, %r1, %r2, %r2"),
                 {{linear, {1, 1.0, 0.5}, {15.5}}, {point, {7, 0.0, 1.0}, {20.0}}});
  expect_fetches(tex("tex.a1d.v4.f32.s32", "%r0, %r1"), {{point, {1, 2}, {17.0}}});
  expect_fetches(tex("tld4.r.2d.v4.f32.f32", "%r0, %r1"),
                 {{point, {2.0, 1.0}, {6.0, 7.0, 2.0, 1.0}}});
  expect_fetches(
      "txq.width.b32 %r8, [%d1]; txq.depth.b32 %r9, [%d1]; txq.filter_mode.b32 %r10, [%d1]; "
      "suq.height.b32 %r11, [%d1]",
      {{linear, {}, {4, 2, 1, 3}}});
}

TEST(Texture, Cubemaps) {
  std::vector<float> data = counting(48);  // two layers of six faces of 2 by 2
  const Texture cube{.levels = {level_of(data, 2, 2, 12)}, .layered = true, .cubemap = true};
  Texture smooth = cube;
  smooth.linear_filter = true;
  Texture seamless = smooth;
  seamless.seamless_cubemap = true;
  expect_fetches(tex("tex.acube.v4.f32.f32", "%r0, %r1, %r2, %r3"),
                 {{cube, {0, 2.0, 1.0, -1.0}, {1.0}},
                  {cube, {0, -2.0, -1.0, -1.0}, {6.0}},
                  {cube, {0, 1.0, 2.0, -1.0}, {9.0}},
                  {cube, {0, -1.0, -2.0, -1.0}, {14.0}},
                  {cube, {0, 1.0, 1.0, 2.0}, {17.0}},
                  {cube, {1, 1.0, -1.0, -2.0}, {46.0}},
                  {smooth, {0, 1.0, 0.5, 1.0}, {17.0}},
                  {seamless,
                   {0, 1.0, 0.5, 1.0},
                   {8.5}}});  // halfway from face 4's texel 1 to face 0's texel 0
}

TEST(Texture, Mipmaps) {
  std::vector<float> fine(16, 1), middle(4, 3), coarse(1, 9);
  const Texture point{.levels = {level_of(fine, 4, 4), level_of(middle, 2, 2), level_of(coarse, 1)},
                      .level_count = 3,
                      .normalized_coordinates = true,
                      .max_level = 2};
  Texture linear = point;
  linear.linear_mipmap_filter = true;
  Texture limited = linear;
  limited.level_bias = 1;
  limited.max_level = 1.5;
  expect_fetches(tex("tex.level.2d.v4.f32.f32", "%r0, %r0", ", %r1"),
                 {{point, {0.9, 0.4}, {1.0}},
                  {point, {0.9, 0.6}, {3.0}},
                  {point, {0.9, 7.0}, {9.0}},
                  {linear, {0.9, 1.25}, {4.5}},
                  {linear, {0.9, -1.0}, {1.0}},
                  {limited, {0.9, 0.0}, {3.0}},
                  {limited, {0.9, 1.0}, {6.0}}});
  expect_fetches(tex("tex.grad.2d.v4.f32.f32", "%r0, %r0", ", {%r1, %r2}, {%r3, %r4}"),
                 {{linear, {0.5, 0.25, 0.0, 0.0, 0.5}, {3.0}}});
  expect_fetches("txq.level.width.b32 %r8, [%d1], 1; txq.num_mipmap_levels.b32 %r9, [%d1]",
                 {{point, {}, {2, 3}}});
}

TEST(Texture, AReferenceHoldsAHandle) {
  std::vector<float> data{5};
  const Texture texture{.levels = {level_of(data, 1)}};
  const std::string text =
      kernel("tex.1d.v4.f32.s32 {%v, _, _, _}, [image, {%tx}];", ".global .texref image;");
  expect_failure(text, Errc::illegal_address);
  PtxModule module(text);
  *module.variable<const Texture*>("image") = &texture;
  float out = 0;
  ASSERT_TRUE(succeeds(module.launch("k", {1}, {1}, &out, nullptr)));
  EXPECT_EQ(out, 5);
}

TEST(Surface, LoadsStoresAndWhatLiesOutside) {
  std::vector<int> data(12);
  std::iota(data.begin(), data.end(), 1);
  const Texture surface{.levels = {level_of(data, 2, 3, 2)}, .kind = TexelKind::signed_int};
  expect_fetches(
      "suld.b.2d.b32.clamp %r8, [%d1, {%r0, %r1}]; suld.b.2d.b32.zero %r9, [%d1, {%r0, %r1}]",
      {{surface, {4, 1}, {4, 4}}, {surface, {8, 1}, {4, 0}}, {surface, {-4, 9}, {5, 0}}});
  expect_fetches("suld.b.a2d.v2.b32.trap {%r8, %r9}, [%d1, {%r0, %r1, %r2, %r2}]",
                 {{surface, {1, 0, 2}, {11, 12}}});
  expect_failure(kernel("suld.b.1d.b32.trap %v, [%in0, {8}];"), Errc::illegal_address, &surface);
  expect_failure(kernel("suld.b.1d.b32.trap %v, [%in0, {1}];"), Errc::misaligned_address, &surface);

  expect_fetches("sust.b.3d.b32.zero [%d1, {%r0, %r1, %r2, %r2}], %r3",
                 {{surface, {4, 0, 1, 80}}, {surface, {8, 0, 0, 90}}});
  expect_fetches(
      "sured.p.min.2d.b32.trap [%d1, {%r0, %r1}], %r2; sured.b.or.1d.b32.trap [%d1, {0}], 16",
      {{surface, {1, 2, -5}}});
  EXPECT_THAT(data, testing::ElementsAre(17, 2, 3, 4, 5, -5, 7, 80, 9, 10, 11, 12));

  std::vector<std::uint8_t> bytes(4);
  const Texture packed{.levels = {level_of(bytes, 2)},
                       .kind = TexelKind::unsigned_int,
                       .channel_bytes = 1,
                       .channels = 2};
  expect_fetches("sust.p.1d.v2.b32.trap [%d1, {%r0}], {%r1, %r2}", {{packed, {1, 7, 300}}});
  EXPECT_THAT(bytes, testing::ElementsAre(0, 0, 7, 255));
}

}  // namespace
}  // namespace heddle::test
