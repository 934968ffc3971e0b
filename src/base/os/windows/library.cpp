#include "base/os/library.h"

#include <algorithm>

#include "base/os/loader.h"
#include "base/os/mappings.h"
#include "base/os/windows/system.h"

// After windows.h.
#include <winternl.h>

namespace heddle::os {
namespace {

std::wstring with_backslashes(std::string_view path) {
  std::wstring result = wide(path);
  std::ranges::replace(result, L'/', L'\\');
  return result;
}

std::wstring folder_of(const std::wstring& path) { return path.substr(0, path.rfind(L'\\')); }

std::wstring system_folder() {
  wchar_t folder[MAX_PATH];
  return {folder, GetSystemDirectoryW(folder, MAX_PATH)};
}

}  // namespace

// What is loaded from there keeps pointers to the caller, which therefore stays.
std::string library_folder() {
  return narrow(folder_of(path_of(pin(reinterpret_cast<const void*>(&library_folder)))));
}

// Not through LoadLibrary, which the injector leads to Heddle's driver whatever the folder.
Result<void*> load_symbol(const std::string& path, const char* name) {
  const std::wstring file = with_backslashes(path);
  const std::wstring search = folder_of(file) + L';' + system_folder();
  UNICODE_STRING counted;
  RtlInitUnicodeString(&counted, file.c_str());
  HMODULE module = nullptr;
  const NTSTATUS status = from_ntdll<NTSTATUS NTAPI(PCWSTR, ULONG*, UNICODE_STRING*, HMODULE*)>(
      "LdrLoadDll")(search.c_str(), nullptr, &counted, &module);
  if (status < 0)
    return fail(Errc::file_not_found, "cannot load {}, or a library that it needs: {}", path,
                failed("LdrLoadDll", RtlNtStatusToDosError(status)).message);
  if (const FARPROC symbol = GetProcAddress(pin(module), name))
    return reinterpret_cast<void*>(symbol);
  return fail(Errc::file_not_found, "{} has no {}: {}", path, name,
              failed("GetProcAddress").message);
}

void* loaded_symbol(const char* library, const char* name) {
  HMODULE module = GetModuleHandleW(with_backslashes(library).c_str());
  return module != nullptr ? reinterpret_cast<void*>(GetProcAddress(module, name)) : nullptr;
}

std::vector<std::string> installed_libraries(const std::string& name) {
  const std::string path = narrow(system_folder()) + "\\" + name;
  if (!file_exists(path.c_str())) return {};
  return {path};
}

bool file_exists(const char* path) {
  return GetFileAttributesW(wide(path).c_str()) != INVALID_FILE_ATTRIBUTES;
}

bool set_code_writable(std::uintptr_t address, std::size_t bytes, bool writable) {
  auto* code = reinterpret_cast<void*>(address);
  DWORD before = 0;
  return VirtualProtect(code, bytes, writable ? PAGE_READWRITE : PAGE_EXECUTE_READ, &before) &&
         FlushInstructionCache(GetCurrentProcess(), code, bytes);
}

// Of this process alone, and without their files.
std::vector<CodeMapping> code_mappings(int process) {
  constexpr DWORD kExecutable =
      PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
  std::vector<CodeMapping> found;
  if (static_cast<DWORD>(process) != GetCurrentProcessId()) return found;
  MEMORY_BASIC_INFORMATION region;
  for (std::uintptr_t at = 0; VirtualQuery(reinterpret_cast<void*>(at), &region, sizeof region);) {
    const std::uintptr_t start = std::exchange(at, at + region.RegionSize);
    if (region.State == MEM_COMMIT && (region.Protect & kExecutable) != 0)
      found.push_back({start, at});
    if (at <= start) break;
  }
  return found;
}

}  // namespace heddle::os
