#include "solver/run.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include <cunmf/error.hpp>

#include "solver/audit.hpp"
#include "solver/cost.hpp"
#include "solver/svd.hpp"
#include "solver/workload.hpp"
#include "solver/zeros.hpp"

namespace cunmf {
namespace {

// How many iterations to enqueue between looks. A look costs a CPU nothing. It costs a GPU its
// queue, and the iterations after a fit's last are wasted, so the best count falls as the root of
// an iteration's time. When a restart takes its place sets its rounding, so no clock has a say.
template <class T>
Index iterations_per_look(const Problem<T>& problem, const Fitter<T>& fitter,
                          const Options& options) {
  if (problem.backend().memory() == Memory::host) return 1;
  if (options.communicator != nullptr) return 4;  // the same in all, whatever their shares
  constexpr double long_iteration_seconds = 4e-3;
  Job job(problem.V(), fitter.batch.k(), options);
  job.fits = fitter.batch.fits();
  const double count = std::sqrt(long_iteration_seconds / gpu_iteration_seconds(job, options));
  return std::max<Index>(1, std::lround(count));
}

// Without this a broken GPU could keep the loops below waiting for ever.
void require_progress(const FitState& state, Index iterations_before) {
  if (state.status == FitStatus::running && state.iterations <= iterations_before) {
    throw DeviceError("the device has stopped counting a fit's iterations");
  }
}

// Factors that overflow are blamed on the input only once the GPU has been cleared of it.
template <class T, class Look>
void suspecting_gpu(Problem<T>& problem, Fitter<T>& fitter, const Options& options,
                    const Look& look) {
  try {
    look();
  } catch (const InvalidInput&) {
    audit_half_steps(problem, fitter, options);
    throw;
  }
}

Ending ending_of(const FitState& rows) {
  return rows.status == FitStatus::converged ? Ending::rows_converged : Ending::iterated;
}

// A fit's progress falls about as a power of the iteration, from near 1 / tolerance times what
// the stop rule allows.
double fraction_done(const FitState& state, const Options& options) {
  const double by_limit =
      static_cast<double>(state.iterations) / std::max<double>(1, options.max_iterations);
  const double by_progress = state.remaining > 0 ? 1 / std::sqrt(state.remaining) : 0;
  return std::min(1.0, std::max(by_limit, by_progress));
}

template <class T>
int choose_batch(Problem<T>& problem, int k, const Options& options) {
  if (options.restarts == 1) return 1;
  const Backend<T>& backend = problem.backend();
  const Workload one = workload_for(backend.padding(), options, problem.missing(), k, 1);
  std::size_t bytes =
      batch_bytes<T>(backend.padding(), one, problem.V().rows, problem.V().cols, options);
  if (one.in_blocks && iterates_by_newton(options, one)) {
    bytes += Steps<T>::parted_rows(problem) * models_length(one.shape) * sizeof(T);
  }
  const int suited = problem.blocks().front()->batch_size(k, bytes);
  const std::vector<double> sizes =
      problem.processes().gather(std::array<double, 1>{static_cast<double>(suited)});
  const auto least = static_cast<Index>(*std::min_element(sizes.begin(), sizes.end()));
  return static_cast<int>(std::clamp<Index>(least, 1, options.restarts));
}

// The restart with the least objective so far, the earliest among equals.
template <class T>
class BestFit {
 public:
  BestFit(Problem<T>& problem, int k, Index restarts, Report& report)
      : backend_(problem.backend()), k_(k), report_(report) {
    if (restarts == 1) return;
    W_ = TallBuffer<T>(backend_, problem.V().rows, k);
    Ht_ = TallBuffer<T>(backend_, problem.V().cols, k);
    report.restart_losses.assign(restarts, NAN);
  }

  void consider(Index restart, Fitter<T>& fitter, int fit, const FitState& state) {
    if (is_saving()) report_.restart_losses[restart] = fitter.reporter.loss(state.loss);
    if (found_ &&
        std::tie(state.objective, restart) >= std::tie(state_.objective, report_.best_restart)) {
      return;
    }
    found_ = true;
    state_ = state;
    report_.best_restart = restart;
    report_.iterations = state.iterations;
    report_.stop_reason = stop_reason(state.status);
    report_.history = fitter.reporter.history(state, fit);
    fitter.reporter.tell_prior(state, fit, report_);
    if (!is_saving()) return;
    backend_.copy_matrix(W_.columns(0, k_), fitter.batch.factor(Side::w, fit), 1);
    backend_.copy_matrix(Ht_.columns(0, k_), fitter.batch.factor(Side::h, fit), 1);
  }

  [[nodiscard]] const FitState& state() const { return state_; }

  void restore(Fitter<T>& fitter) {
    backend_.copy_matrix(fitter.batch.factor(Side::w), W_.columns(0, k_), 1);
    backend_.copy_matrix(fitter.batch.factor(Side::h), Ht_.columns(0, k_), 1);
    fitter.begin();
    fitter.batch.set_prior(Side::w, report_.prior_w);
  }

 private:
  [[nodiscard]] bool is_saving() const { return W_.data() != nullptr; }

  Backend<T>& backend_;
  int k_;
  Report& report_;
  TallBuffer<T> W_;
  TallBuffer<T> Ht_;
  FitState state_;
  bool found_ = false;
};

// A cancellation visits one running fit if none has finished. Returns the batch.
template <class T>
std::unique_ptr<Fitter<T>> run_fits(Problem<T>& problem, Starter<T>& starter, int k,
                                    const Options& options, Ticker& ticker,
                                    const FitVisitor<T>& visit) {
  const int places = choose_batch(problem, k, options);
  auto fitter = std::make_unique<Fitter<T>>(problem, options, k, places, starter.scales());
  constexpr Index vacant = -1;
  std::vector<Index> restart_at(places);
  std::vector<Index> iterations_seen(places);
  Index started = 0;
  for (int fit = 0; fit < places; ++fit) {
    restart_at[fit] = started++;
    starter.fill(fitter->batch, fit, restart_at[fit], ticker);
  }
  fitter->begin();

  const Index pace =
      std::clamp<Index>(options.max_iterations, 1, iterations_per_look(problem, *fitter, options));
  Progress& progress = ticker.progress;
  Index finished = 0;
  while (finished < options.restarts) {
    if (!ticker.cancelled()) fitter->iterate(pace);
    const std::vector<FitState> states = fitter->batch.poll();
    double partly_done = 0;
    std::vector<int> refilled;
    for (int fit = 0; fit < places; ++fit) {
      if (restart_at[fit] == vacant) continue;
      const FitState& state = states[fit];
      suspecting_gpu(problem, *fitter, options, [&] { fitter->reporter.check(state, fit); });
      if (!ticker.cancelled()) require_progress(state, iterations_seen[fit]);
      iterations_seen[fit] = state.status == FitStatus::running ? state.iterations : 0;
      progress.iteration = state.iterations;
      progress.loss = fitter->reporter.loss(state.loss);
      if (state.status == FitStatus::running) {
        partly_done += fraction_done(state, options);
        continue;
      }
      visit(restart_at[fit], *fitter, fit, state);
      ++finished;
      restart_at[fit] = started < options.restarts ? started++ : vacant;
      if (restart_at[fit] == vacant) continue;
      starter.fill(fitter->batch, fit, restart_at[fit], ticker);
      refilled.push_back(fit);
    }
    if (!refilled.empty()) fitter->begin(refilled);
    progress.fits_done = finished;
    progress.fraction = std::max(progress.fraction, (static_cast<double>(finished) + partly_done) /
                                                        static_cast<double>(options.restarts));
    if (ticker.tick()) continue;
    if (finished == 0) visit(restart_at[0], *fitter, 0, states[0]);
    break;
  }
  return fitter;
}

// Solves W row by row against the H of a fit that has begun.
template <class T>
FitState run_rows(Problem<T>& problem, Fitter<T>& fitter, const Options& options, Ticker& ticker) {
  fitter.rows.begin();
  const Index pace = iterations_per_look(problem, fitter, options);
  Index passes = 0;
  FitState state;
  do {
    passes = std::min(2 * passes + 1, pace);  // one is often enough
    fitter.rows.iterate(passes);
    const Index before = state.iterations;
    state = fitter.batch.poll().front();
    require_progress(state, before);
  } while (state.status == FitStatus::running && ticker.tick());
  return state;
}

// Ending as transform() does makes the two agree on the training rows. But where components are
// nearly alike, or the loss is not convex in W, a solve from nothing can fall short of the
// iterations' own W, which is then kept. `iterated` is the objective that they reached.
template <class T>
Ending end_by_rows(Problem<T>& problem, Fitter<T>& fitter, const Options& options, double iterated,
                   Ticker& ticker, Report& report) {
  Backend<T>& backend = problem.backend();
  const DenseView<T> W = fitter.batch.factor(Side::w);
  const auto copy_of_w = [&] {
    TallBuffer<T> copy(backend, W.rows, fitter.batch.k());
    backend.copy_matrix(copy.columns(0, W.cols), W, 1);
    return copy;
  };
  const TallBuffer<T> iterated_w = copy_of_w();
  Report kept = report;
  const FitState rows = run_rows(problem, fitter, options, ticker);
  fitter.reporter.measure(rows, report);
  constexpr double margin = 1.001;
  if (report.objective <= margin * iterated) return ending_of(rows);

  // Near an exact fit `iterated` is only rounding, so that W is measured too.
  const TallBuffer<T> solved_w = copy_of_w();
  backend.copy_matrix(W, iterated_w.columns(0, W.cols), 1);
  fitter.reporter.measure({}, kept);
  if (report.objective > margin * kept.objective) {
    report = kept;
    return Ending::iterated;
  }
  backend.copy_matrix(W, solved_w.columns(0, W.cols), 1);
  return ending_of(rows);
}

}  // namespace

StopReason stop_reason(FitStatus status) {
  switch (status) {
    case FitStatus::converged:
      return StopReason::converged;
    case FitStatus::iteration_limit:
      return StopReason::iteration_limit;
    case FitStatus::precision_limit:
      return StopReason::precision_limit;
    default:
      return StopReason::running;
  }
}

template <class T>
Report solve(Problem<T>& problem, int k, const Options& options, const Start<T>& start,
             DenseView<T> W, DenseView<T> H, Ticker& ticker, const FitVisitor<T>& observe) {
  Backend<T>& backend = problem.backend();
  if (options.svd_error && problem.missing() != Missing::error) {
    throw InvalidOption("the SVD's error needs a V with no missing entries");
  }
  check_zeros(problem, options, k);
  Report report;
  Starter<T> starter(problem, k, options, start, ticker);
  const auto single_fit = [&] {
    return std::make_unique<Fitter<T>>(problem, options, k, 1, starter.scales());
  };

  std::unique_ptr<Fitter<T>> fitter;
  Ending ending = Ending::iterated;
  if (solves_rows_only(start, k, options)) {
    fitter = single_fit();
    starter.fill(fitter->batch, 0, 0, ticker);
    fitter->begin();
    const FitState state = run_rows(problem, *fitter, options, ticker);
    suspecting_gpu(problem, *fitter, options, [&] { fitter->reporter.measure(state, report); });
    ending = ending_of(state);
    report.iterations = fitter->rows.iterations_in(state);
    report.stop_reason = stop_reason(state.status);
  } else {
    BestFit<T> best(problem, k, options.restarts, report);
    fitter = run_fits<T>(problem, starter, k, options, ticker,
                         [&](Index restart, Fitter<T>& fits, int fit, const FitState& at) {
                           best.consider(restart, fits, fit, at);
                           if (observe) observe(restart, fits, fit, at);
                         });
    if (options.restarts > 1) {
      audit_half_steps(problem, *fitter, options);
      fitter.reset();
      fitter = single_fit();
      best.restore(*fitter);
    }
    suspecting_gpu(problem, *fitter, options, [&] {
      if (options.solver == Solver::automatic && report.iterations > 0 && !ticker.cancelled()) {
        ending = end_by_rows(problem, *fitter, options,
                             fitter->reporter.objective(best.state().objective), ticker, report);
      } else {
        fitter->reporter.measure(fitter->batch.poll().front(), report);
      }
    });
  }

  if (report.restart_losses.empty()) report.restart_losses.resize(1);
  report.restart_losses[report.best_restart] = report.loss;
  if (options.svd_error && !ticker.cancelled()) {
    // The fit has rank k too, so its error bounds the estimate.
    report.svd_relative_error =
        std::min(svd_errors(problem, k, ticker).back(), report.relative_error);
  }
  if (ticker.cancelled()) report.stop_reason = StopReason::cancelled;
  audit_result(problem, *fitter, options, report, ending);
  fitter->batch.write(W, H);
  backend.wait();
  report.device = backend.name();
  report.processes = problem.processes().size();
  return report;
}

template Report solve(Problem<float>&, int, const Options&, const Start<float>&, DenseView<float>,
                      DenseView<float>, Ticker&, const FitVisitor<float>&);
template Report solve(Problem<double>&, int, const Options&, const Start<double>&,
                      DenseView<double>, DenseView<double>, Ticker&, const FitVisitor<double>&);

}  // namespace cunmf
