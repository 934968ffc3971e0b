#include "base/os/guard.h"

#include <pmmintrin.h>

#include <cfenv>
#include <tuple>

#include "base/os/fiber.h"
#include "base/os/windows/device/stack.h"
#include "base/os/windows/system.h"

namespace heddle::os {
namespace {

struct Guard {
  void (*body)(void*);
  void* argument;
  std::byte* caller = nullptr;
  Outcome outcome{};
  std::byte* overflowed = nullptr;  // the top of that stack
};

// Not a thread_local, which MinGW may allocate inside the handler.
constinit DWORD guard_slot = TLS_OUT_OF_INDEXES;

Guard* current_guard() { return static_cast<Guard*>(TlsGetValue(guard_slot)); }

[[noreturn]] void leave() {
  std::byte* unused = nullptr;
  heddle_switch_fiber(&unused, current_guard()->caller);
  __builtin_unreachable();
}

// Compiled code has no unwind tables, so only a vectored handler sees its faults.
LONG NTAPI on_exception(EXCEPTION_POINTERS* exception) {
  const DWORD last_error = GetLastError();
  Guard* const guard = current_guard();
  SetLastError(last_error);
  if (guard == nullptr) return EXCEPTION_CONTINUE_SEARCH;

  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  CONTEXT& context = *exception->ContextRecord;
  ULONG_PTR bottom = 0, top = 0;
  GetCurrentThreadStackLimits(&bottom, &top);
  switch (record.ExceptionCode) {
    case EXCEPTION_ACCESS_VIOLATION:
    case EXCEPTION_IN_PAGE_ERROR:
    case EXCEPTION_GUARD_PAGE: {
      const ULONG_PTR address = record.ExceptionInformation[1];
      guard->outcome = {Outcome::Kind::bad_address, address != ~ULONG_PTR{0} ? address : 0};
      break;
    }
    case EXCEPTION_STACK_OVERFLOW:
      // Wine also gives this for an impossible address that is based on RBP.
      guard->outcome = {Outcome::Kind::bad_address,
                        context.Rsp < bottom + (4 * kSpareStackBytes) ? bottom - 1 : 0};
      guard->overflowed = reinterpret_cast<std::byte*>(top);
      break;
    case EXCEPTION_ILLEGAL_INSTRUCTION: guard->outcome = {Outcome::Kind::bad_instruction}; break;
    default: return EXCEPTION_CONTINUE_SEARCH;
  }
  // The system's dispatcher must be returned to. Nothing on this stack is needed after that.
  constexpr std::size_t kAsAfterACall = 40;
  context.Rsp = top - kAsAfterACall;
  context.Rip = reinterpret_cast<std::uintptr_t>(&leave);
  return EXCEPTION_CONTINUE_EXECUTION;
}

bool install_handler() {
  guard_slot = TlsAlloc();
  return guard_slot != TLS_OUT_OF_INDEXES &&
         AddVectoredExceptionHandler(1, on_exception) != nullptr;
}

void start_guarded(void* opaque) {
  const Guard& guard = *static_cast<Guard*>(opaque);
  guard.body(guard.argument);
  leave();
}

}  // namespace

Outcome run_guarded(std::byte* stack_top, void (*body)(void*), void* argument) {
  static const bool kIsInstalled = install_handler();
  HEDDLE_ASSERT(kIsInstalled);
  const unsigned arithmetic = _mm_getcsr();
  const int rounding = std::fegetround();
  _mm_setcsr(0x1f80);

  Guard guard{body, argument};
  Guard* const outer = current_guard();
  TlsSetValue(guard_slot, &guard);
  heddle_switch_fiber(&guard.caller, make_fiber(stack_top, start_guarded, &guard));
  TlsSetValue(guard_slot, outer);

  if (std::fegetround() != rounding) std::fesetround(rounding);
  _mm_setcsr(arithmetic);
  // It frees more than it asks for. Failing even so, the stack merely cannot grow.
  if (guard.overflowed != nullptr) std::ignore = reset_stack(guard.overflowed);
  return guard.outcome;
}

void read_subnormals_as_zeros() { _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON); }

void abandon_guarded() {
  current_guard()->outcome = {Outcome::Kind::abandoned};
  leave();
}

}  // namespace heddle::os
