#include "solver/reporter.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include <cunmf/error.hpp>

namespace cunmf {

template <class T>
Reporter<T>::Reporter(FitBatch<T>& batch, Steps<T>& steps)
    : batch_(batch),
      steps_(steps),
      problem_(batch.problem()),
      backend_(problem_.backend()),
      totals_(Buffer<double>::zeros(backend_, totals_length(batch.shape()))) {}

template <class T>
void Reporter<T>::check(const FitState& state, int fit) {
  if (state.status == FitStatus::invalid_input) problem_.refuse_replacement();
  if (state.status != FitStatus::not_finite) return;

  // NaN spreads from the first factor to the second, so the first to hold any has the cause.
  const Buffer<ValueSummary> found(backend_, 1);
  const bool w_first = batch_.control().w_is_first || state.by_rows;
  for (const Side side : {w_first ? Side::w : Side::h, w_first ? Side::h : Side::w}) {
    const DenseView<T> own = batch_.factor(side, fit);
    const DenseView<const T> view = side == Side::w ? own : own.transposed();
    backend_.summarize(view, false, found.data());
    const ValueSummary summary =
        problem_.processes().merge(download(backend_, found.data(), 1).front(),
                                   side == Side::w ? problem_.first_row() * batch_.k() : 0);
    if (summary.invalid > 0 && batch_.options().strict) {
      throw InvalidInput(fmt::format(
          "zero denominator for {}[{}][{}] in iteration {}, which strict mode refuses; without it "
          "the entry becomes zero",
          side == Side::w ? "W" : "H", summary.first_invalid / view.cols,
          summary.first_invalid % view.cols, state.iterations));
    }
  }
  throw InvalidInput(fmt::format(
      "the factors overflowed in iteration {}; use float64, a beta nearer 1, or a start and "
      "penalties nearer V's scale",
      state.iterations));
}

template <class T>
double Reporter<T>::loss(double divergence) const {
  if (divergence == 0) return 0;
  // In two halves, since the whole factor may overflow where the loss does not.
  const Loss& loss = batch_.workload().loss;
  const double half_unscale = std::exp2(-loss.beta() * std::log2(problem_.scale()) / 2);
  return loss.reported_multiple() * divergence * half_unscale * half_unscale;
}

template <class T>
double Reporter<T>::objective(double scaled) const {
  return loss(scaled) / batch_.workload().loss.reported_multiple();
}

template <class T>
std::vector<double> Reporter<T>::history(const FitState& state, int fit) {
  const Index count =
      state.by_rows ? 0 : std::min(state.iterations, batch_.control().history_length);
  std::vector<double> losses =
      download(backend_, batch_.control().history + fit * batch_.control().history_length, count);
  for (double& entry : losses) entry = loss(entry);
  return losses;
}

template <class T>
void Reporter<T>::tell_prior(const FitState& state, int fit, Report& report) {
  report.noise = objective(state.noise);
  report.prior_w = state.noise > 0 ? batch_.prior(Side::w, fit) : Prior{};
  report.prior_h = state.noise > 0 ? batch_.prior(Side::h, fit) : Prior{};
}

template <class T>
std::vector<double> Reporter<T>::measure_totals(Accumulation accumulation, Loss loss) {
  Step<T> step = batch_.step(Side::w);
  step.accumulation = accumulation;
  step.loss = loss;
  step.totals = totals_.data();
  problem_.processes().checkpoint();
  steps_.measure(step);
  return download(backend_, totals_.data(), gram_offset(batch_.shape()));
}

// sum((V - WH)²) without the cancellation of the free loss, or for sparse V, with it in float64.
template <class T>
double Reporter<T>::squared_residual() {
  if (!problem_.V().is_sparse()) {
    return 2 * measure_totals(Accumulation::entries, frobenius)[total_divergence];
  }
  const Tall<const T> W = batch_.tall(Side::w).in();
  const Tall<const T> Ht = batch_.tall(Side::h).in();
  ProcessGroup& processes = problem_.processes();
  StoredResidual own;
  for (const Block<T>& block : problem_.blocks()) {
    const StoredResidual part = block->stored_residual(W.slice(block.first_row, block.rows), Ht);
    own = {own.residual + part.residual, own.model + part.model};
  }
  const StoredResidual stored{processes.sum(own.residual), processes.sum(own.model)};
  if (problem_.missing() == Missing::ignore_absent) return stored.residual;
  std::vector<double> w_gram(Index{batch_.k()} * batch_.k());
  std::vector<double> h_gram(w_gram.size());
  backend_.gram(W, w_gram.data());
  processes.sum(w_gram);
  backend_.gram(Ht, h_gram.data());
  const double model = std::inner_product(w_gram.begin(), w_gram.end(), h_gram.begin(), 0.0);
  return stored.residual + std::max(0.0, model - stored.model);
}

template <class T>
void Reporter<T>::measure(const FitState& state, Report& report) {
  const auto phase = backend_.mark("cunmf measure");
  const ValueSummary v = download(backend_, problem_.summaries() + summary_of_v, 1).front();
  const Workload& work = batch_.workload();
  const Control& control = batch_.control();
  const Index moments = gram_offset(work.shape);
  const bool is_current = batch_.by_product() && state.iterations > 0 && !state.by_rows;
  const std::vector<double> w = is_current
                                    ? download(backend_, batch_.step(Side::w).totals, moments)
                                    : measure_totals(work.accumulation, work.loss);
  const std::vector<double> h = download(backend_, batch_.step(Side::h).totals, moments);
  const double penalty = control::penalty(work.shape, w.data(), control.w.l1, control.w.l2) +
                         control::penalty(work.shape, h.data(), control.h.l1, control.h.l2);
  if (!std::isfinite(penalty)) {
    FitState failed = state;
    failed.status = FitStatus::not_finite;
    check(failed);
  }

  double squares = 0;
  if (batch_.by_product()) {
    squares =
        2 * (is_current ? state.loss : control::free_loss(v, w[total_cross], w[total_fitted]));
  }
  // Above this the free loss is good to a part in 10^4 in float32, and in 10^10 in float64.
  const double resolved = (sizeof(T) == 4 ? 1e-3 : 1e-6) * v.squares;
  if (!batch_.by_product() || squares < resolved) squares = squared_residual();
  const double divergence =
      work.loss.is_quadratic() ? squares / 2 : std::max(0.0, w[total_divergence]);

  report.loss = loss(divergence);
  report.objective = objective(divergence + penalty);
  report.relative_error = v.squares > 0 ? std::sqrt(squares / v.squares) : (squares > 0 ? 1 : 0);
  report.history.push_back(report.loss);
  report.dead_components = 0;
  const double negligible = v.squares * Precision<T>::epsilon * Precision<T>::epsilon;
  for (Index j = squares_offset(batch_.shape()); j < moments; ++j) {
    report.dead_components += w[j] * h[j] <= negligible;
  }
}

template class Reporter<float>;
template class Reporter<double>;

}  // namespace cunmf
