// Built for several targets. Prints what the device reports and which PTX runs, or launches a
// kernel that needs sm_90, or is compiled out for it, and prints the error.
#include "support.cuh"

#if __CUDA_ARCH__ >= 900
#define NEWER(text) asm volatile(text ::: "memory")
#else
#define NEWER(text)
#endif

__global__ void report(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__;
#endif
}
__global__ void cluster() { NEWER("barrier.cluster.arrive;"); }
__global__ void bulk() { NEWER("cp.async.bulk.commit_group;"); }
__global__ void wgmma() { NEWER("wgmma.fence.sync.aligned;"); }
__global__ void older(int* out) {
#if __CUDA_ARCH__ < 900
  *out = 1;
#endif
}
__global__ void complains(int* out) {
#if __CUDA_ARCH__ < 900
  *out = 1;
#else
  printf("built for %d\n", __CUDA_ARCH__);
#endif
}
__global__ void idle() {}

template <auto kKernel, auto... kArguments>
void launch() {
  CHECK(*run(report, 1, 1) != 0);
  idle<<<1, 1>>>();
  OK(cudaGetLastError());
  kKernel<<<1, 128>>>(kArguments...);
  const cudaError_t launched = cudaGetLastError();
  std::puts(cudaGetErrorName(launched));
  EXPECT(cudaDeviceSynchronize(), launched == cudaSuccess ? cudaSuccess : cudaErrorLaunchFailure);
  OK(cudaDeviceReset());
  CHECK(*run(report, 1, 1) != 0);
}

void versions() {
  cudaDeviceProp device;
  OK(cudaGetDeviceProperties(&device, 0));
  std::printf("%d.%d %d\n", device.major, device.minor, *run(report, 1, 1));
}

int main(int argc, char** argv) {
  return run_case(argc, argv,
                  {CASE(versions),
                   {"cluster", launch<cluster>},
                   {"bulk", launch<bulk>},
                   {"wgmma", launch<wgmma>},
                   {"older", launch<older, nullptr>},
                   {"complains", launch<complains, nullptr>}});
}
