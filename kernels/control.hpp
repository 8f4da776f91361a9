// The decisions between iterations: loss, stop rule, extrapolation weight and rebalancing. They
// run in back-end memory, one thread a fit, so the answer does not depend on when the host looks.
#pragma once

#include "kernels/conditioning.hpp"
#include "kernels/loss.hpp"
#include "kernels/prior.hpp"
#include "kernels/stop_rule.hpp"
#include "kernels/totals.hpp"
#include "kernels/values.hpp"

namespace cunmf {

enum class ControlAction {
  begin,         // resets a fit, once its factors' totals are in place
  begin_rows,    // the same, before W is solved row by row
  advance,       // after an iteration
  verify,        // stops a fit whose V has changed
  advance_rows,  // after a half step that solves W row by row
};

enum Summarized : int {
  summary_of_v,
  summary_of_w,
  summary_of_h,
  summary_as_given,  // these two are of the caller's own array, for a plan
  summary_as_it_is,
  summary_count
};

struct SideControl {
  double* totals = nullptr;
  double l1 = 0;
  double l2 = 0;
  const double* step_totals = totals;  // those of a Newton step lie apart
  double* priors = nullptr;            // a PriorView for each fit, or null
  double rows = 0;                     // in all processes
  double scale = 1;                    // the factor is the caller's times this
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
  bool learns_prior = false;
  double entries = 0;       // of V that are observed or NaN
  bool has_absent = false;  // some that are not stored are missing too
  StopRule stop;
  const double* moved = nullptr;  // see RowWatch
  double* scratch =
      nullptr;  // a triangle, for begin_rows; null where nothing is done about alike components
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

CUNMF_PORTABLE bool has_changed(const ValueSummary* summaries) {
  return differ(summaries[summary_as_given], summaries[summary_as_it_is]);
}

CUNMF_PORTABLE bool has_valid_input(const Control& control) {
  if (has_changed(control.summaries)) return false;
  for (int i = 0; i < summary_as_given; ++i) {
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

// Sweeps then creep, and seem to have converged when they have not.
CUNMF_PORTABLE bool are_alike(const Control& control, const double* h) {
  return has_eigenvalue_below(0.01, h + gram_offset(control.shape), control.shape.k, control.w.l2,
                              control.scratch);
}

CUNMF_PORTABLE PriorEvidence evidence_of(const Control& control, const SideControl& side, int fit) {
  const Index at = fit * totals_length(control.shape);
  const int k = control.shape.k;
  return {{side.priors + fit * PriorView<double>::length(k), k},
          side.totals + at,
          side.step_totals + at,
          side.rows,
          &side == &control.h ? control.first_free : 0};
}

// A plan's new values may have nothing missing, and then there is no prior.
CUNMF_PORTABLE void learn_prior(const Control& control, FitState& state, int fit) {
  const ValueSummary& v = control.summaries[summary_of_v];
  const double observed = larger(control.entries - static_cast<double>(v.missing), 1.0);
  const PriorEvidence w = evidence_of(control, control.w, fit);
  const PriorEvidence h = evidence_of(control, control.h, fit);
  const double mean = v.sum / observed;
  const double doubt = state.noise;
  if (state.iterations == 0) {
    const bool has_gaps = (control.has_absent || v.missing > 0) && mean > 0;
    const double variance = larger(v.squares / observed - mean * mean, 1e-6 * mean * mean);
    state.noise_bound =
        has_gaps ? prior::first_noise * variance * pow(mean, control.loss.beta() - 2) : 0;
    state.noise = state.noise_bound;
  } else if (state.noise_bound > 0) {
    const double expected = prior::expected_noise(control.shape, control.w_is_first ? w : h,
                                                  state.loss, doubt, observed);
    // Rounding is noise too.
    const double least = control.epsilon * control.epsilon * control.loss.size_of(v) / observed;
    state.noise_bound = smaller(state.noise_bound * prior::noise_growth, DBL_MAX / 2);
    state.noise = smaller(larger(expected, least), state.noise_bound);
    prior::fit_blur(control.shape, w, h, state.noise);
    prior::fit_blur(control.shape, h, w, state.noise);
  }
  // Far more than any row's own curvature, so that a component with no variance stays where it is.
  const double most_strength = mean > 0 ? 1e4 * observed * pow(mean, control.loss.beta() - 1) : 0;
  const double widest =
      control.loss.is_quadratic() ? prior::widest_spread(control.shape.k, v) : DBL_MAX;
  prior::fit_components(control.shape, w, doubt, state.noise, widest, most_strength);
  prior::fit_components(control.shape, h, doubt, state.noise, widest, most_strength);
}

// The iterations that always follow the last rounded one.
inline constexpr int unrounded_iterations = 2;

// Early iterations may keep the factors on a 16-bit grid, which halves what a sparse product
// gathers. Each is then exact for the factors as they stand, and rounding alone gives it a gain of
// up to about 2^-24 of ‖WH‖². That ends before it can hide real progress, and before the fit does.
CUNMF_PORTABLE void end_rounding(const Control& control, FitState& state, double progress,
                                 double fitted) {
  state.rounds = progress > 0x1p-23 * fitted && state.calm_iterations < 2 &&
                 state.iterations + unrounded_iterations < control.stop.max_iterations;
  if (!state.rounds) state.calm_iterations = smaller(state.calm_iterations, 1);
}

CUNMF_PORTABLE void advance(const Control& control, FitState& state, int fit, double* w, double* h,
                            double new_penalty) {
  const ValueSummary& v = control.summaries[summary_of_v];
  const Index at = fit * totals_length(control.shape);
  const double* first = (control.w_is_first ? control.w : control.h).step_totals + at;
  const double* last = (control.w_is_last ? control.w : control.h).step_totals + at;
  const bool two_steps = first != last;
  const double size = control.loss.size_of(v);
  const double gain = (first[total_gain] + (two_steps ? last[total_gain] : 0)) / 2;
  double* history = control.history + fit * control.history_length;
  const Index done = state.iterations++;

  double fall = 0;
  double change = 0;  // beyond rounding
  bool rose = false;
  bool swings = false;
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
    const double rise = done == 0 ? 0 : objective - state.objective;
    const double resolution = 4 * control.epsilon * (size + objective);
    state.objective = objective;
    if (done < control.history_length) history[done] = state.loss;
    fall = -rise - resolution;
    // A swing that is still lost in the loss's rounding shows as a growing gain. A pause ends it.
    swings = fabs(rise) <= resolution && gain > 1.2 * state.gain && state.weight > 0;
    // Near an exact fit the loss is all rounding, but the gain is not, and it falls with the loss.
    rose = objective < 1e-4 * size ? gain > state.gain : rise > resolution;
    change = fabs(rise) - resolution;
  }
  state.gain = gain;
  state.penalty = new_penalty;

  if (!is_valid(state.objective + new_penalty + fabs(gain))) {
    state.status = FitStatus::not_finite;
    return;
  }
  if (done == 0) state.first_measure = state.last_measure = sqrt(history[0]);
  if (control.learns_prior) learn_prior(control, state, fit);
  state.status = control.stop.judge(
      state, {.size = size,
              .gain = gain,
              // Under a prior the halves may trade scale, and so gain, for ever.
              .progress = state.noise > 0 ? change : larger(gain, fall),
              .moved = control.moved != nullptr ? control.moved[fit] / control.w.rows : 0,
              .gradient = w[total_gradient] * control.w.scale +
                          (two_steps ? h[total_gradient] * control.h.scale : 0),
              .loss_iteration = control.free_loss ? done + 1 : done,
              .may_stop = state.noise == 0 || state.noise < state.noise_bound});
  state.is_rounded = state.rounds;
  if (state.rounds) end_rounding(control, state, larger(gain, fall), last[total_fitted]);
  // Where a small rise cannot be seen, a weight below one has to keep the iteration stable.
  if (control.extrapolate) adapt_momentum(state, rose, control.free_loss ? 1 : 0.95);
  if (swings) state.weight = 0;
  // A prior that is learnt from extrapolated factors swings with them.
  if (state.noise > 0) state.weight = smaller(state.weight, 0.5);
  if (control.balance != nullptr && state.status == FitStatus::running) {
    state.rebalance = plan_rebalance(control, w, h, control.balance + fit * control.shape.k);
    if (state.rebalance) {  // the previous iterate and the 16-bit copies are in the old scale
      state.weight = 0;
      state.is_rounded = false;
    }
    for (int j = 0; state.rebalance && control.learns_prior && j < control.shape.k; ++j) {
      const double scale = control.balance[fit * control.shape.k + j];
      prior::rescale(evidence_of(control, control.w, fit).prior, j, scale);
      prior::rescale(evidence_of(control, control.h, fit).prior, j, 1 / scale);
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
  if (control.action == ControlAction::verify) {
    if (control::has_changed(control.summaries)) state.status = FitStatus::invalid_input;
    return;
  }
  const bool begins =
      control.action == ControlAction::begin || control.action == ControlAction::begin_rows;
  if (!begins && state.status != FitStatus::running) return;

  if (control.action == ControlAction::advance_rows) {
    state.by_rows = true;
    if (++state.iterations >= control.stop.max_iterations)
      state.status = FitStatus::iteration_limit;
    const bool is_doubted = state.are_alike && state.iterations == 1;
    if (control.w.step_totals[total_active_rows] == 0 && !is_doubted)
      state.status = FitStatus::converged;
    return;
  }
  // With no penalties this is zero, unless a factor is not finite.
  const double penalty = control::penalty(control.shape, w, control.w.l1, control.w.l2) +
                         control::penalty(control.shape, h, control.h.l1, control.h.l2);
  if (control.action == ControlAction::advance) {
    control::advance(control, state, fit, w, h, penalty);
    return;
  }
  // Rows are solved under the prior that the fit has learnt.
  state = FitState{.noise = control.action == ControlAction::begin_rows ? state.noise : 0};
  state.rounds = control.round_early && control.stop.max_iterations > control::unrounded_iterations;
  state.penalty = penalty;
  state.initial_fitted = w[total_fitted];
  if (control.action == ControlAction::begin_rows) {
    state.are_alike = control.scratch != nullptr && control::are_alike(control, h);
  } else if (control.learns_prior) {
    control::learn_prior(control, state, fit);
  }
  if (control.stop.max_iterations == 0) state.status = FitStatus::iteration_limit;
  if (!control::has_valid_input(control)) state.status = FitStatus::invalid_input;
}

}  // namespace cunmf
