#include <algorithm>

#include <fmt/core.h>

#include <cunmf/fit.hpp>
#include <cunmf/survey.hpp>

#include "core/process_group.hpp"
#include "solver/checks.hpp"
#include "solver/transfer.hpp"
#include "survey/clusters.hpp"
#include "survey/cosines.hpp"

namespace cunmf {
namespace {

void check_pool(const PoolView& pool, Index cols, double threshold) {
  if (!(threshold > 0)) {
    throw InvalidOption(fmt::format("the outlier threshold must be above 0, but is {}", threshold));
  }
  const Index restarts = std::ssize(pool.losses);
  if (pool.k < 1 || restarts < 2) {
    throw InvalidInput(
        fmt::format("a consensus needs at least two restarts, but the pool has {}", restarts));
  }
  check_shape("the pool", pool.components.rows, pool.components.cols, restarts * pool.k, cols);
  if (pool.components.col_stride != 1) throw InvalidInput("the pool's rows must be contiguous");
  if (!pool.distances.empty()) {
    check_shape("the pool's distances", std::ssize(pool.distances), 1, restarts * pool.k, 1);
  }
  for (Index row = 0; row < pool.components.rows; ++row) {
    const double* first = &pool.components(row, 0);
    if (std::all_of(first, first + cols, is_valid<double>)) continue;
    throw InvalidInput("the pool has a negative, NaN or infinite entry");
  }
}

template <class T>
Consensus<T> find_consensus(const MatrixView<T>& V, const PoolView& pool, const Options& options,
                            double threshold) {
  ProcessGroup processes(options);
  processes.guard([&] {
    check_pool(pool, V.cols, threshold);
    check_options(options, pool.k);
  });
  Ticker ticker(options, &processes);
  std::vector<bool> keep;
  for (const double distance : pool.distances.empty()
                                   ? neighbour_distances(pool, options.threads, ticker)
                                   : pool.distances) {
    keep.push_back(distance <= threshold);
  }
  Clusters clusters;
  if (!ticker.cancelled()) clusters = cluster_pool(pool, keep, options.threads, ticker);
  if (ticker.cancelled()) return {{{.stop_reason = StopReason::cancelled}}};
  if (clusters.kept < pool.k) {
    throw InvalidInput(fmt::format(
        "only {} of the {} pooled components are alive and within the outlier threshold {}, which "
        "is fewer than k = {}; raise the threshold, run more restarts, or lower k",
        clusters.kept, pool.components.rows, threshold, pool.k));
  }

  DenseMatrix<T> H(pool.k, V.cols);
  copy_on_host(H.view(), clusters.medians.view());
  Consensus<T> found{transform(V, H.view(), after_consensus(options)),
                     std::move(clusters.stability), clusters.silhouette,
                     std::move(clusters.of_row)};
  found.H = std::move(H);
  if (!pool.gpu_failure.empty()) {
    found.gpu_failure = pool.gpu_failure;
    if (!found.device_reason.empty()) found.device_reason = pool.gpu_failure;
  }
  found.restart_losses = pool.losses;
  found.best_restart =
      std::min_element(pool.losses.begin(), pool.losses.end()) - pool.losses.begin();
  return found;
}

template <class T>
Result<T> refit(const MatrixView<T>& V, DenseView<const T> W, Options options) {
  if (options.communicator != nullptr)
    throw InvalidOption("refitting components runs in one process");
  check_view(V);
  check_shape("W", W.rows, W.cols, V.rows, W.cols);
  check_options(options, W.cols);
  std::swap(options.alpha_w, options.alpha_h);
  Result<T> result{{}, {}, {W.cols, V.cols}};
  try {
    static_cast<Report&>(result) =
        transform_into(V.transposed(), W.transposed(), result.H.view().transposed(), options);
  } catch (const InvalidInput& error) {
    throw InvalidInput(fmt::format("with V transposed, and W transposed as H: {}", error.what()));
  }
  return result;
}

}  // namespace

Consensus<float> consensus(const MatrixView<float>& V, const PoolView& pool, const Options& options,
                           double outlier_threshold) {
  return find_consensus(V, pool, options, outlier_threshold);
}

Consensus<double> consensus(const MatrixView<double>& V, const PoolView& pool,
                            const Options& options, double outlier_threshold) {
  return find_consensus(V, pool, options, outlier_threshold);
}

Result<float> refit_components(const MatrixView<float>& V, DenseView<const float> W,
                               const Options& options) {
  return refit(V, W, options);
}

Result<double> refit_components(const MatrixView<double>& V, DenseView<const double> W,
                                const Options& options) {
  return refit(V, W, options);
}

}  // namespace cunmf
