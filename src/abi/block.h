// What compiled code is handed, and the scheduler's routines that it calls.
#pragma once

#include <cstddef>
#include <cstdint>

#include "abi/helper.h"
#include "abi/limits.h"

namespace heddle::abi {

// Shared and local addresses are signed 32-bit offsets. All that they can reach is reserved, so a
// wild one faults. The windows are what counts as shared or local among generic addresses.
inline constexpr std::size_t kSharedWindow = std::size_t{256} << 10;
inline constexpr std::size_t kLocalWindow = kMaxLocalBytes * kMaxBlockThreads;
// Memory this near to a valid shared or local address may be read, and written back unchanged.
inline constexpr std::size_t kPrivateSlack = 4096;

struct Window;

// One running block.
struct Block {
  Dim3 id, grid_size, size;
  std::uint32_t dynamic_shared_bytes = 0;
  std::uint32_t worker = 0, worker_count = 1;
  std::uint64_t grid_id = 0;
  const std::byte* parameters = nullptr;
  std::byte* data = nullptr;
  void* grid_workspace = nullptr;
  std::byte* shared = nullptr;
  std::byte* local = nullptr;
  std::byte* slots = nullptr;       // values that live from one region to another
  const Window* windows = nullptr;  // for each site; see abi/probe.h
  std::uint32_t strand_lanes = 0;   // those that the running strand owns

  // Written by compiled code.
  std::uint32_t first_thread = 0;  // during a helper: the thread that lane 0 stands for
  std::uint32_t warp_lanes = 0;    // in a strand: the lanes of its warp that have not exited
};

// How the scheduler must run a kernel. A gang is the threads that share a vector.
enum class Style : std::uint8_t {
  regions,  // one call runs the block
  strands,  // one call runs a gang, on a stack of its own, and may wait
};

struct KernelTraits {
  Style style = Style::regions;
  std::uint8_t width = kWarpSize;  // threads in a gang; strands have 32 or 1
  bool zeroes_subnormals = false;  // it must run with subnormal operands read as zeros
  std::uint8_t reserved = 0;
  std::uint32_t local_bytes = 0;  // for the block
  std::uint64_t slot_bytes = 0;
  std::uint64_t sites = 0;  // of probes
};

using Entry = void(Block& block, std::uint32_t gang);

// A routine that waits may split the strand in two, as fork() splits a process: it then returns
// once in each half, and Block::strand_lanes tells which. Masks are by lane of the warp, whatever
// the gang's width.
enum class BarrierKind : std::uint8_t { wait, arrive };
// Gives the sum of `votes` over the threads that met.
using BarrierRoutine = std::uint32_t(Block& block, std::uint32_t lanes, std::uint32_t kind,
                                     std::uint32_t number, std::uint32_t threads,
                                     std::uint32_t votes);
// rows[0] holds each lane's members. Waits for them, and fills their lanes of the other rows.
// Bit n of `wide_rows` says that row n holds 64-bit values. Gives the lanes that took part.
using MeetRoutine = std::uint32_t(Block& block, std::uint32_t lanes, Row* rows,
                                  std::uint32_t row_count, std::uint64_t wide_rows);
// `may_split` says whether the strand's other lanes could do anything by going ahead.
using YieldRoutine = void(Block& block, std::uint32_t lanes, std::uint32_t may_split);
using TrapRoutine = void(Block& block, std::uint32_t trap);

inline constexpr const char* kEntrySymbol = "heddle_kernel";
inline constexpr const char* kBarrierSymbol = "heddle_barrier";
inline constexpr const char* kMeetSymbol = "heddle_meet";
inline constexpr const char* kYieldSymbol = "heddle_yield";
inline constexpr const char* kTrapSymbol = "heddle_trap";
inline constexpr const char* kHelperPrefix = "heddle.";

// The immediate of the helper "rounded", which does arithmetic with directed rounding.
struct RoundedOp {
  enum class Kind : std::uint8_t { add, sub, mul, div, fma, sqrt } kind;
  std::uint8_t rounding;  // nearest, zero, down, up
  bool is_double;
  std::uint8_t unused[5] = {};
};

}  // namespace heddle::abi
