#include "base/os/loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

namespace heddle::os {

MappedFile::MappedFile(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return;
  struct stat status{};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode)) {
    const auto size = static_cast<std::size_t>(status.st_size);
    const void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data != MAP_FAILED) bytes_ = {static_cast<const char*>(data), size};
  }
  close(file);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

bool file_exists(const char* path) { return access(path, F_OK) == 0; }

const char* this_library_path() {
  Dl_info info{};
  return dladdr(reinterpret_cast<void*>(&this_library_path), &info) != 0 ? info.dli_fname : "";
}

const char* program_path() {
  // No interpreter means that the loader was itself run as the program ("ld.so ./app").
  return getauxval(AT_BASE) != 0 ? "/proc/self/exe"
                                 : reinterpret_cast<const char*>(getauxval(AT_EXECFN));
}

void restart_program(char** arguments, const char* variable, const char* value) {
  char path[PATH_MAX] = {};
  // A privileged program ignores the environment, and would restart for ever.
  if (getauxval(AT_BASE) == 0 || getauxval(AT_SECURE) != 0) return;
  if (readlink(program_path(), path, sizeof path - 1) < 0 || setenv(variable, value, 1) != 0)
    return;
  execv(path, arguments);
}

bool set_code_writable(std::uintptr_t address, std::size_t bytes, bool writable) {
  if (!writable)
    __builtin___clear_cache(reinterpret_cast<char*>(address),
                            reinterpret_cast<char*>(address + bytes));
  const std::uintptr_t start = address & ~(getauxval(AT_PAGESZ) - 1);
  return mprotect(reinterpret_cast<void*>(start), address + bytes - start,
                  PROT_READ | (writable ? PROT_WRITE : PROT_EXEC)) == 0;
}

std::uintptr_t load_beside_program(const char* path, const char*& error) {
  void* library = dlmopen(LM_ID_BASE, path, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  link_map* object = nullptr;
  if (library != nullptr && dlinfo(library, RTLD_DI_LINKMAP, &object) == 0) return object->l_addr;
  error = dlerror();
  return 0;
}

}  // namespace heddle::os
