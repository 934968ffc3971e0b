#include "base/os/guard.h"

#include <atomic>
#include <cfenv>
#include <csignal>
#include <ctime>
#include <memory>
#include <utility>

#include "base/os/fiber.h"
#include "base/os/threads.h"
#include "base/result.h"

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

namespace heddle::os {
namespace {

struct Guard {
  void (*body)(void*);
  void* argument;
  std::byte* caller = nullptr;
  Outcome outcome{};
};

// Initial-exec, since any other kind of thread-local may allocate inside the signal handler.
[[gnu::tls_model("initial-exec")]] thread_local Guard* current = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local const siginfo_t* being_forwarded = nullptr;

[[noreturn]] void leave(Outcome outcome) {
  current->outcome = outcome;
  std::byte* unused = nullptr;
  heddle_switch_fiber(&unused, current->caller);
  __builtin_unreachable();
}

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGILL};
// For each signal, the handler that ours replaced last, and the one that it replaced first.
struct sigaction latest_replaced[std::size(kSignals)], first_replaced[std::size(kSignals)];

void forward(int signal, siginfo_t* info, void* context) {
  std::size_t which = 0;
  while (kSignals[which] != signal) ++which;
  // A handler that came after ours may pass the signal back. The mark lives in the signal's own
  // record, so that a handler which never returns leaves no stale state.
  constexpr int kPassedOn = 0x4844;
  const bool again = being_forwarded == info && info->si_errno == kPassedOn;
  const struct sigaction& next = (again ? first_replaced : latest_replaced)[which];
  if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN) {
    sigaction(signal, &next, nullptr);
    if (info->si_code <= 0) raise(signal);  // a real fault repeats by itself on return
    return;
  }
  if ((next.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
  sigset_t blocked = next.sa_mask;
  if ((next.sa_flags & SA_NODEFER) == 0) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  being_forwarded = info;
  info->si_errno = kPassedOn;
  if ((next.sa_flags & SA_SIGINFO) != 0)
    next.sa_sigaction(signal, info, context);
  else
    next.sa_handler(signal);
}

void on_signal(int signal, siginfo_t* info, void* context) {
  if (current == nullptr || info->si_code <= 0) return forward(signal, info, context);
  if (signal == SIGBUS && info->si_code == BUS_ADRALN) leave({Outcome::Kind::misaligned});
  leave({signal == SIGILL ? Outcome::Kind::bad_instruction : Outcome::Kind::bad_address,
         reinterpret_cast<std::uintptr_t>(info->si_addr)});
}

// Programs install handlers of their own at any time. Asking costs system calls, so it is done at
// most once for each tick of the coarse clock.
void keep_handlers_installed() {
  static std::atomic<long> checked_at{-1};
  static std::atomic_flag busy;
  static bool first = true;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const long tick = (now.tv_sec * 1'000'000'000L) + now.tv_nsec;
  // Until the first installation is done, other threads must wait for it.
  while (checked_at.load(std::memory_order_acquire) != tick) {
    if (busy.test_and_set(std::memory_order_acquire)) {
      if (checked_at.load(std::memory_order_acquire) >= 0) return;
      continue;
    }
    struct sigaction ours{};
    ours.sa_sigaction = on_signal;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // the handler does not return
    for (std::size_t which = 0; which < std::size(kSignals); ++which) {
      struct sigaction found{};
      sigaction(kSignals[which], nullptr, &found);
      if (found.sa_sigaction == on_signal && found.sa_flags == (found.sa_flags | ours.sa_flags))
        continue;
      if (found.sa_sigaction != on_signal) latest_replaced[which] = found;
      if (first) first_replaced[which] = found;
      sigaction(kSignals[which], &ours, nullptr);
    }
    first = false;
    checked_at.store(tick, std::memory_order_release);
    busy.clear(std::memory_order_release);
  }
}

// Where the handler runs when the fault is a stack overflow.
class SignalStack {
 public:
  SignalStack() {
    sigset_t faults;
    sigemptyset(&faults);
    for (const int signal : kSignals) sigaddset(&faults, signal);
    pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) == 0) return;
    constexpr std::size_t kBytes = std::size_t{256} << 10;
    memory_ = std::make_unique_for_overwrite<std::byte[]>(kBytes);
    stack = {.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = kBytes};
    sigaltstack(&stack, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() {
    stack_t stack{};
    if (!memory_ || sigaltstack(nullptr, &stack) != 0 || stack.ss_sp != memory_.get()) return;
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
  }

 private:
  std::unique_ptr<std::byte[]> memory_;
};

void provide_signal_stack() {
  static const ThreadExitHook kHook([](void* stack) { delete static_cast<SignalStack*>(stack); });
  thread_local bool provided = false;
  if (!std::exchange(provided, true)) kHook.arm(new SignalStack);
}

// Programs built with fast math flush subnormals in every thread.
class DefaultArithmetic {
 public:
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
#if defined(__x86_64__)
  DefaultArithmetic() { _mm_setcsr(0x1f80); }
  ~DefaultArithmetic() {
    if (std::fegetround() != rounding_) std::fesetround(rounding_);
    _mm_setcsr(saved_);
  }

 private:
  unsigned saved_ = _mm_getcsr();
  int rounding_ = std::fegetround();
#else
  // The C library's default environment would leave Arm's other modes, for NaNs and halves, alone.
  DefaultArithmetic() { set_control(0); }
  ~DefaultArithmetic() { set_control(saved_); }

 private:
  static std::uint64_t control() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_control(std::uint64_t bits) {
    if (control() != bits) asm volatile("msr fpcr, %0" ::"r"(bits) : "memory");
  }

  std::uint64_t saved_ = control();
#endif
};

}  // namespace

Outcome run_guarded(std::byte* stack_top, void (*body)(void*), void* argument) {
  provide_signal_stack();
  keep_handlers_installed();
  const DefaultArithmetic arithmetic;
  Guard guard{body, argument};
  const auto start = [](void*) {
    current->body(current->argument);
    leave({Outcome::Kind::returned});
  };
  Guard* const outer = std::exchange(current, &guard);
  heddle_switch_fiber(&guard.caller, make_fiber(stack_top, start, nullptr));
  current = outer;
  return guard.outcome;
}

void read_subnormals_as_zeros() {
#if defined(__x86_64__)
  _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#else
  HEDDLE_ASSERT(false);
#endif
}

void abandon_guarded() { leave({Outcome::Kind::abandoned}); }

}  // namespace heddle::os
