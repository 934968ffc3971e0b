// The program that scripts/try_installs.py runs. With an argument, it reads past its array.
#include <cstdio>

__global__ void churn(unsigned* values, int shift) {
  unsigned value = values[threadIdx.x + shift];  // @read
  for (int i = 0; i < 4000000; ++i) value = value * 1664525 + 1013904223 + (value >> 31);
  values[threadIdx.x] = value;
}

int main(int count, char**) {
  constexpr int kThreads = 128;
  unsigned values[kThreads], *on_device = nullptr;
  for (int i = 0; i < kThreads; ++i) values[i] = i;
  cudaMalloc(&on_device, sizeof values);
  cudaMemcpy(on_device, values, sizeof values, cudaMemcpyHostToDevice);
  churn<<<1, kThreads>>>(on_device, count > 1 ? 1 : 0);
  cudaMemcpy(values, on_device, sizeof values, cudaMemcpyDeviceToHost);
  const cudaError_t error = cudaFree(on_device);

  unsigned last = kThreads - 1;
  for (int i = 0; i < 4000000; ++i) last = last * 1664525 + 1013904223 + (last >> 31);
  std::printf("%s; device and host %s\n", cudaGetErrorName(error),
              values[kThreads - 1] == last ? "agree" : "differ");
}
