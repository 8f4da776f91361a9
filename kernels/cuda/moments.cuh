// A factor's column sums, squares and Gram matrix, and the last step of every total.
//
// The rows are cut into slices. Each slice leaves partial sums, and those are added in float64 in
// a fixed order, so a sum over millions of rows is as accurate as one over a slice.
#pragma once

#include "kernels/cuda/fits.cuh"

namespace cunmf::gpu {

// Slice s has rows [s · rows_each, (s + 1) · rows_each), and `length` partial sums for each fit.
template <class Sum>
struct Slices {
  Sum* data = nullptr;
  Index count = 0;
  Index rows_each = 0;
  Index length = 0;

  [[nodiscard]] CUNMF_PORTABLE Sum* of(int fit, Index slice) const {
    return data + (fit * count + slice) * length;
  }
};

// The most quads that one fit's columns touch.
CUNMF_PORTABLE int quads_touched(const FactorShape& shape) {
  return quads_in(has_whole_quads(shape) ? shape.k : shape.k + quad - 1);
}

// The 4 × 4 tiles on and above the diagonal, or only those on it.
CUNMF_PORTABLE Index tile_count(const FactorShape& shape, bool whole_gram) {
  const Index quads = quads_touched(shape);
  return whole_gram ? quads * (quads + 1) / 2 : quads;
}

// Sums over rows of one quad times another, and of the first by itself.
template <class Sum>
struct TileSums {
  Quad<Sum> products[quad];
  Quad<Sum> first;
};

template <class Sum, class T>
__device__ TileSums<double> sum_tile(const T* first, const T* second, int width, Index rows) {
  constexpr Index run_length = 64;  // rows summed in the working precision
  TileSums<double> total{};
  for (Index done = 0; done < rows; done += run_length) {
    const int count = static_cast<int>(smaller(rows - done, run_length));
    TileSums<Sum> run{};
#pragma unroll 4
    for (int i = 0; i < count; ++i) {
      const Quad<T> a = load_quad(first + (done + i) * width);
      const Quad<T> b = load_quad(second + (done + i) * width);
#pragma unroll
      for (int r = 0; r < quad; ++r) {
        run.first[r] += a[r];
#pragma unroll
        for (int c = 0; c < quad; ++c) run.products[r][c] += Sum{a[r]} * Sum{b[c]};
      }
    }
#pragma unroll
    for (int r = 0; r < quad; ++r) {
      total.first[r] += run.first[r];
#pragma unroll
      for (int c = 0; c < quad; ++c) total.products[r][c] += run.products[r][c];
    }
  }
  return total;
}

// A thread keeps one tile of one slice in registers. Its neighbours read the same rows, so F
// crosses device memory once. Tiles follow the whole matrix's quads, wherever a fit starts.
// `columns` gets sums and then squares; `gram`, if it has data, the upper triangle of k × k.
// Grid: (slices × tiles, fits).
template <class T, class Sum>
__global__ void sum_slices(const T* factor, Index rows, FactorShape shape, const FitState* states,
                           Slices<Sum> columns, Slices<Sum> gram) {
  const int fit = blockIdx.y;
  const bool whole_gram = gram.data != nullptr;
  const Index tiles = tile_count(shape, whole_gram);
  const Index slice = thread_in_grid() / tiles;
  if (slice >= columns.count || !is_running(states, fit)) return;

  Index upper = thread_in_grid() % tiles;
  int right = whole_gram ? 0 : static_cast<int>(upper);
  while (upper > right) upper -= ++right;
  const int first_column = fit * shape.stride;
  const int i0 = quad * static_cast<int>(upper) - first_column % quad;
  const int j0 = quad * right - first_column % quad;
  if (j0 >= shape.k) return;

  const Index first_row = slice * columns.rows_each;
  const T* start = factor + first_row * shape.width + first_column;
  const TileSums<double> sums = sum_tile<Sum>(start + i0, start + j0, shape.width,
                                              smaller(columns.rows_each, rows - first_row));
#pragma unroll
  for (int r = 0; r < quad; ++r) {
    const int i = i0 + r;
    if (i < 0 || i >= shape.k) continue;
    if (i0 == j0) {
      columns.of(fit, slice)[i] = sums.first[r];
      columns.of(fit, slice)[shape.k + i] = sums.products[r][r];
    }
#pragma unroll
    for (int c = 0; c < quad; ++c) {
      const int j = j0 + c;
      if (whole_gram && j >= i && j < shape.k) {
        gram.of(fit, slice)[Index{i} * shape.k + j] = sums.products[r][c];
      }
    }
  }
}

// Adds up the slices into the totals after the scalars. A block takes 32 entries, and its warps
// share the slices. Each block also leaves its part of total_fitted, given `fixed_totals`.
// Grid: (entries / 32, fits), with shared memory for a double a thread.
template <class Sum>
__global__ void __launch_bounds__(1024)
    add_slices(FactorShape shape, const FitState* states, Slices<Sum> columns, Slices<Sum> gram,
               double* totals, const double* fixed_totals, double* fitted_parts) {
  const int fit = blockIdx.y;
  if (!is_running(states, fit)) return;
  const Index entry = Index{blockIdx.x} * warp_lanes + lane_in_warp();
  const bool in_gram = entry >= columns.length;
  const Index position = in_gram ? entry - columns.length : entry;
  const Index i = position / shape.k;
  const Index j = position % shape.k;
  const bool wanted = !in_gram || (position < gram.length && i <= j);
  const Slices<Sum> slices = in_gram ? gram : columns;

  double sum = 0;
  if (wanted) {
#pragma unroll 8
    for (Index s = threadIdx.x / warp_lanes; s < slices.count; s += blockDim.x / warp_lanes) {
      sum += slices.of(fit, s)[position];
    }
  }
  double* held = shared_array<double>();
  held[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= warp_lanes) return;
  for (unsigned t = threadIdx.x + warp_lanes; t < blockDim.x; t += warp_lanes) sum += held[t];

  const Index first = fit * totals_length(shape);
  double fitted = 0;
  if (wanted) totals[first + sums_offset() + entry] = sum;
  if (wanted && in_gram) {
    totals[first + gram_offset(shape) + j * shape.k + i] = sum;
    if (fixed_totals != nullptr) {
      fitted = (i == j ? 1 : 2) * sum * fixed_totals[first + gram_offset(shape) + position];
    }
  }
  if (fitted_parts == nullptr) return;
  fitted = sum_lanes(fitted);
  if (threadIdx.x == 0) fitted_parts[Index{fit} * gridDim.x + blockIdx.x] = fitted;
}

// Grid: (total_scalars, fits), as merge_block asks. Totals that nothing wrote become zero.
static __global__ void add_scalars(FactorShape shape, const FitState* states, WarpTotals parts,
                                   const double* fitted_parts, Index fitted_count, double* totals) {
  const auto total = static_cast<Total>(blockIdx.x);
  const int fit = blockIdx.y;
  if (!is_running(states, fit)) return;
  double sum = 0;
  if (total == total_fitted && fitted_count > 0) {
    sum = sum_list(fitted_parts + fit * fitted_count, fitted_count);
  } else if ((parts.written & set_of(total)) != 0) {
    sum = sum_list(parts.list(fit, total), parts.warps);
  }
  if (threadIdx.x == 0) totals[fit * totals_length(shape) + total] = sum;
}

}  // namespace cunmf::gpu
