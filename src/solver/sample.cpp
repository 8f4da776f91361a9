#include "solver/sample.hpp"

#include <algorithm>

#include "core/host_sparse.hpp"

namespace cunmf {
namespace {

using reference::Entry;
using Line = std::vector<Entry>;  // by rising column, without duplicates

constexpr Index columns_a_row = 4;

template <class T, class Item>
std::vector<Item> read_items(const Problem<T>& problem, const Item* items, Index count) {
  if (problem.given().memory == Memory::host) return {items, items + count};
  return download(problem.backend(), items, count);
}

template <class T>
std::vector<Index> read_indices(const Problem<T>& problem, const IndexArray& array, Index first,
                                Index count) {
  return with_indices(array, [&](const auto* indices) {
    const auto narrow = read_items(problem, indices + first, count);
    return std::vector<Index>(narrow.begin(), narrow.end());
  });
}

// A row of CSR, or a column of CSC.
template <class T>
Line read_line(const Problem<T>& problem, Index line) {
  const MatrixView<T>& V = problem.given();
  const std::vector<Index> ends = read_indices(problem, V.offsets, line, 2);
  const std::vector<Index> indices = read_indices(problem, V.indices, ends[0], ends[1] - ends[0]);
  const std::vector<T> values = read_items(problem, V.values + ends[0], ends[1] - ends[0]);
  Line stored;
  stored.reserve(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    stored.push_back({indices[i], values[i] * problem.scale()});
  }
  if (!std::ranges::is_sorted(indices)) std::ranges::stable_sort(stored, {}, &Entry::col);
  Line merged;
  for (const Entry& entry : stored) {
    if (merged.empty() || merged.back().col != entry.col) merged.push_back({entry.col, 0});
    merged.back().value += entry.value;
  }
  return merged;
}

// Both lists are evenly spaced, so their crossing is a view.
template <class T>
std::vector<Line> read_grid(const Problem<T>& problem, const std::vector<Index>& rows,
                            const std::vector<Index>& cols) {
  const DenseView<const T> V = problem.given().as_dense();
  const auto spacing = [](const std::vector<Index>& list) {
    return list.size() > 1 ? list[1] - list[0] : 1;
  };
  DenseView<const T> grid{V.data + rows[0] * V.row_stride + cols[0] * V.col_stride,
                          std::ssize(rows),
                          std::ssize(cols),
                          spacing(rows) * V.row_stride,
                          spacing(cols) * V.col_stride,
                          V.memory};
  DenseMatrix<T> downloaded;
  if (V.memory == Memory::device) {
    downloaded = {grid.rows, grid.cols};
    deliver(problem.backend(), downloaded.view(), grid, 1);
    grid = downloaded.view();
  }
  std::vector<Line> lines(grid.rows);
  for (Index i = 0; i < grid.rows; ++i) {
    for (Index j = 0; j < grid.cols; ++j)
      lines[i].push_back({cols[j], grid(i, j) * problem.scale()});
  }
  return lines;
}

Crossing cross(const std::vector<Index>& rows, const std::vector<Index>& cols,
               const std::vector<Line>& lines) {
  Crossing crossing{rows,
                    cols,
                    {std::vector<Line>(rows.size()), std::ssize(cols)},
                    {std::vector<Line>(cols.size()), std::ssize(rows)}};
  for (Index i = 0; i < std::ssize(rows); ++i) {
    for (Index j = 0; j < std::ssize(cols); ++j) {
      const auto found = std::ranges::lower_bound(lines[i], cols[j], {}, &Entry::col);
      if (found == lines[i].end() || found->col != cols[j]) continue;
      crossing.by_rows.entries[i].push_back({j, found->value});
      crossing.by_cols.entries[j].push_back({i, found->value});
    }
  }
  return crossing;
}

// Calls visit(place in the list, row, count) for each run of neighbouring rows.
template <class Visit>
void for_each_run(std::span<const Index> rows, Visit visit) {
  for (Index first = 0, count = 0; first < std::ssize(rows); first += count) {
    count = 1;
    while (first + count < std::ssize(rows) && rows[first + count] == rows[first] + count) ++count;
    visit(first, rows[first], count);
  }
}

}  // namespace

// An odd spacing meets every lane of a warp.
std::vector<Index> spread_over(Index extent, Index count) {
  count = std::min(count, extent);
  const Index spacing = count > 1 ? ((extent - 1) / (count - 1) - 1) | 1 : 1;
  std::vector<Index> numbers(count);
  for (Index i = 0; i < count; ++i) numbers[i] = extent - 1 - (count - 1 - i) * spacing;
  return numbers;
}

template <class T>
Crossing sample_crossing(const Problem<T>& problem, Index count) {
  const bool by_columns = problem.given().format == Format::csc;
  const MatrixView<T> V = by_columns ? problem.given().transposed() : problem.given();
  const std::vector<Index> rows = spread_over(V.rows, count);
  if (!V.is_sparse()) {
    const std::vector<Index> cols = spread_over(V.cols, columns_a_row * count);
    return cross(rows, cols, read_grid(problem, rows, cols));
  }
  std::vector<Line> lines;
  std::vector<Index> cols{V.cols - 1};
  for (const Index row : rows) {
    const Line& line = lines.emplace_back(read_line(problem, row));
    for (const Index at : spread_over(std::ssize(line), columns_a_row))
      cols.push_back(line[at].col);
  }
  std::ranges::sort(cols);
  cols.erase(std::unique(cols.begin(), cols.end()), cols.end());
  Crossing crossing = cross(rows, cols, lines);
  if (by_columns) {
    std::swap(crossing.rows, crossing.cols);
    std::swap(crossing.by_rows, crossing.by_cols);
  }
  return crossing;
}

template <class T>
Crossing sample_row(const Problem<T>& problem, Index row) {
  const MatrixView<T>& V = problem.given();
  const std::vector<Line> lines = V.is_sparse()
                                      ? std::vector<Line>(1, read_line(problem, row))
                                      : read_grid(problem, {row}, spread_over(V.cols, V.cols));
  std::vector<Index> cols;
  for (const Entry& entry : lines[0]) cols.push_back(entry.col);
  return cross({row}, cols, lines);
}

// Gathered on the device first, since each copy to the host is a round trip.
template <class T>
DenseMatrix<double> read_rows(Executor& executor, Tall<const T> F, std::span<const Index> rows) {
  DenseMatrix<double> wide(std::ssize(rows), F.width);
  const Buffer<T> gathered(executor, wide.rows * F.width);
  for_each_run(rows, [&](Index place, Index row, Index count) {
    executor.copy(gathered.data() + place * F.width, F.data + row * F.width,
                  count * F.width * sizeof(T));
  });
  std::ranges::copy(download(executor, gathered.data(), wide.rows * F.width), wide.values.begin());
  return wide;
}

template <class T>
void write_rows(Executor& executor, Tall<T> F, std::span<const Index> rows,
                const DenseMatrix<double>& values) {
  const std::vector<T> narrow(values.values.begin(), values.values.end());
  for_each_run(rows, [&](Index place, Index row, Index count) {
    executor.copy(F.data + row * F.width, narrow.data() + place * F.width,
                  count * F.width * sizeof(T));
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_INSTANTIATE(T)                                                                \
  template Crossing sample_crossing(const Problem<T>&, Index);                              \
  template Crossing sample_row(const Problem<T>&, Index);                                   \
  template DenseMatrix<double> read_rows(Executor&, Tall<const T>, std::span<const Index>); \
  template void write_rows(Executor&, Tall<T>, std::span<const Index>, const DenseMatrix<double>&)
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
