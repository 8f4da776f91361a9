#pragma once

#include <random>

#include <cunmf/matrix.hpp>

namespace cunmf::dyadic {

// Entries in (0, 1] that are the same in float and double.
template <class T>
DenseMatrix<T> random_matrix(Index rows, Index cols, unsigned seed) {
  std::mt19937 random(seed);
  DenseMatrix<T> matrix(rows, cols);
  for (T& value : matrix.values) value = static_cast<T>(random() % 4096 + 1) / 4096;
  return matrix;
}

}  // namespace cunmf::dyadic
