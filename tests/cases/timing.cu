// Races that a GPU's timing hides.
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

// Likewise between storing one matrix from the tile and loading the next.
__global__ void transpose(int* out, const int* in, int size) {
  __shared__ int tile[32][33];
  const int x = threadIdx.x % 32, first = threadIdx.x / 32;
#pragma unroll
  for (int matrix = 0; matrix < kRows; ++matrix, in += size * size, out += size * size) {
#pragma unroll
    for (int y = 0; y < 32; y += 8)
      if (x < size && first + y < size) tile[first + y][x] = in[(first + y) * size + x];
    __syncthreads();
#pragma unroll
    for (int y = 0; y < 32; y += 8)
      if (x < size && first + y < size) out[(first + y) * size + x] = tile[x][first + y];
  }
}

void tiles() {
  constexpr int kSize = 30, kArea = kSize * kSize, kCount = kRows * kArea;
  int *in = managed(kCount), *out = managed(kCount);
  for (int i = 0; i < kCount; ++i) in[i] = i;
  transpose<<<1, 256>>>(out, in, kSize);
  finish();
  EXPECT_EACH(out, kCount, t / kArea * kArea + t % kSize * kSize + t % kArea / kSize);
}

void totals() {
  constexpr int kCount = kRows * kThreads;
  int* rows = managed(kCount);
  for (int i = 0; i < kCount; ++i) rows[i] = i;
  const int* out = run(add_row_totals, 1, kThreads, rows);
  EXPECT_EACH(out, kThreads, kCount * (kCount - 1) / 2);
}

int main(int argc, char** argv) { return run_case(argc, argv, {CASE(totals), CASE(tiles)}); }
