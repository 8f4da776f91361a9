// When a fit has converged.
#pragma once

#include "kernels/fit_state.hpp"

namespace cunmf {

// What must hold as well as a calm loss.
enum class Settling {
  rows,       // W's proportions have stopped moving
  gradient,   // scikit-learn's test for coordinate descent
  loss_root,  // and its test for multiplicative updates
};

// What an iteration did.
struct Stride {
  double size = 0;           // V's own, in the loss's units
  double gain = 0;           // the steps' first-order fall in the objective
  double progress = 0;       // that, or what was seen of the fall if it is more
  double moved = 0;          // the mean of row_movement, if the fit was watched
  double gradient = 0;       // the projected gradient's L1 norm
  Index loss_iteration = 0;  // after which the state's loss was taken
  bool may_stop = true;
};

struct StopRule {
  Settling settling = Settling::rows;
  bool is_quadratic = true;
  Index max_iterations = 0;
  double tolerance = 0;
  double rounding = 0;  // a gain of this share of V's size is only rounding

  // Progress is judged against the smaller of what is left and what is explained: on text the
  // first stays near the whole, and on dense data the second does. An exact fit leaves nothing,
  // hence the least share of V's size.
  CUNMF_PORTABLE FitStatus judge(FitState& state, const Stride& last) const {
    if (tolerance > 0) {
      const double yardstick =
          is_quadratic ? smaller(state.objective, last.size - state.objective) : state.objective;
      const double allowed = tolerance * larger(yardstick, 1e-6 * last.size);
      const double progress = last.progress;
      const bool is_rounding = last.gain <= rounding * last.size;
      state.remaining = allowed > 0 ? progress / allowed : 0;
      const bool calm = (progress <= allowed || is_rounding) && last.may_stop;
      state.calm_iterations = calm ? state.calm_iterations + 1 : 0;
      const bool settled =
          settling == Settling::rows ? rows_are_still(state, last) : meets_textbook(state, last);
      // One calm iteration may only be the pause after a restart of the extrapolation.
      if (state.calm_iterations >= (settling == Settling::rows ? 3 : 1) &&
          (settled || is_rounding)) {
        return progress <= allowed && rounding * last.size <= 1e2 * allowed
                   ? FitStatus::converged
                   : FitStatus::precision_limit;
      }
    }
    return state.iterations >= max_iterations ? FitStatus::iteration_limit : FitStatus::running;
  }

 private:
  // Rows are compared every few iterations from the first calm one, so that a wobble or a pause in
  // the extrapolation counts for little. The first look only notes where they are.
  CUNMF_PORTABLE bool rows_are_still(FitState& state, const Stride& last) const {
    constexpr int window = 4;
    const bool is_measured = state.is_watched && state.watched_iterations > 1;
    // A fit that has been slow so far will go on moving for longer. A prior never quite rests.
    const double slowness =
        state.noise > 0 ? 1 : larger(1.0, static_cast<double>(state.iterations) / 60);
    if (is_measured) state.movement = slowness * last.moved / window / (0.3 * sqrt(tolerance));
    if (state.watched_iterations > 0 || state.calm_iterations > 0) ++state.watched_iterations;
    state.is_watched = state.watched_iterations % window == 1;
    state.remaining = larger(state.remaining, state.movement * state.movement);
    return state.watched_iterations > window + 1 && state.movement <= 1;
  }

  CUNMF_PORTABLE bool meets_textbook(FitState& state, const Stride& last) const {
    if (settling == Settling::gradient) {
      if (state.iterations == 1) state.first_measure = last.gradient;
      if (last.gradient <= tolerance * state.first_measure) state.meets_textbook = true;
    } else if (last.loss_iteration > 0 && last.loss_iteration % 10 == 0) {
      const double root = sqrt(state.loss);
      if (state.last_measure - root < tolerance * state.first_measure) state.meets_textbook = true;
      state.last_measure = root;
    }
    return state.meets_textbook;
  }
};

}  // namespace cunmf
