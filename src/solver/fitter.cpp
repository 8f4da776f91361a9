#include "solver/fitter.hpp"

#include "solver/methods/alternating.hpp"
#include "solver/methods/extrapolated.hpp"
#include "solver/methods/newton.hpp"
#include "solver/methods/shuffled.hpp"
#include "solver/workload.hpp"

namespace cunmf {
namespace {

template <class T>
std::unique_ptr<Method<T>> make_method(FitBatch<T>& batch, Steps<T>& steps) {
  if (iterates_by_newton(batch.options(), batch.workload()))
    return std::make_unique<Newton<T>>(batch, steps);
  if (extrapolates(batch.options())) return std::make_unique<Extrapolated<T>>(batch, steps);
  if (batch.options().shuffle && batch.workload().by_coordinates)
    return std::make_unique<Shuffled<T>>(batch, steps);
  return std::make_unique<Alternating<T>>(batch, steps);
}

}  // namespace

template <class T>
Fitter<T>::Fitter(Problem<T>& problem, const Options& options, int k, int fits, FactorScales scales)
    : Fitter(problem, options,
             workload_for(problem.backend().padding(), options, problem.missing(), k, fits),
             scales) {}

template <class T>
Fitter<T>::Fitter(Problem<T>& problem, const Options& options, const Workload& workload,
                  FactorScales scales)
    : batch(problem, options, workload, scales),
      steps(problem, batch.workload(), iterates_by_newton(options, batch.workload())),
      rows(batch, steps),
      reporter(batch, steps),
      method_(make_method(batch, steps)) {
  batch.round_early(steps.rounds_early());
  loop_ = steps.make_loop([this] { method_->iteration(); });
}

template <class T>
void Fitter<T>::sum_moments() {
  batch.problem().processes().checkpoint();
  for (const Side side : {Side::h, Side::w}) steps.sum_moments(batch.step(side));
}

template <class T>
void Fitter<T>::begin() {
  sum_moments();
  batch.reset(0, batch.fits());
}

template <class T>
void Fitter<T>::begin(std::span<const int> chosen_fits) {
  sum_moments();
  for (const int fit : chosen_fits) batch.reset(fit, 1);
}

template <class T>
void Fitter<T>::iterate(Index iterations) {
  const auto phase = batch.problem().backend().mark("cunmf iterate");
  loop_(iterations);
}

template class Fitter<float>;
template class Fitter<double>;

}  // namespace cunmf
