#pragma once

#include <cstddef>
#include <cstdint>

#include "base/os/memory.h"

namespace heddle::exec {

// A native stack for compiled code, with unmapped space below it.
class Stack {
 public:
  // `colour` staggers the tops, so that stacks used in turn do not share cache sets.
  Status create(std::size_t bytes, unsigned colour) {
    if (top_ != nullptr) return {};
    HEDDLE_TRY(memory_, os::Reservation::make(kGuardBytes + bytes));
    HEDDLE_TRY(top_, os::commit_stack(memory_, kGuardBytes, std::size_t{colour} * 1216));
    return {};
  }

  std::byte* top() const { return top_; }
  bool overflows_at(std::uintptr_t address) const {
    return top_ != nullptr &&
           address - reinterpret_cast<std::uintptr_t>(memory_.data()) < kGuardBytes;
  }

 private:
  static constexpr std::size_t kGuardBytes = std::size_t{16} << 20;  // above any one frame
  os::Reservation memory_;
  std::byte* top_ = nullptr;
};

}  // namespace heddle::exec
