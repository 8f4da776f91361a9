#pragma once

#include <vector>

#include <cunmf/matrix.hpp>

namespace cunmf {

// A process with no rows has no array to point to.
template <class T>
bool is_given(DenseView<T> view) {
  return view.data != nullptr || (view.rows == 0 && view.cols > 0);
}

template <class T>
bool is_row_major(DenseView<T> view) {
  return view.col_stride == 1 && view.row_stride >= view.cols;
}

template <class T>
bool is_contiguous(DenseView<T> view) {
  return (view.col_stride == 1 && view.row_stride == view.cols) ||
         (view.row_stride == 1 && view.col_stride == view.rows);
}

template <class To, class From>
void copy_on_host(DenseView<To> to, DenseView<From> from) {
  for (Index row = 0; row < to.rows; ++row) {
    for (Index col = 0; col < to.cols; ++col) to(row, col) = static_cast<To>(from(row, col));
  }
}

template <class T>
std::vector<double> column_sums(DenseView<T> tall) {
  std::vector<double> sums(tall.cols);
  for (Index row = 0; row < tall.rows; ++row) {
    for (Index j = 0; j < tall.cols; ++j) sums[j] += tall(row, j);
  }
  return sums;
}

}  // namespace cunmf
