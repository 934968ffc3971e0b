#include "ship/loader/embedded_libraries.h"

namespace heddle::loader {

std::array<bool, std::size(kLibraryFiles)> find_embedded_libraries(const ElfFile& file,
                                                                   const EmbeddedRuntime& runtime) {
  constexpr std::size_t kCount = std::size(kLibraryFiles);
  std::array<bool, kCount> found{};
  // NVIDIA's archives all need libculibos.a. Wrappers and interposers, which define the same
  // functions and must be left alone, do not.
  bool is_nvidias = false;
  const SymbolTable table = file.symbols(SHT_SYMTAB);
  for (const Elf64_Sym& symbol : table.symbols) {
    const std::string_view name = entry_name(table, symbol, "cu");
    is_nvidias |= name.starts_with("culibos");
    for (std::size_t i = 0; !name.empty() && i < kCount; ++i) {
      const std::string_view prefix = kLibraryFiles[i].prefix();
      found[i] |= name.starts_with(prefix) && name.size() > prefix.size() &&
                  name[prefix.size()] >= 'A' && name[prefix.size()] <= 'Z';
    }
  }
  if (!is_nvidias) return {};

  // A library's files differ only in the version that they report. It goes with the runtime's.
  bool is_older = runtime.abi != nullptr && runtime.abi->major < 13;
  file.for_each_needed([&](std::string_view name) {
    is_older |= name.starts_with("libcudart.so.11") || name.starts_with("libcudart.so.12");
  });
  for (std::size_t i = 1; i < kCount; ++i)
    if (kLibraryFiles[i].prefix() == kLibraryFiles[i - 1].prefix())
      found[is_older ? i - 1 : i] = false;
  return found;
}

}  // namespace heddle::loader
