#pragma once

#include <cunmf/matrix.hpp>

#include "core/interruption.hpp"

namespace cunmf {

// Calls visit(row, column, place in V.values) for each stored entry of a matrix in host memory, a
// row at a time, or for CSC a column.
template <class T, class Visit>
void for_each_place(const MatrixView<T>& V, const Visit& visit) {
  const bool by_columns = V.format == Format::csc;
  Interruption* interruption = Interruption::current();
  for (Index major = 0; major < (by_columns ? V.cols : V.rows); ++major) {
    if (interruption != nullptr && major % 64 == 63) interruption->look();
    if (!V.is_sparse()) {
      for (Index col = 0; col < V.cols; ++col) {
        visit(major, col, major * V.row_stride + col * V.col_stride);
      }
      continue;
    }
    for (Index at = V.offsets[major], end = V.offsets[major + 1]; at < end; ++at) {
      const Index minor = V.indices[at];
      visit(by_columns ? minor : major, by_columns ? major : minor, at);
    }
  }
}

// The same with visit(row, column, value).
template <class T, class Visit>
void for_each_entry(const MatrixView<T>& V, const Visit& visit) {
  for_each_place(V, [&](Index row, Index col, Index at) { visit(row, col, V.values[at]); });
}

}  // namespace cunmf
