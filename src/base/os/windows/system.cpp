#include "base/os/windows/system.h"

#include <algorithm>

#include "base/os/environment.h"

namespace heddle::os {

std::wstring wide(std::string_view text) {
  const int bytes = static_cast<int>(text.size());
  std::wstring result(text.size(), L'\0');
  result.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), bytes, result.data(), bytes));
  return result;
}

std::string narrow(std::wstring_view text) {
  const int units = static_cast<int>(text.size());
  std::string result(text.size() * 3, '\0');
  result.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), units, result.data(), units * 3,
                                    nullptr, nullptr));
  return result;
}

Error failed(const char* call, DWORD code) {
  constexpr DWORD kOneLine =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  wchar_t buffer[1024];
  std::string text = narrow(
      {buffer, FormatMessageW(kOneLine, nullptr, code, 0, buffer, std::size(buffer), nullptr)});
  text.resize(text.find_last_not_of(" .\r\n") + 1);
  const bool is_missing = code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND;
  return fail(is_missing ? Errc::file_not_found : Errc::operating_system,
              "{} failed with error {} ({})", call, code,
              text.empty() ? "the system has no text for it" : text);
}

std::wstring path_of(HMODULE module) {
  constexpr DWORD kLongestPath = 32768;
  std::wstring path(kLongestPath, L'\0');
  return path.substr(0, GetModuleFileNameW(module, path.data(), kLongestPath));
}

HMODULE pin(const void* address) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     static_cast<LPCWSTR>(address), &module);
  return module;
}

Status replace_import(const char* library, const char* name, void* hook, void** next) {
  auto* base = reinterpret_cast<std::byte*>(GetModuleHandleA(library));
  if (base == nullptr) return failed("GetModuleHandleA");
  const auto* headers = reinterpret_cast<IMAGE_NT_HEADERS*>(
      base + reinterpret_cast<IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const auto* import = reinterpret_cast<IMAGE_IMPORT_DESCRIPTOR*>(
      base + headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress);
  for (; import->Name != 0 && import->OriginalFirstThunk != 0; ++import) {
    auto* slot = reinterpret_cast<void**>(base + import->FirstThunk);
    for (const auto* wanted = reinterpret_cast<std::uintptr_t*>(base + import->OriginalFirstThunk);
         *wanted != 0; ++wanted, ++slot) {
      constexpr std::size_t kHintBytes = 2;
      if (IMAGE_SNAP_BY_ORDINAL(*wanted) ||
          std::string_view(reinterpret_cast<char*>(base + *wanted + kHintBytes)) != name)
        continue;
      DWORD before = 0;
      if (!VirtualProtect(static_cast<void*>(slot), sizeof *slot, PAGE_EXECUTE_READWRITE, &before))
        return failed("VirtualProtect");
      *next = *slot;
      *slot = hook;
      VirtualProtect(static_cast<void*>(slot), sizeof *slot, before, &before);
      return {};
    }
  }
  return fail(Errc::not_found, "{} does not import {}; use Windows 10 or later", library, name);
}

// The C library's copy is in the ANSI code page, and the program may use another C library.
std::string environment(const char* variable) {
  const std::wstring name = wide(variable);
  std::wstring value(GetEnvironmentVariableW(name.c_str(), nullptr, 0), L'\0');
  const auto room = static_cast<DWORD>(value.size());
  const DWORD length = GetEnvironmentVariableW(name.c_str(), value.data(), room);
  return narrow(value.substr(0, length < room ? length : 0));
}

bool is_in_environment(const char* variable) {
  return GetEnvironmentVariableW(wide(variable).c_str(), nullptr, 0) != 0;
}

void write_error(std::string_view text) {
  HANDLE stream = GetStdHandle(STD_ERROR_HANDLE);
  DWORD unused = 0;
  if (GetConsoleMode(stream, &unused)) {
    const std::wstring shown = wide(text);
    WriteConsoleW(stream, shown.data(), static_cast<DWORD>(shown.size()), &unused, nullptr);
  } else if (!WriteFile(stream, text.data(), static_cast<DWORD>(text.size()), &unused, nullptr)) {
    OutputDebugStringW(wide(text).c_str());  // a program with windows may have no streams
  }
}

bool is_last_thread() {
  static auto* const kIsShuttingDown = from_ntdll<BOOLEAN NTAPI()>("RtlDllShutdownInProgress");
  return kIsShuttingDown() != 0;
}

}  // namespace heddle::os
