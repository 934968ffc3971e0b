#include "ptx/device_library.h"

#include <algorithm>

namespace heddle::ptx {
namespace {

// A grid's handle is the address of its workspace, whose second word counts the blocks that have
// arrived. Together they add 2^31, so the top bit flips when the last arrives. Only a cooperative
// launch has a workspace; callers ignore the status, so a sync without one traps.
constexpr const char* kGridSync = R"(
.version 6.0
.target sm_50
.address_size 64

.weak .func (.param .b64 result) cudaCGGetIntrinsicHandle(.param .b32 scope) {
  .reg .b32 kind, low, high;
  .reg .b64 handle;
  .reg .pred is_grid;
  ld.param.b32 kind, [scope];
  setp.eq.u32 is_grid, kind, 1;
  mov.b32 high, %envreg1;
  mov.b32 low, %envreg2;
  mov.b64 handle, {low, high};
  selp.b64 handle, handle, 0, is_grid;
  st.param.b64 [result], handle;
  ret;
}

.weak .func (.param .b32 status) cudaCGSynchronize(.param .b64 group, .param .b32 flags) {
  .reg .b32 x, y, z, share, before;
  .reg .b64 handle;
  .reg .pred p;
  ld.param.b64 handle, [group];
  setp.eq.u64 p, handle, 0;
  @p trap;
  bar.sync 0;
  mov.u32 x, %tid.x; mov.u32 y, %tid.y; mov.u32 z, %tid.z;
  or.b32 x, x, y; or.b32 x, x, z;
  setp.ne.u32 p, x, 0;
  @p bra done;
  mov.u32 x, %nctaid.x; mov.u32 y, %nctaid.y; mov.u32 z, %nctaid.z;
  mul.lo.u32 x, x, y; mul.lo.u32 x, x, z;
  sub.u32 share, 0x80000001, x;
  mov.u32 x, %ctaid.x; mov.u32 y, %ctaid.y; mov.u32 z, %ctaid.z;
  or.b32 x, x, y; or.b32 x, x, z;
  setp.eq.u32 p, x, 0;
  selp.b32 share, share, 1, p;
  membar.gl;
  atom.add.u32 before, [handle + 4], share;
wait:
  ld.volatile.u32 x, [handle + 4];
  xor.b32 x, x, before;
  setp.ge.s32 p, x, 0;
  @p bra wait;
  membar.gl;
done:
  bar.sync 0;
  st.param.b32 [status], 0;
  ret;
}
)";

}  // namespace

std::vector<Unit> with_device_library(std::vector<Unit> units) {
  const auto uses_it = [](const Unit& unit) {
    return unit.text.find("cudaCG") != std::string::npos;
  };
  if (std::ranges::any_of(units, uses_it) && std::ranges::none_of(units, is_device_library))
    units.push_back({"the device runtime", kGridSync});
  return units;
}

bool is_device_library(const Unit& unit) { return unit.text == kGridSync; }

}  // namespace heddle::ptx
