// What a Factorization says about its factors: failures, history and the final figures.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "solver/factorization.hpp"

namespace cunmf {

template <class T>
void Factorization<T>::check(const FitState& state, int fit) {
  if (state.status == FitStatus::invalid_input) problem_.refuse_replacement();
  if (state.status != FitStatus::not_finite) return;

  // NaN spreads from the first factor to the second, so the first to hold any has the cause.
  const Buffer<ValueSummary> found(backend_, 1);
  const bool w_first = control_.w_is_first || state.by_rows;
  for (const Side side : {w_first ? Side::w : Side::h, w_first ? Side::h : Side::w}) {
    const DenseView<T> own = factor(side, fit);
    const DenseView<const T> view = side == Side::w ? own : own.transposed();
    backend_.summarize(view, false, found.data());
    const ValueSummary summary =
        problem_.processes().merge(download(backend_, found.data(), 1).front(),
                                   side == Side::w ? problem_.first_row() * k() : 0);
    if (summary.invalid > 0 && options_.strict) {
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
double Factorization<T>::reported_loss(double divergence) const {
  if (divergence == 0) return 0;
  // In two halves, since the whole factor may overflow where the loss does not.
  const double half_unscale = std::exp2(-options_.beta * std::log2(problem_.scale()) / 2);
  return (options_.beta == frobenius ? 2 : 1) * divergence * half_unscale * half_unscale;
}

// The entry for the factors as they stand is left for measure() to add.
template <class T>
std::vector<double> Factorization<T>::history(const FitState& state, int fit) {
  const Index count = state.by_rows ? 0 : std::min(state.iterations, control_.history_length);
  std::vector<double> losses =
      download(backend_, history_.data() + fit * control_.history_length, count);
  for (double& loss : losses) loss = reported_loss(loss);
  return losses;
}

template <class T>
std::vector<double> Factorization<T>::measure_totals(Accumulation accumulation, double beta) {
  HalfStep<T> pass = step(Side::w, Rule::measure);
  pass.accumulation = accumulation;
  pass.beta = beta;
  pass.needs_divergence = accumulation == Accumulation::entries;
  pass.totals = spare_totals_.data();
  problem_.processes().checkpoint();
  run_step(pass);
  return download(backend_, spare_totals_.data(), gram_offset(work_.shape));
}

// sum((V - WH)²) without the cancellation of the free loss, or for sparse V, with it in float64.
template <class T>
double Factorization<T>::squared_residual() {
  if (!problem_.V().is_sparse()) {
    return 2 * measure_totals(Accumulation::entries, frobenius)[total_divergence];
  }
  const Tall<const T> W = half(Side::w).factor.in();
  const Tall<const T> Ht = half(Side::h).factor.in();
  ProcessGroup& processes = problem_.processes();
  const StoredResidual own = backend_.stored_residual(W, Ht);
  const StoredResidual stored{processes.sum(own.residual), processes.sum(own.model)};
  if (work_.missing == Missing::ignore_absent) return stored.residual;
  std::vector<double> w_gram(Index{k()} * k());
  std::vector<double> h_gram(w_gram.size());
  backend_.gram(W, w_gram.data());
  processes.sum(w_gram);
  backend_.gram(Ht, h_gram.data());
  const double model = std::inner_product(w_gram.begin(), w_gram.end(), h_gram.begin(), 0.0);
  return stored.residual + std::max(0.0, model - stored.model);
}

template <class T>
void Factorization<T>::measure(const FitState& state, Report& report) {
  const auto phase = backend_.mark("cunmf measure");
  const ValueSummary v = download(backend_, problem_.summaries() + summary_of_v, 1).front();
  const Index moments = gram_offset(work_.shape);
  const bool is_current = by_product() && state.iterations > 0 && !state.by_rows;
  const std::vector<double> w = is_current
                                    ? download(backend_, half(Side::w).totals.data(), moments)
                                    : measure_totals(work_.accumulation, work_.beta);
  const std::vector<double> h = download(backend_, half(Side::h).totals.data(), moments);
  const double penalty = control::penalty(work_.shape, w.data(), control_.w.l1, control_.w.l2) +
                         control::penalty(work_.shape, h.data(), control_.h.l1, control_.h.l2);
  if (!std::isfinite(penalty)) {
    FitState failed = state;
    failed.status = FitStatus::not_finite;
    check(failed);
  }

  double squares = 0;
  if (by_product()) {
    squares =
        2 * (is_current ? state.loss : control::free_loss(v, w[total_cross], w[total_fitted]));
  }
  // Above this the free loss is good to a part in 10^4 in float32, and in 10^10 in float64.
  const double resolved = (sizeof(T) == 4 ? 1e-3 : 1e-6) * v.squares;
  if (!by_product() || squares < resolved) squares = squared_residual();
  const double divergence =
      options_.beta == frobenius ? squares / 2 : std::max(0.0, w[total_divergence]);

  report.loss = reported_loss(divergence);
  report.objective = reported_objective(divergence + penalty);
  report.relative_error = v.squares > 0 ? std::sqrt(squares / v.squares) : (squares > 0 ? 1 : 0);
  report.history.push_back(report.loss);
  report.dead_components = 0;
  const double negligible = v.squares * Precision<T>::epsilon * Precision<T>::epsilon;
  for (Index j = squares_offset(work_.shape); j < moments; ++j) {
    report.dead_components += w[j] * h[j] <= negligible;
  }
}

#define CUNMF_INSTANTIATE(T)                                                    \
  template void Factorization<T>::check(const FitState&, int);                  \
  template double Factorization<T>::reported_loss(double) const;                \
  template std::vector<double> Factorization<T>::history(const FitState&, int); \
  template void Factorization<T>::measure(const FitState&, Report&)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
