// Where one fit stands. It lies in back-end memory, and only the control changes it.
#pragma once

#include "kernels/portable.hpp"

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
  int calm_iterations = 0;       // in a row, with progress under the tolerance
  Index watched_iterations = 0;  // since the first calm one
  bool rebalance = false;        // Control::balance is to be applied to the factors
  bool by_rows = false;  // `iterations` counts passes of a row-by-row solve, which keep no history
  bool are_alike = false;   // in such a solve, H's rows are too alike for coordinate descent
  bool rounds = false;      // the next iteration rounds both factors to 16 bits
  bool is_rounded = false;  // the last one did, and the back end's 16-bit copies are current
  bool is_watched = false;  // the next iteration measures how far its rows move
  bool meets_textbook = false;
  Index iterations = 0;
  double loss = 0;
  double objective = 0;
  double penalty = 0;
  double gain = 0;
  double initial_fitted = 0;
  double remaining = 0;      // the last progress over what the tolerance allows
  double movement = 0;       // the same for the rows
  double first_measure = 0;  // these two are the textbook rule's
  double last_measure = 0;
  double weight = 0;  // the next iteration's extrapolation
  double momentum = 0.5;
  double last_momentum = 0.5;
  double momentum_cap = 1;
  double noise = 0;  // see kernels/prior.hpp
  double noise_bound = 0;
};

// Null states mean that all fits are running.
CUNMF_PORTABLE bool is_running(const FitState* states, Index fit) {
  return states == nullptr || states[fit].status == FitStatus::running;
}

inline bool any_running(const FitState* states, int fits) {
  for (int fit = 0; fit < fits; ++fit) {
    if (is_running(states, fit)) return true;
  }
  return false;
}

}  // namespace cunmf
