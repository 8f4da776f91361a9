#include "solver/run.hpp"

#include <algorithm>
#include <array>
#include <cmath>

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

// A fit that has stopped, or was cancelled. Its factors are good only during the call.
template <class T>
using FitVisitor =
    std::function<void(Index restart, Fitter<T>& fitter, int fit, const FitState& state)>;

// Runs the restarts `to_do`. A cancellation visits one running fit if none has finished. Returns
// the batch, which is as wide as if all were to do, so that each gives the same bits either way.
template <class T>
std::unique_ptr<Fitter<T>> run_fits(Problem<T>& problem, Starter<T>& starter, int k,
                                    const Options& options, const std::vector<Index>& to_do,
                                    Ticker& ticker, const FitVisitor<T>& visit) {
  const int places = choose_batch(problem, k, options);
  auto fitter = std::make_unique<Fitter<T>>(problem, options, k, places, starter.scales());
  constexpr Index vacant = -1;
  std::vector<Index> restart_at(places);
  std::vector<Index> iterations_seen(places);
  auto next = to_do.begin();
  const auto take_next = [&] { return next != to_do.end() ? *next++ : vacant; };
  for (int fit = 0; fit < places; ++fit) {
    restart_at[fit] = take_next();
    starter.fill(fitter->batch, fit, restart_at[fit] == vacant ? options.restarts : restart_at[fit],
                 ticker);
  }
  fitter->begin();

  const Index pace =
      std::clamp<Index>(options.max_iterations, 1, iterations_per_look(problem, *fitter, options));
  Progress& progress = ticker.progress;
  const Index resumed = options.restarts - std::ssize(to_do);
  Index finished = resumed;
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
      restart_at[fit] = take_next();
      if (restart_at[fit] == vacant) continue;
      starter.fill(fitter->batch, fit, restart_at[fit], ticker);
      refilled.push_back(fit);
    }
    if (!refilled.empty()) fitter->begin(refilled);
    progress.fits_done = finished;
    progress.fraction = std::max(progress.fraction, (static_cast<double>(finished) + partly_done) /
                                                        static_cast<double>(options.restarts));
    if (ticker.tick()) continue;
    if (finished == resumed) visit(restart_at[0], *fitter, 0, states[0]);
    break;
  }
  return fitter;
}

// Runs the restarts that the log lacks. Returns the scales of their factors.
template <class T>
FactorScales complete(RestartLog<T>& log, Problem<T>& problem, int k, const Options& options,
                      const Start<T>& start, Ticker& ticker) {
  Options starting = options;
  if (log.to_do().empty() || log.to_do().front() != 0) starting.init = Init::random;
  Starter<T> starter(problem, k, starting, start, ticker);
  if (log.to_do().empty()) return starter.scales();
  try {
    const auto fitter =
        run_fits<T>(problem, starter, k, options, log.to_do(), ticker,
                    [&](Index restart, Fitter<T>& fits, int fit, const FitState& state) {
                      log.add(restart, fits, fit, state, ticker.cancelled());
                    });
    audit_half_steps(problem, *fitter, options);
  } catch (const OutOfDeviceMemory&) {
    throw;
  } catch (const DeviceError&) {
    log.withdraw();
    throw;
  }
  return starter.scales();
}

// A single fit that has begun from where the restart stopped.
template <class T>
std::unique_ptr<Fitter<T>> restored(const Restart<T>& restart, Problem<T>& problem, int k,
                                    const Options& options, FactorScales scales) {
  Backend<T>& backend = problem.backend();
  auto fitter = std::make_unique<Fitter<T>>(problem, options, k, 1, scales);
  const auto put = [&](Side side, DenseView<const T> factor) {
    if (factor.rows == 0) return;  // a process may have no rows
    backend.copy_matrix(fitter->batch.factor(side), stage(backend, factor).view, scales.of(side));
  };
  put(Side::w, dense(restart.W.data(), problem.V().rows, k));
  put(Side::h, dense(restart.H.data(), k, problem.V().cols).transposed());
  fitter->begin();
  fitter->batch.set_prior(Side::w, restart.report.prior_w);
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
             DenseView<T> W, DenseView<T> H, Ticker& ticker, const RestartVisitor<T>& each) {
  Backend<T>& backend = problem.backend();
  if (options.svd_error && problem.missing() != Missing::error) {
    throw InvalidOption("the SVD's error needs a V with no missing entries");
  }
  check_zeros(problem, options, k);
  Report report;
  std::unique_ptr<Fitter<T>> fitter;
  Ending ending = Ending::iterated;
  if (solves_rows_only(start, k, options)) {
    Starter<T> starter(problem, k, options, start, ticker);
    fitter = std::make_unique<Fitter<T>>(problem, options, k, 1, starter.scales());
    starter.fill(fitter->batch, 0, 0, ticker);
    fitter->begin();
    const FitState state = run_rows(problem, *fitter, options, ticker);
    suspecting_gpu(problem, *fitter, options, [&] { fitter->reporter.measure(state, report); });
    ending = ending_of(state);
    report.iterations = fitter->rows.iterations_in(state);
    report.stop_reason = stop_reason(state.status);
  } else {
    double objective = 0;
    const auto take = [&](const Restart<T>& best) {
      report = best.report;
      report.best_restart = best.number;
      report.stop_reason = stop_reason(best.status);
      objective = best.objective;
    };
    if (options.restarts > 1) {
      RestartLog<T> log(problem, k, options, start, {.each = each}, ticker);
      const FactorScales scales = complete(log, problem, k, options, start, ticker);
      fitter = restored(log.best(), problem, k, options, scales);
      take(log.best());
      report.restart_losses = log.losses();
    } else {
      Starter<T> starter(problem, k, options, start, ticker);
      fitter = run_fits<T>(problem, starter, k, options, {0}, ticker,
                           [&](Index restart, Fitter<T>& fits, int fit, const FitState& state) {
                             take(Restart<T>::of(restart, fits, fit, state));
                           });
    }
    suspecting_gpu(problem, *fitter, options, [&] {
      if (options.solver == Solver::automatic && report.iterations > 0 && !ticker.cancelled()) {
        ending = end_by_rows(problem, *fitter, options, fitter->reporter.objective(objective),
                             ticker, report);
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

template <class T>
void visit_restarts(Problem<T>& problem, int k, const Options& options, Ticker& ticker,
                    const RestartVisitor<T>& each) {
  check_zeros(problem, options, k);
  RestartLog<T> log(problem, k, options, {}, {.best_factors = false, .each = each}, ticker);
  complete<T>(log, problem, k, options, {}, ticker);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_INSTANTIATE(T)                                                             \
  template Report solve(Problem<T>&, int, const Options&, const Start<T>&, DenseView<T>, \
                        DenseView<T>, Ticker&, const RestartVisitor<T>&);                \
  template void visit_restarts(Problem<T>&, int, const Options&, Ticker&, const RestartVisitor<T>&)
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
