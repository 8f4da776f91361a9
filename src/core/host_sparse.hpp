// Compressed matrices in host memory.
#pragma once

#include <cunmf/matrix.hpp>

#include "kernels/values.hpp"

namespace cunmf {

// Calls `visit` with a typed pointer to the indices.
template <class Visit>
decltype(auto) with_indices(const IndexArray& array, Visit&& visit) {
  if (array.wide) return visit(static_cast<const std::int64_t*>(array.data));
  return visit(static_cast<const std::int32_t*>(array.data));
}

// `V` is CSR in all of these.
template <class T>
StructureCheck check_structure_on_host(const MatrixView<T>& V);

// Sorts each row and sums its duplicates.
template <class T>
SparseMatrix<T> canonical_copy(const MatrixView<T>& V);

}  // namespace cunmf
