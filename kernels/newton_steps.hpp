// The seam's second-order steps. A pass over V gives each row of F a quadratic model of its loss:
// the numerator and denominator of a multiplicative step, whose difference is the gradient, and a
// k × k Hessian, which is kept as its lower triangle and then the sum of the entries' curvatures.
// The row then moves to that model's least point with no entry below its bound.
#pragma once

#include "kernels/steps.hpp"

namespace cunmf {

// A model costs k² / 2 an entry of V, so above this rank first-order steps serve.
inline constexpr int most_newton_rank = 128;

CUNMF_PORTABLE Index triangle(Index k) {
  return k * (k + 1) / 2;
}

// The room for one row's models, which add up across blocks. They are laid out as the back end
// likes within each run of Padding::rows rows.
CUNMF_PORTABLE Index models_length(const FactorShape& shape) {
  return 2 * Index{shape.width} + shape.fits * (triangle(shape.k) + 16);
}

template <class T>
struct NewtonRule {
  T l1 = 0;
  T l2 = 0;
  const double* priors = nullptr;  // a PriorView for each fit, or null
  T depth = 0;                     // the rows of G, in all blocks
  // No entry falls below this share of itself, since a model says little of a loss near WH = 0.
  T least_share = 0;
  int first_free = 0;
  int sweeps = 1;  // of coordinate descent on the model
};

// Where a rule has a least share, extrapolation keeps this much of an entry.
inline constexpr float least_extrapolated_share = 0.5;

// Sweeps the models, and extrapolates by the fit's weight. Its totals are total_divergence,
// total_gain and those of kernels/prior.hpp, and not F's moments.
template <class T>
struct NewtonUpdate {
  NewtonRule<T> rule;
  T reach = 1;            // the share of the step that is taken
  T* previous = nullptr;  // as in Update
  const FitState* states = nullptr;
  bool needs_divergence = false;
};

// A row's state is the gain of its last step, row_finished as coordinate descent left it, or this.
inline constexpr int row_solved = -2;

// One pass of one fit's W, in which the models are solved exactly and each row stops by its own
// test. The only total is total_active_rows. With Accumulation::product the model is the loss.
template <class T>
struct NewtonSolve {
  NewtonRule<T> rule;
  T tolerance = 0;        // on the share of a row's mass that a step moves
  T* previous = nullptr;  // gets F as it was
  const FitState* states = nullptr;
  T* row_states = nullptr;
};

template <class T>
CUNMF_PORTABLE bool is_row_open(const NewtonSolve<T>& solve, T state) {
  return state >= 0 || (state == row_finished && solve.states->are_alike);
}

}  // namespace cunmf
