// Walking, checking and rearranging the entries of a matrix in host memory.
#pragma once

#include <span>
#include <variant>

#include <cunmf/dataset.hpp>

namespace cunmf {

// Calls visit(row, column, place in V.values) for each stored entry.
template <class T, class Visit>
void for_each_entry(const MatrixView<T>& V, const Visit& visit) {
  const bool by_columns = V.format == Format::csc;
  for (Index major = 0; major < (by_columns ? V.cols : V.rows); ++major) {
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

// Refuses a malformed matrix, and negative or infinite entries, which weighting would hide and
// rearranging would move. Returns whether a sparse one has sorted rows without duplicates.
template <class T>
bool check_entries(const char* name, const MatrixView<T>& V);

// Refuses labels that do not go with the matrix, and a slice that is not one of `divided`.
template <class T>
void check_dataset(const Dataset<T>& data, Documents divided);

// Row i is V's row_sources[i], or zeros for Match::none, and likewise the columns. An empty list
// leaves that axis as it is. V has been checked. A sparse copy has sorted rows without duplicates.
template <class T>
std::variant<DenseMatrix<T>, SparseMatrix<T>> rearranged(const MatrixView<T>& V,
                                                         std::span<const Index> row_sources = {},
                                                         std::span<const Index> col_sources = {});

// The same, but dense whatever V is.
template <class T>
DenseMatrix<T> dense_copy(const MatrixView<T>& V, std::span<const Index> row_sources = {},
                          std::span<const Index> col_sources = {});

}  // namespace cunmf
