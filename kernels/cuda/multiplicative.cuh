// The multiplicative rule, fused with its penalties, extrapolation and totals.
//
// A few lanes share a row, a quad each. A plain step reads F, the numerator and the denominator
// once and writes F once. Extrapolation and row-by-row stopping need sums over the row first, and
// read it again from L1.
#pragma once

#include "kernels/cuda/fits.cuh"

namespace cunmf::gpu {

// What accumulating over V left. The denominator is the sum of its two parts.
template <class T>
struct Accumulated {
  const T* numerator = nullptr;
  const T* denominator = nullptr;
  bool add_column_sums = false;
  // The divergence is the sum of these parts, plus `background` times <F, denominator>.
  const double* divergence_parts = nullptr;
  Index divergence_count = 0;  // a fit
  double background = 0;
};

// Out of line, so that the usual exponent of one does not pay for its registers.
template <class T>
__device__ __attribute__((noinline)) T raise_ratio(T base, T exponent) {
  return exponent == T{0.5} ? sqrt(base) : pow(base, exponent);
}

// One entry's step. Adds to `gain`.
template <class T>
__device__ T multiply_divide(T f, T numerator, T penalized, const RuleConstants<T>& constants,
                             T& gain) {
  const T ratio = multiplicative_ratio(numerator, penalized, constants);
  const T next = f * (constants.exponent == 1 ? ratio : raise_ratio(ratio, constants.exponent));
  gain += multiplicative_gain(f, next, numerator, penalized);
  return next;
}

// One quad of a row, before the step.
template <class T>
struct QuadTerms {
  Quad<T> f;
  Quad<T> numerator;
  Quad<T> denominator;
};

template <class T>
class MultiplicativeRow {
 public:
  __device__ MultiplicativeRow(const FusedStep<T>& step, const Accumulated<T>& accumulated,
                               const T* column_sums, int fit, Index row, int lanes, bool active)
      : step_(step),
        accumulated_(accumulated),
        column_sums_(column_sums),
        columns_(step.shape, fit),
        row_(row),
        lanes_(lanes),
        begin_(active ? quad * (lane_in_warp() & (lanes - 1)) : step.shape.k) {}

  // The next three are called by the whole warp.

  __device__ void find_mass() {
    T mass = 0;
    for (int j = begin_; j < step_.shape.k; j += quad * lanes_) {
      const QuadTerms<T> terms = load(j);
#pragma unroll
      for (int i = 0; i < quad; ++i) mass += terms.f[i] * penalized(terms, i);
    }
    mass_ = sum_lanes(mass, lanes_);
  }

  // The row's next state.
  __device__ T judge(T state) const {
    T gain = 0;
    T size = 0;
    T slope = 0;
    for (int j = begin_; j < step_.shape.k; j += quad * lanes_) {
      const QuadTerms<T> terms = load(j);
      const Quad<T> next = advance(terms, j, gain);
      size += dot<T>(next, terms.numerator);
      if (step_.previous == nullptr) continue;
      const Quad<T> previous = columns_.load(step_.previous, row_, j);
#pragma unroll
      for (int i = 0; i < quad; ++i) {
        slope += (next[i] - previous[i]) * (penalized(terms, i) - terms.numerator[i]);
      }
    }
    gain = sum_lanes(gain, lanes_);
    size = sum_lanes(size, lanes_);
    if (step_.previous != nullptr) state = next_row_weight(state, sum_lanes(slope, lanes_));
    return row_has_converged(gain, size, step_.constants.row_tolerance) ? T{row_finished} : state;
  }

  __device__ void apply(T weight, double (&sums)[total_scalars]) const {
    for (int j = begin_; j < step_.shape.k; j += quad * lanes_) {
      const QuadTerms<T> terms = load(j);
      Quad<T> next = terms.f;
      if (step_.action == Action::multiplicative) {
        T gain = 0;
        next = advance(terms, j, gain);
        sums[total_gain] += gain;
        if (step_.previous != nullptr) next = extrapolate(next, j, weight);
        columns_.store(step_.factor, row_, j, next);
      }
      if (step_.accumulation == Accumulation::product) {
        sums[total_cross_before] += dot<T>(terms.f, terms.numerator);
        sums[total_cross] += dot<T>(next, terms.numerator);
      } else if (accumulated_.background != 0) {
        sums[total_divergence] += accumulated_.background * dot<T>(terms.f, terms.denominator);
      }
    }
  }

 private:
  [[nodiscard]] __device__ QuadTerms<T> load(int j) const {
    QuadTerms<T> terms{columns_.load(step_.factor, row_, j), {}, {}};
    if (accumulated_.numerator != nullptr) {
      terms.numerator = columns_.load(accumulated_.numerator, row_, j);
    }
    if (accumulated_.denominator != nullptr) {
      terms.denominator = columns_.load(accumulated_.denominator, row_, j);
    }
    if (accumulated_.add_column_sums) {
      add_scaled(terms.denominator, T{1}, load_quad(column_sums_ + j));
    }
    return terms;
  }

  [[nodiscard]] __device__ T penalized(const QuadTerms<T>& terms, int i) const {
    return penalized_denominator(terms.f[i], terms.denominator[i], step_.constants);
  }

  [[nodiscard]] __device__ bool is_free(int j) const {
    return j >= step_.first_free && j < step_.shape.k;
  }

  __device__ Quad<T> advance(const QuadTerms<T>& terms, int j, T& gain) const {
    Quad<T> next = terms.f;
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      if (!is_free(j + i)) continue;
      const T numerator = terms.numerator[i];
      const T denominator = penalized(terms, i);
      next[i] = multiply_divide(terms.f[i], numerator, denominator, step_.constants, gain);
      if (step_.previous != nullptr) {
        next[i] = lift_from_zero(next[i], numerator, denominator, mass_);
      }
    }
    return next;
  }

  [[nodiscard]] __device__ Quad<T> extrapolate(Quad<T> next, int j, T weight) const {
    const Quad<T> previous = columns_.load(step_.previous, row_, j);
    columns_.store(step_.previous, row_, j, next);
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      if (is_free(j + i)) next[i] = extrapolate_ratio(next[i], previous[i], weight);
    }
    return next;
  }

  const FusedStep<T>& step_;
  const Accumulated<T>& accumulated_;
  const T* column_sums_;
  FitColumns columns_;
  Index row_;
  int lanes_;
  int begin_;  // this lane's first component
  T mass_ = 0;
};

// The lanes that share a row.
CUNMF_PORTABLE int row_lanes(int k) {
  int lanes = 1;
  while (lanes < warp_lanes && quad * lanes < k) lanes *= 2;
  return lanes;
}

// One sweep of Action::multiplicative, or Action::measure, on rows [first, end). It is shared among
// `threads` threads, in whole warps.
template <class T>
__device__ void multiply_rows(const FusedStep<T>& step, const Accumulated<T>& accumulated,
                              const Prepared<T>& prepared, int fit, Index first, Index end,
                              unsigned thread, unsigned threads, double (&sums)[total_scalars]) {
  const T fit_weight = step.states == nullptr ? 0 : step.states[fit].weight;
  const int lanes = row_lanes(step.shape.k);
  const int row_in_warp = lane_in_warp() / lanes;
  for (Index row = first + thread / lanes; row - row_in_warp < end; row += threads / lanes) {
    const T state = row < end && step.row_states != nullptr ? step.row_states[row] : 0;
    const bool active = row < end && state != row_finished;
    MultiplicativeRow<T> update(step, accumulated, prepared.sums(), fit, row, lanes, active);
    if (step.previous != nullptr) update.find_mass();
    T weight = fit_weight;
    if (step.row_states != nullptr) {
      const T next_state = update.judge(state);
      weight = larger(smaller(state, next_state), T{0});
      __syncwarp();  // every lane has read the old state
      if (active && (lane_in_warp() & (lanes - 1)) == 0) {
        step.row_states[row] = next_state;
        sums[total_active_rows] += next_state != row_finished ? 1 : 0;
      }
    }
    update.apply(weight, sums);
  }
}

// This thread's share of what the pass over V left of the divergence.
template <class T>
__device__ double divergence_share(const Accumulated<T>& accumulated, int fit) {
  double sum = 0;
  for (Index i = thread_in_grid(); i < accumulated.divergence_count; i += threads_in_grid()) {
    sum += accumulated.divergence_parts[fit * accumulated.divergence_count + i];
  }
  return sum;
}

// Grid: (any, fits).
template <class T>
__global__ void multiplicative_rule(FusedStep<T> step, Accumulated<T> accumulated,
                                    Prepared<T> prepared, Index rows, WarpTotals out) {
  const int fit = blockIdx.y;
  if (!is_running(step.states, fit)) return;
  double sums[total_scalars] = {};
  multiply_rows(step, accumulated, prepared.of(fit), fit, 0, rows, thread_in_grid(),
                threads_in_grid(), sums);
  sums[total_divergence] += divergence_share(accumulated, fit);
  out.save(fit, sums);
}

}  // namespace cunmf::gpu
