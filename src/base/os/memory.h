// Address space and pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/result.h"

namespace heddle::os {

std::size_t page_size();

// A range of address space. Touching it faults, except in the parts that are committed.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Reservation();

  static Result<Reservation> make(std::size_t bytes);
  // Fails with already_mapped if any of it is in use.
  static Result<Reservation> make_at(std::uintptr_t address, std::size_t bytes);
  // Makes whole pages readable and writable. They read as zero and take memory once touched.
  Status commit(std::size_t offset, std::size_t bytes) const;

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

// Makes a stack for fibers of all but the first `guard_bytes`, and gives its top, which lies at
// least `gap` bytes before the end. On Windows, fibers run on no other stack.
Result<std::byte*> commit_stack(const Reservation& memory, std::size_t guard_bytes,
                                std::size_t gap);

}  // namespace heddle::os
