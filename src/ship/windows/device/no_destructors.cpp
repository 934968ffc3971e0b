// The linker sends heddle-jit.dll's static destructors here, LLVM's among them. They would run
// after Windows has ended the other threads, which may have held their locks.
extern "C" int heddle_ignore_at_exit(void (*action)()) asm("__wrap_atexit");
extern "C" int heddle_ignore_at_exit(void (* /*action*/)()) { return 0; }
