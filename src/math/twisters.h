// The bits of cuRAND's two Mersenne twisters. Their place is in their state, on the device.
#pragma once

#include <span>

#include "abi/routine.h"
#include "math/records.h"

namespace heddle::math {

void seed_twister(const Random& call);
void draw_twister(const Random& call, abi::Crew& crew, std::span<std::uint32_t> words);

}  // namespace heddle::math
