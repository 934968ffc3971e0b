// Samples each thread from a timer signal, for systems that forbid perf events.
//
// A timer of CPU time never wakes a sleeping thread, but fires only on the system's tick, at 250 Hz
// on most. A monotonic timer has any rate, but would cut the program's sleeps short. So the first
// samples host code, and the second runs only inside device work.
//
// There are two of the second kind, which take turns. A timer that starts again then never becomes
// the next to fire, which would mean setting the hardware twice: that is slow in a virtual machine.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <threads.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <utility>

#include "agent/channel.h"
#include "agent/messages.h"

namespace heddle::agent {
namespace {

// Unlike SIGPROF, it harms no program that resets its handlers.
constexpr int kSignal = SIGURG;
constexpr std::uint64_t kSecond = 1'000'000'000, kPage = 4096;

Channel* channel = nullptr;
std::atomic<std::uint64_t> unloaded_at = 0;  // when a library last was, or the process started
pthread_key_t exit_key;

struct Thread {
  char* stack_copy;  // null unless the thread is being sampled
  timer_t host_timer, device_timer, second_timer;
  bool second_runs;  // not until the first has fired, which spares short work the cost
  // In the thread's CPU time. The device's is moved on by what is spent outside device work.
  std::uint64_t host_sampled_at, device_sampled_at, left_device_at;
  volatile int depth;  // of device work
};
thread_local Thread self;

std::uint64_t now(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (time.tv_sec * kSecond) + time.tv_nsec;
}

// It fires after `first` nanoseconds, and then once in so many periods; never if `first` is 0.
void set_timer(timer_t timer, std::uint64_t first, unsigned periods) {
  const auto span = [](std::uint64_t time) {
    return timespec{static_cast<time_t>(time / kSecond), static_cast<long>(time % kSecond)};
  };
  const itimerspec setting{span(periods * channel->period), span(first)};
  timer_settime(timer, 0, &setting, nullptr);
}

void set_device_timers(std::uint64_t first) {
  if (std::exchange(self.second_runs, false)) set_timer(self.second_timer, 0, 2);
  set_timer(self.device_timer, first, 2);
}

void send(Topic topic, std::uint64_t time, std::string_view first, std::string_view second = {}) {
  const Envelope envelope{time, static_cast<std::uint32_t>(getpid()),
                          static_cast<std::uint32_t>(gettid()), topic};
  if (!channel->write(envelope, first, second)) ++channel->lost_samples;
}

void send_mappings(Topic topic, std::uint64_t time) {
  auto* text = static_cast<char*>(std::malloc(Channel::kMaxContent));
  const int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  std::size_t size = 0;
  for (ssize_t count = 0;
       text != nullptr && (count = read(file, text + size, Channel::kMaxContent - size)) > 0;)
    size += count;
  if (size != 0) send(topic, time, {text, size});
  if (file >= 0) close(file);
  std::free(text);
}

// Stamped as early as they can hold, so that they serve the samples that are not yet unwound.
void send_mappings() { send_mappings(Topic::mappings, unloaded_at + 1); }

// Copies from within one page, unless that cannot be read.
bool copy_if_readable(char* to, std::uintptr_t from, std::size_t bytes) {
  const iovec target{to, bytes};
  const iovec source{reinterpret_cast<void*>(from), bytes};
  if (process_vm_readv(gettid(), &target, 1, &source, 1, 0) > 0) return true;
  if (errno == EFAULT) return false;
  // Where that call is forbidden: this one reads the address before it refuses the operation.
  if (syscall(SYS_rt_sigprocmask, -1, from / kPage * kPage, nullptr, 8) == 0 || errno != EINVAL)
    return false;
  std::memcpy(to, source.iov_base, bytes);
  return true;
}

// Kernels run on stacks of their own, so where a stack ends is found by trying.
std::size_t copy_stack(std::uintptr_t from) {
  for (std::size_t done = 0;;) {
    const std::size_t bytes =
        std::min<std::size_t>(channel->stack_bytes - done, kPage - ((from + done) % kPage));
    if (bytes == 0 || !copy_if_readable(self.stack_copy + done, from + done, bytes)) return done;
    done += bytes;
    if (const std::size_t marked = through_mark({self.stack_copy, done})) return marked;
  }
}

// Gives the stack pointer.
std::uintptr_t copy_registers(const mcontext_t& context, SignalSample& sample) {
#if defined(__aarch64__)
  // Perf's indices are those of x0 to x30, then SP and PC.
  sample.mask = (std::uint64_t{1} << 33) - 1;
  std::memcpy(sample.registers, context.regs, sizeof context.regs);
  sample.registers[32] = context.pc;
  return sample.registers[31] = context.sp;
#else
  // In the order of perf's indices. CS and SS share a word; DS to GS are not kept.
  static constexpr int kLow[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI,
                                 REG_RDI, REG_RBP, REG_RSP, REG_RIP, REG_EFL};
  sample.mask = 0x00ff0fff;
  for (std::size_t i = 0; i < std::size(kLow); ++i) sample.registers[i] = context.gregs[kLow[i]];
  const auto segments = static_cast<std::uint64_t>(context.gregs[REG_CSGSFS]);
  sample.registers[10] = segments & 0xffff;
  sample.registers[11] = segments >> 48;
  std::memcpy(&sample.registers[16], &context.gregs[REG_R8], 8 * sizeof(greg_t));
  if (context.fpregs != nullptr) {
    sample.mask |= ~std::uint64_t{0} << 32;
    std::memcpy(&sample.registers[32], context.fpregs->_xmm, sizeof context.fpregs->_xmm);
  }
  return context.gregs[REG_RSP];
#endif
}

void take_sample(const mcontext_t& context, std::uint64_t nanoseconds) {
  SignalSample sample{nanoseconds};
  const std::string_view stack(self.stack_copy, copy_stack(copy_registers(context, sample)));
  send(Topic::sample, now(CLOCK_MONOTONIC), bytes_of(sample), stack);
}

// Sets the device's timer for when the thread will have run a whole period since its last sample.
void aim_device_timer(std::uint64_t cpu_time) {
  const std::uint64_t spent = std::min(cpu_time - self.device_sampled_at, channel->period - 1);
  set_device_timers(channel->period - spent);
}

void on_timer(int /*signal*/, siginfo_t* info, void* context) {
  if (info->si_code != SI_TIMER || self.stack_copy == nullptr || channel->is_closed) return;
  const int saved = errno;
  const mcontext_t& state = static_cast<ucontext_t*>(context)->uc_mcontext;
  const std::uint64_t time = now(CLOCK_THREAD_CPUTIME_ID);
  if (info->si_value.sival_int == 0) {
    const std::uint64_t since = time - std::exchange(self.host_sampled_at, time);
    if (self.depth == 0) take_sample(state, since);
  } else if (self.depth != 0) {
    // The timer also runs while the thread waits, and would favour the places where it wakes.
    if (time - self.device_sampled_at < channel->period / 8 * 7) {
      aim_device_timer(time);
    } else {
      if (!std::exchange(self.second_runs, true)) set_timer(self.second_timer, channel->period, 2);
      take_sample(state, time - std::exchange(self.device_sampled_at, time));
    }
  }
  errno = saved;
}

bool make_timer(clockid_t clock, timer_t& timer) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kSignal;
  event.sigev_value.sival_int = clock == CLOCK_MONOTONIC ? 1 : 0;
  event._sigev_un._tid = gettid();
  return timer_create(clock, &event, &timer) == 0;
}

void stop_thread(void* /*value*/) {
  if (self.stack_copy == nullptr) return;
  for (const timer_t timer : {self.host_timer, self.device_timer, self.second_timer})
    timer_delete(timer);
  std::free(std::exchange(self.stack_copy, nullptr));
}

void start_thread() {
  std::free(self.stack_copy);  // after a fork, which no timer survives
  self = {.host_sampled_at = now(CLOCK_THREAD_CPUTIME_ID)};
  if (!make_timer(CLOCK_THREAD_CPUTIME_ID, self.host_timer) ||
      !make_timer(CLOCK_MONOTONIC, self.device_timer) ||
      !make_timer(CLOCK_MONOTONIC, self.second_timer)) {
    ++channel->lost_threads;
    return;
  }
  self.stack_copy = static_cast<char*>(std::malloc(channel->stack_bytes + 1));
  pthread_setspecific(exit_key, &self);
  sigset_t ours;
  sigemptyset(&ours);
  sigaddset(&ours, kSignal);
  pthread_sigmask(SIG_UNBLOCK, &ours, nullptr);
  set_timer(self.host_timer, channel->period, 1);
}

void start_process() {
  char name[17] = {};
  prctl(PR_GET_NAME, name);
  unloaded_at = now(CLOCK_MONOTONIC);
  send(Topic::started, unloaded_at, name);
  send_mappings();
  start_thread();
}

// Another library's constructor may start a thread before ours has run.
[[gnu::constructor]] void start() {
  static bool has_run = false;
  const char* path = std::exchange(has_run, true) ? nullptr : std::getenv(kChannelVariable);
  const int file = path != nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1;
  if (file < 0) return;
  const bool fits = lseek(file, 0, SEEK_END) == sizeof(Channel);
  void* memory = mmap(nullptr, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (!fits || memory == MAP_FAILED || static_cast<Channel*>(memory)->magic != Channel::kMagic ||
      pthread_key_create(&exit_key, stop_thread) != 0)
    return;
  channel = static_cast<Channel*>(memory);
  struct sigaction action{};
  action.sa_sigaction = on_timer;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigaction(kSignal, &action, nullptr);
  pthread_atfork(nullptr, nullptr, start_process);
  start_process();
}

[[gnu::destructor]] void finish() {
  if (channel != nullptr) send_mappings();
}

// Calls the C library's function of that name, which starts a thread, with a body that is sampled.
template <class Value, class... Leading>
int create_sampled(const char* name, Value (*body)(void*), void* argument, Leading... leading) {
  struct Job {
    Value (*body)(void*);
    void* argument;

    static Value run(void* opaque) {
      const Job job = *static_cast<Job*>(opaque);
      std::free(opaque);
      start_thread();
      return job.body(job.argument);
    }
  };
  start();
  using Create = int(Leading..., Value(*)(void*), void*);
  auto* const create = reinterpret_cast<Create*>(dlsym(RTLD_NEXT, name));
  auto* const job = static_cast<Job*>(channel != nullptr ? std::malloc(sizeof(Job)) : nullptr);
  if (job == nullptr) return create(leading..., body, argument);
  *job = {body, argument};
  const int error = create(leading..., Job::run, job);
  if (error != 0) std::free(job);
  return error;
}

}  // namespace

#pragma GCC visibility push(default)

// Device time adds up from one piece of work to the next, so that short ones get their share.
extern "C" void heddle_sampler_focus(bool is_inside) {
  self.depth = self.depth + (is_inside ? 1 : -1);
  if (self.stack_copy == nullptr || self.depth != (is_inside ? 1 : 0)) return;
  const std::uint64_t time = now(CLOCK_THREAD_CPUTIME_ID);
  const std::uint64_t left_at = std::exchange(self.left_device_at, time);
  if (!is_inside) return set_device_timers(0);
  self.device_sampled_at += time - left_at;
  aim_device_timer(time);
}

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*body)(void*), void* argument) noexcept {
  return create_sampled(__func__, body, argument, thread, attributes);
}

extern "C" int thrd_create(thrd_t* thread, thrd_start_t body, void* argument) {
  return create_sampled(__func__, body, argument, thread);
}

// The next library may well be given the same addresses.
extern "C" int dlclose(void* library) noexcept {
  if (channel != nullptr) send_mappings();
  const int error = reinterpret_cast<decltype(&dlclose)>(dlsym(RTLD_NEXT, __func__))(library);
  if (channel != nullptr) send_mappings(Topic::unloaded, unloaded_at = now(CLOCK_MONOTONIC));
  return error;
}

#pragma GCC visibility pop

}  // namespace heddle::agent
