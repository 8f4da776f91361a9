#pragma once

#include "backend.hpp"
#include "core/buffer.hpp"
#include "cpu/threads.hpp"
#include "kernels/cpu/kernels.hpp"

namespace cunmf::cpu {

// V as one side's half step reads it: a row for each row of F, and a column for each row of G.
template <class T>
struct Operand {
  Index rows = 0;
  Index depth = 0;
  bool is_sparse = false;
  DenseView<const T> dense;
  SparseRows<T> sparse;

  [[nodiscard]] SparseRows<T> sparse_rows(Index first, Index count) const {
    return {sparse.offsets + first, sparse.indices, sparse.values, sparse.stored, count};
  }
};

// Both sides' operands. A dense V is read where it lies. A sparse one gets a transposed copy, so
// that both sides gather and neither scatters.
template <class T>
class Operands {
 public:
  Operands() = default;
  Operands(Executor& memory, const Team& team, const MatrixView<T>& V, bool both_sides);

  [[nodiscard]] const Operand<T>& of(Side side) const {
    return side == given_side_ ? given_ : transposed_;
  }

  void rebind_values(const Team& team, const T* values);

  static std::size_t workspace_bytes(const MatrixView<T>& V);

 private:
  void transpose(Executor& memory, const Team& team);

  Side given_side_ = Side::w;
  Operand<T> given_;
  Operand<T> transposed_;
  Buffer<Index> widened_offsets_;
  Buffer<std::int32_t> narrowed_indices_;
  Buffer<Index> offsets_;
  Buffer<std::int32_t> indices_;
  Buffer<T> values_;
};

}  // namespace cunmf::cpu
