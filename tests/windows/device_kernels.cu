// The kernels of test_device.py. Each works on 64-bit words, in place.
#include <mma.h>

#include <cassert>
#include <cstdio>

using Word = unsigned long long;
#define KERNEL(name) extern "C" __global__ void name(Word* words, int n)

KERNEL(sum) {
  __shared__ Word parts[32];
  Word own = words[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = 16; step != 0; step /= 2) own += __shfl_down_sync(~0U, own, step);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x < blockDim.x / 32) atomicAdd(&words[n], parts[threadIdx.x]);
}

// The lanes of a warp contend, so its stack is copied.
KERNEL(lock) {
  while (atomicCAS(&words[0], 0, 1) != 0) {
  }
  __threadfence();
  *static_cast<volatile Word*>(&words[1]) += blockIdx.x * blockDim.x + threadIdx.x;
  __threadfence();
  atomicExch(&words[0], 0);
}

__device__ __noinline__ Word descend(Word value, int depth) {
  return depth == 0 ? value : (descend(value + 1, depth - 1) * 3) ^ value;
}
KERNEL(recurse) { words[threadIdx.x] = descend(threadIdx.x, n); }
// Polling puts each warp on a stack of its own. This waits for blocks that have yet to start.
KERNEL(meet_and_recurse) {
  Word* arrived = &words[blockDim.x];
  atomicAdd(arrived, 1);
  while (*static_cast<volatile Word*>(arrived) != gridDim.x * blockDim.x) {
  }
  words[threadIdx.x] = descend(threadIdx.x, n);
}

// A warp's frame takes more than a page, and its native stack ends before the threads' limit does.
__device__ __noinline__ Word plunge(const volatile Word* words, int depth) {
  Word held[24];
  for (int i = 0; i < 24; ++i) held[i] = words[threadIdx.x + i];
  Word result = depth == 0 ? 1 : plunge(words, depth - 1);
  for (const Word each : held) result = result * each + 1;
  return result;
}
KERNEL(plunges) { words[64 + threadIdx.x] = plunge(words, n); }
KERNEL(polls_and_plunges) {
  while (*static_cast<volatile Word*>(words) != 0) {
  }
  words[64 + threadIdx.x] = plunge(words, n);
}

KERNEL(wild) { words[static_cast<Word>(threadIdx.x + 1) << n] = 1; }
KERNEL(wild_text) { printf("%s", reinterpret_cast<const char*>(n)); }
KERNEL(traps) { __trap(); }
KERNEL(asserts) { assert(threadIdx.x != n); }

KERNEL(prints) {
  printf("%d %lld %#x %5.2f %e %g %s %c|\n", -n, 1LL << 40, 255, 2.5, 1e10, 1e-5, "text", 'c');
}
KERNEL(prints_and_spins) {
  if (threadIdx.x == 0 && blockIdx.x == 0) printf("spinning\n");
  for (;;) atomicAdd(words, 1);
}

KERNEL(allocates) {
  auto* own = static_cast<volatile Word*>(malloc(n * sizeof(Word)));
  for (int i = 0; i < n; ++i) own[i] = threadIdx.x * i;
  for (int i = 0; i < n; ++i) words[threadIdx.x] += own[i];
  free(const_cast<Word*>(own));
}

// Three operands and then seven results for each thread.
KERNEL(computes) {
  double* own = reinterpret_cast<double*>(words) + 10 * threadIdx.x;
  const double a = own[0], b = own[1], c = own[2];
  own[3] = __fma_rn(a, b, c);
  own[4] = __fma_rd(a, b, c);
  own[5] = __ddiv_ru(a, b);
  own[6] = rint(a);
  own[7] = a * 0x1p-1060;
  own[8] = sin(a);
  own[9] = __expf(static_cast<float>(a));
}

KERNEL(multiplies) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) half in[256];
  __shared__ __align__(32) float out[256];
  for (int i = threadIdx.x; i < 256; i += 32) in[i] = static_cast<float>(words[i]);
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, row_major> b;
  fragment<accumulator, 16, 16, 16, float> product;
  fill_fragment(product, 0);
  load_matrix_sync(a, in, 16);
  load_matrix_sync(b, in, 16);
  mma_sync(product, a, b, product);
  store_matrix_sync(out, product, 16, mem_row_major);
  __syncwarp();
  for (int i = threadIdx.x; i < 256; i += 32) words[i] = static_cast<Word>(out[i]);
}

extern "C" {
__managed__ Word counter = 5;
}
KERNEL(counts) { atomicAdd(&counter, n); }
