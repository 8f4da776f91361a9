// The decisions between iterations: loss, stop rule, extrapolation weight and rebalancing. They
// run in back-end memory, one thread a fit, so the answer does not depend on when the host looks.
#pragma once

#include "kernels/loss.hpp"
#include "kernels/portable.hpp"
#include "kernels/totals.hpp"
#include "kernels/values.hpp"

namespace cunmf {

enum class FitStatus : int {
  running,
  converged,
  iteration_limit,
  precision_limit,
  not_finite,     // a factor holds NaN or infinity, as strict mode makes it on purpose
  invalid_input,  // new values or a new start failed their check
};

// Losses here are divergences of the scaled problem; for Frobenius, half the sum of squares.
struct FitState {
  FitStatus status = FitStatus::running;
  int calm_iterations = 0;  // in a row, with progress under the tolerance
  bool rebalance = false;   // Control::balance is to be applied to the factors
  bool by_rows = false;  // `iterations` counts passes of a row-by-row solve, which keep no history
  bool rounds = false;   // the next iteration rounds both factors to 16 bits
  bool is_rounded = false;  // the last one did, and the back end's 16-bit copies are current
  Index iterations = 0;
  double loss = 0;
  double objective = 0;
  double penalty = 0;
  double gain = 0;
  double initial_fitted = 0;
  double remaining = 0;  // the last progress over what the tolerance allows
  double weight = 0;     // the next iteration's extrapolation
  double momentum = 0.5;
  double last_momentum = 0.5;
  double momentum_cap = 1;
};

enum class ControlAction {
  begin,         // resets a fit, once its factors' totals are in place
  advance,       // after an iteration
  advance_rows,  // after a half step that solves W row by row
};

enum Summarized : int { summary_of_v, summary_of_w, summary_of_h, summary_count };

struct SideControl {
  double* totals = nullptr;
  double l1 = 0;
  double l2 = 0;
};

// All pointers are to back-end memory.
struct Control {
  ControlAction action = ControlAction::advance;
  FactorShape shape;
  int first_fit = 0;  // the action applies to fits [first_fit, first_fit + fit_count)
  int fit_count = 1;
  FitState* states = nullptr;
  const ValueSummary* summaries = nullptr;  // indexed by Summarized
  SideControl w;
  SideControl h;
  bool w_is_first = false;  // both are true when H is fixed
  bool w_is_last = true;
  double* history = nullptr;  // history_length a fit
  Index history_length = 0;
  double* balance = nullptr;  // k a fit: W's columns times this, H's rows over it; null for never
  int first_free = 0;         // components before this one are not rebalanced
  Loss loss;
  bool free_loss = true;  // the loss comes from Gram matrices, and not entry by entry
  bool extrapolate = false;
  bool round_early = false;  // see end_rounding
  Index max_iterations = 0;
  double tolerance = 0;
  double epsilon = 0;    // of the working precision
  double least_max = 0;  // V's largest entry must lie in this range, or be zero
  double greatest_max = 0;
};

namespace control {

CUNMF_PORTABLE double free_loss(const ValueSummary& v, double cross, double fitted) {
  return larger(v.squares / 2 - cross + fitted / 2, 0.0);
}

CUNMF_PORTABLE double penalty(const FactorShape& shape, const double* totals, double l1,
                              double l2) {
  double sum = 0;
  for (int j = 0; j < shape.k; ++j) {
    sum += l1 * totals[sums_offset() + j] + l2 / 2 * totals[squares_offset(shape) + j];
  }
  return sum;
}

CUNMF_PORTABLE bool has_valid_input(const Control& control) {
  for (int i = 0; i < summary_count; ++i) {
    if (control.summaries[i].invalid > 0) return false;
  }
  const double max = control.summaries[summary_of_v].max;
  return max == 0 || (max >= control.least_max && max <= control.greatest_max);
}

// Ang and Gillis (2019): raise the weight while the objective falls. When it rises, cap the weight
// at the last one that worked, lower it, and take one plain iteration.
CUNMF_PORTABLE void adapt_momentum(FitState& state, bool rose, double ceiling) {
  if (rose && state.weight > 0) {
    state.momentum_cap = state.last_momentum;
    state.momentum /= 1.5;
    state.weight = 0;
    return;
  }
  state.last_momentum = state.momentum;
  state.momentum = smaller(state.momentum_cap, state.momentum * 1.05);
  state.momentum_cap = smaller(ceiling, state.momentum_cap * 1.01);
  state.weight = state.momentum;
}

CUNMF_PORTABLE void scale_totals(const FactorShape& shape, double* totals, int j, double scale) {
  totals[sums_offset() + j] *= scale;
  totals[squares_offset(shape) + j] *= scale * scale;
  if (!shape.has_gram) return;
  double* gram = totals + gram_offset(shape);
  for (Index i = 0; i < shape.k; ++i) {
    gram[i * shape.k + j] *= scale;
    gram[Index{j} * shape.k + i] *= scale;
  }
}

// A surplus component can drift until one half overflows. Evening the halves by a power of two
// leaves WH exactly as it was.
CUNMF_PORTABLE bool plan_rebalance(const Control& control, double* w, double* h, double* balance) {
  bool any = false;
  for (int j = 0; j < control.shape.k; ++j) {
    const double w_squares = w[squares_offset(control.shape) + j];
    const double h_squares = h[squares_offset(control.shape) + j];
    const double small = smaller(w_squares, h_squares);
    balance[j] = 1;
    if (j < control.first_free || !(small > 0) || larger(w_squares, h_squares) < 0x1p24 * small) {
      continue;
    }
    balance[j] = ldexp(1.0, (ilogb(h_squares) - ilogb(w_squares)) / 4);
    scale_totals(control.shape, w, j, balance[j]);
    scale_totals(control.shape, h, j, 1 / balance[j]);
    any = true;
  }
  return any;
}

// Progress is judged against the smaller of what is left and what is explained: on text the first
// stays near the whole, and on dense data the second does. An exact fit leaves nothing, hence the
// least share of V's size.
CUNMF_PORTABLE FitStatus judge(const Control& control, FitState& state, double progress,
                               double gain, double size) {
  if (control.tolerance > 0) {
    const double explained = size - state.objective;
    const double yardstick =
        control.loss.is_quadratic() ? smaller(state.objective, explained) : state.objective;
    const double allowed = control.tolerance * larger(yardstick, 1e-6 * size);
    const double rounding = 16 * control.shape.k * control.epsilon * control.epsilon * size;
    state.remaining = allowed > 0 ? progress / allowed : 0;
    const bool calm = progress <= allowed || gain <= rounding;
    state.calm_iterations = calm ? state.calm_iterations + 1 : 0;
    // One calm iteration may only be the pause after a restart of the extrapolation.
    if (state.calm_iterations >= (control.extrapolate ? 3 : 1)) {
      return progress <= allowed && rounding <= 1e2 * allowed ? FitStatus::converged
                                                              : FitStatus::precision_limit;
    }
  }
  return state.iterations >= control.max_iterations ? FitStatus::iteration_limit
                                                    : FitStatus::running;
}

// The iterations that always follow the last rounded one.
inline constexpr int unrounded_iterations = 2;

// Early iterations may keep the factors on a 16-bit grid, which halves what a sparse product
// gathers. Each is then exact for the factors as they stand, and rounding alone gives it a gain of
// up to about 2^-24 of ‖WH‖². That ends before it can hide real progress, and before the fit does.
CUNMF_PORTABLE void end_rounding(const Control& control, FitState& state, double progress,
                                 double fitted) {
  state.rounds = progress > 0x1p-23 * fitted && state.calm_iterations < 2 &&
                 state.iterations + unrounded_iterations < control.max_iterations;
  if (!state.rounds) state.calm_iterations = smaller(state.calm_iterations, 1);
}

CUNMF_PORTABLE void advance(const Control& control, FitState& state, int fit, double* w, double* h,
                            double new_penalty) {
  const ValueSummary& v = control.summaries[summary_of_v];
  const double* first = control.w_is_first ? w : h;
  const double* last = control.w_is_last ? w : h;
  const bool two_steps = first != last;
  const double size = control.loss.size_of(v);
  const double gain = (first[total_gain] + (two_steps ? last[total_gain] : 0)) / 2;
  double* history = control.history + fit * control.history_length;
  const Index done = state.iterations++;

  double fall = 0;
  bool rose = false;
  if (control.free_loss) {
    if (done == 0) history[0] = free_loss(v, first[total_cross_before], state.initial_fitted);
    state.loss = free_loss(v, last[total_cross], last[total_fitted]);
    state.objective = state.loss + new_penalty;
    if (done + 1 < control.history_length) history[done + 1] = state.loss;
    if (control.extrapolate) fall = -first[total_change] - (two_steps ? last[total_change] : 0);
    rose = fall < 0;
  } else {
    // The first half step sees WH anyway, so the loss is that of the iteration before.
    state.loss = larger(first[total_divergence], 0.0);
    const double objective = state.loss + state.penalty;
    const double change = done == 0 ? 0 : objective - state.objective;
    const double resolution = 4 * control.epsilon * (size + objective);
    state.objective = objective;
    if (done < control.history_length) history[done] = state.loss;
    fall = -change - resolution;
    // Near an exact fit the loss is all rounding, but the gain is not, and it falls with the loss.
    rose = objective < 1e-4 * size ? gain > state.gain : change > resolution;
  }
  state.gain = gain;
  state.penalty = new_penalty;

  if (!is_valid(state.objective + new_penalty + fabs(gain))) {
    state.status = FitStatus::not_finite;
    return;
  }
  state.status = judge(control, state, larger(gain, fall), gain, size);
  state.is_rounded = state.rounds;
  if (state.rounds) end_rounding(control, state, larger(gain, fall), last[total_fitted]);
  // Where a small rise cannot be seen, a weight below one has to keep the iteration stable.
  if (control.extrapolate) adapt_momentum(state, rose, control.free_loss ? 1 : 0.95);
  if (control.balance != nullptr && state.status == FitStatus::running) {
    state.rebalance = plan_rebalance(control, w, h, control.balance + fit * control.shape.k);
    if (state.rebalance) {  // the previous iterate and the 16-bit copies are in the old scale
      state.weight = 0;
      state.is_rounded = false;
    }
  }
}

}  // namespace control

// Runs the control's action for one fit.
CUNMF_PORTABLE void run_control(const Control& control, int fit) {
  FitState& state = control.states[fit];
  double* w = control.w.totals + fit * totals_length(control.shape);
  double* h = control.h.totals + fit * totals_length(control.shape);
  state.rebalance = false;
  if (control.action != ControlAction::begin && state.status != FitStatus::running) return;

  if (control.action == ControlAction::advance_rows) {
    state.by_rows = true;
    if (++state.iterations >= control.max_iterations) state.status = FitStatus::iteration_limit;
    if (w[total_active_rows] == 0) state.status = FitStatus::converged;
    return;
  }
  // With no penalties this is zero, unless a factor is not finite.
  const double penalty = control::penalty(control.shape, w, control.w.l1, control.w.l2) +
                         control::penalty(control.shape, h, control.h.l1, control.h.l2);
  if (control.action == ControlAction::advance) {
    control::advance(control, state, fit, w, h, penalty);
    return;
  }
  state = FitState{};
  state.rounds = control.round_early && control.max_iterations > control::unrounded_iterations;
  state.penalty = penalty;
  state.initial_fitted = w[total_fitted];
  if (control.max_iterations == 0) state.status = FitStatus::iteration_limit;
  if (!control::has_valid_input(control)) state.status = FitStatus::invalid_input;
}

}  // namespace cunmf
