// Does the audit module's work in a process that was started without it, as heddle.activate()
// needs.
//
// The _init of a library calls __gmon_start__, if the process has one, before any constructor. So
// once this module is in the global scope, it learns of each new library in time, and calls the
// functions that the loader would have called.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/os/loader.h"
#include "ship/loader/audit_support.h"
#include "ship/loader/embedded_runtime.h"

namespace heddle::loader {
namespace {

bool is_attached = false;

// How many objects the process has ever loaded.
unsigned long long count_loads() {
  unsigned long long count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* out) {
        *static_cast<unsigned long long*>(out) = object->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

int protection_at(const ElfFile& file, std::string_view bytes, Elf64_Addr address) {
  const auto* first = reinterpret_cast<const Elf64_Phdr*>(bytes.data() + file.header()->e_phoff);
  for (const Elf64_Phdr& segment : std::span(first, file.header()->e_phnum))
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz)
      return PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
             ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  return PROT_READ;
}

// Changes the object's table of symbols in memory, which later lookups read.
void rebind(const link_map& object) {
  const os::MappedFile mapping(object.l_name);
  const ElfFile file(mapping.bytes());
  const SymbolTable table = file.symbols(SHT_DYNSYM);
  for (const Elf64_Sym& symbol : table.symbols) {
    if (!defines_function(symbol)) continue;
    Elf64_Sym bound = symbol;
    bound.st_value += object.l_addr;
    const auto index = static_cast<unsigned>(&symbol - table.symbols.data());
    std::uintptr_t cookie = 0;
    unsigned flags = 0;
    const std::uintptr_t target =
        la_symbind64(&bound, index, &cookie, &cookie, &flags, table.name(symbol).data());
    if (target == bound.st_value) continue;
    const Elf64_Addr place =
        file.section_address(".dynsym") + (index * sizeof symbol) + offsetof(Elf64_Sym, st_value);
    auto* value = reinterpret_cast<Elf64_Addr*>(object.l_addr + place);
    void* page = reinterpret_cast<void*>((object.l_addr + place) & -std::uintptr_t(getpagesize()));
    const int protection = protection_at(file, mapping.bytes(), place);
    if (mprotect(page, 1, protection | PROT_WRITE) != 0)
      return report("cannot make %s keep PTX; use `heddle run`", object.l_name);
    *value = target - object.l_addr;
    mprotect(page, 1, protection);
  }
}

// A library of NVIDIA's that Heddle would have stood in for.
bool is_rival(const link_map& object) {
  const char* ours = replacement_library(object.l_name);
  return ours != nullptr && std::strcmp(our_library(ours).text, object.l_name) != 0;
}

// The new ones are at the end of the loader's list. After a load that failed half-way a few old
// ones are seen again, which changes nothing in them.
void see_new_objects() {
  static unsigned long long loads_seen = 0;  // constructors run under the loader's lock
  const unsigned long long loads = count_loads();
  unsigned long long fresh = loads - std::exchange(loads_seen, loads);
  link_map* object = _r_debug.r_map;
  while (object->l_next != nullptr) object = object->l_next;
  for (; fresh != 0 && object != nullptr; --fresh, object = object->l_prev) {
    std::uintptr_t cookie = 0;
    if ((la_objopen(object, LM_ID_BASE, &cookie) & LA_FLG_BINDTO) != 0) rebind(*object);
  }
}

}  // namespace
}  // namespace heddle::loader

#pragma GCC visibility push(default)
extern "C" {

// The path of a library for which it is too late, or null: one that Heddle stands in for, or one
// whose runtime has been given its kernels already.
const char* heddle_obstacle() {
  using namespace heddle::loader;
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    if (is_rival(*object)) return object->l_name;
    if (replacement_library(object->l_name) != nullptr) continue;
    const char* path = *object->l_name != '\0' ? object->l_name : heddle::os::program_path();
    const heddle::os::MappedFile mapping(path);
    if (find_embedded_runtime(ElfFile(mapping.bytes()), false).kind != EmbeddedRuntime::Kind::none)
      return path;
  }
  return nullptr;
}

// The next library that is loaded sets it all off.
void heddle_attach() {
  std::uintptr_t cookie = 0;
  la_activity(&cookie, LA_ACT_CONSISTENT);
  heddle::loader::is_attached = true;
}

// NOLINTNEXTLINE(readability-identifier-naming)
void __gmon_start__() {
  if (heddle::loader::is_attached) heddle::loader::see_new_objects();
}

}  // extern "C"
#pragma GCC visibility pop
