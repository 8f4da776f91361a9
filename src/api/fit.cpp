#include <cunmf/fit.hpp>

#include <type_traits>

#include "api/alike.hpp"
#include "api/kept_start.hpp"
#include "core/room.hpp"
#include "core/widen.hpp"
#include "solver/checks.hpp"
#include "solver/device.hpp"
#include "solver/first_use.hpp"
#include "solver/room.hpp"
#include "solver/run.hpp"

namespace cunmf {
namespace {

template <class T>
void check_call(const MatrixView<T>& V, Index k, const Options& options, const Start<T>& start) {
  ProcessGroup(options).guard([&] {
    check_view(V, options);
    check_options(options, k);
    check_start(start, V.rows, V.cols, k, options);
  });
}

bool needs_float64(const MatrixView<float>& V, DenseView<float> W, DenseView<float> H,
                   const Options& options, const Start<float>& start) {
  const bool is_exact_solve = solves_rows_only(start, W.cols, options) &&
                              options.solver == Solver::automatic && W.cols <= most_newton_rank;
  const bool is_on_host = V.memory == Memory::host && W.memory == Memory::host &&
                          H.memory == Memory::host && start.H.memory == Memory::host;
  // A process with another H must get as far as the check of that, in the same precision.
  return is_exact_solve &&
         !ProcessGroup(options).any(!is_on_host || !too_alike_for_float32(start.H, options));
}

// The call has been checked. H may be empty.
template <class T>
Report run(const MatrixView<T>& V, DenseView<T> W, DenseView<T> H, const Options& options,
           const Start<T>& start) {
  const int k = static_cast<int>(W.cols);
  if constexpr (std::is_same_v<T, float>) {
    if (options.device == Device::reference || needs_float64(V, W, H, options, start)) {
      if (W.memory != Memory::host || H.memory != Memory::host) {
        throw InvalidOption("the reference device cannot write to device memory");
      }
      DenseMatrix<double> wide_w(W.rows, W.cols);
      DenseMatrix<double> wide_h(k, V.cols);
      Report report =
          run<double>(Widened(V).view(), wide_w.view(), wide_h.view(), options,
                      {Widened(start.W).view().as_dense(), Widened(start.H).view().as_dense()});
      copy_on_host(W, wide_w.view());
      copy_on_host(H, wide_h.view());
      return report;
    }
  }
  ProcessGroup processes(options);
  Ticker ticker(options, &processes);
  Report report;
  KeptStart<T> kept(start);
  on_device<T>(processes, V, Job(V, k, options), options, {W, H, start.W, start.H},
               [&](std::unique_ptr<Backend<T>> backend, const WhyCpu& why) {
                 const auto entered = backend->enter();
                 if (options.device == Device::automatic && backend->memory() == Memory::device) {
                   kept.protect_from(W, H);
                 }
                 require_room(fit_room(*backend, V, k, options), "this fit");
                 check_first_use(*backend, V, k, options);
                 Problem<T> problem(*backend, processes, V, options,
                                    options.fixed_components < k || options.svd_error);
                 report = solve(problem, k, options, kept.start(), W, H, ticker);
                 why.tell(report);
               });
  report.seconds = ticker.seconds();
  return report;
}

template <class T>
void check_output(const char* name, DenseView<T> view, Index rows, Index cols,
                  const Options& options) {
  ProcessGroup(options).guard([&] {
    check_shape(name, view.rows, view.cols, rows, cols);
    if (!is_given(view)) throw InvalidInput(std::string(name) + " is a null pointer");
  });
}

template <class T>
Result<T> fit_on_host(const MatrixView<T>& V, Index k, const Options& options,
                      const Start<T>& start) {
  check_call(V, k, options, start);
  ProcessGroup(options).guard([&] {
    require_room(static_cast<double>((V.rows + V.cols) * k * Index{sizeof(T)}), "W and H");
  });
  Result<T> result{{}, {V.rows, k}, {k, V.cols}};
  static_cast<Report&>(result) = run(V, result.W.view(), result.H.view(), options, start);
  return result;
}

template <class T>
Report fit_to(const MatrixView<T>& V, DenseView<T> W, DenseView<T> H, const Options& options,
              const Start<T>& start) {
  check_call(V, W.cols, options, start);
  check_output("the output W", W, V.rows, W.cols, options);
  check_output("the output H", H, W.cols, V.cols, options);
  return run(V, W, H, options, start);
}

// A transform is a fit in which every component is fixed. The fit's own options may be reused,
// so those that concern only its start are dropped.
template <class T>
Options transform_options(const MatrixView<T>& V, DenseView<const T> H, Options options) {
  options.fixed_components = H.rows;
  options.restarts = 1;
  options.init = Init::automatic;
  options.trace = {};
  check_call<T>(V, H.rows, options, {{}, H});
  return options;
}

template <class T>
Result<T> transform_on_host(const MatrixView<T>& V, DenseView<const T> H, const Options& options) {
  const Options fixed = transform_options(V, H, options);
  Result<T> result{{}, {V.rows, H.rows}, {}};
  static_cast<Report&>(result) = run<T>(V, result.W.view(), {}, fixed, {{}, H});
  return result;
}

template <class T>
Report transform_to(const MatrixView<T>& V, DenseView<const T> H, DenseView<T> W,
                    const Options& options) {
  const Options fixed = transform_options(V, H, options);
  check_output("the output W", W, V.rows, H.rows, options);
  return run<T>(V, W, {}, fixed, {{}, H});
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_DEFINE(T)                                                                           \
  Result<T> fit(const MatrixView<T>& V, Index k, const Options& options, const Start<T>& start) { \
    return fit_on_host(V, k, options, start);                                                     \
  }                                                                                               \
  Report fit_into(const MatrixView<T>& V, DenseView<T> W, DenseView<T> H, const Options& options, \
                  const Start<T>& start) {                                                        \
    return fit_to(V, W, H, options, start);                                                       \
  }                                                                                               \
  Result<T> transform(const MatrixView<T>& V, DenseView<const T> H, const Options& options) {     \
    return transform_on_host(V, H, options);                                                      \
  }                                                                                               \
  Report transform_into(const MatrixView<T>& V, DenseView<const T> H, DenseView<T> W,             \
                        const Options& options) {                                                 \
    return transform_to(V, H, W, options);                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_DEFINE(float)
CUNMF_DEFINE(double)

const char* to_string(StopReason reason) {
  switch (reason) {
    case StopReason::converged:
      return "converged";
    case StopReason::iteration_limit:
      return "iteration limit";
    case StopReason::precision_limit:
      return "limit of precision";
    case StopReason::cancelled:
      return "cancelled";
    case StopReason::running:
      break;
  }
  return "running";
}

}  // namespace cunmf
