// Passes over a matrix of counts that is too large to copy, in whatever layout it has.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include <cunmf/matrix.hpp>

#include "core/host_sparse.hpp"
#include "core/ticker.hpp"
#include "cpu/threads.hpp"

namespace cunmf {

inline constexpr double million = 1e6;

// V has sorted rows or columns without duplicates. After a cancellation, results are unfinished.
template <class T>
class GenePasses {
 public:
  GenePasses(const MatrixView<T>& V, int threads, Ticker& ticker)
      : V_(V), team_(threads), ticker_(ticker) {}

  // These call visit(cell, gene, count) for each count that is not zero. One thread sees all of a
  // gene's, or of a cell's, and in order, so sums do not depend on the threads.
  template <class Visit>
  void by_genes(const Visit& visit) const {
    by_columns(V_, visit);
  }
  template <class Visit>
  void by_cells(const Visit& visit) const {
    by_columns(V_.transposed(), [&](Index gene, Index cell, T count) { visit(cell, gene, count); });
  }

  // Column j is gene sources[j] times weights[j], or zeros for a negative source. With `totals`,
  // counts are made per million first.
  template <class Out>
  [[nodiscard]] SparseMatrix<Out> weighted(std::span<const Index> sources,
                                           std::span<const double> weights,
                                           std::span<const double> totals = {}) const {
    std::vector<std::int32_t> column_of(V_.cols, -1);
    for (std::int32_t column = 0; column < std::ssize(sources); ++column) {
      if (sources[column] >= 0) column_of[sources[column]] = column;
    }
    SparseMatrix<Out> made{V_.rows, std::ssize(sources), std::vector<Index>(V_.rows + 1)};
    Index* ends = made.offsets.data() + 1;
    by_cells([&](Index cell, Index gene, T) { ends[cell] += column_of[gene] >= 0 ? 1 : 0; });
    Index stored = 0;
    for (Index cell = 0; cell < V_.rows; ++cell) stored += std::exchange(ends[cell], stored);
    made.indices.resize(stored);
    made.values.resize(stored);
    by_cells([&](Index cell, Index gene, double count) {
      const std::int32_t column = column_of[gene];
      if (column < 0) return;
      const double value = totals.empty() ? count : count / totals[cell] * million;
      made.indices[ends[cell]] = column;
      made.values[ends[cell]++] = static_cast<Out>(value * weights[column]);
    });
    return made;
  }

 private:
  // In stages of a few million entries, between which it can be cancelled.
  template <class Visit>
  void by_columns(const MatrixView<T>& V, const Visit& visit) const {
    const bool lies_by_columns =
        V.is_sparse() ? V.format == Format::csc : V.row_stride < V.col_stride;
    const Index lines = lies_by_columns ? V.cols : V.rows;
    const Index entries = V.is_sparse() ? V.stored : V.rows * V.cols;
    const Index parts = entries < 100'000 ? 1 : team_.max_threads();
    const Index stages = divide_up(entries + 1, parts << 22U);
    for (Index stage = 0; stage < stages && ticker_.tick(); ++stage) {
      const Index first = lines * stage / stages;
      const Index count = lines * (stage + 1) / stages - first;
      team_.run_unflushed(parts, [&](Index part, int) {
        if (lies_by_columns) {
          walk(V.transposed(), first + count * part / parts, first + count * (part + 1) / parts, 0,
               V.rows, [&](Index col, Index row, T value) { visit(row, col, value); });
        } else {
          walk(V, first, first + count, V.cols * part / parts, V.cols * (part + 1) / parts, visit);
        }
      });
    }
  }

  // V is dense or CSR.
  template <class Visit>
  static void walk(const MatrixView<T>& V, Index first_row, Index end_row, Index first_col,
                   Index end_col, const Visit& visit) {
    for (Index row = first_row; row < end_row; ++row) {
      if (!V.is_sparse()) {
        for (Index col = first_col; col < end_col; ++col) {
          if (const T value = V.as_dense()(row, col); value != 0) visit(row, col, value);
        }
        continue;
      }
      with_indices(V.indices, [&](const auto* cols) {
        const auto* end = cols + V.offsets[row + 1];
        for (const auto* col = std::lower_bound(cols + V.offsets[row], end, first_col);
             col != end && *col < end_col; ++col) {
          if (const T value = V.values[col - cols]; value != 0) visit(row, *col, value);
        }
      });
    }
  }

  MatrixView<T> V_;
  cpu::Team team_;
  Ticker& ticker_;
};

}  // namespace cunmf
