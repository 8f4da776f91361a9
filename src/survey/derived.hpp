// Making another matrix from a host matrix's entries.
#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include <cunmf/matrix.hpp>

#include "core/entry_walk.hpp"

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
