// Walking over a host matrix's entries, and making another matrix from them.
#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include <cunmf/matrix.hpp>

namespace cunmf {

// A matrix made from V, which keeps V's sparse orientation.
template <class T>
struct Derived {
  DenseMatrix<T> dense;
  SparseMatrix<T> sparse;
  Format format = Format::dense;

  [[nodiscard]] MatrixView<T> view() const {
    if (format == Format::dense) return dense.view();
    return format == Format::csr ? sparse.view() : sparse.view().transposed();
  }
};

// Calls visit(row, col, value) for each stored entry, a row at a time, or for CSC a column.
template <class T, class Visit>
void for_each_entry(const MatrixView<T>& V, const Visit& visit) {
  const bool by_columns = V.format == Format::csc;
  for (Index line = 0; line < (by_columns ? V.cols : V.rows); ++line) {
    if (!V.is_sparse()) {
      for (Index col = 0; col < V.cols; ++col) visit(line, col, V.as_dense()(line, col));
      continue;
    }
    for (Index at = V.offsets[line], end = V.offsets[line + 1]; at < end; ++at) {
      visit(by_columns ? V.indices[at] : line, by_columns ? line : V.indices[at], V.values[at]);
    }
  }
}

// Takes entries in for_each_entry's order.
template <class T>
class Builder {
 public:
  Builder(Format format, Index rows, Index cols) : made_{.format = format} {
    if (format == Format::csc) std::swap(rows, cols);
    if (format == Format::dense) {
      made_.dense = {rows, cols};
    } else {
      made_.sparse = {rows, cols, std::vector<Index>(rows + 1)};
    }
  }

  void add(Index row, Index col, T value) {
    if (made_.format == Format::dense) {
      made_.dense(row, col) = value;
      return;
    }
    if (made_.format == Format::csc) std::swap(row, col);
    ++made_.sparse.offsets[row + 1];
    made_.sparse.indices.push_back(static_cast<std::int32_t>(col));
    made_.sparse.values.push_back(value);
  }

  Derived<T> finish() {
    std::vector<Index>& offsets = made_.sparse.offsets;
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    return std::move(made_);
  }

 private:
  Derived<T> made_;
};

}  // namespace cunmf
