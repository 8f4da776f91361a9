#pragma once

#include <memory>
#include <span>

#include "solver/methods/method.hpp"
#include "solver/methods/row_solver.hpp"
#include "solver/reporter.hpp"

namespace cunmf {

// A batch of fits, with all that works on it. A problem serves one at a time.
template <class T>
class Fitter {
 public:
  Fitter(Problem<T>& problem, const Options& options, int k, int fits, FactorScales scales);
  Fitter(Problem<T>& problem, const Options& options, const Workload& workload,
         FactorScales scales);

  // Starts fits from whatever their factors now hold. These only enqueue.
  void begin();
  void begin(std::span<const int> chosen_fits);
  void iterate(Index iterations);

  [[nodiscard]] const Method<T>& method() const { return *method_; }

  FitBatch<T> batch;
  Steps<T> steps;
  RowSolver<T> rows;
  Reporter<T> reporter;

 private:
  void sum_moments();

  std::unique_ptr<Method<T>> method_;
  Loop loop_;
};

}  // namespace cunmf
