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

// `model` holds WH by rows, and gets the numerator's weights. `denominator` is laid out alike, or
// null. Each warp adds its part of the divergence to its own entry of `divergence_parts`.
template <class T, class Source>
__global__ void tile_terms(Source V, Loss<T> loss, DenseView<T> model, T* denominator,
                           double* divergence_parts) {
  double divergence = 0;
  for_each_entry(model.rows, model.cols, [&](Index row, Index col) {
    const Index position = row * model.row_stride + col;
    const EntryTerms<T> terms = loss.terms(V.at(row, col), model.data[position]);
    model.data[position] = terms.numerator;
    if (denominator != nullptr) denominator[position] = terms.denominator;
    if (loss.needs_divergence) divergence += terms.divergence;
  });
  if (!loss.needs_divergence) return;
  divergence = sum_lanes(divergence);
  if (lane_in_warp() == 0) divergence_parts[thread_in_grid() / warp_lanes] += divergence;
}

}  // namespace cunmf::gpu
