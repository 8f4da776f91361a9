// All the HALS sweeps of a half step on a tile of rows, with extrapolation and totals.
//
// Each thread sweeps its own row, so a sweep needs no shuffle or barrier, and all lanes read the
// same entry of Q at once. Components go four at a time: 5 loads feed 16 multiply-adds, and only
// the 4 × 4 diagonal block is sequential. F, B and the previous iterate cross device memory once,
// however many sweeps there are.
#pragma once

#include "kernels/cuda/rounding.cuh"
#include "kernels/cuda/row_tile.cuh"

namespace cunmf::gpu {

template <class T>
struct SweepOutcome {
  T gain = 0;
  T size_before = 0;  // <f, b>
  T size = 0;
  T slopes = 0;
};

template <class T>
__device__ SweepOutcome<T> sweep_row(const FusedStep<T>& step, const Prepared<T>& prepared,
                                     const TileRows<T>& tile, int r) {
  SweepOutcome<T> outcome;
  for (int j = 0; j < prepared.padded; j += quad) {
    const Quad<T> b = tile.numerator.load(r, j);
    Quad<T> f = tile.factor.load(r, j);
    outcome.size_before += dot<T>(f, b);
    if (j + quad <= step.first_free) continue;
    const Quad<T> outside = row_times_gram(tile.factor, r, prepared, j, j);
    const Quad<T> inverse = load_quad(prepared.inverses() + j);
    const Quad<T> diagonal = load_quad(prepared.diagonal() + j);
#pragma unroll
    for (int a = 0; a < quad; ++a) {
      const Quad<T> inside = load_quad(prepared.gram() + Index{j + a} * prepared.padded + j);
      if (j + a < step.first_free) continue;
      const T others = outside[a] + dot<T>(inside, f);
      const T curvature = diagonal[a] + step.constants.l2;
      const T next = coordinate_minimum(f[a], b[a], others, inverse[a], step.constants.l1);
      outcome.gain += coordinate_gain(f[a], next, curvature);
      outcome.slopes += projected_slope(f[a], b[a], others, curvature, step.constants.l1);
      f[a] = next;
    }
    outcome.size += dot<T>(f, b);
    tile.factor.store(r, j, f);
  }
  return outcome;
}

template <class T>
__device__ void sweep_own_row(const FusedStep<T>& step, const Prepared<T>& prepared,
                              const TileRows<T>& tile, int r, double (&sums)[total_scalars]) {
  T* state = step.row_states != nullptr ? step.row_states + tile.first + r : nullptr;
  if (state != nullptr && *state == row_finished) return;
  for (int sweep = 0; sweep < step.sweeps; ++sweep) {
    const SweepOutcome<T> outcome = sweep_row(step, prepared, tile, r);
    if (sweep == 0) sums[total_cross_before] += outcome.size_before;
    sums[total_gain] += outcome.gain;
    if (step.previous == nullptr) sums[total_gradient] += outcome.slopes;
    if (state != nullptr &&
        row_has_converged(outcome.gain, outcome.size, step.constants.row_tolerance)) {
      *state = row_finished;
      return;
    }
  }
  sums[total_active_rows] += 1;
}

// Extrapolates the swept rows and writes them out. Leaves F' in the factor's tile and F' - F in the
// other, having summed all of the objective's change but what Q gives off its diagonal.
template <class T>
__device__ void write_extrapolated(const FusedStep<T>& step, const Prepared<T>& prepared, int fit,
                                   const TileRows<T>& tile, const RoundedRows& rounded,
                                   double (&sums)[total_scalars]) {
  const T weight = step.states == nullptr ? 0 : step.states[fit].weight;
  const bool rounds = rounded.is_on();
  const auto write = [&](int r, int j, const QuadPair<T>& loaded) {
    const auto& [f, previous] = loaded;
    const Quad<T> diagonal = load_quad(prepared.diagonal() + j);
    const Quad<T> b = tile.numerator.load(r, j);
    Quad<T> next = tile.factor.load(r, j);
    tile.columns.store(step.previous, tile.first + r, j, next);
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      if (j + i >= step.first_free && j + i < step.shape.k) {
        next[i] = extrapolate_step(next[i], previous[i], weight);
      }
    }
    if constexpr (sizeof(T) == 4) {
      if (rounds) rounded.round_and_store(tile.first + r, j, next);
    }
    T change = 0;
    Quad<T> moved;
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      const T midpoint = T{0.5} * (f[i] + next[i]);
      change += objective_change(f[i], next[i], b[i], diagonal[i] * midpoint, step.constants);
      moved[i] = next[i] - f[i];
    }
    tile.columns.store(step.factor, tile.first + r, j, next);
    tile.factor.store(r, j, next);
    tile.numerator.store(r, j, moved);
    sums[total_change] += change;
    sums[total_cross] += dot<T>(next, b);
  };
  tile.move_quads([&](int r, int j) { return tile.load_both(step.factor, step.previous, r, j); },
                  write);
}

// Sweeps a loaded tile and writes it out. The block has a thread for each row, and F' stays in the
// factor's tile.
template <class T>
__device__ void sweep_tile(const FusedStep<T>& step, const Prepared<T>& prepared, int fit,
                           const TileRows<T>& tile, const RoundedRows& rounded,
                           double (&sums)[total_scalars]) {
  const auto own = static_cast<int>(threadIdx.x);
  if (own < tile.held) sweep_own_row(step, prepared, tile, own, sums);
  __syncthreads();
  if (step.previous == nullptr) {
    return tile.for_each_quad([&](int r, int j) {
      tile.columns.store(step.factor, tile.first + r, j, tile.factor.load(r, j));
      sums[total_cross] += dot<T>(tile.factor.load(r, j), tile.numerator.load(r, j));
    });
  }
  write_extrapolated(step, prepared, fit, tile, rounded, sums);
  __syncthreads();
  for (int j = 0; own < tile.held && j < prepared.padded; j += quad) {
    Quad<T> midpoint = tile.factor.load(own, j);
    add_scaled(midpoint, T{-0.5}, tile.numerator.load(own, j));
    sums[total_change] += dot<T>(midpoint, row_times_gram(tile.numerator, own, prepared, j));
  }
}

// Grid: (any, fits), one warp a block. Each block has two tiles, in shared memory or in `spill`.
template <class T, bool on_chip>
__global__ void __launch_bounds__(warp_lanes, 12)
    coordinate_rule(FusedStep<T> step, const T* B, Prepared<T> prepared, Index rows, T* spill,
                    WarpTotals out) {
  const int fit = blockIdx.y;
  if (!is_running(step.states, fit)) return;
  const Index length = 2 * RowTile<T>(nullptr, warp_lanes).length(step.shape.k);
  const Index block = Index{fit} * gridDim.x + blockIdx.x;
  TileRows<T> tile(on_chip ? shared_array<T>() : spill + block * length, warp_lanes, step.shape,
                   fit);
  double sums[total_scalars] = {};
  tile.for_each_tile(rows, warp_lanes, [&] {
    tile.load(step.factor, B);
    sweep_tile(step, prepared.of(fit), fit, tile, {}, sums);
  });
  out.save(fit, sums);
}

}  // namespace cunmf::gpu
