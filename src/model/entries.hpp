// Checking and rearranging the entries of a matrix in host memory.
#pragma once

#include <span>
#include <variant>

#include <cunmf/dataset.hpp>

#include "core/entry_walk.hpp"

namespace cunmf {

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
