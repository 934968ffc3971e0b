// LU with partial pivoting. Its pattern depends on the values, so only the host has it.
#pragma once

#include <cmath>
#include <functional>
#include <queue>
#include <utility>

#include "libraries/direct/patterns.h"

namespace heddle::libraries::direct {

// Gilbert and Peierls's method, which finds one column after another. The diagonal is the pivot if
// it is at least `threshold` times the largest candidate.
template <class T>
class PivotedLu {
 public:
  // `columns` is the transpose of a square matrix.
  PivotedLu(const Pattern& columns, const std::vector<T>& given, double threshold)
      : place_(columns.rows(), -1), seen_in_(columns.rows(), -1), work_(columns.rows()) {
    for (; column_ < columns.rows(); ++column_) {
      for (int k = columns.starts[column_]; k < columns.starts[column_ + 1]; ++k)
        at(columns.indices[k]) += given[columns.sources[k]];
      eliminate();
      divide_by(choose(threshold));
    }
    for (Entry& entry : entries) entry.row = place_[entry.row];
  }

  Ints row_order;
  Entries entries;  // of L + U, without L's diagonal; their sources are in `values`
  std::vector<T> values;

 private:
  T& at(int row) {
    if (std::exchange(seen_in_[row], column_) != column_) {
      work_[row] = T{};
      place_[row] >= 0 ? earlier_.push(place_[row]) : candidates_.push_back(row);
    }
    return work_[row];
  }

  void emit(int row, T value) {
    entries.push_back({row, column_, static_cast<int>(values.size())});
    values.push_back(value);
  }

  void eliminate() {
    while (!earlier_.empty()) {
      const int step = earlier_.top();
      earlier_.pop();
      const T upper = work_[row_order[step]];
      emit(row_order[step], upper);
      for (std::size_t k = lower_[step].first; k < lower_[step].second; ++k)
        at(entries[k].row) -= values[k] * upper;
    }
  }

  int choose(double threshold) {
    while (place_[unused_] >= 0) ++unused_;
    if (candidates_.empty()) at(unused_);
    int best = candidates_[0];
    for (const int row : candidates_)
      if (std::abs(work_[row]) > std::abs(work_[best])) best = row;
    const bool has_diagonal = seen_in_[column_] == column_ && place_[column_] < 0;
    const double diagonal = has_diagonal ? std::abs(work_[column_]) : 0;
    return diagonal > 0 && diagonal >= threshold * std::abs(work_[best]) ? column_ : best;
  }

  void divide_by(int pivot) {
    place_[pivot] = column_;
    row_order.push_back(pivot);
    emit(pivot, work_[pivot]);
    const std::size_t first = values.size();
    for (const int row : candidates_)
      if (row != pivot) emit(row, work_[row] == T{} ? T{} : work_[row] / work_[pivot]);
    lower_.emplace_back(first, values.size());
    candidates_.clear();
  }

  int column_ = 0, unused_ = 0;
  Ints place_, seen_in_, candidates_;
  std::vector<T> work_;
  std::priority_queue<int, Ints, std::greater<>> earlier_;  // the steps that this column needs
  std::vector<std::pair<std::size_t, std::size_t>> lower_;  // each column of L, among `entries`
};

}  // namespace heddle::libraries::direct
