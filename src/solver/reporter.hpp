#pragma once

#include <vector>

#include <cunmf/result.hpp>

#include "solver/fit_batch.hpp"
#include "solver/steps.hpp"

namespace cunmf {

// What is said about a batch's fits, in the caller's scale: failures, history and final figures.
template <class T>
class Reporter {
 public:
  Reporter(FitBatch<T>& batch, Steps<T>& steps);

  // Throws if the state is a failure.
  void check(const FitState& state, int fit = 0);
  // As Report::history has them, short of the entry that measure() adds.
  std::vector<double> history(const FitState& state, int fit = 0);
  [[nodiscard]] double loss(double divergence) const;
  [[nodiscard]] double objective(double scaled) const;
  // Sets the report's priors and noise, or empties them.
  void tell_prior(const FitState& state, int fit, Report& report);
  // Sets the report's loss, objective, relative error and dead components. One fit only.
  void measure(const FitState& state, Report& report);

 private:
  std::vector<double> measure_totals(Accumulation accumulation, Loss loss);
  double squared_residual();

  FitBatch<T>& batch_;
  Steps<T>& steps_;
  Problem<T>& problem_;
  Backend<T>& backend_;
  Buffer<double> totals_;
};

}  // namespace cunmf
