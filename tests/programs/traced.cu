// Programs whose memory is hard to record, replay or move to a server. Each checks its own result.
#include <cuda.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <vector>

#include "check.h"

struct Node {
  Node* next;
  int value;
};
struct Job {
  int scale;
  Node* list;
  int* total;
};

__device__ int offsets[4] = {10, 20, 30, 40};
__device__ int* chosen;

__global__ void walk(Job job) {
  for (Node* node = job.list; node != nullptr; node = node->next)
    *job.total += node->value * job.scale;
}
__global__ void scale(float* values, float factor) { values[threadIdx.x] *= factor; }
__global__ void add_to(int* to, const int* from) { to[threadIdx.x] += from[threadIdx.x]; }
__global__ void choose(int which) { chosen = &offsets[which]; }
__global__ void use_chosen(int* out) { *out = ++*chosen; }
__global__ void make_block(int** out) { *(*out = static_cast<int*>(malloc(64))) = 7; }
__global__ void use_block(int** block, int* out) { *out = **block * 6, free(*block); }
__global__ void paint(cudaSurfaceObject_t surface) {
  surf2Dwrite(threadIdx.x * 3.0f, surface, threadIdx.x * 4, 1);
}
__global__ void fetch(const cudaTextureObject_t* texture, float* out) {
  *out = tex2D<float>(*texture, 5.5f, 1.5f);
}
__global__ void spin(volatile int* flag) {
  while (*flag == 0) {
  }
}
__global__ void count_processors(int* before) { asm("mov.u32 %0, %%nsmid;" : "=r"(before[1])); }
__global__ void add_hidden(std::uintptr_t inverted) { ++*reinterpret_cast<int*>(~inverted); }
__global__ void add_through(int** pointer) { ++**pointer; }
__global__ void add_second(int* before) { ++before[1]; }
struct __attribute__((packed)) Packed {
  char tag;
  int* pointer;
};
__global__ void add_packed(Packed packed) { ++*packed.pointer; }
__global__ void say(int number) { printf("kernel %d\n", number); }

namespace {

template <class T>
T* upload(const std::vector<T>& values) {
  T* data = nullptr;
  OK(cudaMalloc(&data, values.size() * sizeof(T)));
  OK(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return data;
}

template <class T>
T first_of(const T* data) {
  T value{};
  OK(cudaMemcpy(&value, data, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

void* entry_point(const char* name) {
  void* function = nullptr;
  OK(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault));
  return function;
}
#define DRIVER(name) reinterpret_cast<decltype(&name)>(entry_point(#name))

void three_launches() {
  float* values = upload(std::vector<float>(32, 1));
  for (const float factor : {2.0f, 3.0f, 5.0f}) scale<<<1, 32>>>(values, factor);
  EXPECT(first_of(values), 30);
}

// The last node is in pinned memory, which no argument names.
void hidden_pointers() {
  Node* list = nullptr;
  OK(cudaMallocHost(&list, sizeof(Node)));
  *list = {nullptr, 100};
  for (int value = 1; value <= 3; ++value) list = upload<Node>({{list, value}});
  int* total = upload<int>({0});
  walk<<<1, 1>>>({2, list, total});
  EXPECT(first_of(total), 212);
}

void host_writes() {
  int *managed = nullptr, *mapped = nullptr;
  OK(cudaMallocManaged(&managed, 8));
  OK(cudaHostAlloc(&mapped, 8, cudaHostAllocMapped));
  std::vector<int> registered(2);
  OK(cudaHostRegister(registered.data(), 8, cudaHostRegisterMapped));
  managed[1] = 0;
  for (int round = 1; round <= 3; ++round) {
    managed[1] *= 10;
    mapped[1] = round;
    registered[1] = round * 2;
    add_to<<<1, 2>>>(managed, mapped);
    add_to<<<1, 2>>>(managed, registered.data());
    OK(cudaDeviceSynchronize());
  }
  EXPECT(managed[1], 369);
  OK(cudaHostUnregister(registered.data()));
}

void variables() {
  int* out = upload<int>({0});
  choose<<<1, 1>>>(2);
  use_chosen<<<1, 1>>>(out);
  void* address = nullptr;
  OK(cudaGetSymbolAddress(&address, offsets));
  add_to<<<1, 1>>>(out, static_cast<int*>(address) + 2);
  EXPECT(first_of(out), 62);
}

void device_heap() {
  int** block = upload<int*>({nullptr});
  int* out = upload<int>({0});
  make_block<<<1, 1>>>(block);
  use_block<<<1, 1>>>(block, out);
  EXPECT(first_of(out), 42);
}

void images() {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{};
  OK(cudaMallocArray(&resource.res.array.array, &format, 8, 2, cudaArraySurfaceLoadStore));
  cudaSurfaceObject_t surface = 0;
  cudaTextureObject_t texture = 0;
  const cudaTextureDesc sampling{};
  OK(cudaCreateSurfaceObject(&surface, &resource));
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  float* out = upload<float>({0});
  paint<<<1, 8>>>(surface);
  fetch<<<1, 1>>>(upload<cudaTextureObject_t>({texture}), out);
  EXPECT(first_of(out), 15);
}

// The host function runs between two copies of the program's own memory.
void graph_with_host_function() {
  static int on_host[2] = {4, 0};
  int* data = upload<int>({1, 0});
  cudaStream_t stream = nullptr;
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  add_to<<<1, 1, 0, stream>>>(data, data);
  OK(cudaMemcpyAsync(on_host, data, 4, cudaMemcpyDeviceToHost, stream));
  OK(cudaLaunchHostFunc(stream, [](void*) { on_host[1] = on_host[0] + 1; }, nullptr));
  OK(cudaMemcpyAsync(data, on_host + 1, 4, cudaMemcpyHostToDevice, stream));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&exec, graph));
  for (int round = 0; round < 3; ++round) OK(cudaGraphLaunch(exec, stream));
  EXPECT(first_of(data), 15);
}

// The node gives back a function that no other call has named.
void captured_node_is_edited() {
  float* values = upload<float>({1});
  cudaGraph_t graph = nullptr;
  OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  scale<<<1, 1, 0, cudaStreamPerThread>>>(values, 2);
  OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  cudaGraphNode_t node = nullptr;
  size_t count = 1;
  OK(cudaGraphGetNodes(graph, &node, &count));
  CUDA_KERNEL_NODE_PARAMS params{};
  OK(DRIVER(cuGraphKernelNodeGetParams)(node, &params));
  CHECK(params.kernelParams != nullptr);
  float factor = *static_cast<float*>(params.kernelParams[1]) + 5;
  void* arguments[] = {params.kernelParams[0], &factor};
  params.kernelParams = arguments;
  OK(DRIVER(cuGraphKernelNodeSetParams)(node, &params));
  cudaGraphExec_t exec = nullptr;
  OK(cudaGraphInstantiate(&exec, graph));
  OK(cudaGraphLaunch(exec, nullptr));
  EXPECT(first_of(values), 7);
}

void batch_writes() {
  int* data = upload<int>({1});
  CUstreamBatchMemOpParams write{};
  write.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, reinterpret_cast<CUdeviceptr>(data), {9}};
  OK(DRIVER(cuStreamBatchMemOp)(nullptr, 1, &write, 0));
  EXPECT(first_of(data), 9);
}

// A copy from pinned memory reads it when the stream gets there.
void graph_gate() {
  int *pinned = nullptr, *data = upload<int>({0}), *flag = upload<int>({0});
  OK(cudaMallocHost(&pinned, 4));
  *pinned = 1;
  CUstreamBatchMemOpParams wait{};
  wait.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, reinterpret_cast<CUdeviceptr>(flag), {1}};
  CUgraphNodeParams params{CU_GRAPH_NODE_TYPE_BATCH_MEM_OP};
  params.memOp = {nullptr, 1, &wait, 0};
  OK(DRIVER(cuCtxGetCurrent)(&params.memOp.ctx));
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t exec = nullptr;
  cudaStream_t other = nullptr;
  OK(cudaGraphCreate(&graph, 0));
  OK(DRIVER(cuGraphAddNode)(&node, graph, nullptr, nullptr, 0, &params));
  OK(cudaGraphInstantiate(&exec, graph));
  OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
  OK(cudaGraphLaunch(exec, nullptr));
  OK(cudaMemcpyAsync(data, pinned, 4, cudaMemcpyHostToDevice));
  *pinned = 2;
  OK(cudaMemsetAsync(flag, 1, 1, other));
  OK(cudaDeviceSynchronize());
  EXPECT(first_of(data), 2);
}

// As many blocks as the device holds.
void cooperative_attribute() {
  int processors = 0, each = 0;
  OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, spin, 1024, 0));
  cudaLaunchAttribute attribute{cudaLaunchAttributeCooperative};
  attribute.val.cooperative = 1;
  const cudaLaunchConfig_t config{dim3(processors * each), dim3(1024), 0, nullptr, &attribute, 1};
  OK(cudaLaunchKernelEx(&config, spin, upload<int>({1})));
  OK(cudaDeviceSynchronize());
}

void out_and_in_again() {
  constexpr int kCount = 1 << 18;
  int *pinned = nullptr, *from = upload(std::vector<int>(kCount, 9)), *to = nullptr;
  OK(cudaMallocHost(&pinned, kCount * 4));
  OK(cudaMallocAsync(&to, kCount * 4, nullptr));
  OK(cudaMemcpyAsync(pinned, from, kCount * 4, cudaMemcpyDeviceToHost));
  OK(cudaMemcpyAsync(to, pinned, kCount * 4, cudaMemcpyHostToDevice));
  EXPECT(first_of(to + kCount - 1), 9);
  OK(cudaFreeAsync(to, nullptr));
}

void threads() {
  std::thread others[3];
  for (std::thread& each : others) each = std::thread(three_launches);
  for (std::thread& each : others) each.join();
}

void two_processes() {
  const pid_t child = fork();
  three_launches();
  if (child == 0) std::exit(0);
  int status = 1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

void prints() {
  say<<<1, 1>>>(1);
  OK(cudaDeviceSynchronize());
}

void fault() {
  three_launches();
  scale<<<1, 1>>>(reinterpret_cast<float*>(16), 1);
  EXPECT(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

// The stream goes on only when the program lets it.
void gate() {
  static volatile bool is_open = false;
  int* data = upload<int>({1});
  OK(cudaLaunchHostFunc(
      nullptr,
      [](void*) {
        while (!is_open) usleep(100);
      },
      nullptr));
  add_to<<<1, 1>>>(data, data);
  is_open = true;
  EXPECT(first_of(data), 2);
}

void killed() {
  three_launches();
  std::raise(SIGKILL);
}

void killed_in_launch() {
  int* zero = upload<int>({0});
  alarm(2);
  spin<<<1, 1>>>(zero);
  OK(cudaDeviceSynchronize());
}

// Each round's copies are like the first's, and so may be queued.
void round_trips() {
  int *pinned = nullptr, *managed = nullptr, *data = upload<int>({0}), *other = upload<int>({0});
  OK(cudaMallocHost(&pinned, 4));
  for (int round = 1; round <= 6; ++round) {
    if (round == 4) OK(cudaMallocManaged(&managed, 4));
    *pinned = round;
    OK(cudaMemcpyAsync(data, pinned, 4, cudaMemcpyHostToDevice));
    add_to<<<1, 1>>>(data, data);
    OK(cudaMemcpyAsync(pinned, data, 4, cudaMemcpyDeviceToHost));
    OK(cudaMemcpy(other, &round, 4, cudaMemcpyHostToDevice));  // waits for all of that
    EXPECT(*pinned, 2 * round);
  }
}

void many_launches() {
  int *total = upload<int>({0}), *one = upload<int>({1});
  for (int i = 0; i < 10000; ++i) add_to<<<1, 1>>>(total, one);
  EXPECT(first_of(total), 10000);
}

// Each device adds what the one before it has.
void every_device() {
  int count = 0, *last = nullptr;
  OK(cudaGetDeviceCount(&count));
  for (int device = 0; device < count; ++device) {
    OK(cudaSetDevice(device));
    int* own = upload<int>({1, 0});
    if (last != nullptr) OK(cudaMemcpyPeer(own + 1, device, last, device - 1, 4));
    add_to<<<1, 1>>>(own, own + 1);
    last = own;
  }
  std::printf("%d ", first_of(last));
}

// Each of these needs a test of its own, so they are not listed, and their names take a +.

void unseen_write() {
  int* count = upload<int>({0});
  count_processors<<<1, 1>>>(count - 1);
  EXPECT(first_of(count) > 0, true);
}

void odd_pointers() {
  int* pinned[2] = {};
  for (int*& each : pinned) {
    OK(cudaMallocHost(&each, 4));
    *each = 10;
  }
  add_second<<<1, 1>>>(pinned[0] - 1);
  add_packed<<<1, 1>>>({0, pinned[1]});
  OK(cudaDeviceSynchronize());
  EXPECT(*pinned[0] + *pinned[1], 22);

  int* late = static_cast<int*>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  int** holder = upload<int*>({late});
  for (int round = 1; round <= 2; ++round) {
    if (round == 2) OK(cudaHostUnregister(late));
    OK(cudaHostRegister(late, 4096, cudaHostRegisterMapped));
    add_through<<<1, 1>>>(holder);
    OK(cudaDeviceSynchronize());
    EXPECT(*late, round);
  }
  OK(munmap(late, 4096));
  OK(cudaDeviceSynchronize());
}

void inverted_pointer() {
  int* pinned = nullptr;
  OK(cudaMallocHost(&pinned, 4));
  add_hidden<<<1, 1>>>(~reinterpret_cast<std::uintptr_t>(pinned));
  std::puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

void uploads_wait() {
  OK(chdir("/"));
  int* data = upload<int>({0});
  for (int round = 0; round < 3; ++round) {
    say<<<1, 1>>>(round);
    OK(cudaMemcpy(data, &round, 4, cudaMemcpyHostToDevice));
    std::printf("host %d\n", round);
  }
  for (int* target : {data, static_cast<int*>(nullptr)}) {
    const int one = 1;
    add_to<<<1, 1>>>(target, data);
    EXPECT(cudaMemcpy(data, &one, 4, cudaMemcpyHostToDevice),
           target != nullptr ? cudaSuccess : cudaErrorIllegalAddress);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && argv[1][0] == '+') {
    ++argv[1];
    return run_case(
        argc, argv,
        {CASE(unseen_write), CASE(odd_pointers), CASE(inverted_pointer), CASE(uploads_wait)});
  }
  return run_case(argc, argv,
                  {CASE(three_launches),
                   CASE(hidden_pointers),
                   CASE(host_writes),
                   CASE(variables),
                   CASE(device_heap),
                   CASE(images),
                   CASE(graph_with_host_function),
                   CASE(out_and_in_again),
                   CASE(threads),
                   CASE(two_processes),
                   CASE(prints),
                   CASE(fault),
                   CASE(gate),
                   CASE(killed),
                   CASE(killed_in_launch),
                   CASE(round_trips),
                   CASE(many_launches),
                   CASE(every_device),
                   CASE(captured_node_is_edited),
                   CASE(batch_writes),
                   CASE(graph_gate),
                   CASE(cooperative_attribute)});
}
