// All the HALS sweeps of a half step in one launch, with extrapolation and totals.
//
// A block is one warp, and holds 32 rows of F and of B on chip. Each lane sweeps its own row, so a
// sweep needs no shuffle or barrier, and all lanes read the same entry of Q at once. Components go
// four at a time: 8 loads feed 16 multiply-adds, and only the 4 × 4 diagonal block is sequential.
// F, B and the previous iterate cross device memory once, however many sweeps there are.
#pragma once

#include "kernels/cuda/fits.cuh"

namespace cunmf::gpu {

// 32 rows, stored by columns. In shared memory the odd pitch keeps both a lane's own row and the
// coalesced copies free of bank conflicts. A rank too large for that goes to device memory.
template <class T, bool on_chip>
struct RowTile {
  static constexpr int pitch = on_chip ? warp_lanes + 1 : warp_lanes;
  T* data;

  CUNMF_PORTABLE static Index length(int k) { return Index{pitch} * quad * quads_in(k); }

  __device__ T& at(int row, int j) const { return data[j * pitch + row]; }

  [[nodiscard]] __device__ Quad<T> load(int row, int j) const {
    return {{at(row, j), at(row, j + 1), at(row, j + 2), at(row, j + 3)}};
  }

  __device__ void store(int row, int j, const Quad<T>& value) const {
#pragma unroll
    for (int i = 0; i < quad; ++i) at(row, j + i) = value[i];
  }
};

// Entries [j, j + 4) of the lane's row times Q, leaving out the four components from `skipped`.
template <class T, class Tile>
__device__ Quad<T> row_times_gram(Tile tile, const T* gram, int padded, int j, int skipped) {
  const T* gram_rows = gram + Index{j} * padded;
  Quad<T> product{};
#pragma unroll 2
  for (int i = 0; i < padded; i += quad) {
    const Quad<T> f = i == skipped ? Quad<T>{} : tile.load(lane_in_warp(), i);
#pragma unroll
    for (int a = 0; a < quad; ++a) {
      const Quad<T> q = load_quad(gram_rows + a * padded + i);
#pragma unroll
      for (int c = 0; c < quad; ++c) product[a] += q[c] * f[c];
    }
  }
  return product;
}

template <class T>
struct SweepOutcome {
  T gain = 0;
  T size = 0;
};

template <class T, class Tile>
__device__ SweepOutcome<T> sweep_row(const HalfStep<T>& step, const Prepared<T>& prepared, int fit,
                                     Tile factor, Tile numerator) {
  const T* gram = prepared.gram(fit);
  SweepOutcome<T> outcome;
  for (int j = step.first_free / quad * quad; j < prepared.padded; j += quad) {
    const Quad<T> outside = row_times_gram(factor, gram, prepared.padded, j, j);
    const Quad<T> b = numerator.load(lane_in_warp(), j);
    const Quad<T> inverse = load_quad(prepared.inverses(fit) + j);
    const Quad<T> diagonal = load_quad(prepared.diagonal(fit) + j);
    Quad<T> f = factor.load(lane_in_warp(), j);
#pragma unroll
    for (int a = 0; a < quad; ++a) {
      if (j + a < step.first_free) continue;
      const T others = outside[a] + dot<T>(load_quad(gram + Index{j + a} * prepared.padded + j), f);
      const T next = coordinate_minimum(f[a], b[a], others, inverse[a], step.constants.l1);
      outcome.gain += coordinate_gain(f[a], next, diagonal[a] + step.constants.l2);
      f[a] = next;
    }
    outcome.size += dot<T>(f, b);
    factor.store(lane_in_warp(), j, f);
  }
  return outcome;
}

template <class T, class Tile>
__device__ void sweep_own_row(const HalfStep<T>& step, const Prepared<T>& prepared, int fit,
                              Index row, Tile factor, Tile numerator,
                              double (&sums)[total_scalars]) {
  const bool own_test = step.row_states != nullptr;
  if (own_test && step.row_states[row] == row_finished) return;
  for (int sweep = 0; sweep < step.sweeps; ++sweep) {
    const SweepOutcome<T> outcome = sweep_row(step, prepared, fit, factor, numerator);
    sums[total_gain] += outcome.gain;
    if (own_test && row_has_converged(outcome.gain, outcome.size, step.constants.row_tolerance)) {
      step.row_states[row] = row_finished;
      return;
    }
  }
  sums[total_active_rows] += 1;
}

// Extrapolates one quad and writes it out. The objective's change also needs the midpoint's
// product with Q off the diagonal, so this leaves the midpoint and the step in the two tiles.
template <class T, class Tile>
__device__ void write_extrapolated(const HalfStep<T>& step, const Prepared<T>& prepared, int fit,
                                   Index first_row, int r, int j, Tile factor, Tile numerator,
                                   double (&sums)[total_scalars]) {
  const FitColumns columns(step.shape, fit);
  const T weight = step.states == nullptr ? 0 : step.states[fit].weight;
  const Quad<T> f = columns.load(step.factor, first_row + r, j);
  const Quad<T> previous = columns.load(step.previous, first_row + r, j);
  const Quad<T> diagonal = load_quad(prepared.diagonal(fit) + j);
  const Quad<T> b = numerator.load(r, j);
  Quad<T> next = factor.load(r, j);
  columns.store(step.previous, first_row + r, j, next);
  T change = 0;
#pragma unroll
  for (int i = 0; i < quad; ++i) {
    if (j + i >= step.first_free && j + i < step.shape.k) {
      next[i] = extrapolate_step(next[i], previous[i], weight);
    }
    const T midpoint = T{0.5} * (f[i] + next[i]);
    change += objective_change(f[i], next[i], b[i], diagonal[i] * midpoint, step.constants);
    factor.at(r, j + i) = midpoint;
    numerator.at(r, j + i) = next[i] - f[i];
  }
  columns.store(step.factor, first_row + r, j, next);
  sums[total_change] += change;
  sums[total_cross] += dot<T>(next, b);
}

// Grid: (any, fits), one warp a block. Each block has two tiles, in shared memory or in `spill`.
template <class T, bool on_chip>
__global__ void __launch_bounds__(warp_lanes)
    coordinate_rule(HalfStep<T> step, const T* product, Prepared<T> prepared, Index rows, T* spill,
                    WarpTotals out) {
  using Tile = RowTile<T, on_chip>;
  const int fit = blockIdx.y;
  if (!is_running(step.states, fit)) return;
  const Index tile_length = Tile::length(step.shape.k);
  const Index block = Index{fit} * gridDim.x + blockIdx.x;
  const Tile factor{on_chip ? shared_array<T>() : spill + 2 * block * tile_length};
  const Tile numerator{factor.data + tile_length};
  const FitColumns columns(step.shape, fit);
  const int quads = quads_in(step.shape.k);
  const int lane = lane_in_warp();
  double sums[total_scalars] = {};

  for (Index first = Index{blockIdx.x} * warp_lanes; first < rows; first += threads_in_grid()) {
    const int held = static_cast<int>(smaller(rows - first, Index{warp_lanes}));
#pragma unroll 4
    for (int i = lane; i < held * quads; i += warp_lanes) {
      const int r = i / quads;
      const int j = i % quads * quad;
      const Quad<T> f = columns.load(step.factor, first + r, j);
      const Quad<T> b = columns.load(product, first + r, j);
      factor.store(r, j, f);
      numerator.store(r, j, b);
      sums[total_cross_before] += dot<T>(f, b);
    }
    __syncwarp();
    if (lane < held) sweep_own_row(step, prepared, fit, first + lane, factor, numerator, sums);
    __syncwarp();
    for (int i = lane; i < held * quads; i += warp_lanes) {
      const int r = i / quads;
      const int j = i % quads * quad;
      if (step.previous != nullptr) {
        write_extrapolated(step, prepared, fit, first, r, j, factor, numerator, sums);
      } else {
        columns.store(step.factor, first + r, j, factor.load(r, j));
        sums[total_cross] += dot<T>(factor.load(r, j), numerator.load(r, j));
      }
    }
    __syncwarp();
    if (step.previous == nullptr) continue;
    for (int j = 0; lane < held && j < prepared.padded; j += quad) {
      const Quad<T> coupled = row_times_gram(factor, prepared.gram(fit), prepared.padded, j, -1);
      sums[total_change] += dot<T>(numerator.load(lane, j), coupled);
    }
    __syncwarp();
  }
  out.save(fit, sums);
}

}  // namespace cunmf::gpu
