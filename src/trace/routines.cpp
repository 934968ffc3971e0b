#include "trace/routines.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <sstream>

#include "abi/routine.h"

namespace heddle::trace {
namespace {

constexpr std::uint64_t kMaxRoutineModuleBytes = 4096;

template <class T>
T value_at(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

float half_value(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 31  ? (fraction != 0 ? NAN : INFINITY)
                     : exponent == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

std::string routine_address(const std::byte* at, Style style) {
  const std::string text = fmt::format("{:#x}", value_at<std::uint64_t>(at));
  return style == Style::json ? in_quotes(text) : text;
}

template <class T>
std::string routine_real(T value, Style style) {
  const std::string text = fmt::format("{}", value);
  return style == Style::json && !std::isfinite(value) ? in_quotes(text) : text;
}

template <class T>
std::string routine_complex(const std::byte* at, Style style) {
  return fmt::format("[{}, {}]", routine_real(value_at<T>(at), style),
                     routine_real(value_at<T>(at + sizeof(T)), style));
}

std::string routine_scalar(const abi::RoutineScalar& scalar, Style style) {
  const std::byte* const at = scalar.value;
  switch (scalar.type) {
    case 0: return routine_real(value_at<float>(at), style);
    case 1: return routine_real(value_at<double>(at), style);
    case 2: return routine_real(half_value(value_at<std::uint16_t>(at)), style);
    case 4: return routine_complex<float>(at, style);
    case 5: return routine_complex<double>(at, style);
    case 10: return fmt::format("{}", value_at<std::int32_t>(at));
    default: return routine_address(at, style);
  }
}

std::string routine_value(std::string_view type, std::span<const std::byte> bytes, Style style) {
  if (bytes.size() == sizeof(abi::RoutineScalar))
    return routine_scalar(value_at<abi::RoutineScalar>(bytes.data()), style);
  if (bytes.size() != 8) return "null";
  if (type == ".s64") return fmt::format("{}", value_at<std::int64_t>(bytes.data()));
  if (type == ".u64") return fmt::format("{}", value_at<std::uint64_t>(bytes.data()));
  return type == ".f64" ? routine_real(value_at<double>(bytes.data()), style)
                        : routine_address(bytes.data(), style);
}

}  // namespace

RoutineParameters routine_parameters(Reader& reader, const KernelEvent& kernel) {
  const auto module = reader.modules().find(kernel.module);
  if (module == reader.modules().end() || module->second.bytes > kMaxRoutineModuleBytes) return {};
  const auto text = reader.get(kernel.module);
  if (!text || (*text)->find(abi::kRoutineMark) == std::string::npos) return {};
  RoutineParameters parameters;
  std::istringstream words(**text);
  for (std::string type, word; words >> word; type = word)
    if (word.starts_with(abi::kArgumentPrefix))
      parameters.push_back(
          {type,
           word.substr(0, word.find_first_of("[,)")).substr(std::strlen(abi::kArgumentPrefix))});
  return parameters;
}

void describe_routine(std::string& out, const RoutineParameters& parameters,
                      const marshal::Arguments& launch, Style style) {
  std::size_t place = 0;
  for (const marshal::Arguments::Block& block : launch.blocks()) {
    if (block.role != marshal::Arguments::Role::parameter || place++ == 0) continue;
    if (place - 2 >= parameters.size() || block.data == nullptr) return;
    const auto& [type, name] = parameters[place - 2];
    out += place > 2 ? ", " : "";
    out += style == Style::json ? in_quotes(name) + ": " : plain(name) + "=";
    out += routine_value(type, {block.data, block.bytes}, style);
  }
}

}  // namespace heddle::trace
