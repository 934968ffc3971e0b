// nvcuda.dll's calls go to the device in this process, to a server, or to a driver that is traced.
#include "api/plugins.h"
#include "base/os/environment.h"
#include "base/os/windows/process.h"
#include "local/handlers.h"
#include "ship/windows/device.h"
#include "ship/windows/libraries.h"

namespace heddle::api {
namespace {

using windows::kOnlyTraces;

Error no_device() {
  return {Errc::no_device, kOnlyTraces
                               ? "32-bit Heddle has no device, and only traces another driver; use "
                                 "`x86\\heddle.exe trace --driver system -o DIR`"
                               : "this Heddle has no heddle-device.dll, which a build with an LLVM "
                                 "makes; start `heddle serve` in WSL or on another machine, and "
                                 "give heddle.exe --remote HOST:PORT --keys FILE"};
}

template <class Call>
Status answer(CallId id, const void* record) {
  HEDDLE_CHECK(validate(id, record));
  return local::serve(*static_cast<const Call*>(record));
}

// Null if there is none, or a remote one takes its place.
Result<Dispatch*> open_device() {
  if (!settings::text(kRemote).empty() || !windows::has_device()) return nullptr;
  const Result<void*> start = os::load_symbol(windows::device_library(), windows::kStartDevice);
  if (!start) return fail(Errc::not_initialized, "{}; unpack Heddle again", start.error().message);
  return reinterpret_cast<windows::StartDevice*>(*start)(dispatch, entry_points());
}

Status serve_on_device(CallId id, const void* record) {
  if (info(id).unsupported != nullptr) return validate(id, record);
  static const auto& kDevice = *new Result<Dispatch*>(open_device());
  if (!kDevice) return kDevice.error();
  if (*kDevice != nullptr) return (*kDevice)(id, record);
  HEDDLE_CHECK(validate(id, record));
  if (id == CallId::Init) return no_device();
  return Error{id == CallId::GetExportTable ? Errc::not_supported : Errc::not_initialized, {}};
}

Status serve_here(CallId id, const void* record) {
  switch (id) {
    case CallId::DriverGetVersion: return answer<DriverGetVersion>(id, record);
    case CallId::GetErrorName: return answer<GetErrorName>(id, record);
    case CallId::GetErrorString: return answer<GetErrorString>(id, record);
    case CallId::GetProcAddress_v2: return answer<GetProcAddress_v2>(id, record);
    case CallId::GetProcAddress: {
      HEDDLE_CHECK(validate(id, record));
      const auto& call = *static_cast<const GetProcAddress*>(record);
      return local::serve(
          GetProcAddress_v2{call.symbol, call.function, call.cuda_version, call.flags});
    }
    default: return serve_on_device(id, record);
  }
}

Result<Dispatch*> choose_way() {
  if (kOnlyTraces && !settings::text(kRemote).empty()) return no_device();
  return add_plugins(serve_here);
}

bool has_other_driver() {
  return !settings::text(kTrace).empty() && !settings::text(kDriver).empty();
}

}  // namespace

Status dispatch(CallId id, const void* record) {
  // The threads that would serve it are gone. NVIDIA's driver answers likewise.
  if (os::is_last_thread()) return Error{static_cast<Errc>(CUDA_ERROR_DEINITIALIZED), {}};
  if (id == CallId::Init && os::is_in_loader() && !has_other_driver())
    return Error{Errc::not_permitted,
                 "no thread can start while a DLL is being loaded; move the first CUDA call out of "
                 "DllMain and the DLL's static constructors"};
  // Never destroyed: calls come from exit handlers.
  static const auto& kServe = *new Result<Dispatch*>(choose_way());
  if (!kServe) return kServe.error();
  Status status = (*kServe)(id, record);
  if (id == CallId::GetExportTable && !status && status.error().code == Errc::not_supported &&
      !has_other_driver())
    return Error{Errc::not_supported,
                 "the program has NVIDIA's own runtime linked in, or uses one of NVIDIA's "
                 "libraries, which need NVIDIA's driver; build it with `nvcc -cudart shared` of "
                 "CUDA 11 or later, and start it with `heddle.exe run`"};
  return status;
}

}  // namespace heddle::api
