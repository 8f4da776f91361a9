#include <cunmf/plan.hpp>

#include <algorithm>
#include <optional>

#include "solver/checks.hpp"
#include "solver/device.hpp"
#include "solver/first_use.hpp"
#include "solver/run.hpp"
#include "solver/workload.hpp"
#include "solver/zeros.hpp"

namespace cunmf {
namespace {

template <class T>
void check_plan(const MatrixView<T>& V, Index k, const Options& options) {
  check_view(V);
  check_options(options, k);
  if (options.restarts > 1 || options.svd_error || options.communicator != nullptr) {
    throw InvalidOption(
        "restarts, the SVD's error and a communicator need the host to look; call fit for them");
  }
}

}  // namespace

template <class T>
struct Plan<T>::State {
  std::unique_ptr<Backend<T>> backend;
  WhyCpu why_cpu;
  Options options;
  ProcessGroup alone{Options{}};
  Ticker ticker{Options{}};
  FactorScales scales;
  std::optional<Problem<T>> problem;
  std::optional<Fitter<T>> fitter;

  ~State() {
    if (!backend) return;
    std::shared_ptr<void> entered;
    try {
      entered = backend->enter();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): a lost GPU has nothing to free
    }
    fitter.reset();
    problem.reset();
  }

  void make_start(int k, const Start<T>& start) {
    check_zeros(*problem, options, k);
    Starter<T> starter(*problem, k, options, start, ticker);
    scales = starter.scales();
    fitter.emplace(*problem, options, k, 1, scales);
    // Recording loads the kernels that only a transform uses, which might otherwise wait then.
    fitter->steps.make_loop([this] { fitter->rows.begin(); });
    starter.fill(fitter->batch, 0, 0, ticker);
    fitter->begin();
  }

  void check_factors(DenseView<const T> W, DenseView<const T> H) const {
    check_reachable(*backend, {W, H});
    const MatrixView<T>& V = problem->V();
    if (W.data != nullptr) check_shape("W", W.rows, W.cols, V.rows, fitter->batch.k());
    if (H.data != nullptr) check_shape("H", H.rows, H.cols, fitter->batch.k(), V.cols);
  }

  // Host arrays pass through device memory of their own size.
  void release_after_transfer(std::initializer_list<Place> places) const {
    const auto is_on_host = [](const Place& at) {
      return at.data != nullptr && at.memory == Memory::host;
    };
    if (std::ranges::any_of(places, is_on_host)) backend->release_idle_memory();
  }

  void verify_values() {
    problem->look_at_given();
    Control control = fitter->batch.control();
    control.action = ControlAction::verify;
    backend->control(control);
  }

  void replace_factor(Side side, DenseView<const T> given) {
    if (given.data == nullptr) return;
    const Staged<T> staged = stage(*backend, given);
    backend->summarize(staged.view, false,
                       problem->summaries() + (side == Side::w ? summary_of_w : summary_of_h));
    backend->copy_matrix(fitter->batch.factor(side),
                         side == Side::w ? staged.view : staged.view.transposed(), scales.of(side));
  }
};

template <class T>
Plan<T>::Plan(const MatrixView<T>& V, Index k, const Options& options, const Start<T>& start) {
  check_plan(V, k, options);
  check_start(start, V.rows, V.cols, k, options);
  const int rank = static_cast<int>(k);
  ProcessGroup alone(Options{});
  on_device<T>(alone, V, Job(V, k, options), options, {start.W, start.H},
               [&](std::unique_ptr<Backend<T>> backend, const WhyCpu& why) {
                 auto state = std::make_unique<State>();
                 state->backend = std::move(backend);
                 state->why_cpu = why;
                 state->options = options;
                 const auto entered = state->backend->enter();
                 check_first_use(*state->backend, V, rank, options);
                 state->problem.emplace(*state->backend, state->alone, V, options,
                                        options.fixed_components < k,
                                        Problem<T>::Values::replaceable);
                 state->make_start(rank, start);
                 state->backend->wait();
                 state->backend->release_idle_memory();
                 state_ = std::move(state);
               });
}

template <class T>
Plan<T>::Plan(Plan&& other) noexcept = default;
template <class T>
Plan<T>& Plan<T>::operator=(Plan&& other) noexcept = default;
template <class T>
Plan<T>::~Plan() = default;

template <class T>
std::size_t Plan<T>::workspace_bytes(const MatrixView<T>& V, Index k, const Options& options) {
  check_extents("V", V.rows, V.cols);
  check_options(options, k);
  const int rank = static_cast<int>(k);
  std::size_t bytes = 0;
  ProcessGroup alone(Options{});
  on_device<T>(alone, V, Job(V, k, options), options, {},
               [&](std::unique_ptr<Backend<T>> backend, const WhyCpu&) {
                 const auto entered = backend->enter();
                 bytes = std::max(single_fit_bytes(*backend, V, rank, options),
                                  first_use_bytes(*backend, V, rank, options));
               });
  return bytes;
}

template <class T>
void Plan<T>::enqueue(Index iterations) {
  if (iterations < 0) throw InvalidOption("the number of iterations must not be negative");
  const auto entered = state_->backend->enter();
  state_->verify_values();
  state_->fitter->iterate(std::min(iterations, state_->options.max_iterations));
}

template <class T>
void Plan<T>::enqueue_transform() {
  const auto entered = state_->backend->enter();
  state_->verify_values();
  state_->fitter->rows.iterate(state_->fitter->rows.begin());
}

template <class T>
void Plan<T>::enqueue_values(const T* values) {
  const auto entered = state_->backend->enter();
  state_->problem->replace_values(values);
  state_->release_after_transfer({state_->problem->given()});
  state_->fitter->begin();
}

template <class T>
void Plan<T>::enqueue_start(const Start<T>& start) {
  state_->check_factors(start.W, start.H);
  const auto entered = state_->backend->enter();
  state_->replace_factor(Side::w, start.W);
  state_->replace_factor(Side::h, start.H);
  state_->release_after_transfer({start.W, start.H});
  state_->fitter->batch.forget_previous();
  state_->fitter->begin();
}

template <class T>
void Plan<T>::enqueue_write(DenseView<T> W, DenseView<T> H) {
  state_->check_factors(W, H);
  const auto entered = state_->backend->enter();
  state_->fitter->batch.write(W, H);
  state_->release_after_transfer({W, H});
}

template <class T>
Report Plan<T>::report() {
  const auto entered = state_->backend->enter();
  Fitter<T>& fitter = *state_->fitter;
  const FitState state = fitter.batch.poll().front();
  fitter.reporter.check(state);
  Report report;
  report.history = fitter.reporter.history(state);
  fitter.reporter.measure(state, report);
  fitter.reporter.tell_prior(state, 0, report);
  report.iterations = fitter.rows.iterations_in(state);
  report.stop_reason = stop_reason(state.status);
  report.restart_losses = {report.loss};
  report.device = state_->backend->name();
  state_->why_cpu.tell(report);
  report.seconds = state_->ticker.seconds();
  return report;
}

template class Plan<float>;
template class Plan<double>;

}  // namespace cunmf
