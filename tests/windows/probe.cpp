// A Windows program that does what its first argument says. It imports nothing of CUDA's.
#include <cstdio>
#include <cwchar>

#include "uses.h"
#include "work.h"

namespace {

using Words = wchar_t**;

struct Narrow {
  char text[4096] = {};
  explicit Narrow(const wchar_t* wide) {
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, sizeof text, nullptr, nullptr);
  }
};

HMODULE load(const wchar_t* way, const wchar_t* name) {
  const auto is = [&](const wchar_t* each) { return std::wcscmp(way, each) == 0; };
  const DWORD flags = std::wcstoul(way + 1, nullptr, 16);  // after A or W, for LoadLibraryEx
  HMODULE library = is(L"A")       ? LoadLibraryA(Narrow(name).text)
                    : is(L"W")     ? LoadLibraryW(name)
                    : *way == L'A' ? LoadLibraryExA(Narrow(name).text, nullptr, flags)
                                   : LoadLibraryExW(name, nullptr, flags);
  CHECK(library == nullptr ? static_cast<int>(GetLastError()) : 0);
  return library;
}

HMODULE driver() { return load(L"W", L"nvcuda.dll"); }

PROCESS_INFORMATION start(wchar_t* line, DWORD flags = 0) {
  STARTUPINFOW startup{sizeof startup};
  PROCESS_INFORMATION child{};
  CHECK(!CreateProcessW(nullptr, line, nullptr, nullptr, TRUE, flags, nullptr, nullptr, &startup,
                        &child));
  return child;
}

void print_end(HANDLE process) {
  DWORD code = 0;
  WaitForSingleObject(process, INFINITE);
  GetExitCodeProcess(process, &code);
  std::printf("exit %#lx\n", code);
}

// A process that `start_waiting` starts runs `wait`, and tells its number through this.
volatile DWORD& waiting_process() {
  HANDLE shared = CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE, 0, 4, L"probe");
  return *static_cast<DWORD*>(MapViewOfFile(shared, FILE_MAP_WRITE, 0, 0, 4));
}

HANDLE start_waiting(wchar_t* line, HANDLE& launcher) {
  volatile DWORD& number = waiting_process();
  launcher = start(line).hProcess;
  while (number == 0) Sleep(10);
  return OpenProcess(PROCESS_ALL_ACCESS, FALSE, number);
}

const struct {
  const wchar_t* name;
  void (*run)(Words words);
} kCases[] = {
    {L"arguments",
     [](Words words) {
       while (*words != nullptr) std::printf("[%s]\n", Narrow(*words++).text);
     }},
    {L"line", [](Words) { std::printf("%s\n", Narrow(GetCommandLineW()).text); }},
    {L"exit", [](Words words) { ExitProcess(std::wcstoul(words[0], nullptr, 0)); }},
    {L"streams",
     [](Words) {
       for (int c = 0; (c = std::getchar()) != EOF;) std::putchar(c);
       std::fputs("to stderr\n", stderr);
     }},
    {L"start", [](Words words) { print_end(start(words[0]).hProcess); }},
    {L"leave", [](Words words) { start(words[0]); }},
    {L"wait",
     [](Words) {
       const auto on_interrupt = [](DWORD) __attribute__((stdcall)) -> BOOL {
         Sleep(200);  // a launcher that died of the same would kill this meanwhile
         ExitProcess(0x42);
       };
       SetConsoleCtrlHandler(on_interrupt, TRUE);
       waiting_process() = GetCurrentProcessId();
       std::puts("waiting");
       std::fflush(stdout);
       Sleep(100'000);
       ExitProcess(0x99);
     }},
    {L"kill_launcher",
     [](Words words) {
       HANDLE launcher = nullptr;
       HANDLE program = start_waiting(words[0], launcher);
       TerminateProcess(launcher, 1);
       print_end(program);
     }},
    {L"outlive_launcher",
     [](Words words) {
       HANDLE launcher = nullptr;
       HANDLE program = start_waiting(words[0], launcher);
       WaitForSingleObject(launcher, INFINITE);
       WaitForSingleObject(program, 300);
       TerminateProcess(program, 0x77);
       print_end(program);
     }},
    {L"load", [](Words words) { use_loaded(load(words[0], words[1])); }},
    {L"load_user",
     [](Words words) {
       const FARPROC found = GetProcAddress(load(L"W", L"user.dll"), "use_linked");
       reinterpret_cast<decltype(&use_linked)>(reinterpret_cast<void*>(found))(
           Narrow(words[0]).text);
     }},
    {L"missing_exports",
     [](Words words) {
       HMODULE library = load(L"W", words[0]);
       for (char name[128]; std::scanf("%127s", name) == 1;)
         if (GetProcAddress(library, name) == nullptr) std::puts(name);
     }},
    {L"choose_devices",
     [](Words words) {
       SetEnvironmentVariableW(L"CUDA_VISIBLE_DEVICES", words[0]);
       use_loaded(driver());
     }},
    {L"host_memory", [](Words) { use_host_memory(driver()); }},
    {L"tables", [](Words) { use_tables(driver()); }},
    {L"direct3d", [](Words) { use_direct3d(driver()); }},
};

}  // namespace

int wmain(int count, Words words) {
  for (const auto& each : kCases)
    if (count > 1 && std::wcscmp(words[1], each.name) == 0) {
      each.run(words + 2);
      return 0;
    }
  return 2;
}
