// The calls of cusolverSp that work on patterns.
#include <algorithm>
#include <cstring>

#include "libraries/direct/factors.h"

namespace heddle::libraries {
namespace direct {
namespace {

bool is_zero_at(const std::byte* values, Type type, Int index) {
  const std::byte* const at = values + (index * bytes_of(type));
  const auto is_zero = [&]<class T>(T) {
    T parts[2] = {};
    std::memcpy(parts, at, bytes_of(type));
    return parts[0] == 0 && parts[1] == 0;
  };
  return is_double(type) ? is_zero(double{}) : is_zero(float{});
}

}  // namespace
}  // namespace direct

Status check_symmetry(Args& args) {
  using namespace direct;
  HEDDLE_TRY(const Side side, Side::of(args));
  HEDDLE_TRY(const Entries entries, side.get_matrix(args));
  const Pattern rows(entries, static_cast<int>(args.m));
  return args.give({std::ranges::all_of(entries, [&](const Entry& each) {
    return std::ranges::binary_search(rows[each.column], each.row);
  })});
}

Status order_symmetric(Args& args) {
  using namespace direct;
  HEDDLE_TRY(const Side side, Side::of(args));
  HEDDLE_TRY(const Entries entries, side.get_matrix(args));
  HEDDLE_TRY(const Ints order, order_of(args.reorder, entries, static_cast<int>(args.m)));
  std::ranges::copy(order, static_cast<int*>(args.p));
  return {};
}

// The rows that no column takes fill the places that are left.
Status order_for_diagonal(Args& args) {
  using namespace direct;
  HEDDLE_TRY(const Side side, Side::of(args));
  HEDDLE_TRY(Entries entries, side.get_matrix(args));
  HEDDLE_CHECK(check_given("the array of values", args.x.data, args.k));
  std::erase_if(entries,
                [&](const Entry& each) { return is_zero_at(args.x.data, args.type, each.source); });
  Ints order = match_rows(Pattern(entries, static_cast<int>(args.m)));
  std::vector<bool> is_taken(args.m);
  for (const int row : order)
    if (row >= 0) is_taken[row] = true;
  const Word matched = args.m - std::ranges::count(order, -1);
  int spare = 0;
  for (int& row : order) {
    while (row < 0 && is_taken[spare]) ++spare;
    if (row < 0) row = spare++;
  }
  std::ranges::copy(order, static_cast<int*>(args.p));
  return args.give({matched});
}

Status permute_pattern(Args& args) {
  using namespace direct;
  HEDDLE_TRY(const Side side, Side::of(args));
  HEDDLE_TRY(const Entries entries, side.get_matrix(args));
  HEDDLE_TRY(const Ints p, side.get_order("p", args.p, args.m));
  HEDDLE_TRY(const Ints q, side.get_order("q", args.q, args.n));
  HEDDLE_TRY(const Ints map, side.get<int>("map", args.map, args.k));
  const Pattern rows(permuted(entries, p, q), static_cast<int>(args.m));
  int *const offsets = reinterpret_cast<int*>(args.a.data), base = offsets[0];
  const auto based = [&](int number) { return number + base; };
  std::ranges::transform(rows.starts, offsets, based);
  std::ranges::transform(rows.indices, reinterpret_cast<int*>(args.b.data), based);
  std::ranges::transform(rows.sources, static_cast<int*>(args.map), [&](int k) { return map[k]; });
  return {};
}

}  // namespace heddle::libraries
