#include "ship/loader/embedded_runtime.h"

#include <cstring>
#include <iterator>

namespace heddle::loader {
namespace {

using Kind = EmbeddedRuntime::Kind;
using namespace std::string_view_literals;

// NVIDIA's runtime looks up the driver's private interface by name. Wrappers and interposers, which
// define the same functions and must be left alone, do not.
bool has_runtime_strings(const ElfFile& file) {
  const std::string_view data = file.section(".rodata");
  for (const std::string_view text : {"cuGetExportTable\0"sv, "cudaErrorStartupFailure\0"sv})
    if (data.empty() || memmem(data.data(), data.size(), text.data(), text.size()) == nullptr)
      return false;
  return true;
}

EmbeddedRuntime classify(const SymbolTable& table) {
  bool registers = false, reports = false, binds_textures = false;
  std::size_t marks[std::size(kRuntimeAbis)] = {};
  for (const Elf64_Sym& symbol : table.symbols) {
    const std::string_view name = entry_name(table, symbol, "cuda");
    if (name.empty()) continue;
    registers |= name == "__cudaRegisterFatBinary";
    reports |= name == "cudaGetLastError";
    binds_textures |= name == "cudaBindTexture";
    for (std::size_t i = 0; i < std::size(kRuntimeAbis); ++i)
      for (std::size_t mark = 0; mark < kRuntimeAbis[i].marks.size(); ++mark)
        if (name == kRuntimeAbis[i].marks[mark]) marks[i] |= 1U << mark;
  }
  if (!registers || !reports) return {};
  for (std::size_t i = 0; i < std::size(kRuntimeAbis); ++i)
    if (marks[i] + 1 == 1U << kRuntimeAbis[i].marks.size())
      return {Kind::known, &kRuntimeAbis[i], table};
  return {binds_textures ? Kind::old : Kind::unknown};
}

// Whether `name` is `stem`, or `stem` with more of a version after it.
bool is_version_of(std::string_view name, std::string_view stem) {
  return name.starts_with(stem) && (name.size() == stem.size() || name[stem.size()] == '.');
}

}  // namespace

std::string_view entry_name(const SymbolTable& table, const Elf64_Sym& symbol,
                            std::string_view prefix) {
  if (!defines_function(symbol) || symbol.st_name >= table.strings.size()) return {};
  std::string_view rest = table.strings;
  rest.remove_prefix(symbol.st_name);
  if (rest.starts_with("__")) rest.remove_prefix(2);
  return rest.starts_with(prefix) ? table.name(symbol) : ""sv;
}

EmbeddedRuntime find_embedded_runtime(const ElfFile& file, bool look_for_stripped) {
  EmbeddedRuntime found = classify(file.symbols(SHT_SYMTAB));
  // A shared runtime under a name of its own, as Python wheels carry it.
  if (found.kind == Kind::none) found = classify(file.symbols(SHT_DYNSYM));
  if (found.kind == Kind::none && !look_for_stripped) return {};
  if (!has_runtime_strings(file)) return {};
  return found.kind == Kind::none ? EmbeddedRuntime{Kind::stripped} : found;
}

const char* replacement_library(std::string_view path) {
  static constexpr struct {
    std::string_view stem;
    const char* library;
  } kLibraries[] = {
      {"libcuda.so", "libcuda.so.1"},           {"libcudart.so.11", "libcudart.so.11.0"},
      {"libcudart.so.12", "libcudart.so.12"},   {"libcudart.so.13", "libcudart.so.13"},
      {"libnvidia-ml.so", "libnvidia-ml.so.1"},
#include "libraries/files.inc"
  };
  for (const auto& row : kLibraries)
    if (is_version_of(file_name(path), row.stem)) return row.library;
  return nullptr;
}

}  // namespace heddle::loader
