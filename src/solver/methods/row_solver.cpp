#include "solver/methods/row_solver.hpp"

#include <algorithm>
#include <cmath>

#include "solver/workload.hpp"

namespace cunmf {

template <class T>
RowSolver<T>::RowSolver(FitBatch<T>& batch, Steps<T>& steps)
    : batch_(batch),
      steps_(steps),
      backend_(batch.problem().backend()),
      row_states_(backend_, padded_rows(backend_.padding(), batch.problem().V().rows)) {
  const double mean = batch.problem().mean();
  const T entry = mean > 0 ? static_cast<T>(std::sqrt(mean / batch.k())) : 1;
  first_entry_ = Buffer<T>::copy_of(backend_, &entry, 1);
}

template <class T>
Index RowSolver<T>::begin(Index limit, Index sweeps_per_pass) {
  batch_.problem().processes().checkpoint();
  sweeps_ =
      batch_.by_product() && !counts_sweeps()
          ? static_cast<int>(std::clamp<Index>(std::min(limit, sweeps_per_pass), 1, INT32_MAX))
          : 1;
  most_passes_ = std::max<Index>(1, divide_up(limit, sweeps_));
  row_states_.clear();
  batch_.clear(Side::w);
  run_control(ControlAction::begin);
  if (batch_.workload().by_coordinates) return most_passes_;

  const DenseView<T> W = batch_.factor(Side::w);
  backend_.copy_matrix(W, {first_entry_.data(), W.rows, W.cols, 0, 0, W.memory}, 1);
  if (!batch_.by_product()) {
    // One plain KL step forgets that entry, which came from the other rows too.
    Step<T> step = batch_.step(Side::w);
    step.loss = kullback_leibler;
    steps_.update(step, {.states = batch_.control().states});
  }
  return most_passes_;
}

template <class T>
void RowSolver<T>::iterate(Index passes) {
  const auto phase = backend_.mark("cunmf transform");
  const Update<T> plain = batch_.update(
      Side::w, batch_.workload().by_coordinates ? Rule::coordinate : Rule::multiplicative);
  RowSolve<T> solve{.rule = plain.rule,
                    .sweeps = sweeps_,
                    .constants = plain.constants,
                    .previous = batch_.by_product() ? nullptr : batch_.previous(Side::w),
                    .states = plain.states,
                    .row_states = row_states_.data()};
  solve.constants.row_tolerance = static_cast<T>(row_tolerance());
  for (Index done = 0; done < passes; ++done) {
    steps_.solve_rows(batch_.step(Side::w), solve);
    run_control(ControlAction::advance_rows);
  }
}

// A sweep's gain is far less than what is left where components are alike, so a row's tolerance is
// far below the fit's. It is tighter where sweeps cost no pass over V.
template <class T>
double RowSolver<T>::row_tolerance() const {
  if (counts_sweeps()) return -1;
  const double rounding = 16.0 * batch_.k() * Precision<T>::epsilon * Precision<T>::epsilon;
  return std::max(batch_.options().tolerance * (batch_.by_product() ? 1e-7 : 1e-3), rounding);
}

// With no tolerance the textbook solvers take exactly as many sweeps as they are asked for.
template <class T>
bool RowSolver<T>::counts_sweeps() const {
  return batch_.options().tolerance == 0 && !extrapolates(batch_.options());
}

template <class T>
void RowSolver<T>::run_control(ControlAction action) {
  Control control = batch_.control();
  control.action = action;
  control.max_iterations = most_passes_;
  backend_.control(control);
}

template class RowSolver<float>;
template class RowSolver<double>;

}  // namespace cunmf
