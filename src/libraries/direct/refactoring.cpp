// cusolverRf. Whatever form the program has, the factors are kept as L + U by rows, without L's
// diagonal, which is 1.
#include <algorithm>
#include <cstdlib>
#include <functional>

#include "libraries/direct/factors.h"

namespace heddle::libraries {
namespace direct {
namespace {

using Reals = std::vector<double>;
constexpr Errc kZeroPivot = own_status(10);

struct Refactorizer : Handle, Factors {
  enum Option : std::uint8_t { kFormat, kDiagonal, kFactoring, kSolving };

  Refactorizer() { options[kSolving] = 1; }

  bool is_by_columns() const { return options[kFormat] != 0; }
  bool has_unit(bool is_upper) const { return (options[kDiagonal] % 2 != 0) == is_upper; }
  bool stores_unit() const { return options[kDiagonal] < 2; }
  int place_of(int row, int column) const {
    return static_cast<int>(&*std::ranges::lower_bound(factor[row], column) -
                            factor.indices.data());
  }

  double zero = 0, boost = 0;
  bool is_batch = false;
};

// The row's `lists` is 1 in a call for batches.
Result<std::shared_ptr<Refactorizer>> refactorizer_of(const Args& args, Factors::Stage least) {
  HEDDLE_TRY(auto own, find<Refactorizer>(args.handle));
  HEDDLE_CHECK(own->need(least));
  if (own->is_batch != (args.lists != 0))
    return fail(Errc::invalid_value, "the handle was {}set up for a batch",
                own->is_batch ? "" : "not ");
  return own;
}

struct Triangle {
  Entries entries;  // without a unit diagonal
  Reals values;
};

Result<Triangle> get_triangle(const Refactorizer& own, const Side& side, const Args& args,
                              bool is_upper) {
  const Int count = is_upper ? args.u_count : args.l_count;
  Triangle part;
  HEDDLE_TRY(part.entries, side.get_entries(is_upper ? args.u_offsets : args.l_offsets,
                                            is_upper ? args.u_indices : args.l_indices, args.m,
                                            args.m, count, 0));
  HEDDLE_TRY(part.values, side.get<double>("an array of values",
                                           is_upper ? args.u_values : args.l_values, count));
  if (own.is_by_columns()) part.entries = transposed(std::move(part.entries));
  for (const auto& [row, column, source] : part.entries)
    if (is_upper ? column < row : column > row)
      return fail(Errc::invalid_value,
                  "{} has an element in row {} and column {}; check the format",
                  is_upper ? 'U' : 'L', row, column);
  if (own.has_unit(is_upper))
    std::erase_if(part.entries, [](const Entry& each) { return each.row == each.column; });
  return part;
}

// Moves the pivots from L to U, or back.
void move_pivots(const Refactorizer& own, Reals& values, bool to_upper) {
  for (const auto& [row, column, place] : part_of(own.factor, std::not_equal_to())) {
    const int step = std::min(row, column);
    const double pivot = values[own.place_of(step, step)];
    values[place] = (column > row) == to_upper ? values[place] * pivot : values[place] / pivot;
  }
}

// The program frees it.
template <class T>
Word lend(const std::vector<T>& array) {
  void* const copy = std::malloc((array.size() + 1) * sizeof(T));
  if (copy == nullptr) throw std::bad_alloc();
  std::ranges::copy(array, static_cast<T*>(copy));
  return reinterpret_cast<Word>(copy);
}

struct Lent {
  Word count, offsets, indices, values;
};

// A source of -1 stands for 1.
Lent lend(const Refactorizer& own, Entries entries, const Reals& all) {
  if (own.is_by_columns()) entries = transposed(std::move(entries));
  const Pattern part(entries, own.factor.rows());
  Reals values;
  for (const int place : part.sources) values.push_back(place < 0 ? 1 : all[place]);
  return {values.size(), lend(part.starts), lend(part.indices), lend(values)};
}

Status set_up(Args& args) {
  HEDDLE_TRY(const auto own, find<Refactorizer>(args.handle));
  HEDDLE_TRY(const Side side, Side::of(args));
  HEDDLE_CHECK(check_range("batchSize", args.batch, 1));
  HEDDLE_TRY(Entries entries,
             side.get_entries(args.a.data, args.b.data, args.m, args.m, args.k, 0));
  HEDDLE_TRY(Ints p, side.get_order("P", args.p, args.m));
  HEDDLE_TRY(Ints q, side.get_order("Q", args.q, args.m));
  HEDDLE_TRY(const Triangle lower, get_triangle(*own, side, args, false));
  HEDDLE_TRY(const Triangle upper, get_triangle(*own, side, args, true));
  std::vector<Reals> matrices;
  for (Int i = 0; i < args.batch; ++i) {
    const void* from = args.lists != 0 ? reinterpret_cast<void**>(args.x.data)[i] : args.x.data;
    HEDDLE_TRY(matrices.emplace_back(), side.get<double>("an array of values", from, args.k));
  }

  // The program's factors may lack elements that were 0 for its first matrix, and not for later
  // ones.
  if (own->is_by_columns()) entries = transposed(std::move(entries));
  entries = permuted(std::move(entries), p, q);
  const int size = static_cast<int>(args.m);
  const Pattern rows(entries, size);
  for (const Triangle* part : {&lower, &upper})
    entries.insert(entries.end(), part->entries.begin(), part->entries.end());
  own->stage = Factors::Stage::created;
  own->factor = filled_in(Pattern(entries, size));
  own->row_order = std::move(p);
  own->column_order = std::move(q);
  own->is_batch = args.lists != 0;
  HEDDLE_CHECK(need_context());
  HEDDLE_CHECK(own->place({}, Method::lu, rows, args.k));
  own->plan.batch = args.batch;
  own->plan.lists = args.lists;
  HEDDLE_CHECK(own->reserve(Type::f64));

  Reals numbers(own->plan.number_count());
  for (const Triangle* part : {&lower, &upper})
    for (const auto& [row, column, source] : part->entries)
      numbers[own->place_of(row, column)] += part->values[source];
  if (own->has_unit(true)) move_pivots(*own, numbers, true);
  const Int bytes = own->plan.number_bytes();
  for (Int i = 0; i < args.batch; ++i) {
    std::ranges::transform(rows.sources, numbers.begin() + own->plan.factor_count,
                           [&](int source) { return matrices[i][source]; });
    HEDDLE_CHECK(own->side.put(own->plan.numbers + (i * bytes), numbers.data(), bytes));
  }
  const std::vector<Direct::Report> reports(args.batch);
  HEDDLE_CHECK(own->side.put(own->plan.reports, reports.data(), args.batch * sizeof reports[0]));
  own->stage = own->is_batch ? Factors::Stage::loaded : Factors::Stage::factored;
  return {};
}

// The row's `option` is 1 for L and U apart.
Status extract(Args& args) {
  HEDDLE_TRY(const auto own, refactorizer_of(args, Factors::Stage::factored));
  HEDDLE_TRY(Reals values, own->side.get<double>("", own->plan.numbers, own->plan.factor_count));
  if (args.option == 0) {
    const Lent all = lend(*own, part_of(own->factor, [](int, int) { return true; }), values);
    return args.give({all.count, all.offsets, all.indices, all.values});
  }
  if (own->has_unit(true)) move_pivots(*own, values, false);
  const auto triangle = [&](bool is_upper) {
    Entries entries = part_of(own->factor, [&](int row, int column) {
      return row == column ? !own->has_unit(is_upper) : (column > row) == is_upper;
    });
    for (int i = 0; own->has_unit(is_upper) && own->stores_unit() && i < own->factor.rows(); ++i)
      entries.push_back({i, i, -1});
    return lend(*own, std::move(entries), values);
  };
  const Lent l = triangle(false), u = triangle(true);
  return args.give(
      {l.count, l.offsets, l.indices, l.values, u.count, u.offsets, u.indices, u.values});
}

}  // namespace
}  // namespace direct

Status create_refactorizer(Args& args) {
  HEDDLE_CHECK(need_context());
  return publish(args, std::make_shared<direct::Refactorizer>());
}

// Sets `option` and the next. The row's `least` and `most` bound the second.
Status set_refactoring_options(Args& args) {
  HEDDLE_TRY(const auto own, find<direct::Refactorizer>(args.handle));
  HEDDLE_CHECK(check_range("the first value", args.value, 0, args.option == 0 ? 1 : 2));
  HEDDLE_CHECK(check_range("the second value", args.attribute, args.least, args.most));
  own->options[args.option] = args.value;
  own->options[args.option + 1] = args.attribute;
  return {};
}

Status get_refactoring_options(Args& args) {
  HEDDLE_TRY(const auto own, find<direct::Refactorizer>(args.handle));
  const Int* const values = own->options + args.option;
  return args.give({static_cast<Word>(values[0]), static_cast<Word>(values[1])});
}

Status set_boost(Args& args) {
  HEDDLE_TRY(const auto own, find<direct::Refactorizer>(args.handle));
  if (!(args.tol >= 0 && args.boost >= 0))
    return Error{Errc::invalid_value, "zero and boost must be at least 0"};
  own->zero = args.tol;
  own->boost = args.boost;
  return {};
}

Status get_boost(Args& args) {
  HEDDLE_TRY(const auto own, find<direct::Refactorizer>(args.handle));
  return args.give({word_of(own->zero), word_of(own->boost)});
}

Status report_boost(Args& args) {
  HEDDLE_TRY(const auto own, find<direct::Refactorizer>(args.handle));
  if (own->stage < direct::Factors::Stage::loaded) return args.give({0});
  HEDDLE_TRY(const auto reports, own->reports());
  return args.give({std::ranges::any_of(reports, &math::Direct::Report::is_boosted)});
}

Status set_up_refactoring(Args& args) { return direct::set_up(args); }
Status extract_factors(Args& args) { return direct::extract(args); }

// Setting up has done it.
Status analyze_refactoring(Args& args) {
  HEDDLE_CHECK(direct::refactorizer_of(args, direct::Factors::Stage::loaded));
  return {};
}

Status reset_values(Args& args) {
  HEDDLE_TRY(const auto own, direct::refactorizer_of(args, direct::Factors::Stage::loaded));
  math::Direct call = own->call_for(math::Direct::kLoad);
  if (args.m != call.rows || args.k != call.count || args.batch != call.batch)
    return Error{Errc::invalid_value, "the sizes are not those that were set up"};
  call.values = {.data = args.x.data, .type = Type::f64};
  HEDDLE_CHECK(own->side.run(args, call));
  own->stage = direct::Factors::Stage::loaded;
  return {};
}

Status refactor(Args& args) {
  HEDDLE_TRY(const auto own, direct::refactorizer_of(args, direct::Factors::Stage::loaded));
  math::Direct call = own->call_for(math::Direct::kFactor | math::Direct::kFindPivot);
  call.tolerance = own->zero;
  call.boost = own->boost;
  HEDDLE_CHECK(own->side.run(args, call));
  own->stage = direct::Factors::Stage::factored;
  if (own->is_batch) return {};
  HEDDLE_TRY(const auto reports, own->reports());
  if (reports[0].zero_pivot < 0) return {};
  return fail(direct::kZeroPivot, "pivot {} is zero; factor the matrix anew, or set a boost",
              reports[0].zero_pivot);
}

Status find_batch_pivots(Args& args) {
  HEDDLE_TRY(const auto own, direct::refactorizer_of(args, direct::Factors::Stage::factored));
  HEDDLE_TRY(const auto reports, own->reports());
  auto* const positions = static_cast<int*>(args.buffer);
  std::ranges::transform(reports, positions, &math::Direct::Report::zero_pivot);
  if (*std::max_element(positions, positions + reports.size()) < 0) return {};
  return Error{direct::kZeroPivot, {}};
}

Status solve_refactored(Args& args) {
  HEDDLE_TRY(const auto own, direct::refactorizer_of(args, direct::Factors::Stage::factored));
  math::Direct call = own->call_for(math::Direct::kSolve);
  HEDDLE_CHECK(check_range("nrhs", args.k, 0));
  HEDDLE_CHECK(check_range("ldxf", args.c.ld, call.rows));
  call.sides = args.k;
  call.b = call.x = {.data = args.d.data, .ld = args.c.ld, .type = Type::f64};
  return call.sides != 0 ? own->side.run(args, call) : Status();
}

Status access_factors(Args& args) {
  HEDDLE_TRY(const auto own, direct::refactorizer_of(args, direct::Factors::Stage::loaded));
  const math::Direct& plan = own->plan;
  return args.give(
      {static_cast<Word>(plan.factor_count), reinterpret_cast<Word>(plan.factor.starts),
       reinterpret_cast<Word>(plan.factor.indices), reinterpret_cast<Word>(plan.numbers)});
}

}  // namespace heddle::libraries
