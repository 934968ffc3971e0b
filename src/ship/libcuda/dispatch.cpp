#include "api/extras.h"
#include "api/plugins.h"
#include "local/local.h"
#include "ship/libcuda/harness.h"

namespace heddle::api {

Status dispatch(CallId id, const void* record) {
  if (id == CallId::GetExportTable) {
    const auto& call = *static_cast<const GetExportTable*>(record);
    if (call.table != nullptr && Extras::is_id(call.id)) {
      *call.table = &local::kExtras;
      return {};
    }
    if (call.table != nullptr && call.id != nullptr &&
        std::memcmp(call.id, &Harness::kId, sizeof(CUuuid)) == 0) {
      *call.table = &kHarness;
      return {};
    }
  }
  // Never destroyed: calls come from exit handlers.
  static const auto& kServe = *[] {
    has_served = true;
    return new Result<Dispatch*>(add_plugins(local::call));
  }();
  return kServe ? (*kServe)(id, record) : kServe.error();
}

}  // namespace heddle::api
