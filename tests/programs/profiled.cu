// What test_profile.py and test_gdb.py look at. A comment "@name" names a line for them.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>

#define APART extern "C" __attribute__((noinline))

// One long chain of dependent steps, so that its time follows its length.
#define CHURN(x, rounds) \
  _Pragma("unroll 1") for (int i = 0; i < (rounds); ++i) x = (x * x + 1) * x + 3

__global__ void split(unsigned* data, int unit) {
  unsigned x = data[threadIdx.x];
  CHURN(x, 7 * unit);  // @seventy
  CHURN(x, 3 * unit);  // @thirty
  data[threadIdx.x] = x;
}

__device__ __forceinline__ unsigned inner(unsigned x, int rounds) {
  CHURN(x, rounds);  // @inner
  return x;
}

__device__ __forceinline__ unsigned outer(unsigned x, int rounds) {
  return inner(x + 1, rounds);  // @outer
}

template <class T>
struct script {};

// Its name holds markup, and so does its source: </script><img src=x onerror="alert(1)"> &lt;
template <class T>
__global__ void nested(unsigned* data, int rounds) {
  if (blockIdx.x != 2 || blockIdx.y != 1) return;
  data[threadIdx.x] = outer(data[threadIdx.x], rounds);  // @nested
}

__device__ __noinline__ unsigned recurse(unsigned x, int depth, int rounds) {
  if (depth != 0) return recurse(x, depth - 1, rounds) * x + 1;  // @recurse
  CHURN(x, rounds);                                              // @bottom
  return x;
}

__global__ void calls(unsigned* data, int depth, int rounds) {
  data[threadIdx.x] = recurse(data[threadIdx.x], depth, rounds);  // @calls
}

__global__ void indices(unsigned* data) {
  unsigned x = data[0];
  if (threadIdx.x == 3 && threadIdx.y == 1 && blockIdx.y == 2) {
    x += 5;  // @rare
    data[1] = x;
  }
  data[2] = outer(x, data[3]);  // @indices
}

// Launched as one warp, with `zero` 0.
__global__ void patterns(float* data, int zero) {
  __shared__ float4 room[32 * 33];
  volatile float* words = &room[0].x;
  const int t = threadIdx.x + zero;
  float sum = 0;
  sum += data[t];                                       // @coalesced
  sum += data[t + 65];                                  // @shifted
  sum += data[128 + 2 * t];                             // @every_other
  sum += data[256 + 32 * t];                            // @scattered
  sum += data[2048 + zero];                             // @same_word
  words[t] = sum;                                       // @no_conflict
  words[2 * t] = sum;                                   // @two_way
  words[32 * t] = sum;                                  // @column
  words[33 * t] = sum;                                  // @padded
  sum += words[zero];                                   // @broadcast
  room[t] = reinterpret_cast<float4*>(data)[1024 + t];  // @wide
  __syncwarp();
  reinterpret_cast<volatile double*>(room)[2 * t] = sum;  // @wide_two_way
  float* either = t % 2 != 0 ? &room[0].x : data;
  sum += either[32 * t + zero];  // @generic
  if (t < 8) {                   // @diverges
    __syncwarp(0xff);
    _Pragma("unroll 1") for (int i = 0; i < 5 + zero; ++i) words[t] = i;  // @eight_lanes
  }
  data[t] = sum;
}

static unsigned* data;

// Repeats until the process has had this much more CPU time, however fast the machine is.
template <class Step>
__attribute__((always_inline)) inline void spend(double seconds, Step step) {
  for (const clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;) step();
}

static void wait_for_device() {
  if (cudaDeviceSynchronize() != cudaSuccess) exit(3);
}

APART void launch_split() {
  split<<<2, 32>>>(data, 500000);  // @launch_split
  wait_for_device();
}

APART void launch_others(cudaStream_t stream) {
  nested<script<int&>><<<dim3(3, 2), 32, 0, stream>>>(data, 500000);
  calls<<<1, 32, 0, stream>>>(data, 2, 500000);
  cudaMemsetAsync(data, 0, 1 << 20, stream);
  wait_for_device();
}

#define SPINNER(name, rounds)                                   \
  APART void name() {                                           \
    volatile unsigned seed = 1;                                 \
    unsigned x = seed;                                          \
    for (int i = 0; i < (rounds); ++i) x = (x * x + 1) * x + 3; \
    seed = x;                                                   \
  }
SPINNER(host_six, 600000)
SPINNER(host_three, 300000)
SPINNER(host_one, 100000)

APART void host_middle() {
  host_six();
  host_three();
  host_one();
  asm volatile("");  // no tail call
}

APART void hold_registers() {
#if defined(__aarch64__)
  asm volatile("mov x7, #0x77; mov x28, #0x2828; mov x9, #0x1000000; 1: subs x9, x9, #1; b.ne 1b" ::
                   : "x7", "x9", "x28", "cc");
#else
  asm volatile(
      "movabs $0x1122334455667788, %%rbx; movabs $0x0123456789abcdef, %%r12; mov $0x88, %%r8d\n"
      "movq %%rbx, %%xmm0; movq %%r12, %%xmm1; punpcklqdq %%xmm1, %%xmm0; movq %%r8, %%xmm15\n"
      "mov $20000000, %%ecx; 1: dec %%ecx; jnz 1b" ::
          : "rbx", "r12", "r8", "rcx", "xmm0", "xmm1", "xmm15", "cc");
#endif
}

APART void* in_thread(void*) {
  spend(0.1, host_one);
  return nullptr;
}

APART int in_c11_thread(void*) {
  spend(0.1, host_six);
  return 0;
}

static void run_library(const std::string& name) {
  void* library = dlopen(("./lib" + name + ".so").c_str(), RTLD_NOW);
  spend(0.15, reinterpret_cast<void (*)()>(dlsym(library, ("in_" + name).c_str())));
  dlclose(library);
}

APART void in_child() {
  spend(0.1, host_three);
  _exit(0);
}

int main(int, char** words) {
  for (; *++words != nullptr;) {
    const std::string step = *words;
    if (step == "host") {
      spend(1, host_middle);
    } else if (step == "registers") {
      spend(0.2, hold_registers);
    } else if (step == "family") {
      if (fork() == 0) in_child();
      pthread_t thread;
      pthread_create(&thread, nullptr, in_thread, nullptr);
      pthread_join(thread, nullptr);
      thrd_t other;
      thrd_create(&other, in_c11_thread, nullptr);
      thrd_join(other, nullptr);
      wait(nullptr);
    } else if (step == "libraries") {
      run_library("first");
      run_library("second");
    } else if (step == "sleep") {
      if (usleep(50000) != 0) return 4;
    } else if (step == "crash") {
      *static_cast<volatile int*>(nullptr) = 0;
    } else {
      if (data == nullptr) cudaMalloc(&data, 1 << 20);
      cudaMemset(data, 0, 1 << 20);
    }

    if (step == "split") {
      launch_split();  // which compiles it
      spend(2, launch_split);
    } else if (step == "others") {
      cudaStream_t stream;
      cudaStreamCreate(&stream);
      launch_others(stream);
      spend(0.4, [=] { launch_others(stream); });
    } else if (step == "indices") {
      indices<<<dim3(1, 3), dim3(4, 2)>>>(data);
      calls<<<1, 1>>>(data, 1, 1);
      wait_for_device();
    } else if (step == "patterns") {
      for (int i = 0; i < 3; ++i) patterns<<<2, 32>>>(reinterpret_cast<float*>(data), 0);
      wait_for_device();
    }
  }
}
