// A sparse V in both orientations, so that both half steps gather and neither scatters.
#pragma once

#include "backend.hpp"
#include "cuda/launch.cuh"
#include "cuda/pattern.hpp"
#include "kernels/cuda/sparse_passes.cuh"
#include "kernels/cuda/tile_terms.cuh"

namespace cunmf::gpu {

// A CSC matrix's structure is its transpose's as CSR.
template <class T>
Compressed structure_of(const MatrixView<T>& V) {
  const MatrixView<T> stored = V.format == Format::csc ? V.transposed() : V;
  return {stored.rows, stored.cols, stored.stored, stored.offsets, stored.indices};
}

template <class T>
bool needs_transpose(const MatrixView<T>& V, bool both_sides) {
  return both_sides || V.format == Format::csc;
}

inline int team_lanes(int columns) {
  return power_of_two(quads_in(columns), batch, warp_lanes);
}

inline Grid team_grid(Index pieces, int columns, int layers = 1) {
  return grid_for(pieces * team_lanes(columns), layers);
}

// The kernel for plain KL up to rank 128 needs far fewer registers than the general one.
template <class T>
auto entries_kernel(bool has_denominator, int k) {
  const bool wide = k > quad * warp_lanes;
  if (has_denominator) return sparse_entries<T, true, true>;
  return wide ? sparse_entries<T, false, true> : sparse_entries<T, false, false>;
}

template <class T>
class SparseOperand {
 public:
  SparseOperand(Context& context, const MatrixView<T>& V, bool both_sides, int piece_length)
      : context_(context),
        given_side_(V.format == Format::csr ? Side::w : Side::h),
        given_(make_pattern(context, structure_of(V), piece_length)) {
    if (needs_transpose(V, both_sides)) {
      transposed_ = transpose(context, given_, piece_length);
      transposed_values_ = make_buffer<T>(context, V.stored);
    }
    rebind(V.values);
  }

  [[nodiscard]] const PieceCounts& counts(Side side) const { return pattern(side).counts; }

  void rebind(const T* values) {
    values_ = values;
    if (!transposed_values_) return;
    launch(context_, transpose_values<T>, grid_for(transposed_.counts.pieces * warp_lanes),
           pieces(given_side_ == Side::w ? Side::h : Side::w), given_.offsets, given_.indices,
           values, transposed_values_.get());
  }

  void multiply(Side side, const T* G, const FactorShape& shape, const FitState* states,
                RowSums<T> out) {
    const int lanes = team_lanes(shape.width);
    const auto layers = static_cast<int>(divide_up(shape.width, quad * lanes));
    launch(context_, sparse_product<T>, team_grid(counts(side).pieces, shape.width, layers),
           pieces(side), G, shape, states, lanes, out);
    join(side, shape.width, shape.width, out);
  }

  // `denominators` may be empty. Returns how many parts of the divergence each fit has.
  Index accumulate(const HalfStep<T>& step, const Loss<T>& loss, RowSums<T> numerators,
                   RowSums<T> denominators, double* divergence_parts) {
    const FactorShape& shape = step.shape;
    const bool has_denominator = denominators.rows != nullptr;
    const Grid grid = team_grid(counts(step.side).pieces, shape.k, shape.fits);
    launch(context_, entries_kernel<T>(has_denominator, shape.k), grid, pieces(step.side),
           step.factor, step.fixed, shape, step.states, loss, team_lanes(shape.k), numerators,
           denominators, divergence_parts);
    const int columns = shape.fits * quad * quads_in(shape.k);
    join(step.side, columns, shape.width, numerators);
    if (has_denominator) join(step.side, columns, shape.width, denominators);
    return grid.warps();
  }

  [[nodiscard]] SparseTile<T> tile(Side side, Index first_row, Index first_col) const {
    return {pattern(side).offsets + first_row, pattern(side).indices, pieces(side).values,
            first_col};
  }

  static std::size_t residual_bytes(Index piece_count, int k) {
    return bytes_for<double>(2 * team_grid(piece_count, k).warps()) + sizeof(StoredResidual);
  }

  StoredResidual residual(Tall<const T> W, Tall<const T> Ht) {
    const FactorShape shape{W.cols, 1, W.width, W.width};
    const Grid grid = team_grid(counts(Side::w).pieces, shape.k);
    const auto parts = make_buffer<double>(context_, 2 * grid.warps());
    const auto sums = make_buffer<StoredResidual>(context_, 1);
    launch(context_, sparse_residual<T>, grid, pieces(Side::w), W.data, Ht.data, shape,
           team_lanes(shape.k), parts.get());
    launch(context_, add_lists, list_grid(2, grid.warps()), parts.get(), grid.warps(),
           reinterpret_cast<double*>(sums.get()));
    return context_.read(sums.get());
  }

 private:
  [[nodiscard]] const Pattern& pattern(Side side) const {
    return side == given_side_ ? given_ : transposed_;
  }

  [[nodiscard]] PieceList<T> pieces(Side side) const {
    return {pattern(side).pieces.get(), counts(side).pieces, pattern(side).indices,
            side == given_side_ ? values_ : transposed_values_.get()};
  }

  void join(Side side, int columns, int width, RowSums<T> sums) {
    const Index count = counts(side).split_rows;
    if (count == 0) return;
    launch(context_, join_pieces<T>, grid_for(count * columns), pattern(side).splits.get(), count,
           columns, width, sums);
  }

  Context& context_;
  Side given_side_;
  Pattern given_;
  Pattern transposed_;
  const T* values_ = nullptr;
  Buffer<T> transposed_values_;
};

}  // namespace cunmf::gpu
