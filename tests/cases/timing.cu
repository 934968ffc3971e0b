// A race that a GPU's timing hides.
#include "support.cuh"

constexpr int kThreads = 128, kWarps = kThreads / 32, kRows = 3;

// No barrier stands between reading one row's sums and writing the next row's.
__global__ void add_row_totals(int* out, const int* rows) {
  __shared__ int sums[kWarps];
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    sums[threadIdx.x / 32] = __reduce_add_sync(~0U, rows[row * kThreads + threadIdx.x]);
    __syncthreads();
    out[threadIdx.x] += __reduce_add_sync(~0U, lane < kWarps ? sums[lane] : 0);
  }
}

void totals() {
  constexpr int kCount = kRows * kThreads;
  int* rows = managed(kCount);
  for (int i = 0; i < kCount; ++i) rows[i] = i;
  const int* out = run(add_row_totals, 1, kThreads, rows);
  EXPECT_EACH(out, kThreads, kCount * (kCount - 1) / 2);
}

int main(int argc, char** argv) { return run_case(argc, argv, {CASE(totals)}); }
