// What the cache of kernels needs of the system.
#include <filesystem>
#include <span>

#include "base/os/environment.h"
#include "base/os/file.h"
#include "base/os/library.h"
#include "base/os/windows/system.h"

namespace heddle::os {

Status replace_file(const std::string& path, std::string_view bytes) {
  std::error_code ignored;  // a failure shows when the file is made
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  // No two running threads have the same number, whatever their processes.
  const std::string temporary = fmt::format("{}.{}", path, GetCurrentThreadId());
  Status status = write_file(temporary, bytes);
  if (status &&
      !MoveFileExW(wide(temporary).c_str(), wide(path).c_str(), MOVEFILE_REPLACE_EXISTING)) {
    const Error cause = failed("MoveFileExW");
    status = fail(cause.code, "cannot write {}: {}", path, cause.message);
  }
  if (!status) DeleteFileW(wide(temporary).c_str());
  return status;
}

std::string user_cache_folder() { return environment("LOCALAPPDATA"); }

// The linker's --build-id is in a CodeView record.
std::string build_id(const void* address) {
  const auto* base = reinterpret_cast<const char*>(pin(address));
  if (base == nullptr) return {};
  const auto* headers = reinterpret_cast<const IMAGE_NT_HEADERS*>(
      base + reinterpret_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const auto [start, bytes] = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_DEBUG];
  for (const auto& entry : std::span(reinterpret_cast<const IMAGE_DEBUG_DIRECTORY*>(base + start),
                                     bytes / sizeof(IMAGE_DEBUG_DIRECTORY)))
    if (entry.Type == IMAGE_DEBUG_TYPE_CODEVIEW && entry.AddressOfRawData != 0)
      return {base + entry.AddressOfRawData, entry.SizeOfData};
  return {};
}

}  // namespace heddle::os
