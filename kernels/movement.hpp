// How far the rows' proportions have moved, which a calm loss does not tell: along a valley they
// may go on changing for hundreds of iterations.
#pragma once

#include "kernels/fit_state.hpp"
#include "kernels/totals.hpp"

namespace cunmf {

inline constexpr int most_watch_parts = 512;

// Sets each watched fit's `moved` to the sum of row_movement over W's rows, and the others' to
// zero.
template <class T>
struct RowWatch {
  FactorShape shape;
  Index rows = 0;
  const T* W = nullptr;
  T* proportions = nullptr;  // laid out as W, as they were when last watched
  const double* h_totals = nullptr;
  const FitState* states = nullptr;
  double* moved = nullptr;
  double* parts = nullptr;  // scratch: most_watch_parts for each fit
};

CUNMF_PORTABLE bool is_watched(const FitState& state) {
  return state.status == FitStatus::running && state.is_watched;
}

// The share of a row that has passed from one component to another.
template <class T>
CUNMF_PORTABLE T row_movement(const RowWatch<T>& watch, int fit, Index row) {
  const FactorShape& shape = watch.shape;
  const Index first = row * shape.width + Index{fit} * shape.stride;
  const T* __restrict__ w = watch.W + first;
  T* __restrict__ before = watch.proportions + first;
  const double* sizes = watch.h_totals + fit * totals_length(shape) + sums_offset();
  T total = 0;
  CUNMF_SIMD_SUM(total)
  for (int j = 0; j < shape.k; ++j) total += w[j] * static_cast<T>(sizes[j]);
  const T inverse = total > Precision<T>::least ? 1 / total : 0;
  T moved = 0;
  CUNMF_SIMD_SUM(moved)
  for (int j = 0; j < shape.k; ++j) {
    const T now = w[j] * static_cast<T>(sizes[j]) * inverse;
    moved += larger(now - before[j], before[j] - now);
    before[j] = now;
  }
  return moved / 2;
}

}  // namespace cunmf
