// Newton steps on a run of rows: a block forms each row's model, a thread takes each row's step,
// and a block adds up each total.
#pragma once

#include "kernels/cuda/tile_terms.cuh"
#include "kernels/newton_row.hpp"

namespace cunmf::gpu {

// A row's entries, however V is stored.
template <class T>
struct RowEntries {
  DenseView<const T> dense;  // a sparse V has only its sizes here
  SparseTile<T> sparse{};
  bool visits_all = true;  // of a sparse V, and not only what it stores

  [[nodiscard]] __device__ Index count(Index row) const {
    return visits_all ? dense.cols : sparse.offsets[row + 1] - sparse.offsets[row];
  }
  [[nodiscard]] __device__ Index column(Index row, Index entry) const {
    return visits_all ? entry : sparse.indices[sparse.offsets[row] + entry];
  }
  [[nodiscard]] __device__ T value(Index row, Index entry) const {
    if (!visits_all) return sparse.values[sparse.offsets[row] + entry];
    if (sparse.offsets != nullptr) return sparse.at(row, entry);
    return dense.data[row * dense.row_stride + entry * dense.col_stride];
  }
};

// Rows [first, first + count) of F. `models` begins at the first of them.
template <class T>
struct ModelRun {
  Index first;
  Index count;
  T* models;

  // The divergence, the numerator, the denominator and the Hessian.
  CUNMF_PORTABLE static Index length(int k) { return 2 + 2 * Index{k} + triangle(k); }
  [[nodiscard]] __device__ T* of(const FactorShape& shape, Index place, int fit) const {
    return models + place * models_length(shape) + fit * length(shape.k);
  }
};

// A warp's shared memory: a row of G for each lane, and the three weights of each lane's entry.
CUNMF_PORTABLE int staged_pitch(int k) {
  return quad * (quads_in(k) | 1);
}

CUNMF_PORTABLE int staged_length(int k) {
  return warp_lanes * (staged_pitch(k) + 3);
}

template <class T>
__device__ bool is_wanted(const NewtonUpdate<T>& /*update*/, Index /*row*/) {
  return true;
}

template <class T>
__device__ bool is_wanted(const NewtonSolve<T>& solve, Index row) {
  return is_row_open(solve, solve.row_states[row]);
}

// Adds the staged entries to a model. Each lane has a quad of one of its lines at a time.
template <class T>
__device__ void add_staged(const T* staged, int entries, int k, bool has_hessian, T* model) {
  const int quads = quads_in(k);
  const int pitch = staged_pitch(k);
  for (int item = lane_in_warp(); item < (has_hessian ? k + 2 : 1) * quads; item += warp_lanes) {
    const int line = item / quads - 2;  // the numerator and the denominator come first
    const int j = item % quads * quad;
    if (line >= 0 && j > line) continue;
    const T* weights = staged + warp_lanes * (pitch + smaller(line + 2, 2));
    Quad<T> sum{};
    for (int e = 0; e < entries; ++e) {
      add_scaled(sum, line >= 0 ? weights[e] * staged[e * pitch + line] : weights[e],
                 load_quad(staged + e * pitch + j));
    }
    T* out = model + 1 + (line >= 0 ? 2 * k + triangle(line) : (line + 2) * k) + j;
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      if (j + i <= (line >= 0 ? line : k - 1)) out[i] += sum[i];
    }
  }
}

// Grid: (run.count, fits). Where a block has several warps, each has a model of its own in shared
// memory, and those are added in order.
template <class T, class Change>
__global__ void form_models(Step<T> step, Change change, RowEntries<T> V, LossTerms<T> given,
                            ModelRun<T> run) {
  const int fit = blockIdx.y;
  const Index row = run.first + blockIdx.x;
  if (!is_running(change.states, fit) || !is_wanted(change, row)) return;
  const LossTerms<T> loss = given.with_floors();
  const int k = step.shape.k;
  const int pitch = staged_pitch(k);
  const auto length = static_cast<int>(ModelRun<T>::length(k));
  const int warps = blockDim.x / warp_lanes;
  const int warp = threadIdx.x / warp_lanes;
  const int lane = lane_in_warp();
  T* staged = shared_array<T>() + warp * staged_length(k);
  T* parts = shared_array<T>() + warps * staged_length(k);
  T* whole = run.of(step.shape, blockIdx.x, fit);
  T* model = warps > 1 ? parts + warp * length : whole;
  for (int i = lane; i < length; i += warp_lanes) model[i] = 0;

  const FitColumns columns(step.shape, fit);
  const Index count = V.count(row);
  double divergence = 0;
  T curvature = 0;
  for (Index begin = warp * warp_lanes; begin < count; begin += blockDim.x) {
    if (begin + lane < count) {
      const Index col = V.column(row, begin + lane);
      T y = 0;
      for (int j = 0; j < k; j += quad) {
        const Quad<T> g = columns.load(step.fixed, col, j);
        y += dot<T>(g, columns.load(step.factor, row, j));
        store_quad(staged + lane * pitch + j, g);
      }
      const T v = V.value(row, begin + lane);
      const EntryTerms<T> terms = loss.terms(v, y);
      T* weights = staged + warp_lanes * pitch + lane;
      weights[0] = terms.numerator;
      weights[warp_lanes] = terms.denominator;
      weights[2 * warp_lanes] = loss.curvature(v, y);
      curvature += weights[2 * warp_lanes];
      if (loss.needs_divergence) divergence += terms.divergence;
    }
    __syncwarp();
    add_staged(staged, static_cast<int>(smaller<Index>(count - begin, warp_lanes)), k,
               step.accumulation == Accumulation::entries, model);
    __syncwarp();
  }
  divergence = sum_lanes(divergence);
  curvature = sum_lanes(curvature);
  __syncwarp();
  if (lane == 0) {
    model[0] = static_cast<T>(divergence);
    model[length - 1] = curvature;
  }
  if (warps == 1) return;
  __syncthreads();
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    T sum = 0;
    for (int part = 0; part < warps; ++part) sum += parts[part * length + i];
    whole[i] = sum;
  }
}

// Each row's part of the totals, and then its work. Neighbouring threads have neighbouring entries.
template <class T>
CUNMF_PORTABLE Index row_work_length(const FactorShape& shape) {
  return gram_offset(shape) + NewtonRow<T, T>::work_length(shape.k);
}

template <class T>
struct RuleRun {
  ModelRun<T> run;
  Background background;
  bool has_denominator;
  bool adds_background_loss;
  T* work;
};

template <class T>
__device__ void take_step(NewtonRow<T, T>& row, const NewtonUpdate<T>& update,
                          const FactorShape& shape, Index /*index*/, Strided<T> previous,
                          Strided<T> totals) {
  row.update(update, previous, 1);
  totals[total_gain] = row.gain;
  totals[total_curvature] = row.curvature;
  totals[total_blurred] = row.blurred;
  for (int j = 0; j < shape.k && update.rule.priors != nullptr; ++j) {
    totals[sums_offset() + j] = row.slack[j];
    totals[squares_offset(shape) + j] = row.slack[j] * row.curvature;
  }
}

template <class T>
__device__ void take_step(NewtonRow<T, T>& row, const NewtonSolve<T>& solve,
                          const FactorShape& /*shape*/, Index index, Strided<T> previous,
                          Strided<T> totals) {
  solve.row_states[index] = row.solve(solve, previous, solve.row_states[index], 1);
  totals[total_active_rows] = solve.row_states[index] >= 0 ? 1 : 0;
}

// Grid: (a thread for each of the run's rows, fits).
template <class T, class Change>
__global__ void newton_rule(Step<T> step, Change change, RuleRun<T> job) {
  const int fit = blockIdx.y;
  const Index place = thread_in_grid();
  if (place >= job.run.count || !is_running(change.states, fit)) return;
  const FactorShape& shape = step.shape;
  const Strided<T> totals{job.work + fit * row_work_length<T>(shape) * job.run.count + place,
                          job.run.count};
  for (Index total = 0; total < gram_offset(shape); ++total) totals[total] = 0;
  const Index index = job.run.first + place;
  if (!is_wanted(change, index)) return;

  const Index first = index * shape.width + Index{fit} * shape.stride;
  const T* model = job.run.of(shape, place, fit);
  NewtonRow<T, T> row(step, change.rule, fit, {step.factor + first},
                      totals.from(gram_offset(shape)));
  row.load({{model + 1},
            {job.has_denominator ? model + 1 + shape.k : nullptr},
            {step.accumulation == Accumulation::entries ? model + 1 + 2 * shape.k : nullptr},
            job.background});
  totals[total_divergence] = model[0] + (job.adds_background_loss ? row.at_zero : 0);
  take_step(row, change, shape, index, {change.previous + first}, totals);
}

// Grid: (gram_offset, fits), as merge_block asks.
template <class T>
__global__ void add_row_totals(FactorShape shape, const FitState* states, const T* work, Index rows,
                               bool adds, double* totals) {
  const int fit = blockIdx.y;
  if (!is_running(states, fit)) return;
  const double sum = sum_list(work + (fit * row_work_length<T>(shape) + blockIdx.x) * rows, rows);
  double& total = totals[fit * totals_length(shape) + blockIdx.x];
  if (threadIdx.x == 0) total = adds ? total + sum : sum;
}

}  // namespace cunmf::gpu
