// What `probe` does with a library that it has loaded.
#pragma once

#include <windows.h>

// The function of this name in `library`.
#define LOADED(name) \
  reinterpret_cast<decltype(&(name))>(reinterpret_cast<void*>(GetProcAddress(library, #name)))

// Runs the program of work.h on the driver or the runtime, whichever the library is.
void use_loaded(HMODULE library);
// The others need a driver.
void use_host_memory(HMODULE library);
void use_tables(HMODULE library);
void use_direct3d(HMODULE library);
