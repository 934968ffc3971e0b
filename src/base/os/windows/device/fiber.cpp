#include "base/os/fiber.h"

#include <cstdint>
#include <new>

#include "base/os/pages.h"
#include "base/os/windows/device/stack.h"
#include "base/os/windows/system.h"

namespace heddle::os {
namespace {

// What heddle_switch_fiber leaves on a stack, from its pointer up.
struct Suspended {
  std::uint64_t xmm6_to_15[20];
  // These five are the thread's block's, at the offsets in the code below.
  std::uint64_t spare_bytes;
  std::byte *bottom, *committed, *top;
  std::uint64_t handlers;  // only Wine's own
  FiberEntry* r12;
  void* r13;
  std::uint64_t other_registers[6];
  void (*resume)();
};

}  // namespace

extern "C" void heddle_start_fiber();

// The 0 below the first frame is where unwinding ends.
asm(R"(
  .text
  .balign 16
  .globl heddle_switch_fiber
heddle_switch_fiber:
  push %rbp; push %rbx; push %rdi; push %rsi; push %r15; push %r14; push %r13; push %r12
  pushq %gs:0; pushq %gs:0x8; pushq %gs:0x10; pushq %gs:0x1478; pushq %gs:0x1748
  sub $160, %rsp
  .irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movups %xmm\n, 16 * \n - 96(%rsp)
  .endr
  mov %rsp, (%rcx)
  mov %rdx, %rsp
  .irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movups 16 * \n - 96(%rsp), %xmm\n
  .endr
  add $160, %rsp
  popq %gs:0x1748; popq %gs:0x1478; popq %gs:0x10; popq %gs:0x8; popq %gs:0
  pop %r12; pop %r13; pop %r14; pop %r15; pop %rsi; pop %rdi; pop %rbx; pop %rbp
  ret

  .balign 16
  .globl heddle_start_fiber
  .seh_proc heddle_start_fiber
heddle_start_fiber:
  push $0
  sub $40, %rsp
  .seh_stackalloc 40
  .seh_endprologue
  mov %r13, %rcx
  call *%r12
  ud2
  .seh_endproc
)");

std::byte* make_fiber(std::byte* stack_top, FiberEntry* entry, void* argument) {
  const auto& bounds = *reinterpret_cast<const StackBounds*>(stack_top);
  std::byte* const fiber = stack_top - sizeof(Suspended);
  new (fiber) Suspended{.spare_bytes = kSpareStackBytes,
                        .bottom = bounds.bottom,
                        .committed = bounds.first_committed,
                        .top = stack_top,
                        .handlers = ~std::uint64_t{0},
                        .r12 = entry,
                        .r13 = argument,
                        .resume = heddle_start_fiber};
  return fiber;
}

Status reset_stack(std::byte* top) {
  const auto& bounds = *reinterpret_cast<const StackBounds*>(top);
  HEDDLE_CHECK(unmap(bounds.bottom, bounds.first_committed - bounds.bottom));
  if (VirtualAlloc(bounds.first_committed - kSpareStackBytes, kSpareStackBytes, MEM_COMMIT,
                   PAGE_READWRITE | PAGE_GUARD) == nullptr)
    return Error{Errc::out_of_memory, failed("VirtualAlloc").message};
  return {};
}

Result<std::byte*> commit_stack(const Reservation& memory, std::size_t guard_bytes,
                                std::size_t gap) {
  const std::size_t end = memory.size() - gap - sizeof(StackBounds);
  const std::size_t first = (end - kFirstStackBytes) / page_size() * page_size();
  HEDDLE_CHECK(memory.commit(first, memory.size() - first));
  std::byte* const top = memory.data() + end;
  new (top) StackBounds{memory.data() + guard_bytes, memory.data() + first};
  HEDDLE_CHECK(reset_stack(top));
  return top;
}

}  // namespace heddle::os
