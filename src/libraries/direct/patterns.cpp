#include "libraries/direct/patterns.h"

#include <algorithm>
#include <climits>
#include <numeric>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace heddle::libraries::direct {
namespace {

void check_countable(std::size_t elements) {
  if (elements > INT_MAX) throw std::length_error("a sparse factor has too many elements");
}

// Numbers that are collected without repeats.
class Collection {
 public:
  explicit Collection(int limit) : has_(limit) {}

  bool has(int number) const { return has_[number] != 0; }
  void add(int number) {
    if (std::exchange(has_[number], 1) == 0) members.push_back(number);
  }
  void clear() {
    for (const int number : members) has_[number] = 0;
    members.clear();
  }

  Ints members;

 private:
  std::vector<char> has_;
};

// Collects the root's component, level by level, with each node's neighbours by rising degree.
// Gives the number of levels, and a node of least degree in the last.
std::pair<int, int> spread_from(const Pattern& graph, int root, Collection& reached) {
  const auto degree = [&](int node) { return std::pair(graph[node].size(), node); };
  Ints& nodes = reached.members;
  reached.clear();
  reached.add(root);
  for (std::size_t start = 0, levels = 1;; ++levels) {
    const std::size_t end = nodes.size();
    for (std::size_t i = start; i < end; ++i) {
      const std::ptrdiff_t before = std::ssize(nodes);
      for (const int neighbour : graph[nodes[i]]) reached.add(neighbour);
      std::ranges::sort(nodes.begin() + before, nodes.end(), {}, degree);
    }
    if (nodes.size() == end)
      return {levels, std::ranges::min(std::span(nodes).subspan(start), {}, degree)};
    start = end;
  }
}

int parent_in(const Pattern& factor, int row) {
  return factor[row].size() > 1 ? factor[row][1] : -1;
}

}  // namespace

Pattern::Pattern(const Entries& entries, int rows) : starts(rows + std::size_t{1}) {
  check_countable(entries.size());
  for (const Entry& entry : entries) ++starts[entry.row + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::pair<int, int>> placed(entries.size());
  Ints next = starts;
  for (const Entry& entry : entries) placed[next[entry.row]++] = {entry.column, entry.source};
  for (int row = 0; row < rows; ++row)
    std::sort(placed.begin() + starts[row], placed.begin() + starts[row + 1]);
  for (const auto& [column, source] : placed) indices.push_back(column), sources.push_back(source);
}

void Pattern::add_row(Ints& columns) {
  check_countable(indices.size() + columns.size());
  std::ranges::sort(columns);
  indices.insert(indices.end(), columns.begin(), columns.end());
  starts.push_back(static_cast<int>(indices.size()));
}

Ints natural_order(int size) {
  Ints order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Ints inverse_of(const Ints& order) {
  Ints places(order.size());
  for (int i = 0; i < std::ssize(order); ++i) places[order[i]] = i;
  return places;
}

Entries permuted(Entries entries, const Ints& row_order, const Ints& column_order) {
  const Ints rows = inverse_of(row_order), columns = inverse_of(column_order);
  for (Entry& entry : entries) entry = {rows[entry.row], columns[entry.column], entry.source};
  return entries;
}

Entries transposed(Entries entries) {
  for (Entry& entry : entries) std::swap(entry.row, entry.column);
  return entries;
}

Pattern symmetrized(const Entries& entries, int size) {
  const Pattern rows(entries, size), columns(transposed(entries), size);
  Pattern graph;
  Collection found(size);
  for (int i = 0; i < size; ++i, found.clear()) {
    found.add(i);
    for (const Pattern* half : {&rows, &columns})
      for (const int neighbour : (*half)[i]) found.add(neighbour);
    graph.add_row(found.members);
  }
  return graph;
}

// Each component starts from a node that George and Liu's search finds far from the others.
Ints reverse_cuthill_mckee(const Pattern& symmetric) {
  const int size = symmetric.rows();
  Collection order(size), reached(size);
  for (int node = 0; node < size; ++node) {
    if (order.has(node)) continue;
    auto [levels, far] = spread_from(symmetric, node, reached);
    for (int before = 0; levels > before;) {
      before = levels;
      std::tie(levels, far) = spread_from(symmetric, far, reached);
    }
    for (const int each : reached.members) order.add(each);
  }
  return {order.members.rbegin(), order.members.rend()};
}

// Duff's method: each row looks for a free column, and failing that for a chain of rows that can
// each move to another of theirs.
Ints match_rows(const Pattern& square) {
  const int size = square.rows();
  Ints row_of(size, -1), seen_by(size, -1), unowned(square.starts);
  for (int root = 0; root < size; ++root) {
    std::vector<std::pair<int, int>> chain{{root, square.starts[root]}};  // rows, and next places
    while (!chain.empty()) {
      auto& [row, next] = chain.back();
      const int end = square.starts[row + 1];
      while (unowned[row] < end && row_of[square.indices[unowned[row]]] >= 0) ++unowned[row];
      if (unowned[row] < end) {
        next = unowned[row] + 1;
        break;
      }
      while (next < end && seen_by[square.indices[next]] == root) ++next;
      if (next == end) {
        chain.pop_back();
        continue;
      }
      const int column = square.indices[next++];
      seen_by[column] = root;
      chain.emplace_back(row_of[column], square.starts[row_of[column]]);
    }
    for (const auto& [row, next] : chain) row_of[square.indices[next - 1]] = row;
  }
  return row_of;
}

Pattern upper_factor(const Pattern& rows, int columns, bool by_row) {
  std::vector<Ints> joining(columns), children(columns);
  for (int i = 0; i < rows.rows(); ++i)
    if (!rows[i].empty()) joining[by_row ? i : rows[i][0]].push_back(i);
  Pattern factor;
  Collection found(columns);
  for (int i = 0; i < columns; ++i, found.clear()) {
    found.add(i);
    for (const int row : joining[i])
      for (const int column : rows[row]) found.add(column);
    for (const int child : children[i])
      for (const int column : factor[child].subspan(1)) found.add(column);
    factor.add_row(found.members);
    if (const int parent = parent_in(factor, i); parent >= 0) children[parent].push_back(i);
  }
  return factor;
}

// Of the rows that come to a row of the factor, one stays and the rest go on.
long long count_rotations(const Pattern& rows, const Pattern& factor) {
  Ints coming(factor.rows());
  for (int i = 0; i < rows.rows(); ++i)
    if (!rows[i].empty()) ++coming[rows[i][0]];
  for (int i = 0; i < factor.rows(); ++i)
    if (const int parent = parent_in(factor, i); parent >= 0)
      coming[parent] += std::max(coming[i] - 1, 0);
  return std::accumulate(coming.begin(), coming.end(), 0LL);
}

Pattern filled_in(const Pattern& square) {
  Pattern factor;
  Collection found(square.rows());
  for (int i = 0; i < square.rows(); ++i, found.clear()) {
    found.add(i);
    for (const int column : square[i]) found.add(column);
    for (std::size_t k = 0; k < found.members.size(); ++k) {
      const int row = found.members[k];
      if (row >= i) continue;
      const std::span<const int> all = factor[row];
      for (const int column : std::span(std::ranges::upper_bound(all, row), all.end()))
        found.add(column);
    }
    factor.add_row(found.members);
  }
  return factor;
}

}  // namespace heddle::libraries::direct
