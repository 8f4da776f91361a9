#include "solver/restart_log.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include <fmt/core.h>

#include <cunmf/journal.hpp>

#include "core/record.hpp"

namespace cunmf {

template <class T>
Restart<T> Restart<T>::of(Index number, Fitter<T>& fitter, int fit, const FitState& state) {
  Restart made{.number = number, .status = state.status, .objective = state.objective};
  made.report.loss = fitter.reporter.loss(state.loss);
  made.report.iterations = state.iterations;
  made.report.history = fitter.reporter.history(state, fit);
  fitter.reporter.tell_prior(state, fit, made.report);
  return made;
}

template <class T>
RestartLog<T>::RestartLog(Problem<T>& problem, int k, const Options& options, const Start<T>& start,
                          Harvest<T> harvest, Ticker& ticker)
    : problem_(problem),
      k_(k),
      journal_(options.journal),
      harvest_(std::move(harvest)),
      to_do_(options.restarts),
      losses_(options.restarts, NAN) {
  std::iota(to_do_.begin(), to_do_.end(), 0);
  if (!problem.processes().any(journal_ != nullptr)) return;
  // Kinds of device round differently, and the CPU must not inherit from a GPU that has failed.
  const std::string device = problem.backend().name();
  name_.emplace(problem, options).add(device.substr(0, device.find(':')));
  name_->add(harvest_.each ? "pool" : "").add(harvest_.best_factors ? "best" : "");
  if (is_given(start.H)) name_->add(problem.backend(), MatrixView<T>(start.H));
  resume(ticker);
}

template <class T>
std::string RestartLog<T>::name_of(Index number) const {
  return name_->of(k_, fmt::format("restart{}", number));
}

template <class T>
bool RestartLog<T>::beats_best(const Restart<T>& restart) const {
  return best_.number < 0 ||
         std::tie(restart.objective, restart.number) < std::tie(best_.objective, best_.number);
}

// A restart counts as done only if every process has its record.
template <class T>
std::optional<Restart<T>> RestartLog<T>::recall(Index number) const {
  std::optional<Restart<T>> kept;
  if (journal_ != nullptr) kept = from_record<Restart<T>>(journal_->find(name_of(number)));
  if (kept) {
    kept->number = number;
    const bool has_h = std::ssize(kept->H) == k_ * problem_.V().cols;
    if (!has_h && harvest_.each) kept.reset();
  }
  if (problem_.processes().any(!kept)) return std::nullopt;
  return kept;
}

// A record has both factors only if it was the best of its time. If the best that is left has
// none, because a better one was lost or never kept, that one is fitted again.
template <class T>
void RestartLog<T>::resume(Ticker& ticker) {
  std::vector<Index> missed;
  for (const Index number : to_do_) {
    std::optional<Restart<T>> kept = ticker.tick() ? recall(number) : std::nullopt;
    if (kept) {
      count(std::move(*kept), true);
    } else {
      missed.push_back(number);
    }
  }
  to_do_ = std::move(missed);
  const bool is_whole = std::ssize(best_.W) == problem_.V().rows * k_ &&
                        std::ssize(best_.H) == k_ * problem_.V().cols;
  if (best_.number < 0 || !harvest_.best_factors || !problem_.processes().any(!is_whole)) return;
  to_do_.insert(std::lower_bound(to_do_.begin(), to_do_.end(), best_.number), best_.number);
  best_ = {.number = -1};
}

template <class T>
void RestartLog<T>::add(Index number, Fitter<T>& fitter, int fit, const FitState& state,
                        bool is_cancelled) {
  Restart<T> restart = Restart<T>::of(number, fitter, fit, state);
  const MatrixView<T>& V = problem_.V();
  const bool needs_w = harvest_.best_factors && beats_best(restart);
  if (needs_w) restart.W.resize(V.rows * k_);
  if (needs_w || harvest_.each) restart.H.resize(k_ * V.cols);
  fitter.batch.write(needs_w ? dense(restart.W.data(), V.rows, k_) : DenseView<T>(),
                     restart.H.empty() ? DenseView<T>() : dense(restart.H.data(), k_, V.cols), fit);
  // A cancellation may have cut its start short.
  if (journal_ != nullptr && !is_cancelled) journal_->keep(name_of(number), to_record(restart));
  count(std::move(restart), false);
}

template <class T>
void RestartLog<T>::count(Restart<T> restart, bool is_resumed) {
  losses_[restart.number] = restart.report.loss;
  if (restart.status != FitStatus::running) {
    if (harvest_.each) harvest_.each(restart);
    if (journal_ != nullptr) {
      journal_->fit_finished(
          {k_, restart.number, restart.report.iterations, restart.report.loss, is_resumed});
    }
  }
  if (beats_best(restart)) best_ = std::move(restart);
}

template <class T>
void RestartLog<T>::withdraw() {
  if (journal_ == nullptr) return;
  for (Index number = 0; number < std::ssize(losses_); ++number)
    journal_->keep(name_of(number), {});
}

template struct Restart<float>;
template struct Restart<double>;
template class RestartLog<float>;
template class RestartLog<double>;

}  // namespace cunmf
