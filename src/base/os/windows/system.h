// What the files that call Windows share. Paths and messages are UTF-8 outside this folder.
#pragma once

#include <windows.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace heddle::os {

std::wstring wide(std::string_view text);
std::string narrow(std::wstring_view text);

// Names the call, its code and the system's text for that.
Error failed(const char* call, DWORD code = GetLastError());

// The file of a loaded module.
std::wstring path_of(HMODULE module);

// The module that holds the address, which is then never unloaded.
HMODULE pin(const void* address);

// Leads a loaded library's calls of an imported function to `hook`. Where they went is put in
// `next`.
Status replace_import(const char* library, const char* name, void* hook, void** next);
template <class Function>
Status replace_import(const char* library, const char* name, Function* hook, Function*& next) {
  return replace_import(library, name, reinterpret_cast<void*>(hook),
                        reinterpret_cast<void**>(&next));
}

// A function that ntdll exports, and no header declares.
template <class Function>
Function* from_ntdll(const char* name) {
  const FARPROC found = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name);
  return reinterpret_cast<Function*>(reinterpret_cast<void*>(found));
}

class Handle {
 public:
  explicit Handle(HANDLE handle) : handle_(handle != INVALID_HANDLE_VALUE ? handle : nullptr) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (handle_ != nullptr) CloseHandle(handle_);
  }

  operator HANDLE() const { return handle_; }

 private:
  HANDLE handle_;
};

}  // namespace heddle::os
