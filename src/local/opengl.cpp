#include "local/opengl.h"

#include <algorithm>
#include <cstring>

#include "base/os/library.h"
#include "base/os/names.h"
#include "local/textures.h"

namespace heddle::local {
namespace {

// OpenGL's numbers, so that Heddle builds without its headers.
constexpr unsigned kVersion = 0x1F02;
constexpr unsigned kCopyRead = 0x8F36, kCopyWrite = 0x8F37, kStreamCopy = 0x88E2;
constexpr unsigned kBufferSize = 0x8764, kBufferMapped = 0x88BC, kBufferAccess = 0x911F;
constexpr unsigned kMapRead = 0x1, kMapPersistent = 0x40;
constexpr unsigned kTexture2D = 0x0DE1, kRectangle = 0x84F5, kTexture3D = 0x806F;
constexpr unsigned kTextureArray = 0x8C1A, kCubeMap = 0x8513, kFirstFace = 0x8515;
constexpr unsigned kWidth = 0x1000, kHeight = 0x1001, kDepth = 0x8071, kInternalFormat = 0x1003;
constexpr unsigned kMagFilter = 0x2800, kMinFilter = 0x2801, kNearest = 0x2600;
constexpr unsigned kRenderbuffer = 0x8D41, kRenderWidth = 0x8D42, kRenderHeight = 0x8D43;
constexpr unsigned kRenderFormat = 0x8D44, kRenderSamples = 0x8CAB;
constexpr unsigned kPackBuffer = 0x88EB, kUnpackBuffer = 0x88EC;
constexpr unsigned kRgba = 0x1908, kSrgbAlpha8 = 0x8C43;

struct WindowSystem {
  const char *library, *current, *find;
};
constexpr WindowSystem kWindowSystems[] = {
    {"libEGL.so.1", "eglGetCurrentContext", "eglGetProcAddress"},
    {"libGLX.so.0", "glXGetCurrentContext", "glXGetProcAddressARB"},
    {"libGL.so.1", "glXGetCurrentContext", "glXGetProcAddressARB"},
};

struct Target {
  unsigned target, binding;
  const char* bind;
};
constexpr Target kTargets[] = {
    {kCopyRead, kCopyRead, "glBindBuffer"}, {kCopyWrite, kCopyWrite, "glBindBuffer"},
    {kPackBuffer, 0x88ED, "glBindBuffer"},  {kUnpackBuffer, 0x88EF, "glBindBuffer"},
    {kTexture2D, 0x8069, "glBindTexture"},  {kRectangle, 0x84F6, "glBindTexture"},
    {kTexture3D, 0x806A, "glBindTexture"},  {kTextureArray, 0x8C1D, "glBindTexture"},
    {kCubeMap, 0x8514, "glBindTexture"},    {kRenderbuffer, 0x8CA7, "glBindRenderbuffer"},
};
constexpr unsigned kImageTargets[] = {kTexture2D,    kRectangle, kTexture3D,
                                      kTextureArray, kCubeMap,   kRenderbuffer};

// For packing and for unpacking: byte swapping, row length, image height, and the three skips.
constexpr unsigned kPixelSettings[] = {0x0D00, 0x0D02, 0x806C, 0x0D03, 0x0D04, 0x806B,
                                       0x0CF0, 0x0CF2, 0x806E, 0x0CF3, 0x0CF4, 0x806D};
constexpr unsigned kAlignments[] = {0x0D05, 0x0CF5};

struct Channel {
  unsigned type;
  CUarray_format format;
  bool integer;
};
constexpr Channel kChannels[] = {
    {0x1401, CU_AD_FORMAT_UNSIGNED_INT8, false},   // 8
    {0x1403, CU_AD_FORMAT_UNSIGNED_INT16, false},  // 16
    {0x140B, CU_AD_FORMAT_HALF, false},            // 16F
    {0x1406, CU_AD_FORMAT_FLOAT, false},           // 32F
    {0x1401, CU_AD_FORMAT_UNSIGNED_INT8, true},    // 8UI
    {0x1403, CU_AD_FORMAT_UNSIGNED_INT16, true},   // 16UI
    {0x1405, CU_AD_FORMAT_UNSIGNED_INT32, true},   // 32UI
    {0x1400, CU_AD_FORMAT_SIGNED_INT8, true},      // 8I
    {0x1402, CU_AD_FORMAT_SIGNED_INT16, true},     // 16I
    {0x1404, CU_AD_FORMAT_SIGNED_INT32, true},     // 32I
};

// Luminance and intensity travel as red.
struct Family {
  unsigned unsized, channels, layout, integer_layout;
  unsigned sized[std::size(kChannels)];
};
// clang-format off
constexpr Family kFamilies[] = {
    {0x1903, 1, 0x1903, 0x8D94,  // red
     {0x8229, 0x822A, 0x822D, 0x822E, 0x8232, 0x8234, 0x8236, 0x8231, 0x8233, 0x8235}},
    {0x8227, 2, 0x8227, 0x8228,  // red and green
     {0x822B, 0x822C, 0x822F, 0x8230, 0x8238, 0x823A, 0x823C, 0x8237, 0x8239, 0x823B}},
    {kRgba, 4, kRgba, 0x8D99,
     {0x8058, 0x805B, 0x881A, 0x8814, 0x8D7C, 0x8D76, 0x8D70, 0x8D8E, 0x8D88, 0x8D82}},
    {0x1906, 1, 0x1906, 0x8D97,  // alpha
     {0x803C, 0x803E, 0x881C, 0x8816, 0x8D7E, 0x8D78, 0x8D72, 0x8D90, 0x8D8A, 0x8D84}},
    {0x8049, 1, 0x1903, 0x8D94,  // intensity
     {0x804B, 0x804D, 0x881D, 0x8817, 0x8D7F, 0x8D79, 0x8D73, 0x8D91, 0x8D8B, 0x8D85}},
    {0x1909, 1, 0x1903, 0x8D94,  // luminance
     {0x8040, 0x8042, 0x881E, 0x8818, 0x8D80, 0x8D7A, 0x8D74, 0x8D92, 0x8D8C, 0x8D86}},
    {0x190A, 2, 0x190A, 0x8D9D,  // luminance and alpha
     {0x8045, 0x8048, 0x881F, 0x8819, 0x8D81, 0x8D7B, 0x8D75, 0x8D93, 0x8D8D, 0x8D87}},
};
// clang-format on

Status choose_format(GlImage& image) {
  const unsigned wanted = image.internal_format == kSrgbAlpha8 ? kRgba : image.internal_format;
  for (const Family& family : kFamilies) {
    const unsigned* sized =
        wanted == family.unsized ? family.sized : std::ranges::find(family.sized, wanted);
    if (sized == std::end(family.sized)) continue;
    const Channel& channel = kChannels[sized - family.sized];
    image.layout = channel.integer ? family.integer_layout : family.layout;
    image.type = channel.type;
    HEDDLE_TRY(image.format, texel_format(channel.format, family.channels));
    return {};
  }
  return fail(Errc::invalid_value,
              "OpenGL image {} has the format {:#x}; use 1, 2 or 4 channels of 8, 16 or 32 bits",
              image.name, image.internal_format);
}

unsigned face_count(const GlImage& image) { return image.target == kCubeMap ? 6 : 1; }

unsigned face_target(const GlImage& image, unsigned face) {
  return image.target == kCubeMap ? kFirstFace + face : image.target;
}

bool has_depth(const GlImage& image) {
  return image.target == kTexture3D || image.target == kTextureArray;
}

Error no_memory(std::size_t bytes) {
  return fail(Errc::out_of_memory, "OpenGL has no room for a copy of {} bytes", bytes);
}

}  // namespace

// Changes OpenGL's state until it is destroyed.
class OpenGl::Restorer {
 public:
  explicit Restorer(const OpenGl& gl) : gl_(gl) {}
  Restorer(const Restorer&) = delete;
  Restorer& operator=(const Restorer&) = delete;
  ~Restorer() {
    for (auto change = changes_.rbegin(); change != changes_.rend(); ++change)
      gl_.call(change->function, change->key, change->old);
  }

  // False if OpenGL refuses: the object is of another kind.
  bool bind(unsigned target, unsigned name) {
    const Target& row = *std::ranges::find(kTargets, target, &Target::target);
    change(row.bind, target, row.binding, name);
    return gl_.query("glGetIntegerv", row.binding) == name;
  }

  void pack_tightly() {
    bind(kPackBuffer, 0);
    bind(kUnpackBuffer, 0);
    for (const unsigned key : kPixelSettings) change("glPixelStorei", key, key, 0);
    for (const unsigned key : kAlignments) change("glPixelStorei", key, key, 1);
  }

 private:
  struct Change {
    const char* function;
    unsigned key, old;
  };

  void change(const char* function, unsigned key, unsigned query, unsigned value) {
    changes_.push_back({function, key, gl_.query("glGetIntegerv", query)});
    gl_.call(function, key, value);
  }

  const OpenGl& gl_;
  std::vector<Change> changes_;
};

// An object of our own.
class OpenGl::Scratch {
 public:
  Scratch(const OpenGl& gl, const char* generate, const char* remove)
      : name(gl.query(generate, 1)), gl_(gl), remove_(remove) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { gl_.call(remove_, 1, &name); }

  const unsigned name;

 private:
  const OpenGl& gl_;
  const char* remove_;
};

Result<OpenGl> OpenGl::current() {
  if (os::kIsWindows)
    return Error{Errc::not_supported,
                 "nothing is shared with OpenGL on Windows; copy the data through host memory"};
  for (const WindowSystem& system : kWindowSystems) {
    OpenGl gl;
    const auto current =
        reinterpret_cast<void* (*)()>(os::loaded_symbol(system.library, system.current));
    gl.find_ = reinterpret_cast<decltype(find_)>(os::loaded_symbol(system.library, system.find));
    if (current == nullptr || gl.find_ == nullptr || (gl.context_ = current()) == nullptr) continue;
    const char* version = gl.call<const char*>("glGetString", kVersion);
    const std::string_view text = version != nullptr ? version : "";
    gl.embedded_ = text.starts_with("OpenGL ES");
    if (const std::size_t dot = text.find('.'); dot != 0 && dot != text.npos)
      gl.version_ = static_cast<unsigned>(((text[dot - 1] - '0') * 10) + (version[dot + 1] - '0'));
    if (gl.version_ >= (gl.embedded_ ? 30 : 32)) return gl;
    return fail(Errc::invalid_graphics_context,
                "the context has OpenGL '{}'; sharing needs 3.2, or OpenGL ES 3.0", text);
  }
  return Error{Errc::invalid_graphics_context,
               "this thread has no current OpenGL context; make one current through EGL or GLX"};
}

Result<std::size_t> OpenGl::buffer_bytes(unsigned name) const {
  if (call<unsigned char>("glIsBuffer", name) == 0)
    return fail(Errc::invalid_value, "{} names no buffer of the current OpenGL context", name);
  Restorer state(*this);
  state.bind(kCopyRead, name);
  if (query("glGetBufferParameteriv", kCopyRead, kBufferMapped) != 0 &&
      (query("glGetBufferParameteriv", kCopyRead, kBufferAccess) & kMapPersistent) == 0)
    return fail(Errc::already_mapped, "OpenGL has buffer {} mapped; call glUnmapBuffer", name);
  std::int64_t bytes = 0;
  call("glGetBufferParameteri64v", kCopyRead, kBufferSize, &bytes);
  return static_cast<std::size_t>(bytes);
}

// Both directions go through a buffer of our own, because immutable storage may allow nothing but
// copies between buffers.
Status OpenGl::read_buffer(unsigned name, std::span<std::byte> to) const {
  constexpr std::size_t kStart = 0;
  const Scratch scratch(*this, "glGenBuffers", "glDeleteBuffers");
  Restorer state(*this);
  state.bind(kCopyRead, name);
  state.bind(kCopyWrite, scratch.name);
  call("glBufferData", kCopyWrite, to.size(), static_cast<void*>(nullptr), kStreamCopy);
  call("glCopyBufferSubData", kCopyRead, kCopyWrite, kStart, kStart, to.size());
  const void* data = call<void*>("glMapBufferRange", kCopyWrite, kStart, to.size(), kMapRead);
  if (data == nullptr) return no_memory(to.size());
  std::memcpy(to.data(), data, to.size());
  call<unsigned char>("glUnmapBuffer", kCopyWrite);
  return {};
}

Status OpenGl::write_buffer(unsigned name, std::span<const std::byte> from) const {
  constexpr std::size_t kStart = 0;
  const Scratch scratch(*this, "glGenBuffers", "glDeleteBuffers");
  Restorer state(*this);
  state.bind(kCopyRead, scratch.name);
  state.bind(kCopyWrite, name);
  call("glBufferData", kCopyRead, from.size(), from.data(), kStreamCopy);
  HEDDLE_TRY(const std::size_t got, buffer_bytes(scratch.name));
  if (got != from.size()) return no_memory(from.size());
  call("glCopyBufferSubData", kCopyRead, kCopyWrite, kStart, kStart, from.size());
  return {};
}

Status OpenGl::measure_renderbuffer(GlImage& image) const {
  const auto ask = [&](unsigned key) {
    return query("glGetRenderbufferParameteriv", kRenderbuffer, key);
  };
  if (version_ < 43)
    return Error{Errc::not_supported, "sharing a renderbuffer needs OpenGL 4.3; use a texture"};
  if (ask(kRenderSamples) != 0)
    return Error{Errc::invalid_value, "the renderbuffer is multisampled; resolve it into another"};
  image.internal_format = ask(kRenderFormat);
  image.shape = {ask(kRenderWidth), ask(kRenderHeight)};
  image.levels = 1;
  return {};
}

// The levels end at the first one that does not continue the series.
Status OpenGl::measure_texture(GlImage& image) const {
  const auto ask = [&](unsigned face, unsigned level, unsigned key) {
    return query("glGetTexLevelParameteriv", face_target(image, face), level, key);
  };
  const bool cube = image.target == kCubeMap;
  image.internal_format = ask(0, 0, kInternalFormat);
  image.shape = {ask(0, 0, kWidth), ask(0, 0, kHeight), has_depth(image) ? ask(0, 0, kDepth) : 0,
                 image.target == kTextureArray, cube};
  if (cube) image.shape.depth = face_count(image);
  image.shape.flags =
      (image.shape.layered ? CUDA_ARRAY3D_LAYERED : 0) | (cube ? CUDA_ARRAY3D_CUBEMAP : 0);
  const unsigned most = image.target == kRectangle ? 1 : image.shape.max_levels();
  for (; image.levels < most; ++image.levels) {
    const unsigned level = image.levels;
    const core::ArrayShape shape = image.shape.level(level);
    for (unsigned face = 0; face < face_count(image); ++face)
      if (ask(face, level, kWidth) != shape.width || ask(face, level, kHeight) != shape.height ||
          (has_depth(image) && ask(face, level, kDepth) != shape.depth) ||
          ask(face, level, kInternalFormat) != image.internal_format)
        return {};
  }
  return {};
}

Result<GlImage> OpenGl::describe_image(unsigned name, unsigned target) const {
  if (std::ranges::count(kImageTargets, target) == 0)
    return fail(Errc::invalid_value,
                "{:#x} is not a 2D, rectangle, 3D, 2D array, cube map or renderbuffer target",
                target);
  if (embedded_)
    return Error{Errc::not_supported,
                 "OpenGL ES cannot read its images back; share a pixel buffer, or use OpenGL"};
  const bool texture = target != kRenderbuffer;
  if (call<unsigned char>(texture ? "glIsTexture" : "glIsRenderbuffer", name) == 0)
    return fail(Errc::invalid_value, "{} names no {} of the current OpenGL context", name,
                texture ? "texture" : "renderbuffer");
  Restorer state(*this);
  if (!state.bind(target, name)) {
    call<unsigned>("glGetError");  // the program did not cause it
    return fail(Errc::invalid_value, "texture {} has another target than {:#x}", name, target);
  }
  GlImage image{name, target};
  HEDDLE_CHECK(texture ? measure_texture(image) : measure_renderbuffer(image));
  if (image.levels == 0 || image.shape.width == 0)
    return fail(Errc::invalid_value, "OpenGL image {} has no complete level 0; give it storage",
                name);
  HEDDLE_CHECK(choose_format(image));
  return image;
}

// The texture is bound.
void OpenGl::transfer_texture(const GlImage& image, const core::Mipmap& arrays, bool to_gl) const {
  for (unsigned index = 0; index < image.levels; ++index) {
    const abi::ImageLevel level = arrays.levels[index]->level();
    for (unsigned face = 0; face < face_count(image); ++face) {
      const unsigned target = face_target(image, face);
      std::byte* data = level.data + (face * level.slice_bytes);
      if (!to_gl)
        call("glGetTexImage", target, index, image.layout, image.type, data);
      else if (has_depth(image))
        call("glTexSubImage3D", target, index, 0, 0, 0, level.width, level.height, level.depth,
             image.layout, image.type, data);
      else
        call("glTexSubImage2D", target, index, 0, 0, level.width, level.height, image.layout,
             image.type, data);
    }
  }
}

// A renderbuffer goes through a texture of our own.
void OpenGl::transfer(const GlImage& image, const core::Mipmap& arrays, bool to_gl) const {
  Restorer state(*this);
  state.pack_tightly();
  if (image.target != kRenderbuffer) {
    state.bind(image.target, image.name);
    return transfer_texture(image, arrays, to_gl);
  }
  const Scratch scratch(*this, "glGenTextures", "glDeleteTextures");
  GlImage texture = image;
  texture.name = scratch.name;
  texture.target = kTexture2D;
  const abi::ImageLevel level = arrays.levels[0]->level();
  state.bind(kTexture2D, texture.name);
  for (const unsigned filter : {kMinFilter, kMagFilter})
    call("glTexParameteri", kTexture2D, filter, kNearest);
  call("glTexImage2D", kTexture2D, 0, image.internal_format, level.width, level.height, 0,
       image.layout, image.type, to_gl ? level.data : nullptr);
  const GlImage& from = to_gl ? texture : image;
  const GlImage& to = to_gl ? image : texture;
  call("glCopyImageSubData", from.name, from.target, 0, 0, 0, 0, to.name, to.target, 0, 0, 0, 0,
       level.width, level.height, 1);
  if (!to_gl) transfer_texture(texture, arrays, false);
}

void OpenGl::read_image(const GlImage& image, const core::Mipmap& to) const {
  transfer(image, to, false);
}

void OpenGl::write_image(const GlImage& image, const core::Mipmap& from) const {
  transfer(image, from, true);
}

}  // namespace heddle::local
