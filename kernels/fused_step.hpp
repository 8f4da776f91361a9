// The kernels' one argument. They make any of the seam's steps in a single pass over F, so that no
// stage's output has to reach memory. The solver never sees this.
#pragma once

#include "kernels/steps.hpp"

namespace cunmf {

enum class Action { moments, measure, multiplicative, coordinate };

template <class T>
struct FusedStep : Step<T> {
  Action action = Action::moments;
  int sweeps = 1;
  int first_free = 0;
  RuleConstants<T> constants;
  T* previous = nullptr;
  const FitState* states = nullptr;
  bool needs_divergence = false;
  T* row_states = nullptr;

  static FusedStep moments(const Step<T>& step) { return {step}; }

  static FusedStep measure(const Step<T>& step) {
    FusedStep made{step, Action::measure};
    made.needs_divergence = step.accumulation == Accumulation::entries;
    return made;
  }

  static FusedStep of(const Step<T>& step, const Update<T>& update) {
    return {step,
            update.rule == Rule::coordinate ? Action::coordinate : Action::multiplicative,
            update.sweeps,
            update.first_free,
            update.constants,
            update.previous,
            update.states,
            update.needs_divergence};
  }

  static FusedStep of(const Step<T>& step, const RowSolve<T>& solve) {
    FusedStep made = of(step, Update<T>{solve.rule, solve.sweeps, 0, solve.constants,
                                        solve.previous, solve.states});
    made.row_states = solve.row_states;
    return made;
  }

  [[nodiscard]] CUNMF_PORTABLE bool changes_factor() const {
    return action == Action::multiplicative || action == Action::coordinate;
  }
};

}  // namespace cunmf
