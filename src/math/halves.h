// The two formats of 16 bits. Both round to nearest even.
#pragma once

#include "exec/helpers/half.h"

namespace heddle::math {

struct Half {
  Half() = default;
  explicit Half(float value) : bits(exec::to_half(value)) {}

  // Without branches, so that it becomes vector code. The product also normalises subnormals.
  explicit operator float() const {
    const std::uint32_t size = (bits & 0x7fffU) << 13;
    const std::uint32_t special = size >= (0x7c00U << 13) ? 0x7f800000 : 0;
    const auto scaled = std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) * 0x1p112F);
    return std::bit_cast<float>(scaled | special | ((bits & 0x8000U) << 16));
  }

  std::uint16_t bits = 0;
};

// bfloat16.
struct Brain {
  Brain() = default;
  explicit Brain(float value) : bits(exec::to_bfloat(value)) {}

  explicit operator float() const { return exec::from_bfloat(bits); }

  std::uint16_t bits = 0;
};

}  // namespace heddle::math
