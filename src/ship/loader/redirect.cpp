// Each entry point is overwritten with a jump through a slot. Nothing can be loaded while the
// loader is at work, so the slots start out at a stub that loads our library on the first call.
#include "ship/loader/redirect.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <span>

#include "base/architecture.h"
#include "base/os/loader.h"
#include "ship/loader/audit_support.h"
#include "ship/loader/embedded_libraries.h"
#include "ship/loader/embedded_runtime.h"

namespace heddle::loader {
namespace {

struct Replacement;

struct Slot {
  std::uintptr_t target;  // first, because the patch jumps through the slot's address
  std::uintptr_t offset;  // of the function in our library
  const Replacement* replacement;
  char name[72];
};

// One of our libraries.
struct Replacement {
  const char* library = nullptr;
  std::string_view prefix;  // of its functions
  std::span<Slot> slots;    // one for each that it exports, sorted by name
};

Replacement for_runtimes[std::size(kRuntimeAbis)], for_libraries[std::size(kLibraryFiles)];

#if defined(__x86_64__)

extern "C" void heddle_first_call();

// Entered with the slot in rax. Keeps the registers that may hold arguments.
asm(R"(
  .pushsection .text
  .hidden heddle_first_call
  .globl heddle_first_call
  .type heddle_first_call, @function
heddle_first_call:
  .cfi_startproc
  .irp reg, rax, rdi, rsi, rdx, rcx, r8, r9
    push %\reg
    .cfi_adjust_cfa_offset 8
  .endr
  sub $128, %rsp
  .cfi_adjust_cfa_offset 128
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, 16 * \n(%rsp)
  .endr
  mov %rax, %rdi
  call heddle_bind_slots
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups 16 * \n(%rsp), %xmm\n
  .endr
  add $128, %rsp
  .cfi_adjust_cfa_offset -128
  .irp reg, r9, r8, rcx, rdx, rsi, rdi, rax
    pop %\reg
    .cfi_adjust_cfa_offset -8
  .endr
  jmp *(%rax)
  .cfi_endproc
  .size heddle_first_call, . - heddle_first_call
  .popsection
)");

constexpr std::size_t kPatchBytes = 12;

// movabs $slot, %rax; jmp *(%rax)
void write_jump(char* code, const Slot* slot) {
  std::memcpy(code, "\x48\xb8", 2);
  std::memcpy(code + 2, static_cast<const void*>(&slot), 8);
  std::memcpy(code + 10, "\xff\x20", 2);
}

#else

extern "C" void heddle_first_call();

// Entered with the slot in x16. Also keeps x8, which has the address of a large result.
asm(R"(
  .pushsection .text
  .balign 4
  .hidden heddle_first_call
  .globl heddle_first_call
  .type heddle_first_call, %function
heddle_first_call:
  .cfi_startproc
  hint #34  // a landing pad, where branch targets are checked
  stp x29, x30, [sp, #-224]!
  .cfi_def_cfa_offset 224
  .cfi_offset x29, -224
  .cfi_offset x30, -216
  stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]
  stp x8, x16, [sp, #80]
  stp q0, q1, [sp, #96]; stp q2, q3, [sp, #128]; stp q4, q5, [sp, #160]; stp q6, q7, [sp, #192]
  mov x0, x16
  bl heddle_bind_slots
  ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]; ldp x6, x7, [sp, #64]
  ldp x8, x16, [sp, #80]
  ldp q0, q1, [sp, #96]; ldp q2, q3, [sp, #128]; ldp q4, q5, [sp, #160]; ldp q6, q7, [sp, #192]
  ldp x29, x30, [sp], #224
  .cfi_def_cfa_offset 0
  .cfi_restore x29
  .cfi_restore x30
  ldar x17, [x16]
  br x17
  .cfi_endproc
  .size heddle_first_call, . - heddle_first_call
  .popsection
)");

constexpr std::size_t kPatchBytes = 20;

// ldr x16, slot; ldar x17, [x16]; br x17
void write_jump(char* code, const Slot* slot) {
  constexpr std::uint32_t kInstructions[] = {0x58000070, 0xc8dffe11, 0xd61f0220};
  std::memcpy(code, kInstructions, sizeof kInstructions);
  std::memcpy(code + sizeof kInstructions, static_cast<const void*>(&slot), 8);
}

#endif

// Fills in `place` when first asked. It has no slots if the library cannot be read.
const Replacement& prepared(Replacement& place, const char* file, std::string_view prefix) {
  if (!place.slots.empty()) return place;
  const os::MappedFile library(our_library(file).text);
  const SymbolTable exports = ElfFile(library.bytes()).symbols(SHT_DYNSYM);
  auto* first = static_cast<Slot*>(std::calloc(exports.symbols.size(), sizeof(Slot)));
  if (first == nullptr) return place;
  Slot* end = first;
  for (const Elf64_Sym& symbol : exports.symbols) {
    const std::string_view name = entry_name(exports, symbol, prefix);
    if (name.empty() || name.size() >= sizeof end->name) continue;
    *end = {reinterpret_cast<std::uintptr_t>(heddle_first_call), symbol.st_value, &place};
    std::memcpy(end++->name, name.data(), name.size());
  }
  std::sort(first, end,
            [](const Slot& a, const Slot& b) { return std::strcmp(a.name, b.name) < 0; });
  return place = {file, prefix, {first, end}};
}

// Some entry points are shorter than the patch, which may then use the padding after them.
bool has_room(const SymbolTable& table, const Elf64_Sym& entry) {
  return entry.st_size >= kPatchBytes ||
         (entry.st_value % 16 == 0 &&
          std::none_of(table.symbols.begin(), table.symbols.end(), [&](const Elf64_Sym& other) {
            return defines_function(other) && other.st_value - entry.st_value - 1 < kPatchBytes - 1;
          }));
}

// Arm's patch is longer than any padding. A short entry point gets one instruction, a branch to a
// patch that lies in the body of the longest, which nothing runs any more.
class Annex {
 public:
  void consider(const Elf64_Sym& entry) {
    if (entry.st_size <= end_ - start_) return;
    start_ = entry.st_value;
    end_ = start_ + entry.st_size;
  }

  // The address for the entry's patch, or 0 if there is none.
  Elf64_Addr take(const Elf64_Sym& entry) {
    constexpr Elf64_Addr kReach = 1 << 27;
    if (entry.st_size < 4 || end_ - start_ < 2 * kPatchBytes) return 0;
    end_ -= kPatchBytes;
    return end_ - entry.st_value + kReach < 2 * kReach ? end_ : 0;
  }

  static void write_branch(std::uintptr_t from, std::uintptr_t to) {
    const auto branch = static_cast<std::uint32_t>(0x14000000 | ((to - from) >> 2 & 0x3ffffff));
    std::memcpy(reinterpret_cast<void*>(from), &branch, sizeof branch);
  }

 private:
  Elf64_Addr start_ = 0, end_ = 0;
};

// Where the entry's patch goes, or 0.
Elf64_Addr place_patch(const SymbolTable& table, const Elf64_Sym& entry, Annex& annex) {
  if (kIsArm) return entry.st_size >= kPatchBytes ? entry.st_value : annex.take(entry);
  return has_room(table, entry) ? entry.st_value : 0;
}

// Calls visit(symbol, slot) for each entry point that our library also has. Names must match
// exactly: a program has functions of its own whose names begin alike.
template <class Visit>
void for_each_entry(const SymbolTable& table, const Replacement& ours, Visit visit) {
  const std::span<Slot> slots = ours.slots;
  for (const Elf64_Sym& symbol : table.symbols) {
    const std::string_view name = entry_name(table, symbol, ours.prefix);
    if (name.empty()) continue;
    const auto slot = std::partition_point(slots.begin(), slots.end(),
                                           [&](const Slot& each) { return each.name < name; });
    if (slot != slots.end() && slot->name == name) visit(symbol, *slot);
  }
}

// Patches every entry point or none. Returns null, or the reason why not.
const char* patch(const ElfFile& file, const SymbolTable& entries, const Replacement& ours,
                  std::uintptr_t base) {
  if (ours.slots.empty()) return "Heddle's library of that version is missing";

  Annex annex;
  if (kIsArm)
    for_each_entry(entries, ours,
                   [&](const Elf64_Sym& symbol, const Slot&) { annex.consider(symbol); });
  Annex trial = annex;
  const char* obstacle = nullptr;
  std::uintptr_t low = UINTPTR_MAX, high = 0;
  for_each_entry(entries, ours, [&](const Elf64_Sym& symbol, const Slot&) {
    const Elf64_Addr place = place_patch(entries, symbol, trial);
    if (place == 0 || file.bytes_at(place).size() < kPatchBytes)
      obstacle = "one of its functions is too short to patch";
    low = std::min(low, base + symbol.st_value);
    high = std::max(high, base + std::max(place, symbol.st_value) + kPatchBytes);
  });
  if (obstacle != nullptr || high == 0) return obstacle;

  if (!os::set_code_writable(low, high - low, true)) return "the system forbids changing code";
  for_each_entry(entries, ours, [&](const Elf64_Sym& symbol, const Slot& slot) {
    const Elf64_Addr place = place_patch(entries, symbol, annex);
    write_jump(reinterpret_cast<char*>(base + place), &slot);
    if (place != symbol.st_value) Annex::write_branch(base + symbol.st_value, base + place);
  });
  return os::set_code_writable(low, high - low, false) ? nullptr
                                                       : "the system forbids running changed code";
}

}  // namespace

// Threads may race here: each stores the same values.
extern "C" [[gnu::used]] void heddle_bind_slots(const void* called) {
  const Replacement& ours = *static_cast<const Slot*>(called)->replacement;
  const char* error = nullptr;
  const std::uintptr_t base = os::load_beside_program(our_library(ours.library).text, error);
  if (base == 0) {
    // The caller's code is gone and there is nowhere to go, as when the loader misses a library.
    report("cannot load %s: %s; install Heddle again", ours.library, error);
    std::_Exit(127);
  }
  for (Slot& slot : ours.slots)
    std::atomic_ref(slot.target).store(base + slot.offset, std::memory_order_release);
}

void redirect_embedded_code(const char* path, std::uintptr_t base, bool may_hold_runtime) {
  const bool is_program = *path == '\0';
  const os::MappedFile mapping(is_program ? os::program_path() : path);
  const ElfFile file(mapping.bytes());
  // The driver speaks up if a stripped runtime is ever used.
  const EmbeddedRuntime runtime = may_hold_runtime
                                      ? find_embedded_runtime(file, /*look_for_stripped=*/false)
                                      : EmbeddedRuntime{};
  const char* object = is_program ? "the program" : path;
  if (runtime.kind == EmbeddedRuntime::Kind::unknown)
    report("%s holds a CUDA runtime of an unknown version; build it with CUDA 11, 12 or 13",
           object);
  if (runtime.kind == EmbeddedRuntime::Kind::known) {
    const Replacement& ours =
        prepared(for_runtimes[runtime.abi - kRuntimeAbis], runtime.abi->library, "cuda");
    if (const char* obstacle = patch(file, runtime.entries, ours, base))
      report("cannot redirect the CUDA %d runtime in %s: %s; link it with -cudart shared",
             runtime.abi->major, object, obstacle);
  }
  const auto is_embedded = find_embedded_libraries(file, runtime);
  for (std::size_t i = 0; i < is_embedded.size(); ++i) {
    if (!is_embedded[i]) continue;
    const LibraryFile& library = kLibraryFiles[i];
    const Replacement& ours = prepared(for_libraries[i], library.path, library.prefix());
    if (const char* obstacle = patch(file, file.symbols(SHT_SYMTAB), ours, base))
      report("cannot redirect the static copy of %s in %s: %s; link that library dynamically",
             library.path, object, obstacle);
  }
}

}  // namespace heddle::loader
