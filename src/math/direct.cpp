// Sparse factorisations in a pattern that the host has found, and the solves that use them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "math/elements.h"
#include "math/routines.h"

namespace heddle::math {
namespace direct {
namespace {

using Method = Direct::Method;

Operand member_of(const Direct& call, Operand operand, Int index) {
  if (operand.data == nullptr) return operand;
  operand.data = call.lists != 0 ? reinterpret_cast<std::byte**>(operand.data)[index]
                                 : operand.data + (index * operand.stride * bytes_of(operand.type));
  return operand;
}

// Givens's.
template <class T>
struct Rotation {
  // The one that makes `lower` 0.
  static Rotation between(T upper, T lower) {
    if (lower == T{}) return {1, 0};
    const double length = std::hypot(std::abs(upper), std::abs(lower));
    return {conjugate(upper) / length, conjugate(lower) / length};
  }
  void apply(T& upper, T& lower) const {
    const T first = upper;
    upper = (c * first) + (s * lower);
    lower = (conjugate(c) * lower) - (conjugate(s) * first);
  }

  T c, s;
};

// One matrix of the batch. T is double or Complex.
template <class T>
class Member : Direct {
  using Vector = std::vector<T>;

 public:
  Member(const Direct& call, Int index)
      : Direct(call),
        index_(index),
        own_(numbers == nullptr ? number_count() : 0),
        f_(numbers == nullptr ? own_.data()
                              : reinterpret_cast<T*>(numbers) + (index * number_count())),
        entries_(f_ + factor_count),
        rotations_(reinterpret_cast<Rotation<T>*>(entries_ + entry_count)),
        diagonal_(columns) {
    for (int i = 0; i < columns; ++i) {
      diagonal_[i] = factor.starts[i];
      while (factor.indices[diagonal_[i]] != i) ++diagonal_[i];
    }
  }

  void run(abi::Crew& crew) {
    if (has(kLoad)) load();
    if (has(kFactor)) method == Method::cholesky ? cholesky() : method == Method::qr ? qr() : lu();
    if (has(kFindPivot)) find_pivot();
    if (has(kGiveDiagonal))
      for (int i = 0; i < columns; ++i) set_element(x, i, 0, pivot(i));
    if (has(kIterate)) iterate();
    if (!has(kSolve)) return;
    const Operand from = member_of(*this, b, index_), to = member_of(*this, x, index_);
    split(crew, sides, 8 * static_cast<double>(sides * factor_count), [&](Int first, Int count) {
      for (Int side = first; side < first + count; ++side) {
        const Vector given = gather(column_of(from, 0, side));
        const Vector found = has(kDropColumns) ? least_squares(given) : solve(given);
        store(found, column_of(to, 0, side));
      }
    });
  }

 private:
  T& pivot(int row) const { return f_[diagonal_[row]]; }
  int end_of(int row) const { return factor.starts[row + 1]; }
  // In the elimination tree; -1 for a root.
  int parent(int row) const {
    return diagonal_[row] + 1 < end_of(row) ? factor.indices[diagonal_[row] + 1] : -1;
  }

  void load() {
    Vector given(count);
    read(column_of(member_of(*this, values, index_), 0, 0), count, given.data());
    const T less = -number<T>(value_of(scalars[0]));
    for (Int k = 0; k < entry_count; ++k) {
      const int source = sources[k];
      entries_[k] = source == kShift ? less
                    : source < 0     ? conjugate(given[~source])
                                     : given[source];
    }
  }

  void scatter(int row, Vector& work) const {
    for (int k = a.starts[row]; k < a.starts[row + 1]; ++k) work[a.indices[k]] += entries_[k];
  }
  // Takes a multiple of the factor's row, from one of its places on.
  void subtract(T multiple, int row, int first, Vector& work) const {
    for (int k = first, end = end_of(row); k < end; ++k)
      work[factor.indices[k]] -= multiple * f_[k];
  }

  // A = U* U, looking left. Each finished row waits in the list of the next column that it has.
  // A pivot that is not positive leaves a row of zeros.
  void cholesky() {
    Vector work(columns);
    std::vector<int> first(columns, -1), next(columns), place(columns);
    const auto wait = [&](int row, int at) {
      place[row] = at;
      if (at < end_of(row)) next[row] = std::exchange(first[factor.indices[at]], row);
    };
    for (int i = 0; i < columns; ++i) {
      scatter(i, work);
      while (first[i] >= 0) {
        const int row = first[i];
        first[i] = next[row];
        subtract(conjugate(f_[place[row]]), row, place[row], work);
        wait(row, place[row] + 1);
      }
      const double square = std::real(work[i]), root = square > 0 ? std::sqrt(square) : 0;
      for (int k = diagonal_[i]; k < end_of(i); ++k) {
        const T sum = std::exchange(work[factor.indices[k]], T{});
        f_[k] = root > 0 ? sum / root : T{};
      }
      pivot(i) = root;
      wait(i, diagonal_[i] + 1);
    }
  }

  // The host has chosen the pivots. L, whose diagonal is 1, shares each row with U.
  void lu() {
    Vector work(columns);
    reports[index_].is_boosted = 0;
    for (int i = 0; i < columns; ++i) {
      scatter(i, work);
      for (int k = factor.starts[i]; k < diagonal_[i]; ++k) {
        const int row = factor.indices[k];
        if (work[row] != T{}) subtract(work[row] /= pivot(row), row, diagonal_[row] + 1, work);
      }
      if (boost > 0 && std::abs(work[i]) <= tolerance)
        work[i] = boost, reports[index_].is_boosted = 1;
      for (int k = factor.starts[i]; k < end_of(i); ++k)
        f_[k] = std::exchange(work[factor.indices[k]], T{});
    }
  }

  // George and Heath's QR: a row of A goes up the tree from its first column. It is rotated against
  // each row of R on its way, until it finds one that is still free, and becomes that.
  template <class Begin, class Visit>
  void climb(const Begin& begin, const Visit& visit) const {
    std::vector<bool> is_taken(columns);
    Rotation<T>* rotation = rotations_;
    for (int i = 0; i < rows; ++i) {
      if (a.starts[i] == a.starts[i + 1]) continue;
      begin(i);
      for (int row = a.indices[a.starts[i]]; row >= 0; row = parent(row)) {
        const bool is_free = !is_taken[row];
        is_taken[row] = true;
        visit(row, is_free, *rotation++);
        if (is_free) break;
      }
    }
  }

  void rotate(const Rotation<T> rotation, int row, Vector& work) const {
    for (int k = diagonal_[row], end = end_of(row); k < end; ++k)
      rotation.apply(f_[k], work[factor.indices[k]]);
    work[row] = T{};
  }

  void qr() {
    Vector work(columns);
    std::fill_n(f_, factor_count, T{});
    climb([&](int i) { scatter(i, work); },
          [&](int row, bool is_free, Rotation<T>& rotation) {
            rotation = is_free ? Rotation<T>{0, 1} : Rotation<T>::between(pivot(row), work[row]);
            if (rotation.s != T{}) rotate(rotation, row, work);
          });
  }

  void find_pivot() const {
    const double least = boost > 0 ? 0 : std::max(tolerance, 0.0);
    int row = 0;
    while (row < columns && std::abs(pivot(row)) > least) ++row;
    reports[index_].zero_pivot = row < columns ? row : -1;
  }

  Vector gather(Line from) const {
    Vector given(rows), ordered(rows);
    read(from, rows, given.data());
    for (int i = 0; i < rows; ++i) ordered[i] = given[row_order[i]];
    return ordered;
  }
  void store(const Vector& ordered, Line to) const {
    Vector found(columns);
    for (int i = 0; i < columns; ++i) found[column_order[i]] = ordered[i];
    write(found.data(), columns, to);
  }

  T dot(int first, int end, const Vector& y) const {
    T sum{};
    for (int k = first; k < end; ++k) sum += f_[k] * y[factor.indices[k]];
    return sum;
  }

  // Undoes the left factor: U*, Q or L.
  Vector forward(Vector y) const {
    if (method == Method::qr) {
      Vector top(columns);
      T moving{};
      climb([&](int i) { moving = y[i]; },
            [&](int row, bool, const Rotation<T>& rotation) { rotation.apply(top[row], moving); });
      return top;
    }
    for (int i = 0; i < columns; ++i) {
      if (method == Method::lu) {
        y[i] -= dot(factor.starts[i], diagonal_[i], y);
        continue;
      }
      y[i] /= pivot(i);
      for (int k = diagonal_[i] + 1; k < end_of(i); ++k)
        y[factor.indices[k]] -= conjugate(f_[k]) * y[i];
    }
    return y;
  }

  Vector backward(Vector y) const {
    for (int i = static_cast<int>(columns) - 1; i >= 0; --i)
      y[i] = (y[i] - dot(diagonal_[i] + 1, end_of(i), y)) / pivot(i);
    return y;
  }

  Vector solve(const Vector& given) const { return backward(forward(given)); }

  Vector product(const Vector& y) const {
    Vector sums(rows);
    for (int i = 0; i < rows; ++i)
      for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) sums[i] += entries_[k] * y[a.indices[k]];
    return sums;
  }
  // The length of u - multiple v.
  static double distance(const Vector& u, T multiple, const Vector& v) {
    double length = 0;
    for (std::size_t i = 0; i < u.size(); ++i)
      length = std::hypot(length, std::abs(u[i] - (multiple * v[i])));
    return length;
  }

  // Heath's method: a column whose pivot is too small gets the solution 0, and the rest of its row
  // of R is rotated into the later rows.
  Vector least_squares(const Vector& given) const {
    Vector y = forward(given), work(columns);
    for (int i = 0; i < columns; ++i) {
      is_dropped[i] = std::abs(pivot(i)) <= std::max(tolerance, 0.0) ? 1 : 0;
      if (is_dropped[i] == 0) continue;
      for (int k = diagonal_[i] + 1; k < end_of(i); ++k)
        work[factor.indices[k]] = std::exchange(f_[k], T{});
      pivot(i) = 1;
      T moving = std::exchange(y[i], T{});
      for (int row = parent(i); row >= 0; row = parent(row)) {
        const auto rotation = Rotation<T>::between(pivot(row), work[row]);
        rotate(rotation, row, work);
        rotation.apply(y[row], moving);
      }
    }
    y = backward(std::move(y));
    set_element(result, 0, 0, distance(product(y), 1, given));
    return y;
  }

  // Inverse iteration. The entries are shifted already, and the shift may be an eigenvalue itself.
  void iterate() const {
    double largest = 0;
    for (Int k = 0; k < factor_count; ++k) largest = std::max(largest, std::abs(f_[k]));
    const double least = largest > 0 ? largest * std::numeric_limits<double>::epsilon() : 1;
    for (int i = 0; i < columns; ++i)
      if (pivot(i) == T{}) pivot(i) = least;
    Vector y = gather(column_of(b, 0, 0));
    T quotient{};
    for (Int step = 0; step < iterations; ++step) {
      y = solve(y);
      const double length = distance(y, 0, y);
      for (T& each : y) each /= length;
      const Vector image = product(y);
      quotient = T{};
      for (int i = 0; i < columns; ++i) quotient += conjugate(y[i]) * image[i];
      if (!(distance(image, quotient, y) >= tolerance)) break;
    }
    store(y, column_of(x, 0, 0));
    set_element(result, 0, 0, quotient + value_of(scalars[0]));
  }

  const Int index_;
  Vector own_;
  T* const f_;
  T* const entries_;
  Rotation<T>* const rotations_;
  std::vector<int> diagonal_;  // its place in each row of the factor
};

void note_outputs(const Direct& call, abi::Crew& crew) {
  if (call.numbers != nullptr && call.has(Direct::kLoad | Direct::kFactor))
    crew.writes(call.numbers, call.batch * call.number_bytes(), 1, 0);
  if (call.has(Direct::kFindPivot))
    crew.writes(reinterpret_cast<std::byte*>(call.reports), call.batch * sizeof *call.reports, 1,
                0);
  if (call.result.data != nullptr) crew.writes(call.result.data, bytes_of(call.result.type), 1, 0);
  const Int bytes = bytes_of(call.x.type);
  for (Int i = 0; call.x.data != nullptr && i < call.batch; ++i)
    crew.writes(member_of(call, call.x, i).data, call.columns * bytes, call.sides,
                call.x.ld * bytes);
}

}  // namespace
}  // namespace direct

void run(const Direct& call, abi::Crew& crew) {
  direct::note_outputs(call, crew);
  const double cost = 64 * static_cast<double>(call.batch * call.number_count());
  split(crew, call.batch, cost, [&](Int first, Int count) {
    for (Int index = first; index < first + count; ++index)
      is_complex(call.type) ? direct::Member<Complex>(call, index).run(crew)
                            : direct::Member<double>(call, index).run(crew);
  });
}

}  // namespace heddle::math
