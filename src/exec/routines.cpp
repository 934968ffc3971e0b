// The symbols that compiled code imports.
#include "abi/trap.h"
#include "base/os/guard.h"
#include "exec/grid.h"
#include "exec/helpers.h"
#include "exec/workspace.h"

namespace heddle::exec {
namespace {

std::uint32_t barrier(abi::Block& block, std::uint32_t lanes, std::uint32_t kind,
                      std::uint32_t number, std::uint32_t threads, std::uint32_t votes) {
  return running(block).strands->barrier(lanes, static_cast<abi::BarrierKind>(kind), number,
                                         threads, votes);
}

std::uint32_t meet(abi::Block& block, std::uint32_t lanes, abi::Row* rows, std::uint32_t row_count,
                   std::uint64_t wide_rows) {
  return running(block).strands->meet(lanes, rows, row_count, wide_rows);
}

void yield(abi::Block& block, std::uint32_t lanes, std::uint32_t may_split) {
  running(block).strands->yield(lanes, may_split != 0);
}

void probe(abi::Block& block, const abi::Site& site, const abi::Report& report) {
  running(block).observer->on(site, report);
}

void trap(abi::Block& block, std::uint32_t reason) {
  switch (static_cast<abi::Trap>(reason)) {
    case abi::Trap::stack_overflow:
      fault(block, Errc::hardware_stack_error,
            "overflowed a thread's stack; raise cudaLimitStackSize");
    case abi::Trap::bad_function_pointer:
      fault(block, Errc::invalid_pc,
            "called or jumped through a pointer that names no fitting target; if that is in "
            "another file, build with -rdc=true");
    default: fault(block, Errc::launch_failed, "ran a trap instruction");
  }
}

template <class Routine>
void* address_of(Routine* routine) {
  return reinterpret_cast<void*>(routine);
}

}  // namespace

void fault(abi::Block& block, Errc code, std::string_view what) {
  running(block).grid->fail_in(block, code, what);
  os::abandon_guarded();
}

void* find_routine(std::string_view symbol) {
  if (symbol == abi::kBarrierSymbol) return address_of<abi::BarrierRoutine>(barrier);
  if (symbol == abi::kMeetSymbol) return address_of<abi::MeetRoutine>(meet);
  if (symbol == abi::kYieldSymbol) return address_of<abi::YieldRoutine>(yield);
  if (symbol == abi::kProbeSymbol) return address_of<abi::ProbeRoutine>(probe);
  if (symbol == abi::kTrapSymbol) return address_of<abi::TrapRoutine>(trap);
  if (!symbol.starts_with(abi::kHelperPrefix)) return nullptr;
  symbol.remove_prefix(std::string_view(abi::kHelperPrefix).size());
  for (const auto helpers : {instruction_helpers(), device_call_helpers()})
    for (const NamedHelper& helper : helpers)
      if (helper.name == symbol) return address_of(helper.function);
  return nullptr;
}

}  // namespace heddle::exec
