// Updates of memory that the IR's atomics lack. Operands: a generic address, then a value. Each
// gives what was there before.
#pragma once

#include "exec/helpers.h"

namespace heddle::exec {

abi::Helper atomic_add_f16;  // for both, an immediate of 1 means bf16
abi::Helper atomic_add_f16x2;
abi::Helper mbarrier_arrive;  // an immediate of 1 also drops the arrivals from later phases

}  // namespace heddle::exec
