#pragma once

#include "solver/fit_batch.hpp"
#include "solver/steps.hpp"

namespace cunmf {

// Solves one fit's W against its H. Each row has a start that depends on it alone, and stops by its
// own test. Both calls only enqueue.
template <class T>
class RowSolver {
 public:
  RowSolver(FitBatch<T>& batch, Steps<T>& steps);

  // Returns the most passes over V that it can take.
  Index begin();
  void iterate(Index passes);

  // As a report counts them: passes, or for the textbook solvers the sweeps that those could make.
  [[nodiscard]] Index iterations_in(const FitState& state) const;
  // As in RuleConstants.
  [[nodiscard]] double row_tolerance() const;

 private:
  [[nodiscard]] bool counts_sweeps() const;
  [[nodiscard]] bool sweeps_first() const;
  void sweep();
  void take_newton_step();
  void run_control(ControlAction action, const Step<T>& step);

  FitBatch<T>& batch_;
  Steps<T>& steps_;
  Backend<T>& backend_;
  Buffer<T> row_states_;
  Buffer<T> first_entry_;
  Buffer<double> triangle_;
  Index most_passes_ = 0;
  Index passes_ = 0;
  int sweeps_ = 1;
};

}  // namespace cunmf
