// Turns one tile of WH into the weights of the numerator and the denominator, for the losses that
// need every entry of WH. Tiles are sized for L2, so only V's part crosses device memory.
#pragma once

#include "kernels/cuda/loss_terms.cuh"

namespace cunmf::gpu {

template <class T>
struct DenseTile {
  const T* values;
  Index pitch;

  [[nodiscard]] __device__ T at(Index row, Index col) const { return values[row * pitch + col]; }
};

// Finding an entry by bisection costs less than the powers that follow, and needs no dense copy.
template <class T>
struct SparseTile {
  const Index* offsets;  // of the tile's first row
  const std::int32_t* indices;
  const T* values;
  Index first_col;

  [[nodiscard]] __device__ T at(Index row, Index col) const {
    const Index end = offsets[row + 1];
    const Index found = first_at_least(indices, offsets[row], end, first_col + col);
    return found < end && indices[found] == first_col + col ? values[found] : 0;
  }
};

// `model` holds the first fit's WH by rows, and gets the numerator's weights. `denominator` is laid
// out alike, or null. The other fits' tiles follow. Each warp adds its part of the divergence to
// its own entry of its fit's `parts` entries of `divergence_parts`. Grid: (any, fits).
template <class T, class Source>
__global__ void tile_terms(Source V, LossTerms<T> given, const FitState* states, DenseView<T> model,
                           T* denominator, double* divergence_parts, Index parts) {
  const Index fit = blockIdx.y;
  if (!is_running(states, fit)) return;
  const LossTerms<T> loss = given.with_floors();
  double divergence = 0;
  for_each_entry(model.rows, model.cols, [&](Index row, Index col) {
    const Index position = (fit * model.rows + row) * model.cols + col;
    const EntryTerms<T> terms = loss.terms(V.at(row, col), model.data[position]);
    model.data[position] = terms.numerator;
    if (denominator != nullptr) denominator[position] = terms.denominator;
    if (loss.needs_divergence) divergence += terms.divergence;
  });
  if (!loss.needs_divergence) return;
  divergence = sum_lanes(divergence);
  const Index warp = fit * parts + thread_in_grid() / warp_lanes;
  if (lane_in_warp() == 0) divergence_parts[warp] += divergence;
}

}  // namespace cunmf::gpu
