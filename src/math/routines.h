// What the device does with each kind of record.
#pragma once

#include "abi/routine.h"
#include "math/records.h"

namespace heddle::math {

void run(const Dense& call, abi::Crew& crew);
void run(const Direct& call, abi::Crew& crew);
void run(const Fourier& call, abi::Crew& crew);
void run(const Random& call, abi::Crew& crew);
void run(const Sparse& call, abi::Crew& crew);

}  // namespace heddle::math
