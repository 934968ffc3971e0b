// Where a sparse matrix has elements: the orderings, and the patterns of its factors.
#pragma once

#include <span>
#include <vector>

namespace heddle::libraries::direct {

using Ints = std::vector<int>;

// `source` is the element's place among the program's values. Indices start at 0.
struct Entry {
  int row, column, source;
};
using Entries = std::vector<Entry>;

// Compressed rows, each sorted. A column may come more than once.
struct Pattern {
  Pattern() = default;
  Pattern(const Entries& entries, int rows);

  int rows() const { return static_cast<int>(starts.size()) - 1; }
  std::span<const int> operator[](int row) const {
    return {indices.data() + starts[row], indices.data() + starts[row + 1]};
  }
  // Sorts it. Throws std::length_error past 2^31 - 1 elements.
  void add_row(Ints& columns);

  Ints starts{0}, indices, sources;
};

// In an order, element i is the row or column that comes i-th.
Ints natural_order(int size);
Ints inverse_of(const Ints& order);
Entries permuted(Entries entries, const Ints& row_order, const Ints& column_order);
Entries transposed(Entries entries);

// The pattern of A + A', with the diagonal, and no column twice.
Pattern symmetrized(const Entries& entries, int size);
Ints reverse_cuthill_mckee(const Pattern& symmetric);
Ints approximate_minimum_degree(const Pattern& symmetric);
// For each column, a row of its own that has it, or -1. As many as can be get one.
Ints match_rows(const Pattern& square);

// The pattern of an upper triangular factor. Each row of `rows` joins the factor's row of its first
// column, as in QR, or with `by_row` the row of its own number, as in Cholesky's.
Pattern upper_factor(const Pattern& rows, int columns, bool by_row);
// How many steps the rows take, together, up the tree of that factor.
long long count_rotations(const Pattern& rows, const Pattern& factor);
// The pattern of L + U, without pivoting.
Pattern filled_in(const Pattern& square);

}  // namespace heddle::libraries::direct
