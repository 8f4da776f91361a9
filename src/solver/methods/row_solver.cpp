#include "solver/methods/row_solver.hpp"

#include <algorithm>

#include "solver/tall_algebra.hpp"
#include "solver/workload.hpp"

namespace cunmf {
namespace {

// Few enough that a cancellation is seen soon.
constexpr Index sweeps_per_pass = 100;
// Enough for components that are not alike. Rows that need more are left to Newton's method.
constexpr int sweeps_before_newton = 32;
// A quadratic is solved in one pass, unless it runs out of rounds.
constexpr Index most_quadratic_passes = 8;
// Where a row has local minima, Newton's steps from afar end in poor ones.
constexpr int steps_to_a_basin = 30;

}  // namespace

template <class T>
RowSolver<T>::RowSolver(FitBatch<T>& batch, Steps<T>& steps)
    : batch_(batch),
      steps_(steps),
      backend_(batch.problem().backend()),
      row_states_(backend_, padded_rows(backend_.padding(), batch.problem().V().rows)),
      triangle_(backend_,
                batch.by_product() && batch.workload().by_newton ? triangle(batch.k()) : 0) {
  const Problem<T>& problem = batch.problem();
  const T entry = problem.mean() > 0 ? static_cast<T>(even_entry(problem, batch.k())) : 1;
  first_entry_ = Buffer<T>::copy_of(backend_, &entry, 1);
}

template <class T>
Index RowSolver<T>::begin() {
  batch_.problem().processes().checkpoint();
  const Index limit = std::max<Index>(1, batch_.options().max_iterations);
  if (batch_.workload().by_newton) {
    sweeps_ = sweeps_before_newton;
    most_passes_ = batch_.by_product() ? std::min(limit, most_quadratic_passes) : limit;
  } else if (extrapolates(batch_.options())) {
    sweeps_ = batch_.by_product() ? sweeps_per_pass : 1;
    most_passes_ = limit;
  } else {  // an iteration is a sweep
    sweeps_ = batch_.by_product() && !counts_sweeps()
                  ? static_cast<int>(std::min(limit, sweeps_per_pass))
                  : 1;
    most_passes_ = divide_up(limit, sweeps_);
  }
  passes_ = 0;
  row_states_.clear();
  batch_.clear(Side::w);
  run_control(ControlAction::begin_rows, batch_.step(Side::w));
  if (batch_.workload().by_coordinates) return most_passes_;

  const DenseView<T> W = batch_.factor(Side::w);
  backend_.copy_matrix(W, {first_entry_.data(), W.rows, W.cols, 0, 0, W.memory}, 1);
  if (!batch_.by_product()) {
    // One plain KL step forgets that entry, which came from the other rows too.
    Step<T> step = batch_.step(Side::w);
    step.loss = kullback_leibler;
    steps_.update(step, Update<T>{.states = batch_.control().states});
  }
  if (extrapolates(batch_.options()) && !batch_.workload().loss.is_convex()) {
    Update<T> plain = batch_.update(Side::w, Rule::multiplicative);
    plain.needs_divergence = false;
    for (int done = 0; done < steps_to_a_basin; ++done) steps_.update(batch_.step(Side::w), plain);
  }
  return most_passes_;
}

template <class T>
void RowSolver<T>::iterate(Index passes) {
  const auto phase = backend_.mark("cunmf transform");
  for (const Index end = std::min(passes_ + passes, most_passes_); passes_ < end; ++passes_) {
    const bool sweeps = !batch_.workload().by_newton || (sweeps_first() && passes_ == 0);
    sweeps ? sweep() : take_newton_step();
  }
}

template <class T>
void RowSolver<T>::sweep() {
  const Update<T> plain = batch_.update(
      Side::w, batch_.workload().by_coordinates ? Rule::coordinate : Rule::multiplicative);
  RowSolve<T> solve{.rule = plain.rule,
                    .sweeps = sweeps_,
                    .constants = plain.constants,
                    .previous = batch_.by_product() ? nullptr : batch_.previous(Side::w),
                    .states = plain.states,
                    .row_states = row_states_.data()};
  if (!extrapolates(batch_.options())) {
    solve.sweeps = static_cast<int>(
        std::clamp<Index>(batch_.options().max_iterations - passes_ * sweeps_, 1, sweeps_));
  }
  solve.constants.row_tolerance = static_cast<T>(row_tolerance());
  steps_.solve_rows(batch_.step(Side::w), solve);
  run_control(ControlAction::advance_rows, batch_.step(Side::w));
}

// The error that is left is far less than the last step, which is what the tolerance bounds.
template <class T>
void RowSolver<T>::take_newton_step() {
  NewtonRule<T> rule = batch_.newton_rule(Side::w);
  rule.least_share = batch_.workload().loss.is_quadratic() ? 0 : T{0.01};
  rule.sweeps = sweeps_first() ? 0 : 4;
  const Step<T> step = batch_.newton_step(Side::w);
  steps_.solve_rows(
      step,
      NewtonSolve<T>{.rule = rule,
                     .tolerance = static_cast<T>(std::min(10 * batch_.options().tolerance, 1e-2)),
                     .previous = batch_.previous(Side::w),
                     .states = batch_.control().states,
                     .row_states = row_states_.data()});
  run_control(ControlAction::advance_rows, step);
}

template <class T>
Index RowSolver<T>::iterations_in(const FitState& state) const {
  if (!state.by_rows || extrapolates(batch_.options())) return state.iterations;
  return std::min(state.iterations * sweeps_, std::max<Index>(1, batch_.options().max_iterations));
}

// A sweep's gain is far less than what is left where components are alike, so a row's tolerance is
// far below the fit's. It is tighter where sweeps cost no pass over V.
template <class T>
double RowSolver<T>::row_tolerance() const {
  if (counts_sweeps()) return -1;
  const double rounding = batch_.control().stop.rounding;
  return std::max(batch_.options().tolerance * (batch_.by_product() ? 1e-7 : 1e-3), rounding);
}

template <class T>
bool RowSolver<T>::sweeps_first() const {
  return batch_.by_product() && batch_.options().prior.empty();
}

// With no tolerance the textbook solvers take exactly as many sweeps as they are asked for.
template <class T>
bool RowSolver<T>::counts_sweeps() const {
  return batch_.options().tolerance == 0 && !extrapolates(batch_.options());
}

template <class T>
void RowSolver<T>::run_control(ControlAction action, const Step<T>& step) {
  Control control = batch_.control();
  control.action = action;
  control.w.step_totals = step.totals;
  control.stop.max_iterations = most_passes_;
  control.scratch = triangle_.data();
  backend_.control(control);
}

template class RowSolver<float>;
template class RowSolver<double>;

}  // namespace cunmf
