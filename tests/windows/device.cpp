// Uses the device in its own process, as its first argument says. KERNELS is device_kernels.cu's
// PTX.
#include <xmmintrin.h>

#include <cstring>
#include <initializer_list>

#include "tables.h"
#include "uses.h"
#include "work.h"

namespace {

HMODULE library = nullptr;
CUcontext context = nullptr;
CUmodule module = nullptr;

void begin() {
  CHECK(LOADED(cuCtxCreate_v2)(&context, 0, 0));
  CHECK(LOADED(cuCtxSetLimit)(CU_LIMIT_STACK_SIZE, 500 << 10));
  CHECK(LOADED(cuModuleLoad)(&module, std::getenv("KERNELS")));
}

void launch(const char* name, unsigned blocks, unsigned threads, CUdeviceptr words, int n) {
  CUfunction kernel = nullptr;
  CHECK(LOADED(cuModuleGetFunction)(&kernel, module, name));
  void* arguments[] = {&words, &n};
  CHECK(
      LOADED(cuLaunchKernel)(kernel, blocks, 1, 1, threads, 1, 1, 0, nullptr, arguments, nullptr));
}

// Each line of the input is a kernel, its blocks, threads and n, and a count of words that follow.
// The answer is the words, or the errors of this launch and of the next call.
void serve() {
  static unsigned long long words[4096];
  constexpr unsigned kFlushedAndUpward = 0xdfc0, kFlags = 0x3f;
  char name[64];
  for (int blocks = 0, threads = 0, n = 0, count = 0;
       std::scanf("%63s %d %d %d %d", name, &blocks, &threads, &n, &count) == 5;) {
    for (int i = 0; i < count; ++i) CHECK(std::scanf("%llu", &words[i]) != 1);
    CUdeviceptr address = 0;
    CHECK(LOADED(cuMemAlloc_v2)(&address, sizeof words));
    CHECK(LOADED(cuMemcpyHtoD_v2)(address, words, sizeof words));
    launch(name, blocks, threads, address, n);
    // The thread that waits may run the kernel.
    const unsigned usual = _mm_getcsr();
    _mm_setcsr(kFlushedAndUpward);
    const int result = LOADED(cuCtxSynchronize)();
    CHECK((_mm_getcsr() & ~kFlags) != kFlushedAndUpward);
    _mm_setcsr(usual);
    const int next = LOADED(cuMemcpyDtoH_v2)(words, address, sizeof words);
    for (int i = 0; i < count && result == 0; ++i) std::printf("%llu ", words[i]);
    if (result != 0) {
      std::printf("error %d %d", result, next);
      CHECK(LOADED(cuCtxDestroy_v2)(context));
      begin();
    }
    std::puts("");
    std::fflush(stdout);
  }
}

void describe() {
  int devices = 0, processors = 0, minor = 0;
  CHECK(LOADED(cuDeviceGetCount)(&devices));
  CHECK(LOADED(cuDeviceGetAttribute)(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  CHECK(LOADED(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  std::printf("%d devices, %d processors, minor %d\n", devices, processors, minor);
}

void exit_while_busy() {
  void* memory = nullptr;
  CHECK(LOADED(cuMemHostAlloc)(&memory, 8, 0));
  auto* turns = static_cast<volatile unsigned long long*>(memory);
  *turns = 0;
  for (int i = 0; i < 3; ++i)
    launch("prints_and_spins", 1, 32, reinterpret_cast<uintptr_t>(turns), 0);
  while (*turns == 0) CHECK(LOADED(cuStreamQuery)(nullptr) != CUDA_ERROR_NOT_READY);
  std::exit(7);
}

void fault_on_the_host() {
  launch("wild", 1, 32, 0, 4);
  std::printf("kernel %d\n", LOADED(cuCtxSynchronize)());
  SetUnhandledExceptionFilter([](EXCEPTION_POINTERS* fault) -> LONG {
    std::printf("host %#lx\n", fault->ExceptionRecord->ExceptionCode);
    std::exit(0);
  });
  *static_cast<volatile int*>(VirtualAlloc(nullptr, 4096, MEM_RESERVE, PAGE_NOACCESS)) = 1;
}

void use_managed_variable() {
  CUlibrary loaded = nullptr;
  CUdeviceptr counter = 0;
  CHECK(LOADED(cuLibraryLoadFromFile)(&loaded, std::getenv("KERNELS"), nullptr, nullptr, 0, nullptr,
                                      nullptr, 0));
  CHECK(LOADED(cuLibraryGetManaged)(&counter, nullptr, loaded, "counter"));
  CHECK(LOADED(cuLibraryGetModule)(&module, loaded));
  launch("counts", 2, 10, 0, 3);
  CHECK(LOADED(cuCtxSynchronize)());
  std::printf("counter %llu\n", *reinterpret_cast<unsigned long long*>(counter));
  begin();
  std::printf("second context %d\n", LOADED(cuLibraryGetModule)(&module, loaded));
}

void ask_for_sharing() {
  for (const auto attribute : {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                               CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED}) {
    int value = -1;
    CHECK(LOADED(cuDeviceGetAttribute)(&value, attribute, 0));
    std::printf("%d ", value);
  }
  CUdeviceptr address = 0;
  CUipcMemHandle handle;
  CHECK(LOADED(cuMemAlloc_v2)(&address, 100));
  std::printf("%d ", LOADED(cuIpcGetMemHandle)(&handle, address));
  const CUmemAllocationProp properties{
      CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle memory = 0;
  std::printf("%d ", LOADED(cuMemCreate)(&memory, 2 << 20, &properties, 0));
  CUgraphicsResource resource = nullptr;
  std::printf("%d\n", LOADED(cuGraphicsGLRegisterBuffer)(&resource, 1, 0));
}

// As NVIDIA's runtime of CUDA 10.2 does, and then what a later one asks for.
void use_export_tables() {
  const RuntimeInterface* table = nullptr;
  CUcontext primary = nullptr, retained = nullptr;
  CHECK(LOADED(cuGetExportTable)(reinterpret_cast<const void**>(&table), &kRuntimeInterface));
  CHECK(table->primary_context(&primary, 0));
  CHECK(LOADED(cuDevicePrimaryCtxRetain)(&retained, 0));
  CHECK(primary != retained);
  CUuuid authenticity;
  std::memcpy(&authenticity, "\xD4\x08\x20\x55\xBD\xE6\x70\x4B\x8D\x34\xBA\x12\x3C\x66\xE1\xF2",
              16);
  std::printf("%d\n",
              LOADED(cuGetExportTable)(reinterpret_cast<const void**>(&table), &authenticity));
}

const struct {
  const char* name;
  void (*run)();
} kCases[] = {{"serve", serve},
              {"describe", describe},
              {"exit_while_busy", exit_while_busy},
              {"fault_on_the_host", fault_on_the_host},
              {"managed_variable", use_managed_variable},
              {"sharing", ask_for_sharing},
              {"export_tables", use_export_tables}};

}  // namespace

int main(int count, char** words) {
  library = LoadLibraryW(L"nvcuda.dll");
  CHECK(LOADED(cuInit)(0));
  begin();
  for (const auto& each : kCases)
    if (count > 1 && std::strcmp(words[1], each.name) == 0) {
      each.run();
      return 0;
    }
  return 2;
}
