#include "profile/code_image.h"

#include <elf.h>

#include <cstddef>

#include "agent/channel.h"
#include "base/architecture.h"

namespace heddle::profile {

std::string unwind_image(const abi::CodeMap& map) {
  struct Headers {
    Elf64_Ehdr file;
    Elf64_Phdr code;
    Elf64_Shdr sections[3];
    char names[24] = "\0.eh_frame\0.shstrtab";
  } headers{};
  headers.file = {
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_DYN,
      .e_machine = kElfMachine,
      .e_version = EV_CURRENT,
      .e_phoff = offsetof(Headers, code),
      .e_shoff = offsetof(Headers, sections),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_phentsize = sizeof(Elf64_Phdr),
      .e_phnum = 1,
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = 3,
      .e_shstrndx = 2};
  // No unwinder reads the instructions, so they are left out.
  headers.code = {.p_type = PT_LOAD,
                  .p_flags = PF_R | PF_X,
                  .p_filesz = map.bytes,
                  .p_memsz = map.bytes,
                  .p_align = 1};
  headers.sections[1] = {.sh_name = 1,
                         .sh_type = SHT_PROGBITS,
                         .sh_flags = SHF_ALLOC,
                         .sh_addr = map.unwind_offset,
                         .sh_offset = sizeof headers,
                         .sh_size = map.unwind.size(),
                         .sh_addralign = 8};
  headers.sections[2] = {.sh_name = 11,
                         .sh_type = SHT_STRTAB,
                         .sh_offset = offsetof(Headers, names),
                         .sh_size = sizeof headers.names};
  return std::string(agent::bytes_of(headers)) + map.unwind;
}

}  // namespace heddle::profile
