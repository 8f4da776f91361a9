#pragma once

#include <optional>
#include <string>
#include <vector>

#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>

namespace cunmf {

enum class StopReason {
  running,  ///< a plan that has not stopped yet
  converged,
  iteration_limit,
  precision_limit,  ///< the steps are down to rounding, short of the tolerance
  cancelled,
};

/// "converged", "iteration limit", "limit of precision", "cancelled" or "running".
CUNMF_API const char* to_string(StopReason reason);

struct Report {
  /// sum((V - WH)²) for Frobenius, otherwise the beta-divergence. Penalties are not in it.
  double loss = 0;
  /// What was minimised: the divergence (half of `loss` for Frobenius) plus the penalties.
  double objective = 0;
  /// ‖V - WH‖ / ‖V‖ in the Frobenius norm, over the observed entries, whatever the loss.
  double relative_error = 0;
  std::optional<double> svd_relative_error;
  /// The loss at the start and after each iteration. A transform keeps only the last.
  std::vector<double> history;
  Index iterations = 0;
  StopReason stop_reason = StopReason::running;
  /// Components that add nothing to WH.
  Index dead_components = 0;
  /// The loss of every restart; `best_restart` has the least objective and is the one returned.
  std::vector<double> restart_losses;
  Index best_restart = 0;
  std::string device;         ///< "cpu", "cuda:0", ... or "reference"
  std::string device_reason;  ///< why Device::automatic chose the CPU; otherwise empty
  int processes = 1;
  double seconds = 0;
  /// What went wrong, if a GPU began the work and the CPU had to do it again; otherwise empty.
  std::string gpu_failure;
  /// Empty unless entries were missing, the solver was automatic and no penalty was given.
  /// `prior_h` is for H's columns.
  Prior prior_w;
  Prior prior_h;
  /// With a prior, twice the divergence to expect of a new entry: for Frobenius, its variance.
  double noise = 0;
};

template <class T>
struct Result : Report {
  DenseMatrix<T> W;
  DenseMatrix<T> H;
};

}  // namespace cunmf
