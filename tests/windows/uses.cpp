#include "uses.h"

#include "tables.h"
#include "work.h"

#define LISTED(name) LOADED(name),

void use_loaded(HMODULE library) {
  static const bool kWantsRuntime = std::getenv("RUNTIME") != nullptr;
  if (kWantsRuntime)
    use(Runtime{RUNTIME_CALLS(LISTED)});
  else
    use(Driver{DRIVER_CALLS(LISTED)});
}

// Two threads in turn scale managed, pinned and registered memory in place, and have a callback
// add it up. The buffers span several of the blocks in which Heddle reserves addresses.
void use_host_memory(HMODULE loaded) {
  static HMODULE library = loaded;
  static CUfunction scale = load_scale(Driver{DRIVER_CALLS(LISTED)});
  static CUcontext context = nullptr;
  static long long total = 0;
  CHECK(LOADED(cuCtxGetCurrent)(&context));
  const auto body = [](void*) __attribute__((stdcall)) -> DWORD {
    constexpr size_t kBytes = 3 << 20, kLast = (kBytes / sizeof(int)) - 1000;
    CHECK(LOADED(cuCtxSetCurrent)(context));
    int* buffers[3] = {nullptr, nullptr, static_cast<int*>(std::calloc(kBytes, 1))};
    CHECK(LOADED(cuMemAllocManaged)(reinterpret_cast<CUdeviceptr*>(&buffers[0]), kBytes, 1));
    CHECK(LOADED(cuMemHostAlloc)(reinterpret_cast<void**>(&buffers[1]), kBytes, 0));
    CHECK(LOADED(cuMemHostRegister_v2)(buffers[2], kBytes, 0));
    for (int* buffer : buffers) {
      int* data = buffer + kLast;
      for (int i = 0; i < 1000; ++i) data[i] = i;
      int factor = 3;
      void* arguments[] = {&data, &factor};
      CHECK(LOADED(cuLaunchKernel)(scale, 10, 1, 1, 100, 1, 1, 0, nullptr, arguments, nullptr));
      const CUhostFn add = [](void* values) {
        for (int i = 0; i < 1000; ++i) total += static_cast<int*>(values)[i];
      };
      CHECK(LOADED(cuLaunchHostFunc)(nullptr, add, data));
      CHECK(LOADED(cuCtxSynchronize)());
    }
    CHECK(LOADED(cuMemFree_v2)(reinterpret_cast<uintptr_t>(buffers[0])));
    CHECK(LOADED(cuMemFreeHost)(buffers[1]));
    CHECK(LOADED(cuMemHostUnregister)(buffers[2]));
    return 0;
  };
  for (int round = 0; round < 2; ++round)
    WaitForSingleObject(CreateThread(nullptr, 0, body, nullptr, 0, nullptr), INFINITE);
  std::printf("total %lld\n", total);

  const void* unreadable = VirtualAlloc(nullptr, 4096, MEM_COMMIT, PAGE_NOACCESS);
  std::printf("unreadable %d\n", LOADED(cuMemcpyHtoD_v2)(4096, unreadable, 4096));
}

void use_tables(HMODULE library) {
  const Table* table = nullptr;
  const RuntimeInterface* known = nullptr;
  CUcontext context = nullptr;
  CHECK(LOADED(cuGetExportTable)(reinterpret_cast<const void**>(&table), &kTable));
  CHECK(LOADED(cuGetExportTable)(reinterpret_cast<const void**>(&known), &kRuntimeInterface));
  std::printf("%g ", table->standard(1, 2.5, 3, 4.25F, 5, 6));
  std::printf("%d ", table->fast(1, 2, 3));
  std::printf("%g ", table->variadic(3, 1.5, 2.5, 4.0));
  std::printf("%d %s ", table->widen({{1, 2, 3, 4, 5, 6}}, 10).values[5], table->data);
  CHECK(known->primary_context(&context, 2));
  std::printf("%x\n", static_cast<unsigned>(reinterpret_cast<uintptr_t>(context)));
}

void use_direct3d(HMODULE library) {
  CUdevice device = 0;
  CHECK(LOADED(cuD3D11GetDevice)(&device, reinterpret_cast<void*>(7)));
  std::printf("device %d\n", device);
}
