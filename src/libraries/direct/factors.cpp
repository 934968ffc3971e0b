#include "libraries/direct/factors.h"

#include <cstring>
#include <string_view>

#include "api/cuda.h"
#include "base/os/library.h"

namespace heddle::libraries::direct {

Result<Side> Side::of(const Args& args) {
  HEDDLE_TRY(const auto handle, find<Handle>(args.handle));
  return Side{std::string_view(args.call->name).ends_with("Host"), handle->stream};
}

Status Side::get(const char* name, void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return {};
  HEDDLE_CHECK(check_given(name, from));
  if (is_host) return std::memcpy(to, from, bytes), Status();
  HEDDLE_CHECK(check_not_captured(stream, "it waits for the stream, so it cannot be captured"));
  return fetch(to, from, bytes, stream);
}

Status Side::put(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return {};
  if (is_host) return std::memcpy(to, from, bytes), Status();
  return driver(cuMemcpyHtoDAsync_v2(reinterpret_cast<CUdeviceptr>(to), from, bytes, stream));
}

Status Side::run(const Args& args, const Direct& call) const {
  return is_host ? run_on_host(&call, sizeof call) : launch(args, stream, call);
}

Result<Ints> Side::get_order(const char* name, const void* from, Int size) const {
  HEDDLE_TRY(Ints order, get<int>(name, from, size));
  std::vector<char> is_taken(size);
  for (const int each : order)
    if (each < 0 || each >= size || std::exchange(is_taken[each], 1) != 0)
      return fail(Errc::invalid_value, "{} must have each number from 0 to {} once", name,
                  size - 1);
  return order;
}

Result<Entries> Side::get_entries(const void* offsets, const void* indices, Int rows, Int columns,
                                  Int count, int base, const void* ends) const {
  for (const Int size : {rows, columns}) HEDDLE_CHECK(check_range("a size", size, 1));
  HEDDLE_CHECK(check_range("nnz", count, 0));
  const bool has_gaps = ends != nullptr;
  HEDDLE_TRY(const Ints firsts,
             get<int>("an array of offsets", offsets, rows + (has_gaps ? 0 : 1)));
  HEDDLE_TRY(const Ints lasts, get<int>("an array of ends", ends, has_gaps ? rows : 0));
  if (!has_gaps && (firsts[0] != base || firsts[rows] != count + base))
    return fail(Errc::invalid_value,
                "the offsets go from {} to {}, and must go from {} to {}; check nnz and the base",
                firsts[0], firsts[rows], base, count + base);
  HEDDLE_TRY(const Ints all, get<int>("an array of indices", indices, count));
  Entries entries;
  for (int row = 0; row < rows; ++row) {
    const Int first = Int{firsts[row]} - base;
    const Int end = Int{has_gaps ? lasts[row] : firsts[row + 1]} - base;
    if (first < 0 || first > end || end > count)
      return fail(Errc::invalid_value, "the offsets of row {} are out of order, or past nnz", row);
    for (auto k = static_cast<int>(first); k < end; ++k) {
      HEDDLE_CHECK(check_range("an index", all[k], base, columns - 1 + base));
      entries.push_back({row, all[k] - base, k});
    }
  }
  return entries;
}

Result<Entries> Side::get_matrix(Args& args) const {
  if (!args.takes(&args.n)) args.n = args.m;
  HEDDLE_TRY(const int base, index_base_of(args.object));
  return get_entries(args.a.data, args.b.data, args.m, args.n, args.k, base, args.ends);
}

Status check_given(const char* name, const void* pointer, Int count) {
  if (pointer != nullptr || count == 0) return {};
  return fail(Errc::invalid_value, "{} is null", name);
}

// Each library has its own objects, so this asks cuSPARSE. For a stale one, that gives a status.
Result<int> index_base_of(Word descriptor) {
  const auto ask = [&](const char* name) -> Result<int> {
    HEDDLE_TRY(void* const call,
               os::load_symbol(os::library_folder() + "/libcusparse.so.12", name));
    return reinterpret_cast<int (*)(Word)>(call)(descriptor);
  };
  HEDDLE_TRY(const int base, ask("cusparseGetMatIndexBase"));
  if (base > 1) return Error{Errc::invalid_value, "it needs a cusparseMatDescr_t"};
  HEDDLE_TRY(const int kind, ask("cusparseGetMatType"));
  constexpr Errc kKindNotSupported = own_status(8);
  if (kind != 0) return Error{kKindNotSupported, "the matrix type must be general"};
  return base;
}

Result<Ints> order_of(Int kind, const Entries& entries, int size) {
  HEDDLE_CHECK(check_range("reorder", kind, 0, 3));
  if (kind == 0) return natural_order(size);
  const Pattern graph = symmetrized(entries, size);
  return kind == 1 ? reverse_cuthill_mckee(graph) : approximate_minimum_degree(graph);
}

Result<std::byte*> Factors::Memory::reserve(const Side& side, std::size_t bytes) {
  if (!side.is_host) return on_device.reserve(bytes);
  on_host.resize(bytes);
  return on_host.data();
}

Status Factors::place(const Side& where, Method method, const Pattern& rows, Int count) {
  stage = Stage::created;
  side = where;
  plan = {.method = method,
          .rows = std::ssize(row_order),
          .columns = std::ssize(column_order),
          .count = count,
          .entry_count = std::ssize(rows.indices),
          .factor_count = std::ssize(factor.indices),
          .rotation_count = method == Method::qr ? count_rotations(rows, factor) : 0};
  const std::pair<const Ints*, const int**> arrays[] = {
      {&rows.starts, &plan.a.starts},          {&rows.indices, &plan.a.indices},
      {&rows.sources, &plan.sources},          {&factor.starts, &plan.factor.starts},
      {&factor.indices, &plan.factor.indices}, {&row_order, &plan.row_order},
      {&column_order, &plan.column_order}};
  std::size_t total = 0;
  for (const auto& [array, pointer] : arrays) total += array->size();
  HEDDLE_TRY(std::byte * next, patterns_.reserve(side, total * sizeof(int)));
  for (const auto& [array, pointer] : arrays) {
    HEDDLE_CHECK(side.put(next, array->data(), array->size() * sizeof(int)));
    *pointer = reinterpret_cast<int*>(std::exchange(next, next + (array->size() * sizeof(int))));
  }
  // The handle may have another stream by the time that these are used.
  if (!side.is_host) HEDDLE_CHECK(driver(cuStreamSynchronize(side.stream)));
  stage = Stage::analyzed;
  return {};
}

Status Factors::analyze(const Side& where, Method method, const Entries& entries, Int count) {
  const bool is_cholesky = method == Method::cholesky;
  Entries used = entries;
  if (is_cholesky) std::erase_if(used, [](const Entry& each) { return each.column > each.row; });
  used = permuted(std::move(used), row_order, column_order);
  for (Entry& each : used)
    if (is_cholesky && each.column < each.row) each = {each.column, each.row, ~each.source};
  const Pattern rows(used, static_cast<int>(row_order.size()));
  factor = upper_factor(rows, static_cast<int>(column_order.size()), is_cholesky);
  return place(where, method, rows, count);
}

Status Factors::reserve(Type type) {
  if (plan.numbers != nullptr && plan.type == type) return {};
  stage = Stage::analyzed;
  plan.type = type;
  plan.numbers = nullptr;
  const Int each = plan.number_bytes() + Int{sizeof(Direct::Report)};
  if (each > INT64_MAX / plan.batch) return Error{Errc::out_of_memory, "the batch is too large"};
  HEDDLE_TRY(plan.numbers, numbers_.reserve(side, plan.batch * each));
  plan.reports =
      reinterpret_cast<Direct::Report*>(plan.numbers + (plan.batch * plan.number_bytes()));
  return {};
}

Status Factors::need(Stage least) const {
  if (stage >= least) return {};
  return fail(Errc::invalid_value, "the matrix must first be {}",
              stage == Stage::created  ? "analysed or set up"
              : least == Stage::loaded ? "given its values"
                                       : "factored");
}

Direct Factors::call_for(int steps) const {
  Direct call = plan;
  call.steps = steps;
  return call;
}

Result<std::vector<Direct::Report>> Factors::reports() const {
  return side.get<Direct::Report>("", plan.reports, plan.batch);
}

}  // namespace heddle::libraries::direct
