#include <cstdio>

// nvcc runs on Linux here, so ints stand for the longs of Windows.
__device__ const char* format = "%ld %lx %lld %s\n";

extern "C" __global__ void longs(void*, int n) { printf(format, -n, 255, 1LL << 40, "text"); }
