#include "libraries/fourier_kernels.h"

#include <algorithm>

#include "abi/join.h"

namespace heddle::libraries::fourier {
namespace {

// Leaves the element's offset in %offset, and its place in working memory in %place.
constexpr std::string_view kStageText = R"(.version 7.1
.target sm_{arch}
.address_size 64
.extern .shared .align 16 .b8 cufftStageShared[];
{declarations}
.visible .entry {name}(.param .align 8 .b8 stage[{parameter_bytes}])
{{
  .reg .b64 %data, %place, %info, %shared, %offset, %x, %size, %step, %wide;
  .reg .b32 %row, %rest, %index, %count;
  .reg .b{bits} %part<2>;
  .reg .b16 %narrow;
  .reg .pred %outside;
  ld.param.u64 %data, [stage];
  ld.param.u64 %place, [stage+8];
  ld.param.u64 %info, [stage+16];
  ld.param.u32 %count, [stage+24];
  ld.param.u64 %size, [stage+32];
  ld.param.u64 %step, [stage+40];
  mov.u32 %rest, %ctaid.x;
  div.u32 %row, %rest, %count;
  rem.u32 %index, %rest, %count;
  mov.u32 %rest, %tid.x;
  cvt.u64.u32 %x, %rest;
  mad.wide.u32 %x, %index, {threads}, %x;
  setp.ge.u64 %outside, %x, %size;
  @%outside bra done;
  cvt.u64.u32 %wide, %row;
  mad.lo.u64 %wide, %wide, %size, %x;
  mad.lo.u64 %place, %wide, {element_bytes}, %place;
  mul.lo.u64 %offset, %x, %step;
{outer_axes}{load}{work}{store}done:
  ret;
}}
)";

constexpr std::string_view kOuterAxisText = R"(  ld.param.u32 %count, [stage+{}];
  ld.param.u64 %step, [stage+{}];
  rem.u32 %index, %row, %count;
  div.u32 %row, %row, %count;
  cvt.u64.u32 %wide, %index;
  mad.lo.u64 %offset, %wide, %step, %offset;
)";

constexpr std::string_view kCallText = R"(  cvta.shared.u64 %shared, cufftStageShared;
  {{
    .param .b64 data, offset, info, shared;
    .param {element};
    st.param.b64 [data], %data;
    st.param.b64 [offset], %offset;
    st.param.b64 [info], %info;
    st.param.b64 [shared], %shared;
{before}    call {result}{callee}, (data, offset, {argument}info, shared){prototype};
{after}  }}
)";

Int bits_of_part(Type type) { return 8 * bytes_of(real_of(type)); }

// Between memory and %part0, and for a complex number %part1.
std::string access(bool writes, std::string_view space, std::string_view address, Type type) {
  const std::string form =
      fmt::format("{}{}.b{}", space, is_complex(type) ? ".v2" : "", bits_of_part(type));
  const char* const parts = is_complex(type) ? "{%part0, %part1}" : "%part0";
  return writes ? fmt::format("  st.{} [{}], {};\n", form, address, parts)
                : fmt::format("  ld.{} {}, [{}];\n", form, parts, address);
}

std::string element_parameter(Type type, std::string_view name) {
  return is_complex(type) ? fmt::format(".align {0} .b8 {1}[{0}]", bytes_of(type), name)
                          : fmt::format(".b{} {}", bits_of_part(type), name);
}

// A callback's result, name and parameters.
std::string signature(const StageKernel& kernel, std::string_view name) {
  const std::string element = ".param " + element_parameter(kernel.type, "value");
  return fmt::format("{}{}(.param .b64 a, .param .b64 b, {}.param .b64 c, .param .b64 d)",
                     kernel.stores ? "" : "(" + element + ") ", name,
                     kernel.stores ? element + ", " : "");
}

std::string stage_text(const StageKernel& kernel, int arch, std::string_view declarations,
                       std::string_view work) {
  std::string outer_axes;
  for (std::size_t axis = 1; axis < 4; ++axis) {
    const std::size_t offset =
        offsetof(StageParameters, axes) + (axis * sizeof(StageParameters::Axis));
    outer_axes += fmt::format(kOuterAxisText, offset, offset + sizeof(Int));
  }
  const std::string packed = access(!kernel.stores, "global", "%place", kernel.type);
  return fmt::format(
      fmt::runtime(kStageText), fmt::arg("arch", arch), fmt::arg("declarations", declarations),
      fmt::arg("name", kernel.name()), fmt::arg("parameter_bytes", sizeof(StageParameters)),
      fmt::arg("bits", bits_of_part(kernel.type)), fmt::arg("threads", StageParameters::kThreads),
      fmt::arg("element_bytes", bytes_of(kernel.type)), fmt::arg("outer_axes", outer_axes),
      fmt::arg("load", kernel.stores ? packed : ""), fmt::arg("work", work),
      fmt::arg("store", kernel.stores ? "" : packed));
}

std::string call_text(const StageKernel& kernel, std::string_view callee,
                      std::string_view prototype) {
  const std::string element = access(kernel.stores, "param", "element", kernel.type);
  return fmt::format(
      fmt::runtime(kCallText), fmt::arg("element", element_parameter(kernel.type, "element")),
      fmt::arg("before", kernel.stores ? element : ""),
      fmt::arg("result", kernel.stores ? "" : "(element), "), fmt::arg("callee", callee),
      fmt::arg("argument", kernel.stores ? "element, " : ""), fmt::arg("prototype", prototype),
      fmt::arg("after", kernel.stores ? "" : element));
}

// By the Itanium ABI, for the parameters that cuFFT prescribes.
Result<std::string> mangle_callback(const StageKernel& kernel, std::string_view name) {
  constexpr std::size_t kMostNamespaces = 10, kLongestName = 1024;
  const auto is_letter = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  if (name.starts_with("::")) name.remove_prefix(2);
  std::string path;
  std::size_t namespaces = 0;
  for (std::string_view rest = name;; ++namespaces) {
    const std::string_view word = rest.substr(0, rest.find("::"));
    if (word.empty() || word[0] <= '9' || !std::ranges::all_of(word, is_letter) ||
        namespaces > kMostNamespaces || name.size() > kLongestName)
      return fail(Errc::invalid_value,
                  "the callback's name must be that of a plain C++ function, in at most {} "
                  "namespaces and {} characters",
                  kMostNamespaces, kLongestName);
    path += fmt::format("{}{}", word.size(), word);
    if (word.size() == rest.size()) break;
    rest.remove_prefix(word.size() + 2);
  }
  if (name.starts_with("_Z")) return std::string(name);
  const char* const element = !kernel.stores             ? ""
                              : kernel.type == Type::f32 ? "f"
                              : kernel.type == Type::f64 ? "d"
                              : kernel.type == Type::c32 ? "6float2"
                                                         : "7double2";
  // A type that was spelled before is named by its number, and the namespaces have come first.
  if (namespaces == 0) return fmt::format("_Z{}Pvy{}S_S_", path, element);
  return fmt::format("_ZN{0}EPvy{1}S{2}_S{2}_", path, element, namespaces - 1);
}

}  // namespace

std::string StageKernel::converting(Type narrow) const {
  const char* const format = narrow == Type::f16 ? "f16" : "bf16";
  const int parts = is_complex(type) ? 2 : 1;
  std::string work = fmt::format("  mad.lo.u64 %data, %offset, {}, %data;\n", 2 * parts);
  for (int part = 0; part < parts; ++part) {
    const std::string_view text =
        stores ? "  cvt.rn.{0}.f32 %narrow, %part{1};\n  st.global.b16 [%data+{2}], %narrow;\n"
               : "  ld.global.b16 %narrow, [%data+{2}];\n  cvt.f32.{0} %part{1}, %narrow;\n";
    work += fmt::format(fmt::runtime(text), format, part, 2 * part);
  }
  return stage_text(*this, 80, "", work);
}

std::string StageKernel::calling(Word address) const {
  const std::string work =
      fmt::format("  mov.u64 %wide, {:#x};\n  shape: .callprototype {};\n{}", address,
                  signature(*this, "_ "), call_text(*this, "%wide", ", shape"));
  return fmt::format("{}{:x}\n{}", abi::kJoinMark, address, stage_text(*this, 75, "", work));
}

Result<std::string> StageKernel::calling(std::string_view function) const {
  HEDDLE_TRY(const std::string symbol, mangle_callback(*this, function));
  return stage_text(*this, 75, fmt::format(".extern .func {};", signature(*this, symbol)),
                    call_text(*this, symbol, ""));
}

}  // namespace heddle::libraries::fourier
