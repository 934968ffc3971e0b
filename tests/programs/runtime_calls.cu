// The runtime calls that do more than hand their arguments to the driver, through NVIDIA's headers.
// Expected values come from the runtime API's reference.
#include <cuda.h>

#include <numeric>
#include <thread>
#include <vector>

#include "check.h"

// The table of calls spells these types as the driver's.
#define SAME_FIELD(Runtime, Driver, field)                          \
  static_assert(sizeof(Runtime) == sizeof(Driver), "sizes differ"); \
  static_assert(offsetof(Runtime, field) == offsetof(Driver, field), "offsets differ")
SAME_FIELD(cudaMemsetParams, CUDA_MEMSET_NODE_PARAMS, height);
SAME_FIELD(cudaHostNodeParams, CUDA_HOST_NODE_PARAMS, userData);
SAME_FIELD(cudaMemAllocNodeParams, CUDA_MEM_ALLOC_NODE_PARAMS, dptr);
SAME_FIELD(cudaMemPoolProps, CUmemPoolProps, maxSize);
SAME_FIELD(cudaMemAccessDesc, CUmemAccessDesc, flags);
SAME_FIELD(cudaGraphExecUpdateResultInfo, CUgraphExecUpdateResultInfo, errorFromNode);
SAME_FIELD(cudaGraphInstantiateParams, CUDA_GRAPH_INSTANTIATE_PARAMS, result_out);
SAME_FIELD(cudaGraphNodeParams, CUgraphNodeParams, reserved2);
SAME_FIELD(cudaLaunchAttribute, CUlaunchAttribute, id);
SAME_FIELD(cudaExternalSemaphoreSignalParams, CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS, flags);
SAME_FIELD(cudaExternalSemaphoreWaitParams, CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS, flags);

__managed__ int counter = 40;
__device__ int table[4] = {1, 2, 3, 4};

__global__ void add(int* target, int amount) { atomicAdd(target, amount); }
__global__ void count() { atomicAdd(&counter, 1); }
__global__ void __launch_bounds__(96) with_shared(int* out) {
  __shared__ int values[100];
  values[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = values[blockDim.x - 1 - threadIdx.x];
}
__global__ void sample(cudaTextureObject_t texture, float x, float* out) {
  *out = tex2D<float>(texture, x, 0.5f);
}

namespace {

template <class T = int>
T* managed(size_t count = 1) {
  T* memory = nullptr;
  OK(cudaMallocManaged(&memory, count * sizeof(T)));
  std::memset(memory, 0, count * sizeof(T));
  return memory;
}

int settled(const int* value) {
  OK(cudaDeviceSynchronize());
  return *value;
}

std::vector<int> ramp(size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

void errors() {
  EXPECT(cudaSetDevice(99), cudaErrorInvalidDevice);
  std::thread([] { OK(cudaPeekAtLastError()); }).join();
  OK(cudaSetDevice(0));
  EXPECT(cudaGetLastError(), cudaErrorInvalidDevice);
  OK(cudaGetLastError());
  EXPECT(cudaMalloc(static_cast<void**>(nullptr), 4), cudaErrorInvalidValue);
  void* memory = nullptr;
  EXPECT(cudaMalloc(&memory, size_t{1} << 60), cudaErrorMemoryAllocation);
  CHECK(!std::strcmp(cudaGetErrorName(cudaErrorInvalidSymbol), "cudaErrorInvalidSymbol"));
  CHECK(!std::strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory"));
  CHECK(
      !std::strcmp(cudaGetErrorString(static_cast<cudaError_t>(4321)), "unrecognized error code"));
}

void empty_requests() {
  void* memory = &memory;
  OK(cudaMalloc(&memory, 0));
  CHECK(memory == nullptr);
  OK(cudaFree(nullptr));
  OK(cudaFreeHost(nullptr));
  OK(cudaFreeArray(nullptr));
  OK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  OK(cudaMemset(nullptr, 0, 0));
  EXPECT(cudaMemcpy(&memory, &memory, 1, static_cast<cudaMemcpyKind>(5)),
         cudaErrorInvalidMemcpyDirection);
}

void pointer_attributes() {
  void *device = nullptr, *pinned = nullptr;
  OK(cudaMalloc(&device, 4));
  OK(cudaMallocHost(&pinned, 4));
  struct {
    cudaPointerAttributes is;
    int guard = 77;
  } found;
  OK(cudaPointerGetAttributes(&found.is, device));
  CHECK(found.is.type == cudaMemoryTypeDevice && found.is.devicePointer == device &&
        found.is.hostPointer == nullptr && found.is.device == 0);
  OK(cudaPointerGetAttributes(&found.is, pinned));
  CHECK(found.is.type == cudaMemoryTypeHost && found.is.hostPointer == pinned);
  OK(cudaPointerGetAttributes(&found.is, managed()));
  EXPECT(found.is.type, cudaMemoryTypeManaged);
  OK(cudaPointerGetAttributes(&found.is, &device));
  EXPECT(found.is.type, cudaMemoryTypeUnregistered);
  EXPECT(found.guard, 77);
}

void symbols() {
  size_t bytes = 0;
  int values[2] = {20, 30};
  OK(cudaGetSymbolSize(&bytes, table));
  EXPECT(bytes, 16);
  OK(cudaMemcpyToSymbol(table, values, 8, 4));
  OK(cudaMemcpyFromSymbol(values, table, 8, 8));
  CHECK(values[0] == 30 && values[1] == 4);
  EXPECT(cudaMemcpyToSymbol(table, values, 8, 12), cudaErrorInvalidValue);
  EXPECT(cudaMemcpyToSymbol(table, values, 8, 0, cudaMemcpyDeviceToHost),
         cudaErrorInvalidMemcpyDirection);
  EXPECT(cudaGetSymbolSize(&bytes, values), cudaErrorInvalidSymbol);
}

void managed_variable() {
  ++counter;  // before any call
  count<<<1, 2>>>();
  EXPECT(settled(&counter), 43);
  int value = 0;
  OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
  EXPECT(value, 43);
}

void pitched_memory() {
  const cudaExtent extent{5 * sizeof(int), 4, 3};
  cudaPitchedPtr block{};
  OK(cudaMalloc3D(&block, extent));
  CHECK(block.pitch >= extent.width && block.ysize == 4);
  std::vector<int> in = ramp(60), out(60);
  cudaMemcpy3DParms copy{};
  copy.srcPtr = {in.data(), extent.width, 5, 4};
  copy.dstPtr = block;
  copy.extent = extent;
  copy.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&copy));
  OK(cudaMemset3D(block, 0xff, {sizeof(int), 2, 2}));
  OK(cudaMemcpy2D(out.data(), extent.width, block.ptr, block.pitch, extent.width, 12,
                  cudaMemcpyDeviceToHost));
  for (int i : {0, 5, 20, 25}) in[i] = -1;
  CHECK(out == in);
  EXPECT(cudaMemcpy2D(out.data(), 4, block.ptr, block.pitch, 8, 2, cudaMemcpyDeviceToHost),
         cudaErrorInvalidPitchValue);
}

void arrays() {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  cudaArray_t wide = nullptr, narrow = nullptr;
  OK(cudaMallocArray(&wide, &format, 5, 4));
  OK(cudaMallocArray(&narrow, &format, 3, 7));
  std::vector<int> in = ramp(20), out(14);
  OK(cudaMemcpy2DToArray(wide, 0, 0, in.data(), 20, 20, 4, cudaMemcpyHostToDevice));
  // Elements 3 to 16 of one array become elements 4 to 17 of the other.
  OK(cudaMemcpyArrayToArray(narrow, 4, 1, wide, 12, 0, 56));
  OK(cudaMemcpyFromArray(out.data(), narrow, 4, 1, 56, cudaMemcpyDeviceToHost));
  CHECK(out == std::vector<int>(in.begin() + 3, in.begin() + 17));
  EXPECT(cudaMemcpyToArray(wide, 4, 0, in.data(), 80, cudaMemcpyHostToDevice),
         cudaErrorInvalidValue);

  cudaMemcpy3DParms copy{};
  copy.srcArray = wide;
  copy.srcPos = {2, 1, 0};  // in elements
  copy.dstPtr = {out.data(), 8, 2, 2};
  copy.extent = {2, 2, 1};
  copy.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&copy));
  CHECK(out[0] == 7 && out[1] == 8 && out[2] == 12 && out[3] == 13);

  cudaChannelFormatDesc found{};
  cudaExtent extent{};
  OK(cudaArrayGetInfo(&found, &extent, nullptr, narrow));
  CHECK(found.x == 32 && found.y == 0 && found.f == cudaChannelFormatKindSigned);
  CHECK(extent.width == 3 && extent.height == 7 && extent.depth == 0);
  const cudaChannelFormatDesc three{8, 8, 8, 0, cudaChannelFormatKindUnsigned};
  EXPECT(cudaMallocArray(&wide, &three, 4, 4), cudaErrorInvalidChannelDescriptor);

  // 8 x 12 texels of BC4 are three rows of two blocks, of 8 bytes each.
  const auto bc4 = cudaCreateChannelDesc<cudaChannelFormatKindUnsignedBlockCompressed4>();
  cudaArray_t blocks = nullptr;
  OK(cudaMallocArray(&blocks, &bc4, 8, 12));
  OK(cudaMemcpyToArray(blocks, 0, 0, in.data(), 48, cudaMemcpyHostToDevice));
  OK(cudaMemcpy2DFromArray(out.data(), 8, blocks, 8, 1, 8, 2, cudaMemcpyDeviceToHost));
  CHECK(out[0] == 6 && out[1] == 7 && out[2] == 10 && out[3] == 11);
  EXPECT(cudaMemcpyFromArray(out.data(), blocks, 8, 0, 48, cudaMemcpyDeviceToHost),
         cudaErrorInvalidValue);
}

void textures() {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned char>();
  const unsigned char texels[] = {0, 255};
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeArray;
  OK(cudaMallocArray(&resource.res.array.array, &format, 2, 1));
  OK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels, 2, 2, 1, cudaMemcpyDefault));
  cudaTextureDesc sampling{};
  sampling.addressMode[0] = sampling.addressMode[1] = cudaAddressModeClamp;
  sampling.filterMode = cudaFilterModeLinear;
  sampling.normalizedCoords = 1;
  cudaTextureObject_t texture = 0;
  EXPECT(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr),
         cudaErrorInvalidFilterSetting);
  sampling.readMode = cudaReadModeNormalizedFloat;
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));

  float* value = managed<float>();
  sample<<<1, 1>>>(texture, 0.5f, value);
  OK(cudaDeviceSynchronize());
  CHECK(*value > 0.499f && *value < 0.501f);

  struct {
    cudaTextureDesc sampling;
    cudaResourceDesc resource;
    int guard = 77;
  } found;
  OK(cudaGetTextureObjectResourceDesc(&found.resource, texture));
  OK(cudaGetTextureObjectTextureDesc(&found.sampling, texture));
  CHECK(found.resource.res.array.array == resource.res.array.array && found.guard == 77);
  CHECK(std::memcmp(&found.sampling, &sampling, sizeof sampling) == 0);
  OK(cudaDestroyTextureObject(texture));
}

int launch_in_argument(int* target, int depth) {
  if (depth > 0) add<<<1, depth>>>(target, launch_in_argument(target, depth - 1));
  return depth + 1;
}

void launches() {
  int *target = managed(), amount = 100;
  launch_in_argument(target, 3);
  EXPECT(settled(target), 1 * 1 + 2 * 2 + 3 * 3);

  cudaLaunchAttribute cooperative{cudaLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config{2, 3, 0, cudaStreamPerThread, &cooperative, 1};
  OK(cudaLaunchKernelEx(&config, add, target, 10));
  EXPECT(settled(target), 14 + 60);

  cudaKernel_t handle = nullptr;
  void* arguments[] = {&target, &amount};
  OK(cudaGetKernel(&handle, reinterpret_cast<const void*>(add)));
  OK(cudaLaunchKernel(static_cast<void*>(handle), 1, 1, arguments, 0, nullptr));
  EXPECT(settled(target), 174);
}

void function_attributes() {
  cudaFuncAttributes attributes{};
  OK(cudaFuncSetAttribute(with_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
  OK(cudaFuncGetAttributes(&attributes, with_shared));
  EXPECT(attributes.sharedSizeBytes, 400);
  EXPECT(attributes.maxThreadsPerBlock, 96);
  EXPECT(attributes.maxDynamicSharedSizeBytes, 60000);
  int blocks = 0;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, with_shared, 96, 0));
  CHECK(blocks > 0);
  EXPECT(cudaFuncGetAttributes(&attributes, nullptr), cudaErrorInvalidDeviceFunction);
}

void graph_nodes() {
  int *target = managed(), amount = 5, seven = 7;
  void* arguments[] = {&target, &amount};
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t copy = nullptr, kernel = nullptr;
  const cudaKernelNodeParams params{reinterpret_cast<void*>(add), 2, 3, 0, arguments, nullptr};
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, target, &seven, 4, cudaMemcpyHostToDevice));
  OK(cudaGraphAddKernelNode(&kernel, graph, &copy, 1, &params));

  cudaKernelNodeParams found{};
  OK(cudaGraphKernelNodeGetParams(kernel, &found));
  CHECK(found.func == params.func && found.gridDim.x == 2 && found.blockDim.x == 3);
  cudaMemcpy3DParms shape{};
  OK(cudaGraphMemcpyNodeGetParams(copy, &shape));
  CHECK(shape.srcPtr.ptr == &seven && shape.dstPtr.ptr == target && shape.extent.width == 4 &&
        shape.kind == cudaMemcpyHostToDevice);

  cudaGraphExec_t exec = nullptr;
  OK(cudaGraphInstantiate(&exec, graph, 0));
  OK(cudaGraphLaunch(exec, nullptr));
  EXPECT(settled(target), 7 + 30);

  cudaGraphNodeParams general = {cudaGraphNodeTypeKernel};
  general.kernel.func = params.func;
  general.kernel.gridDim = general.kernel.blockDim = 1;
  general.kernel.kernelParams = arguments;
  OK(cudaGraphExecNodeSetParams(exec, kernel, &general));
  OK(cudaGraphExecMemcpyNodeSetParams1D(exec, copy, target, &amount, 4, cudaMemcpyHostToDevice));
  OK(cudaGraphLaunch(exec, nullptr));
  EXPECT(settled(target), 5 + 5);
}

void capture() {
  int* target = managed();
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  add<<<1, 1, 0, stream>>>(target, 3);  // the first use, so its binary is loaded now
  OK(cudaStreamEndCapture(stream, &graph));
  EXPECT(settled(target), 0);

  cudaGraphNode_t node = nullptr;
  size_t nodes = 1;
  cudaKernelNodeParams found{};
  OK(cudaGraphGetNodes(graph, &node, &nodes));
  OK(cudaGraphKernelNodeGetParams(node, &found));
  CHECK(found.func == reinterpret_cast<void*>(add));
  OK(cudaGraphInstantiate(&exec, graph, 0));
  for (int i = 0; i < 2; ++i) OK(cudaGraphLaunch(exec, stream));
  EXPECT(settled(target), 6);
}

void two_devices() {
  int device = -1, values[2] = {10, 20}, *memory[2];
  for (int i = 0; i < 2; ++i) {
    OK(cudaSetDevice(i));
    OK(cudaMalloc(&memory[i], 4));
    OK(cudaMemcpy(memory[i], &values[i], 4, cudaMemcpyHostToDevice));
    OK(cudaMemcpyToSymbol(table, &values[i], 4));
  }
  std::thread([&] { OK(cudaGetDevice(&device)); }).join();
  EXPECT(device, 0);
  OK(cudaGetDevice(&device));
  EXPECT(device, 1);

  OK(cudaDeviceEnablePeerAccess(0, 0));
  EXPECT(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
  add<<<1, 1>>>(memory[0], 1);
  OK(cudaMemcpyPeer(memory[1], 1, memory[0], 0, 4));
  OK(cudaMemcpy(&values[1], memory[1], 4, cudaMemcpyDeviceToHost));
  EXPECT(values[1], 11);

  OK(cudaSetDevice(0));  // each device has its own copy of a variable
  OK(cudaMemcpyFromSymbol(&values[1], table, 4));
  EXPECT(values[1], 10);
}

void reset() {
  int value = 9;
  void* old = nullptr;
  OK(cudaMalloc(&old, 4));
  OK(cudaMemcpyToSymbol(table, &value, 4));
  std::thread([] { OK(cudaDeviceReset()); }).join();
  EXPECT(cudaFree(old), cudaErrorInvalidValue);
  OK(cudaMemcpyFromSymbol(&value, table, 4));
  EXPECT(value, 1);
  int* target = managed();
  add<<<1, 1>>>(target, 2);
  EXPECT(settled(target), 2);
}

void managed_variable_after_reset() {
  counter = 1;
  OK(cudaDeviceReset());
  OK(cudaFree(nullptr));
  counter = 5;
  count<<<1, 1>>>();
  EXPECT(settled(&counter), 6);
}

template <class Function>
Function* driver_call(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 13000
  OK(cudaGetDriverEntryPointByVersion(name, &function, 13000, cudaEnableDefault));
#else
  OK(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(function);
}

void reset_by_driver() {
  OK(cudaFree(nullptr));
  OK(driver_call<CUresult(CUdevice)>("cuDevicePrimaryCtxReset")(0));
  int* target = managed();
  add<<<1, 1>>>(target, 2);
  EXPECT(settled(target), 2);
}

void driver_context() {
  const auto get_current = driver_call<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  OK(cudaFree(nullptr));
  OK(get_current(&context));
  CHECK(context != nullptr);
  unsigned flags = 0;
  OK(cudaSetDeviceFlags(cudaDeviceScheduleYield | cudaDeviceMapHost));
  OK(cudaGetDeviceFlags(&flags));
  EXPECT(flags, cudaDeviceScheduleYield | cudaDeviceMapHost);
}

// Their first launches race to load the binary.
void many_threads() {
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([] {
      for (int n = 0; n < 50; ++n) count<<<1, 1, 0, cudaStreamPerThread>>>();
      OK(cudaStreamSynchronize(cudaStreamPerThread));
    });
  for (std::thread& thread : threads) thread.join();
  EXPECT(settled(&counter), 440);
}

// The handler is older than the compiler's own statics, and its block shape needs new code.
void launch_at_exit() {
  std::atexit([] {
    count<<<1, 2>>>();
    if (cudaDeviceSynchronize() != cudaSuccess || counter != 46) std::_Exit(1);
  });
  count<<<1, 1>>>();
  OK(cudaDeviceSynchronize());
  count<<<1, 3>>>();
}

}  // namespace

int main(int argc, char** argv) {
  return run_case(
      argc, argv,
      {CASE(errors), CASE(empty_requests), CASE(pointer_attributes), CASE(symbols),
       CASE(managed_variable), CASE(pitched_memory), CASE(arrays), CASE(textures), CASE(launches),
       CASE(function_attributes), CASE(graph_nodes), CASE(capture), CASE(two_devices), CASE(reset),
       CASE(managed_variable_after_reset), CASE(reset_by_driver), CASE(driver_context),
       CASE(many_threads), CASE(launch_at_exit)});
}
