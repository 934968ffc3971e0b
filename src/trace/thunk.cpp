#include "trace/thunk.h"

#if defined(__x86_64__) || defined(__i386__)

// Not 0 if XSAVE is there: the parts of the state to save, which are those of x87, SSE, AVX and
// AVX-512. Otherwise FXSAVE has all that there is.
extern "C" unsigned heddle_thunk_state;
unsigned heddle_thunk_state = 0;

extern "C" void heddle_thunk_body() asm("heddle_thunk_body");

// The state goes in an aligned area of 2752 bytes, whose header XSAVE wants zeroed.
asm(R"(
  .macro heddle_move_state stack, parts, with_xsave, without
    mov \parts, %eax
    xor %edx, %edx
    test %eax, %eax
    jz 1f
    \with_xsave 64(\stack)
    jmp 2f
1:  \without 64(\stack)
2:
  .endm
  .macro heddle_save_state stack, parts
    sub $2816, \stack
    and $-64, \stack
    .irp at, 0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60
      movl $0, 576+\at(\stack)
    .endr
    heddle_move_state \stack, \parts, xsave, fxsave
  .endm
  .text
heddle_thunk_body:
)"
#if defined(__x86_64__)
    // The thunk is in r11, which no convention passes anything in. `report` gets it in the first
    // register of each, and the 64 bytes below the state hold the room that Windows wants for them.
    R"(
  push %rbp
  mov %rsp, %rbp
  .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push %\register
  .endr
  heddle_save_state %rsp, heddle_thunk_state(%rip)
  mov %r11, %rdi
  mov %r11, %rcx
  call *(%r11)
  heddle_move_state %rsp, heddle_thunk_state(%rip), xrstor, fxrstor
  lea -72(%rbp), %rsp
  .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp
    pop %\register
  .endr
  jmp *8(%r11)
)"
#else
    // Any register may hold an argument, so the thunk and the parts to save are on the stack. The
    // target takes the thunk's place there, and `ret` goes to it. `report` gets an empty x87 stack.
    R"(
  pusha
  mov %esp, %ebp
  heddle_save_state %esp, 32(%ebp)
  emms
  mov 36(%ebp), %ebx
  mov %ebx, (%esp)
  call *(%ebx)
  mov 4(%ebx), %eax
  mov %eax, 36(%ebp)
  heddle_move_state %esp, 32(%ebp), xrstor, fxrstor
  mov %ebp, %esp
  popa
  lea 4(%esp), %esp
  ret
)"
#endif
);

namespace heddle::trace {
namespace {

template <class Value>
void put(unsigned char*& code, Value value) {
  __builtin_memcpy(code, &value, sizeof value);
  code += sizeof value;
}

unsigned parts_to_save() {
  constexpr unsigned kSystemUsesXsave = 1U << 27, kVectorsAndX87 = 0xE7;
  unsigned a = 1, b = 0, c = 0, d = 0;
  asm("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
  return (c & kSystemUsesXsave) != 0 ? kVectorsAndX87 : 0;
}

}  // namespace

bool write_thunk(unsigned char* code, const Thunk* thunk) {
  using Byte = unsigned char;
  if (heddle_thunk_state == 0) heddle_thunk_state = parts_to_save();
#if defined(__x86_64__)
  put(code, 0xFA1E0FF3U);             // endbr64
  put<unsigned short>(code, 0xBB49);  // movabs $thunk, %r11
  put<const void*>(code, thunk);
  put<Byte>(code, 0xFF);  // jmp *0(%rip)
  put<Byte>(code, 0x25);
  put(code, 0U);
  put(code, &heddle_thunk_body);
#else
  put<Byte>(code, 0x68);  // push $thunk
  put<const void*>(code, thunk);
  put<Byte>(code, 0x68);  // push $parts
  put(code, heddle_thunk_state);
  put<Byte>(code, 0x68);  // push $body
  put(code, &heddle_thunk_body);
  put<Byte>(code, 0xC3);  // ret
#endif
  return true;
}

}  // namespace heddle::trace

#elif defined(__aarch64__)

extern "C" void heddle_thunk_body();

// The thunk is in x16, which carries no argument. x8 has the address of a large result.
asm(R"(
  .pushsection .text
  .balign 4
  .hidden heddle_thunk_body
  .globl heddle_thunk_body
heddle_thunk_body:
  hint #34  // a landing pad, where branch targets are checked
  stp x29, x30, [sp, #-224]!
  mov x29, sp
  stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]
  stp x8, x16, [sp, #80]
  stp q0, q1, [sp, #96]; stp q2, q3, [sp, #128]; stp q4, q5, [sp, #160]; stp q6, q7, [sp, #192]
  mov x0, x16
  ldr x17, [x16]
  blr x17
  ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]; ldp x6, x7, [sp, #64]
  ldp x8, x16, [sp, #80]
  ldp q0, q1, [sp, #96]; ldp q2, q3, [sp, #128]; ldp q4, q5, [sp, #160]; ldp q6, q7, [sp, #192]
  ldp x29, x30, [sp], #224
  ldr x17, [x16, #8]
  br x17
  .popsection
)");

bool heddle::trace::write_thunk(unsigned char* code, const Thunk* thunk) {
  const struct {
    unsigned instructions[4];  // ldr x16, thunk; ldr x17, body; br x17; padding
    const Thunk* thunk;
    void (*body)();
  } whole{{0x58000090, 0x580000b1, 0xd61f0220}, thunk, heddle_thunk_body};
  static_assert(sizeof whole == kThunkBytes);
  __builtin_memcpy(code, &whole, sizeof whole);
  return true;
}

#else

bool heddle::trace::write_thunk(unsigned char* /*code*/, const Thunk* /*thunk*/) { return false; }

#endif
