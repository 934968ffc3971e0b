// Samples one level of a texture, a vector of lanes at a time; for each_isa.inc.

// Along one axis: the texel that each lane falls in, or the two that it falls between. A negative
// index stands for the border.
struct Footprint {
  Ints index[2];
  Floats weight;  // of the second
};

HEDDLE_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
HEDDLE_INLINE Ints to_ints(Floats values) { return __builtin_convertvector(values, Ints); }

// Into the range that an index can have. NaN becomes zero.
HEDDLE_INLINE Floats bounded_place(Floats place) {
  place = Floats(Ints(place) & 0x7fffffff) <= INFINITY ? place : 0;
  place = place < 0x1p30F ? place : 0x1p30F;
  return place > -0x1p30F ? place : -0x1p30F;
}

// An index that wraps or mirrors is within one period of zero, either way, but for its offset and
// neighbour.
HEDDLE_INLINE Ints apply_mode(AddressMode mode, std::int32_t size, Ints index) {
  if (mode == AddressMode::border)
    return Words(index) < static_cast<std::uint32_t>(size) ? index : -1;
  if (mode != AddressMode::clamp) {
    const std::int32_t period = mode == AddressMode::wrap ? size : 2 * size;
    index = index < 0 ? index + period : index;
    for (std::int32_t reach = 0; reach <= 8; reach += period) {
      index = index < 0 ? index + period : index;
      index = index >= period ? index - period : index;
    }
    return index >= size ? period - 1 - index : index;
  }
  index = index > 0 ? index : 0;
  return index < size - 1 ? index : size - 1;
}

HEDDLE_INLINE Footprint find_footprint(const LevelFetch& f, unsigned axis, unsigned first) {
  const std::int32_t size = f.extent(axis);
  const AddressMode mode = f.mode(axis);
  Ints index = Ints(load(f.coordinates[axis].u32 + first));
  Floats weight{};
  if (!f.has_integer_coordinates) {
    Floats place = Floats(index);
    if (mode == AddressMode::wrap || mode == AddressMode::mirror) {
      const float period = mode == AddressMode::wrap ? 1 : 2;
      place = bounded_place(place);
      place -= period * to_floats(to_ints(place * (1 / period)));
    }
    if (f.is_normalized) place *= static_cast<float>(size);
    place = bounded_place(f.blends ? place - 0.5F : place);
    index = to_ints(place);
    index = to_floats(index) > place ? index - 1 : index;
    if (f.blends) weight = (place - to_floats(index) + kWeightRounder) - kWeightRounder;
  }
  if (f.offsets != nullptr)  // four bits, signed
    index = Ints(Words(index) + Words(Ints(load(f.offsets[axis].u32 + first) << 28) >> 28));
  if (!f.blends) return {{apply_mode(mode, size, index), Ints{}}, weight};
  if (f.is_seamless) return {{index, index + 1}, weight};
  return {{apply_mode(mode, size, index), apply_mode(mode, size, index + 1)}, weight};
}

struct Texels {
  Ints x, y, z;
  Ints are_inside;
};

// The channel in the low bits of each word. The bits above it are those of other channels.
HEDDLE_INLINE Words read_channel(const LevelFetch& f, const Texels& at, unsigned channel) {
  const ImageLevel& level = *f.level;
  const std::size_t bytes = f.texture.channel_bytes;
  const std::size_t texel_bytes = bytes * f.texture.channels;
  const std::byte* const start = level.data + channel * bytes;
  const std::size_t span = (level.depth - 1) * level.slice_bytes +
                           (level.height - 1) * level.row_bytes + level.width * texel_bytes;
  if (span >= (1U << 31) - 4) {
    Words words{};
    for (unsigned i = 0; i < kWidth; ++i) {
      std::uint32_t word = 0;
      if (at.are_inside[i] != 0)
        std::memcpy(
            &word,
            start + at.z[i] * level.slice_bytes + at.y[i] * level.row_bytes + at.x[i] * texel_bytes,
            bytes);
      words[i] = word;
    }
    return words;
  }
  Words offsets = Words(at.x) * static_cast<std::uint32_t>(texel_bytes);
  if (level.height > 1) offsets += Words(at.y) * static_cast<std::uint32_t>(level.row_bytes);
  if (level.depth > 1) offsets += Words(at.z) * static_cast<std::uint32_t>(level.slice_bytes);
  if (bytes == 4) return gather(start, Ints(offsets), at.are_inside);
  // The aligned word around a narrower channel is always on the same page.
  const auto skew = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(start) % 4);
  offsets += skew;
  return gather(start - skew, Ints(offsets & ~3U), at.are_inside) >> ((offsets & 3) << 3);
}

HEDDLE_INLINE Words decode(const LevelFetch& f, Words raw, unsigned channel) {
  const Texture& texture = f.texture;
  const unsigned spare = 32 - 8U * texture.channel_bytes;
  if (spare == 0) return raw;
  if (texture.kind == TexelKind::floating) {
    const Words size = raw & 0x7fff;
    Words bits = (size << 13) + (112U << 23);
    bits = size >= 0x7c00 ? bits | 0x7f800000 : bits;
    bits = size < 0x400 ? Words(to_floats(Ints(size)) * 0x1p-24F) : bits;
    return bits | ((raw & 0x8000) << 16);
  }
  const bool is_signed = texture.kind == TexelKind::signed_int;
  const Ints whole = is_signed ? Ints(raw << spare) >> spare : Ints(raw << spare >> spare);
  if (!f.gives_floats) return Words(whole);
  Floats unit = to_floats(whole) / static_cast<float>(~0U >> (is_signed ? spare + 1 : spare));
  if (texture.srgb && channel < 3 && spare == 24 && !is_signed)
    for (unsigned i = 0; i < kWidth; ++i) unit[i] = from_srgb(unit[i]);
  return Words(unit > -1.0F ? unit : -1.0F);
}

// Bit n of `corner` chooses the second texel along axis n.
template <unsigned kAxes>
HEDDLE_INLINE Words read_corner(const LevelFetch& f, const Footprint* along, Ints slices,
                                Ints active, unsigned corner, unsigned channel) {
  Texels at{along[0].index[corner & 1], Ints{}, slices};
  if constexpr (kAxes > 1) at.y = along[1].index[(corner >> 1) & 1];
  if constexpr (kAxes > 2) at.z = along[2].index[corner >> 2];
  if (kAxes == 2 && f.is_seamless) {
    std::int32_t places[3][kWidth];
    std::memcpy(places, &at, sizeof places);
    for (unsigned i = 0; i < kWidth; ++i)
      cross_seam(f.extent(0), places[0][i], places[1][i], places[2][i]);
    std::memcpy(&at, places, sizeof places);
  }
  at.are_inside = active & ~((at.x | at.y | at.z) >> 31);
  const float colour = f.texture.linear_memory ? 0 : f.texture.border[channel];
  const std::uint32_t border =
      f.gives_floats ? bits_of(colour) : static_cast<std::int64_t>(bounded(colour, 0x1p32F));
  if (f.texture.packing != abi::Packing::none) {
    Words values = Words{} + border;
    for (unsigned i = 0; i < kWidth; ++i)
      if (at.are_inside[i] != 0)
        values[i] = bits_of(read_packed(f.texture, *f.level, at.x[i], at.y[i], at.z[i], channel));
    return values;
  }
  return at.are_inside < 0 ? decode(f, read_channel(f, at, channel), channel) : border;
}

// A texel of no weight must not bring in an infinity or a NaN.
HEDDLE_INLINE Words mix(Words first, Words second, Floats weight) {
  const Floats blend = (1 - weight) * Floats(weight == 1 ? 0 : first) + weight * Floats(second);
  return weight == 0 ? first : Words(blend);
}

template <unsigned kAxes>
static HEDDLE_TARGET void sample_axes(const LevelFetch& f, std::uint32_t lanes, Row* out) {
  for (unsigned first = 0; first < kWarpSize; first += kWidth) {
    if (((lanes >> first) & ((1U << kWidth) - 1)) == 0) continue;
    const Ints active = (load(kLaneBits.data() + first) & lanes) != 0;
    const Ints slices = f.slices != nullptr ? Ints(load(f.slices->u32 + first)) : Ints{};
    Footprint along[kAxes];
#pragma GCC unroll 3
    for (unsigned axis = 0; axis < kAxes; ++axis) along[axis] = find_footprint(f, axis, first);

    for (unsigned row = 0; row < 4; ++row) {
      constexpr unsigned kGathered[] = {2, 3, 1, 0};  // anticlockwise from the lower left
      const unsigned channel = f.gathers() ? f.gathered_channel : row;
      Words values[1U << kAxes];
      values[0] = Words{};
      if (channel < f.texture.channels) {
        unsigned count = f.blends && !f.gathers() ? 1U << kAxes : 1;
        for (unsigned i = 0; i < count; ++i)
          values[i] = read_corner<kAxes>(f, along, slices, active, f.gathers() ? kGathered[row] : i,
                                         channel);
        for (unsigned axis = 0; (count /= 2) != 0; ++axis)
          for (std::size_t i = 0; i < count; ++i)
            values[i] = mix(values[2 * i], values[2 * i + 1], along[axis].weight);
      }
      if (lanes != ~0U) values[0] = active < 0 ? values[0] : load(out[row].u32 + first);
      std::memcpy(out[row].u32 + first, &values[0], sizeof(Words));
    }
  }
}

static void sample_lanes(const LevelFetch& f, std::uint32_t lanes, Row* out) {
  if (f.axes == 1) return sample_axes<1>(f, lanes, out);
  f.axes == 2 ? sample_axes<2>(f, lanes, out) : sample_axes<3>(f, lanes, out);
}
