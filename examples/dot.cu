// An ordinary CUDA program: a dot product with shuffles, shared memory and an atomic.
// Usage: nvcc dot.cu -o dot && heddle run ./dot
#include <cstdio>

__global__ void dot(const int* a, const int* b, int count, int* result) {
  __shared__ int of_block;
  if (threadIdx.x == 0) of_block = 0;
  __syncthreads();

  int sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    sum += a[i] * b[i];
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    sum += __shfl_down_sync(0xffffffff, sum, distance);
  if (threadIdx.x % warpSize == 0) atomicAdd(&of_block, sum);
  __syncthreads();

  if (threadIdx.x == 0) atomicAdd(result, of_block);
}

int main() {
  constexpr int kCount = 1 << 20;
  int* memory = nullptr;
  cudaError_t error = cudaMallocManaged(&memory, (2 * kCount + 1) * sizeof(int));
  if (error != cudaSuccess) return std::puts(cudaGetErrorString(error)), 1;
  int *a = memory, *b = a + kCount, *result = b + kCount;

  int expected = *result = 0;
  for (int i = 0; i < kCount; ++i) {
    a[i] = i % 7;
    b[i] = i % 11;
    expected += a[i] * b[i];
  }

  dot<<<64, 256>>>(a, b, kCount, result);
  error = cudaGetLastError();
  if (error == cudaSuccess) error = cudaDeviceSynchronize();
  if (error != cudaSuccess) return std::puts(cudaGetErrorString(error)), 1;

  const int found = *result;
  cudaFree(memory);
  std::printf("device: %d, host: %d\n", found, expected);
  return found == expected ? 0 : 1;
}
