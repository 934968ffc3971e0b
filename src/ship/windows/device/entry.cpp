// heddle-device.dll.
#include "local/local.h"
#include "ship/windows/device.h"

namespace heddle::api {
namespace {

constinit Dispatch* outer_dispatch = nullptr;
constinit std::span<const EntryPoint> outer_entry_points;

}  // namespace

// The slots of export tables make calls as the program does.
Status dispatch(CallId id, const void* record) { return outer_dispatch(id, record); }
std::span<const EntryPoint> entry_points() { return outer_entry_points; }

extern "C" windows::StartDevice heddle_device;
extern "C" Dispatch* heddle_device(Dispatch* dispatch, std::span<const EntryPoint> entry_points) {
  outer_dispatch = dispatch;
  outer_entry_points = entry_points;
  return local::call;
}

}  // namespace heddle::api
