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

// Tile number `index` of those on and above the diagonal, in quads.
struct TilePlace {
  int upper;
  int right = 0;

  __device__ explicit TilePlace(int index) : upper(index) {
    while (upper > right) upper -= ++right;
  }
};

// Sums over rows of one quad times another, and of the first by itself.
template <class Sum>
struct TileSums {
  Quad<Sum> products[quad];
  Quad<Sum> first;
};

// Adds rows 0 to `rows`, whose two quads load(row) gives.
template <class Sum, class Total, class Load>
__device__ void add_rows(TileSums<Total>& total, Index rows, Load load) {
  constexpr Index run_length = 64;  // rows summed in the working precision
  for (Index done = 0; done < rows; done += run_length) {
    const int count = static_cast<int>(smaller(rows - done, run_length));
    TileSums<Sum> run{};
#pragma unroll 2
    for (int i = 0; i < count; ++i) {
      const auto [a, b] = load(done + i);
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

  const auto index = static_cast<int>(thread_in_grid() % tiles);
  const TilePlace place(whole_gram ? index : 0);
  const int first_column = fit * shape.stride;
  const int i0 = quad * (whole_gram ? place.upper : index) - first_column % quad;
  const int j0 = quad * (whole_gram ? place.right : index) - first_column % quad;
  if (j0 >= shape.k) return;

  const Index first_row = slice * columns.rows_each;
  const T* start = factor + first_row * shape.width + first_column;
  TileSums<double> sums{};
  add_rows<Sum>(sums, smaller(columns.rows_each, rows - first_row), [&](Index row) {
    const T* entries = start + row * shape.width;
    return QuadPair<T>{load_quad(entries + i0), load_quad(entries + j0)};
  });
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

// The sum of term(0) to term(count - 1), each lane with terms of its own. The block's warps share
// them, and the first gets the result. The block has shared memory for a double a thread.
template <class Term>
__device__ double sum_across_warps(Index count, Term term) {
  double sum = 0;
#pragma unroll 8
  for (Index s = threadIdx.x / warp_lanes; s < count; s += blockDim.x / warp_lanes) sum += term(s);
  double* held = shared_array<double>();
  held[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= warp_lanes) return 0;
#pragma unroll 8
  for (unsigned t = threadIdx.x + warp_lanes; t < blockDim.x; t += warp_lanes) sum += held[t];
  return sum;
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

  const double sum = sum_across_warps(wanted ? slices.count : 0,
                                      [&](Index s) { return slices.of(fit, s)[position]; });
  if (threadIdx.x >= warp_lanes) return;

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
