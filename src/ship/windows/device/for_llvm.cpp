// What LLVM gets in heddle-jit.dll in place of the system's functions.
#include <cstdint>

namespace {

std::uint32_t refuse() {
  constexpr std::uint32_t kNotImplemented = 0x80004001;
  return kNotImplemented;
}

}  // namespace

// LLVM finds the user's folders and removes trees with these, which Heddle never has it do. To
// import them would load the shell and COM into every program.
extern "C" std::uint32_t heddle_known_folder() asm("SHGetKnownFolderPath");
extern "C" std::uint32_t heddle_known_folder() { return refuse(); }
extern "C" constinit const auto kFileOperation asm("__imp_SHFileOperationW") = &refuse;
extern "C" constinit const auto kTaskFree asm("__imp_CoTaskMemFree") = &refuse;
extern "C" constinit const auto kStartCom asm("__imp_CoInitializeEx") = &refuse;
extern "C" constinit const auto kEndCom asm("__imp_CoUninitialize") = &refuse;

// The linker sends static destructors here. They would run after Windows has ended the other
// threads, which may have held their locks.
extern "C" int heddle_ignore_at_exit(void (*action)()) asm("__wrap_atexit");
extern "C" int heddle_ignore_at_exit(void (* /*action*/)()) { return 0; }
