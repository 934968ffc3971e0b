// The dynamic loader calls these functions in every process under `heddle run`: see rtld-audit(7).
#include <link.h>

#include <cstdlib>
#include <cstring>

#include "api/settings.h"
#include "ship/loader/audit_support.h"
#include "ship/loader/embedded_runtime.h"
#include "ship/loader/keep_ptx.h"
#include "ship/loader/redirect.h"
#include "ship/loader/static_tls.h"

namespace heddle::loader {
namespace {

char** program_arguments = nullptr;
bool program_has_started = false;

[[gnu::constructor]] void note_arguments(int, char** arguments) { program_arguments = arguments; }

// 0 if the object has no such entry.
Elf64_Xword dynamic_entry(const link_map& object, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = object.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry)
    if (entry->d_tag == tag) return entry->d_un.d_val;
  return 0;
}

// Whether the object imports or exports this name. Looking in memory spares opening most files.
bool has_name(const link_map& object, const char* name) {
  Elf64_Addr strings = dynamic_entry(object, DT_STRTAB);
  const std::size_t size = dynamic_entry(object, DT_STRSZ);
  // The loader relocates this entry only where the dynamic section is writable.
  if (strings < object.l_addr) strings += object.l_addr;
  return size != 0 && memmem(reinterpret_cast<const void*>(strings), size, name,
                             std::strlen(name) + 1) != nullptr;
}

// NVIDIA's runtime imports these, and ours, which must never be patched, does not.
bool may_hold_runtime(const link_map& object) {
  return has_name(object, "dlopen") && has_name(object, "dlsym") && has_name(object, "mkfifo");
}

// The program's own is left out: glibc has seen it.
std::size_t static_tls_bytes(const link_map& object) {
  if (*object.l_name == '\0' || object.l_addr == 0) return 0;
  if ((dynamic_entry(object, DT_FLAGS) & DF_STATIC_TLS) == 0) return 0;
  // Linkers put a library's headers at its address 0.
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(object.l_addr);
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(object.l_addr + header->e_phoff);
  for (const Elf64_Phdr& segment : std::span(segments, header->e_phnum))
    if (segment.p_type == PT_TLS) return segment.p_memsz + segment.p_align;
  return 0;
}

}  // namespace
}  // namespace heddle::loader

using namespace heddle::loader;

#pragma GCC visibility push(default)
extern "C" {

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

// Overrides RPATH, LD_LIBRARY_PATH and absolute paths alike.
char* la_objsearch(const char* name, uintptr_t*, unsigned stage) {
  static Path path;  // guarded by the loader's lock, and copied before the next search
  const char* library = stage == LA_SER_ORIG ? replacement_library(name) : nullptr;
  const char* other_driver = std::getenv(heddle::api::kDriver.variable);
  if (library == nullptr || (other_driver != nullptr && std::strcmp(name, other_driver) == 0))
    return const_cast<char*>(name);
  path = our_library(library);
  return path.text;
}

unsigned la_objopen(link_map* object, Lmid_t, uintptr_t*) {
  if (!program_has_started) make_room_for_static_tls(static_tls_bytes(*object), program_arguments);
  // NVIDIA's static libraries need a runtime, be it a shared one.
  if (const bool with_runtime = may_hold_runtime(*object);
      with_runtime || has_name(*object, "__cudaRegisterFatBinary"))
    redirect_embedded_code(object->l_name, object->l_addr, with_runtime);
  return LA_FLG_BINDFROM | (is_run_time_compiler(file_name(object->l_name)) ? LA_FLG_BINDTO : 0);
}

void la_activity(uintptr_t*, unsigned activity) {
  if (activity == LA_ACT_CONSISTENT) program_has_started = true;
}

uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned, uintptr_t*, uintptr_t*, unsigned*,
                       const char* name) {
  return wrap_compiler_call(name, symbol->st_value);
}

}  // extern "C"
#pragma GCC visibility pop
