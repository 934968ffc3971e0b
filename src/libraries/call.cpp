#include <atomic>
#include <cstring>
#include <span>

#include "abi/routine.h"
#include "api/cuda.h"
#include "base/log.h"
#include "base/os/library.h"
#include "libraries/arguments.h"

namespace heddle::libraries {
namespace {

// A loop that keeps failing must not bury the first message.
constexpr unsigned kMaxReports = 10;

int status_of(Errc code) {
  if (static_cast<int>(code) >= kOwnStatuses) return static_cast<int>(code) - kOwnStatuses;
  switch (code) {
    case Errc::invalid_value: return kLibrary.invalid_value;
    case Errc::invalid_handle: return kLibrary.invalid_handle;
    case Errc::not_supported: return kLibrary.not_supported;
    case Errc::out_of_memory: return kLibrary.out_of_memory;
    case Errc::no_device:
    case Errc::not_initialized: return kLibrary.no_device;
    default: return kLibrary.other;
  }
}

int report(const char* name, Errc code, const char* message) noexcept {
  const int status = status_of(code);
  try {
    if (*message != '\0') log::error("{} failed ({}): {}", name, kLibrary.name_of(status), message);
  } catch (const std::exception&) {
    return status;  // no memory for the message; the status still tells
  }
  return status;
}

Status serve(Call& call, Args& args) {
  auto* const bytes = reinterpret_cast<std::byte*>(&args);
  args.type = call.type;
  for (const Preset& preset : std::span(call.presets, call.preset_count))
    std::memcpy(bytes + preset.offset, &preset.value, preset.bytes);
  for (int i = 0; i < call.slot_count; ++i) {
    const Slot& slot = call.slots[i];
    if (args.words[i] == 0 && (slot.role == Role::required || slot.role == Role::output))
      return fail(Errc::invalid_value, "argument {} is null", i + 1);
    if (slot.role == Role::value || slot.role == Role::required)
      std::memcpy(bytes + slot.offset, &args.words[i], slot.bytes);
  }
  return call.handler(args);
}

// The program's own thread.
class Alone final : public abi::Crew {
 public:
  unsigned count() const override { return 1; }
  void run(std::size_t tasks, Task* task, const void* context) override {
    for (std::size_t index = 0; index < tasks; ++index) task(context, index);
  }
  void writes(std::byte*, std::size_t, std::size_t, std::size_t) override {}
  [[noreturn]] void fail(const char* what) override { internal_error(__FILE__, __LINE__, what); }
};

std::string declare_arguments(const Call& call) {
  constexpr const char* kTypes[] = {"", ".s64", ".u64", ".f64", ".b64", ".align 8 .b8"};
  std::string text;
  for (const Slot& slot : std::span(call.slots, call.slot_count)) {
    if (slot.shown == Shown::hidden) continue;
    text += fmt::format(",\n  .param {} {}{}", kTypes[static_cast<int>(slot.shown)],
                        abi::kArgumentPrefix, slot.name);
    if (slot.shown == Shown::scalar) text += fmt::format("[{}]", sizeof(abi::RoutineScalar));
  }
  return text;
}

abi::RoutineScalar as_argument(const math::Scalar& scalar) {
  abi::RoutineScalar shown{scalar.pointer != nullptr ? -1 : static_cast<Int>(scalar.type), {}};
  if (scalar.pointer != nullptr)
    std::memcpy(shown.value, &scalar.pointer, sizeof scalar.pointer);
  else
    std::memcpy(shown.value, scalar.value, sizeof shown.value);
  return shown;
}

Result<CUkernel> kernel_of(Call& call, std::size_t record_bytes) {
  const std::atomic_ref known(call.kernel);
  if (CUkernel kernel = known.load()) return kernel;
  const std::string text = fmt::format(
      ".version 6.0\n.target sm_30\n.address_size 64\n.visible .global .u32 {};\n"
      ".visible .entry {}(.param .align 8 .b8 record[{}]{})\n{{\n  trap;\n}}\n",
      abi::kRoutineMark, call.name, record_bytes, declare_arguments(call));
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr, first = nullptr;
  HEDDLE_CHECK(
      driver(cuLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0)));
  HEDDLE_CHECK(driver(cuLibraryGetKernel(&kernel, library, call.name)));
  if (known.compare_exchange_strong(first, kernel)) return kernel;
  cuLibraryUnload(library);
  return first;
}

}  // namespace

const char* Library::name_of(Int status) const {
  for (const StatusName& each : std::span(statuses, status_count))
    if (each.value == status) return each.name;
  return nullptr;
}

Status Request::give(std::initializer_list<Word> values) const {
  const Word* value = values.begin();
  for (int i = 0; i < call->slot_count; ++i) {
    if (call->slots[i].role < Role::output) continue;
    if (words[i] != 0) std::memcpy(reinterpret_cast<void*>(words[i]), value, call->slots[i].bytes);
    if (value + 1 != values.end()) ++value;
  }
  return {};
}

bool Request::takes(const void* member) const {
  const auto offset =
      static_cast<const std::byte*>(member) - reinterpret_cast<const std::byte*>(this);
  for (const Slot& slot : std::span(call->slots, call->slot_count))
    if (slot.offset == offset) return true;
  return false;
}

Word enter(Call& call, const Word* words) noexcept {
  try {
    Args args;
    args.call = &call;
    args.words = words;
    const Status status = serve(call, args);
    if (status) return args.returned;
    const bool is_quiet =
        std::atomic_ref(call.reports)++ >= kMaxReports && !log::enabled(log::Level::debug);
    return report(call.name, status.error().code, is_quiet ? "" : status.error().message.c_str());
  } catch (const std::exception&) {
    return report(call.name, Errc::out_of_memory, "the host is out of memory");
  }
}

int refuse(const char* name, bool& told) noexcept {
  return report(
      name, Errc::not_supported,
      std::atomic_ref(told).exchange(true)
          ? ""
          : "Heddle does not provide this call; docs/library-calls.md lists those it does");
}

Status driver(CUresult result) {
  if (result == CUDA_SUCCESS) return {};
  const bool is_use_of_library =
      result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_NOT_SUPPORTED;
  return Error{is_use_of_library ? Errc::unknown : static_cast<Errc>(result), {}};
}

Status need_context() {
  CUcontext context = nullptr;
  if (cuInit(0) != CUDA_SUCCESS) return Error{Errc::no_device, {}};
  HEDDLE_CHECK(driver(cuCtxGetCurrent(&context)));
  if (context != nullptr) return {};
  HEDDLE_CHECK(driver(cuDevicePrimaryCtxRetain(&context, 0)));
  return driver(cuCtxSetCurrent(context));
}

Status check_range(const char* name, Int value, Int least, Int most) {
  if (value < least)
    return fail(Errc::invalid_value, "{} is {}, and must be at least {}", name, value, least);
  if (value > most)
    return fail(Errc::invalid_value, "{} is {}, and must be at most {}", name, value, most);
  return {};
}

Status launch(const Request& request, CUstream stream, const void* record, std::size_t bytes,
              const math::Scalar* scalars) {
  Call& call = *request.call;
  CUcontext context = nullptr;
  if (std::atomic_ref(call.kernel).load() == nullptr || cuCtxGetCurrent(&context) != CUDA_SUCCESS ||
      context == nullptr)
    HEDDLE_CHECK(need_context());
  HEDDLE_TRY(CUkernel kernel, kernel_of(call, bytes));
  const auto* const first_scalar = reinterpret_cast<const std::byte*>(&request.scalars[0].pointer);
  abi::RoutineScalar shown[2];
  const void *parameters[1 + kMaxSlots] = {record}, **next = parameters + 1;
  for (int i = 0; i < call.slot_count; ++i) {
    const Slot& slot = call.slots[i];
    if (slot.shown == Shown::scalar) {
      const int which = reinterpret_cast<const std::byte*>(&request) + slot.offset != first_scalar;
      *next++ = &(shown[which] = as_argument(scalars[which]));
    } else if (slot.shown != Shown::hidden) {
      *next++ = &request.words[i];
    }
  }
  return driver(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, stream,
                               const_cast<void**>(parameters), nullptr));
}

Status run_on_host(const void* record, std::size_t bytes) {
  static const auto* const kRoutine = new Result<void*>(
      os::load_symbol(os::library_folder() + "/" + abi::kRoutineLibrary, abi::kRoutineSymbol));
  if (!*kRoutine) return kRoutine->error();
  Alone crew;
  reinterpret_cast<abi::Routine*>(**kRoutine)(static_cast<const std::byte*>(record), bytes, crew);
  return {};
}

Status take_scalar(math::Scalar& scalar, const char* name, bool on_device, Int count) {
  if (scalar.pointer == nullptr) return fail(Errc::invalid_value, "{} is null", name);
  if (!on_device)
    std::memcpy(scalar.value, std::exchange(scalar.pointer, nullptr),
                count * bytes_of(scalar.type));
  return {};
}

}  // namespace heddle::libraries
