// Calls the static runtime's most awkward entry points. It has no kernel, so these come first.
#include <cuda_runtime_api.h>

#include <cstdio>

extern "C" void* __cudaGetProcAddress(const char* name);

int main() {
  // The address for this result is in a register of its own, which the first call must keep.
  const cudaChannelFormatDesc format =
      cudaCreateChannelDesc(1, 2, 3, 4, cudaChannelFormatKindFloat);
  std::printf("%d %d %d %d %d\n", format.x, format.y, format.z, format.w, format.f);
  // This one is two instructions long.
  __cudaGetProcAddress("cudaMalloc");
}
