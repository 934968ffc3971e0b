// cusolverSp's solvers, and its factorisations in steps. A row's `option` is the method.
#include <algorithm>
#include <complex>
#include <string_view>

#include "api/cuda.h"
#include "libraries/direct/factors.h"
#include "libraries/direct/pivoting.h"

namespace heddle::libraries {
namespace direct {
namespace {

using Stage = Factors::Stage;

// A csrcholInfo_t or one of its kin.
struct Info : Object, Factors {
  static constexpr const char* kNoun = "info structure";
  static constexpr Errc kIfMissing = Errc::invalid_value;

  Method method{};
  bool is_for_host = false, can_shift = false;
  Entries entries;  // for LU, whose analysis waits for the values
};

// Calls visit(Given{}, Wide{}) with the program's type and that of the arithmetic.
template <class Visit>
Status with_types(Type type, const Visit& visit) {
  using Complex = std::complex<double>;
  if (type == Type::f32) return visit(float{}, double{});
  if (type == Type::f64) return visit(double{}, double{});
  return type == Type::c32 ? visit(std::complex<float>{}, Complex{}) : visit(Complex{}, Complex{});
}

// Its two orders are those before pivoting.
Status factor_with_pivoting(Factors& factors, const Entries& entries, const Args& args,
                            double threshold) {
  const int size = static_cast<int>(args.m);
  const Pattern columns(transposed(permuted(entries, factors.row_order, factors.column_order)),
                        size);
  const Side host{.is_host = true};
  return with_types(args.type, [&]<class Given, class Wide>(Given, Wide) -> Status {
    HEDDLE_TRY(const auto given, host.get<Given>("the array of values", args.x.data, args.k));
    PivotedLu<Wide> lu(columns, {given.begin(), given.end()}, threshold);
    for (int& row : lu.row_order) row = factors.row_order[row];
    factors.row_order = std::move(lu.row_order);
    factors.factor = Pattern(lu.entries, size);
    HEDDLE_CHECK(factors.place(host, Method::lu, {}, args.k));
    HEDDLE_CHECK(factors.reserve(args.type));
    std::ranges::transform(factors.factor.sources, reinterpret_cast<Wide*>(factors.plan.numbers),
                           [&](int source) { return lu.values[source]; });
    factors.stage = Stage::factored;
    return {};
  });
}

void add_shift(Entries& entries, Int columns) {
  for (int i = 0; i < columns; ++i) entries.push_back({i, i, Direct::kShift});
}

// Gives a call the arrays and scalars that its steps need.
Result<Direct> call_with(const Factors& factors, int steps, Args& args) {
  Direct call = factors.call_for(steps);
  call.type = args.type;
  call.tolerance = args.tol;
  if (call.has(Direct::kLoad)) {
    HEDDLE_CHECK(check_given("the array of values", args.x.data, call.count));
    call.values = {.data = args.x.data, .stride = call.count, .type = args.type};
  }
  if (call.has(Direct::kSolve | Direct::kIterate)) {
    HEDDLE_CHECK(check_given("the right-hand side", args.c.data));
    call.b = {.data = args.c.data, .ld = call.rows, .stride = call.rows, .type = args.type};
  }
  if (call.has(Direct::kSolve | Direct::kIterate | Direct::kGiveDiagonal)) {
    HEDDLE_CHECK(check_given("the solution", args.d.data));
    call.x = {.data = args.d.data,
              .ld = call.columns,
              .stride = call.columns,
              .type = call.has(Direct::kGiveDiagonal) ? real_of(args.type) : args.type};
  }
  if (args.takes(&args.scalars[0].pointer)) {
    call.scalars[0] = {.pointer = args.scalars[0].pointer, .type = args.type};
    HEDDLE_CHECK(take_scalar(call.scalars[0], "mu", false));
  }
  return call;
}

Status give_pivot(const Factors& factors, const Args& args) {
  HEDDLE_TRY(const auto reports, factors.reports());
  return args.give({static_cast<Word>(reports[0].zero_pivot)});
}

// For QR without an ordering.
Status analyze_as_it_is(Factors& factors, Args& args, bool shifts) {
  HEDDLE_TRY(const Side side, Side::of(args));
  HEDDLE_TRY(Entries entries, side.get_matrix(args));
  if (shifts) add_shift(entries, args.n);
  factors.row_order = natural_order(static_cast<int>(args.m));
  factors.column_order = natural_order(static_cast<int>(args.n));
  return factors.analyze(side, Method::qr, entries, args.k);
}

// Checks that it is of the call's kind, has come so far, and has the call's sizes and type.
Result<std::shared_ptr<Info>> info_of(const Args& args, Stage least) {
  HEDDLE_TRY(const Side side, Side::of(args));
  HEDDLE_TRY(auto info, find<Info>(args.factors));
  if (info->method != static_cast<Method>(args.option) || info->is_for_host != side.is_host)
    return Error{Errc::invalid_value, "the info structure is for another family of calls"};
  HEDDLE_CHECK(info->need(least));
  info->side = side;
  if (least == Stage::created) return info;
  const Direct& plan = info->plan;
  const std::pair<const Int*, Int> sizes[] = {
      {&args.m, plan.rows}, {&args.n, plan.columns}, {&args.k, plan.count}};
  for (const auto& [given, analyzed] : sizes)
    if (args.takes(given) && *given != analyzed)
      return fail(Errc::invalid_value, "a size is {}, and was {} in the analysis", *given,
                  analyzed);
  if (least > Stage::analyzed && args.type != Type::unknown && args.type != plan.type)
    return Error{Errc::invalid_value, "the matrix has values of another type"};
  return info;
}

// One of L and U, in compressed rows.
Status give_triangle(const Info& info, bool is_upper, Word descriptor, void* values, void* offsets,
                     void* indices) {
  HEDDLE_TRY(const int base, index_base_of(descriptor));
  const auto belongs = [&](int row, int column) { return (column >= row) == is_upper; };
  const Pattern part(part_of(info.factor, belongs), info.factor.rows());
  for (const void* array : {values, indices})
    HEDDLE_CHECK(check_given("an array of a factor", array, std::ssize(part.indices)));
  const auto based = [&](int number) { return number + base; };
  std::ranges::transform(part.starts, static_cast<int*>(offsets), based);
  std::ranges::transform(part.indices, static_cast<int*>(indices), based);
  return with_types(info.plan.type, [&]<class Given, class Wide>(Given, Wide) {
    const auto* const all = reinterpret_cast<const Wide*>(info.plan.numbers);
    std::ranges::transform(part.sources, static_cast<Given*>(values),
                           [&](int place) { return static_cast<Given>(all[place]); });
    return Status();
  });
}

Status solve_at_once(Args& args) {
  HEDDLE_TRY(const Side side, Side::of(args));
  HEDDLE_TRY(Entries entries, side.get_matrix(args));
  const auto method = static_cast<Method>(args.option);
  if (method == Method::cholesky)
    std::erase_if(entries, [](const Entry& each) { return each.column > each.row; });
  Factors factors;
  HEDDLE_TRY(factors.row_order, order_of(args.reorder, entries, static_cast<int>(args.m)));
  factors.column_order = factors.row_order;
  int steps = Direct::kFindPivot | Direct::kSolve;
  if (method == Method::lu) {
    HEDDLE_CHECK(factor_with_pivoting(factors, entries, args, 1));
  } else {
    HEDDLE_CHECK(factors.analyze(side, method, entries, args.k));
    HEDDLE_CHECK(factors.reserve(args.type));
    steps |= Direct::kLoad | Direct::kFactor;
  }
  HEDDLE_TRY(const Direct call, call_with(factors, steps, args));
  HEDDLE_CHECK(side.run(args, call));
  return give_pivot(factors, args);
}

Status solve_least_squares(Args& args) {
  Factors factors;
  HEDDLE_CHECK(analyze_as_it_is(factors, args, false));
  constexpr int kSteps = Direct::kLoad | Direct::kFactor | Direct::kSolve | Direct::kDropColumns;
  HEDDLE_TRY(Direct call, call_with(factors, kSteps, args));
  Ints is_dropped(args.n);
  call.is_dropped = is_dropped.data();
  call.result = {.data = args.result.data, .type = real_of(args.type)};
  HEDDLE_CHECK(factors.side.run(args, call));
  auto* next = static_cast<int*>(args.p);
  for (const int wanted : {0, 1})
    for (int column = 0; column < args.n; ++column)
      if (is_dropped[column] == wanted) *next++ = column;
  return args.give({static_cast<Word>(std::ranges::count(is_dropped, 0))});
}

Status iterate_inversely(Args& args) {
  HEDDLE_CHECK(check_range("maxite", args.iterations, 1));
  Factors factors;
  HEDDLE_CHECK(analyze_as_it_is(factors, args, true));
  HEDDLE_TRY(Direct call,
             call_with(factors, Direct::kLoad | Direct::kFactor | Direct::kIterate, args));
  call.iterations = args.iterations;
  call.result = {.data = args.result.data, .type = args.type};
  HEDDLE_CHECK(factors.side.run(args, call));
  // The patterns are about to be freed.
  return factors.side.is_host ? Status() : driver(cuStreamSynchronize(factors.side.stream));
}

// The row's `value` is 1 if a shift may follow.
Status analyze_info(Args& args) {
  HEDDLE_TRY(const auto info, info_of(args, Stage::created));
  HEDDLE_TRY(Entries entries, info->side.get_matrix(args));
  HEDDLE_CHECK(check_range("m", args.m, args.n));
  info->stage = Stage::created;
  info->row_order = natural_order(static_cast<int>(args.m));
  info->column_order = natural_order(static_cast<int>(args.n));
  info->can_shift = args.value != 0;
  if (info->can_shift) add_shift(entries, args.n);
  if (info->method != Method::lu) return info->analyze(info->side, info->method, entries, args.k);
  info->entries = std::move(entries);
  return info->place(info->side, Method::lu, {}, args.k);
}

// The row's `value` has the steps.
Status work_on_info(Args& args) {
  int steps = static_cast<int>(args.value);
  // QR's factorisation also solves, if it has both vectors.
  if (args.c.data != nullptr && args.d.data != nullptr) steps |= Direct::kSolve;
  const bool loads = (steps & Direct::kLoad) != 0, factors = (steps & Direct::kFactor) != 0;
  HEDDLE_TRY(const auto info, info_of(args, loads     ? Stage::analyzed
                                            : factors ? Stage::loaded
                                                      : Stage::factored));
  if (args.takes(&args.scalars[0].pointer) && !info->can_shift)
    return Error{Errc::invalid_value, "the analysis was for a batch"};
  if (loads) HEDDLE_CHECK(info->reserve(args.type));
  HEDDLE_TRY(const Direct call, call_with(*info, steps, args));
  HEDDLE_CHECK(info->side.run(args, call));
  if (loads || factors) info->stage = factors ? Stage::factored : Stage::loaded;
  return call.has(Direct::kFindPivot) ? give_pivot(*info, args) : Status();
}

// Each member's factors are in working memory only.
Status solve_batch_by_qr(Args& args) {
  HEDDLE_TRY(const auto info, info_of(args, Stage::analyzed));
  HEDDLE_CHECK(check_range("batchSize", args.batch, 1));
  HEDDLE_TRY(Direct call, call_with(*info, Direct::kLoad | Direct::kFactor | Direct::kSolve, args));
  call.batch = args.batch;
  call.numbers = nullptr;
  return info->side.run(args, call);
}

}  // namespace
}  // namespace direct

Status solve_sparse(Args& args) { return direct::solve_at_once(args); }
Status fit_sparse(Args& args) { return direct::solve_least_squares(args); }
Status find_eigenpair(Args& args) { return direct::iterate_inversely(args); }
Status analyze_factors(Args& args) { return direct::analyze_info(args); }
Status use_factors(Args& args) { return direct::work_on_info(args); }
Status solve_sparse_batch(Args& args) { return direct::solve_batch_by_qr(args); }

Status create_factors(Args& args) {
  auto info = std::make_shared<direct::Info>();
  info->method = static_cast<direct::Method>(args.option);
  info->is_for_host = std::string_view(args.call->name).ends_with("Host");
  return publish(args, std::move(info));
}

// It also allocates, so that the calls that follow can be captured.
Status size_factors(Args& args) {
  HEDDLE_TRY(const auto info, direct::info_of(args, direct::Stage::analyzed));
  HEDDLE_CHECK(check_range("batchSize", args.batch, 1));
  if (args.takes(&args.batch) || info->method == direct::Method::lu) return args.give({16});
  HEDDLE_CHECK(info->reserve(args.type));
  return args.give({static_cast<Word>(info->plan.number_bytes()), 16});
}

Status factor_by_lu(Args& args) {
  HEDDLE_TRY(const auto info, direct::info_of(args, direct::Stage::analyzed));
  if (!(args.tol >= 0 && args.tol <= 1))
    return Error{Errc::invalid_value, "pivot_threshold must be from 0 to 1"};
  info->stage = direct::Stage::analyzed;
  info->row_order = info->column_order;
  return direct::factor_with_pivoting(*info, info->entries, args, args.tol);
}

Status count_lu(Args& args) {
  HEDDLE_TRY(const auto info, direct::info_of(args, direct::Stage::factored));
  const Word lower = direct::part_of(info->factor, std::greater()).size();
  return args.give({lower, info->factor.indices.size() - lower});
}

Status extract_lu(Args& args) {
  HEDDLE_TRY(const auto info, direct::info_of(args, direct::Stage::factored));
  HEDDLE_CHECK(direct::give_triangle(*info, false, args.l_descriptor, args.l_values, args.l_offsets,
                                     args.l_indices));
  HEDDLE_CHECK(direct::give_triangle(*info, true, args.u_descriptor, args.u_values, args.u_offsets,
                                     args.u_indices));
  std::ranges::copy(info->row_order, static_cast<int*>(args.p));
  std::ranges::copy(info->column_order, static_cast<int*>(args.q));
  return {};
}

}  // namespace heddle::libraries
