// Recognises NVIDIA's static libraries, such as libcufft_static.a, inside a program or library.
#pragma once

#include <array>
#include <iterator>
#include <string_view>

#include "ship/loader/embedded_runtime.h"

namespace heddle::loader {

struct LibraryFile {
  std::string_view name;
  const char* path;  // the same, for C

  // How the names of its calls begin.
  constexpr std::string_view prefix() const { return {path + 3, name.find('.') - 3}; }
};

// The files of one library stand together, the newest first.
inline constexpr LibraryFile kLibraryFiles[] = {
#include "libraries/files.inc"
};

// For each of kLibraryFiles, whether it is to serve calls that are linked into the file.
std::array<bool, std::size(kLibraryFiles)> find_embedded_libraries(const ElfFile& file,
                                                                   const EmbeddedRuntime& runtime);

}  // namespace heddle::loader
