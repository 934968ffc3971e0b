// Every LoadLibrary ends in ntdll's LdrLoadDll, and every CreateProcess in NtCreateUserProcess.
// kernelbase.dll reaches both through its imports, so no code needs to be patched.
#include "base/log.h"
#include "base/os/windows/inject.h"
#include "base/os/windows/system.h"

// After windows.h.
#include <winternl.h>

namespace heddle::os {
namespace {

// Never destroyed: exit handlers load libraries too.
constinit const Injection* injected = nullptr;

NTSTATUS NTAPI load_library(PCWSTR search, ULONG* flags, UNICODE_STRING* name, HMODULE* module);
NTSTATUS NTAPI create_process(HANDLE* process, HANDLE* thread, ACCESS_MASK process_access,
                              ACCESS_MASK thread_access, void* process_attributes,
                              void* thread_attributes, ULONG process_flags, ULONG thread_flags,
                              RTL_USER_PROCESS_PARAMETERS* parameters, void* info, void* list);
constinit decltype(&load_library) next_load_library = nullptr;
constinit decltype(&create_process) next_create_process = nullptr;

NTSTATUS NTAPI load_library(PCWSTR search, ULONG* flags, UNICODE_STRING* name, HMODULE* module) {
  for (const std::string& library : injected->libraries) {
    if (!names_library({name->Buffer, name->Length / sizeof(wchar_t)}, library)) continue;
    const std::wstring own = wide(injected->folder + "\\" + library);
    UNICODE_STRING counted;
    RtlInitUnicodeString(&counted, own.c_str());
    return next_load_library(search, flags, &counted, module);
  }
  return next_load_library(search, flags, name, module);
}

// CreateProcess always starts the thread suspended, and resumes it later.
NTSTATUS NTAPI create_process(HANDLE* process, HANDLE* thread, ACCESS_MASK process_access,
                              ACCESS_MASK thread_access, void* process_attributes,
                              void* thread_attributes, ULONG process_flags, ULONG thread_flags,
                              RTL_USER_PROCESS_PARAMETERS* parameters, void* info, void* list) {
  const NTSTATUS status =
      next_create_process(process, thread, process_access, thread_access, process_attributes,
                          thread_attributes, process_flags, thread_flags, parameters, info, list);
  if (status < 0 || *process == nullptr) return status;  // Wine gives none for a Linux program
  if (const Status done = inject(*process, *injected); !done) {
    const UNICODE_STRING& path = parameters->ImagePathName;
    log::error("the child {} runs without Heddle: {}",
               narrow({path.Buffer, path.Length / sizeof(wchar_t)}), done.error().message);
  }
  return status;
}

}  // namespace

Status take_over(Injection injection) {
  injected = new Injection(std::move(injection));
  HEDDLE_CHECK(replace_import("kernelbase.dll", "LdrLoadDll", load_library, next_load_library));
  return replace_import("kernelbase.dll", "NtCreateUserProcess", create_process,
                        next_create_process);
}

}  // namespace heddle::os
