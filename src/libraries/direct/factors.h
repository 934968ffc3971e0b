// What cuSOLVER's sparse calls share. The host finds the patterns, and a routine computes in them.
#pragma once

#include "libraries/direct/patterns.h"
#include "libraries/objects.h"

namespace heddle::libraries::direct {

using math::Direct;
using Method = Direct::Method;

// Where a call's arrays are: on the host if its name ends in Host, and otherwise on the device.
struct Side {
  static Result<Side> of(const Args& args);

  // Waits for the stream.
  template <class T>
  Result<std::vector<T>> get(const char* name, const void* from, Int count) const {
    std::vector<T> all(count);
    HEDDLE_CHECK(get(name, all.data(), from, count * sizeof(T)));
    return all;
  }
  Status get(const char* name, void* to, const void* from, std::size_t bytes) const;
  Status put(void* to, const void* from, std::size_t bytes) const;
  Status run(const Args& args, const Direct& call) const;

  // These check what they read.
  Result<Ints> get_order(const char* name, const void* from, Int size) const;
  Result<Entries> get_entries(const void* offsets, const void* indices, Int rows, Int columns,
                              Int count, int base, const void* ends = nullptr) const;
  // The matrix of a call that has a descriptor, whose `n` this sets if it has only one size.
  Result<Entries> get_matrix(Args& args) const;

  bool is_host = false;
  CUstream stream = nullptr;
};

Status check_given(const char* name, const void* pointer, Int count = 1);
// That of a cusparseMatDescr_t, which must be of a general matrix.
Result<int> index_base_of(Word descriptor);
// `kind` is the value of a call's `reorder`.
Result<Ints> order_of(Int kind, const Entries& entries, int size);

class Factors {
 public:
  enum class Stage : std::uint8_t { created, analyzed, loaded, factored };

  // `rows` is the ordered matrix, and `factor` and the two orders are set.
  Status place(const Side& where, Method method, const Pattern& rows, Int count);
  // Finds the factor's pattern first, for Cholesky's method or QR.
  Status analyze(const Side& where, Method method, const Entries& entries, Int count);
  // Makes room for the values of each member of the batch.
  Status reserve(Type type);
  Status need(Stage least) const;
  // With none of the program's arrays.
  Direct call_for(int steps) const;
  Result<std::vector<Direct::Report>> reports() const;

  Stage stage = Stage::created;
  Side side;
  Direct plan;
  Pattern factor;
  Ints row_order, column_order;

 private:
  struct Memory {
    Result<std::byte*> reserve(const Side& side, std::size_t bytes);

    std::vector<std::byte> on_host;
    Scratch on_device;
  };

  Memory patterns_, numbers_;
};

// The elements of the factor at whose row and column `keeps` holds; their sources are their places.
template <class Keeps>
Entries part_of(const Pattern& factor, const Keeps& keeps) {
  Entries entries;
  for (int row = 0; row < factor.rows(); ++row)
    for (int k = factor.starts[row]; k < factor.starts[row + 1]; ++k)
      if (keeps(row, factor.indices[k])) entries.push_back({row, factor.indices[k], k});
  return entries;
}

}  // namespace heddle::libraries::direct
