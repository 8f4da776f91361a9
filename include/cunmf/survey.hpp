// Many fits at once: consensus components, and the choice of k. V must be on the host.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <cunmf/error.hpp>
#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>
#include <cunmf/result.hpp>

namespace cunmf {

/// The rows of H from Options::restarts fits, which must be two or more.
struct ComponentPool {
  Index k = 0;
  /// (restarts · k) × n, each row of unit length, or zero if dead. Restart r has rows r·k onward.
  DenseMatrix<double> components;
  /// Each row's mean distance to its nearest neighbours, 30% of the restarts in number. In a large
  /// pool they are those of a sample of the restarts. Empty if it was cancelled.
  std::vector<double> distances;
  std::vector<double> losses;  ///< one a restart
  bool cancelled = false;      ///< the pool then holds only the restarts that had finished
  std::string gpu_failure;     ///< as in a Report
};

/// A pool whose components lie anywhere on the host, with a unit column stride.
struct PoolView {
  Index k = 0;
  DenseView<const double> components;
  std::vector<double> distances;  ///< worked out if there are none
  std::vector<double> losses;
  std::string gpu_failure;

  PoolView() = default;
  PoolView(const ComponentPool& pool)
      : k(pool.k),
        components(pool.components.view()),
        distances(pool.distances),
        losses(pool.losses),
        gpu_failure(pool.gpu_failure) {}

  [[nodiscard]] Index restarts() const { return static_cast<Index>(losses.size()); }
};

inline constexpr double default_outlier_threshold = 0.5;

/// The Report is that of W's fit to the consensus H, whose rows have unit length.
template <class T>
struct Consensus : Result<T> {
  /// For each component, from 0 to 1: the share of restarts that found it, times their mean
  /// cosine to it.
  std::vector<double> stability;
  double silhouette = 0;  ///< of the clustering, from -1 to 1
  /// For each row of the pool, its component, or -1 for an outlier.
  std::vector<Index> clusters;
};

/// The options for solving against a consensus's W or H. The penalties were set for the scale of
/// the restarts' factors, which is gone.
inline Options after_consensus(Options options) {
  options.alpha_w = options.alpha_h = 0;
  return options;
}

CUNMF_API ComponentPool pool_components(const MatrixView<float>& V, Index k,
                                        const Options& options);
CUNMF_API ComponentPool pool_components(const MatrixView<double>& V, Index k,
                                        const Options& options);

/// Kotliar et al. (2019): drops pooled components whose distance is above the threshold, clusters
/// the rest, takes medians, and fits W to them without penalties. Another threshold needs no new
/// restarts. If it is cancelled while clustering, the factors are empty.
CUNMF_API Consensus<float> consensus(const MatrixView<float>& V, const PoolView& pool,
                                     const Options& options = {},
                                     double outlier_threshold = default_outlier_threshold);
CUNMF_API Consensus<double> consensus(const MatrixView<double>& V, const PoolView& pool,
                                      const Options& options = {},
                                      double outlier_threshold = default_outlier_threshold);

/// Not across processes. Solves for H against a given W, on any columns that have the same rows.
/// The result's W is left empty.
CUNMF_API Result<float> refit_components(const MatrixView<float>& V, DenseView<const float> W,
                                         const Options& options = {});
CUNMF_API Result<double> refit_components(const MatrixView<double>& V, DenseView<const double> W,
                                          const Options& options = {});

enum class HoldOut {
  automatic,  ///< blocks, under KL for whole numbers that are often zero or one
  thinning,   ///< for Poisson counts: splits each 80/20 and fits KL, whatever Options::beta is
  blocks,     ///< predicts each entry from other rows and other columns
};

struct RankScore {
  Index k = 0;
  double held_out = 0;   ///< a KL divergence or a relative error; see RankSurvey::by_divergence
  double stability = 0;  ///< the mean of Consensus::stability over the restarts
  double training_error = 0;  ///< relative, of the best restart, on the data that it saw
  double svd_error = 0;       ///< the bound on that; NaN where entries are missing
};

struct RankSurvey {
  std::vector<RankScore> scores;  ///< by rising k
  Index best = 0;
  Index plateau_first = 0;  ///< the ranks around `best` that the held-out data cannot tell from it
  Index plateau_last = 0;
  bool at_edge = false;  ///< a better k may lie outside the ranks that were tried
  HoldOut method = HoldOut::automatic;
  std::string rule;            ///< how `best` was chosen, in a sentence
  bool cancelled = false;      ///< `scores` then holds only the ranks that had finished
  std::string gpu_failure;     ///< as in a Report
  bool by_divergence = false;  ///< the fits and RankScore::held_out go by KL divergence
};

/// With a communicator, every process passes the whole V and takes a share of the ranks.
/// Options::restarts fits are run at each rank; stability needs at least two, and is NaN with one.
CUNMF_API RankSurvey select_rank(const MatrixView<float>& V, std::vector<Index> ranks,
                                 const Options& options = {}, HoldOut method = HoldOut::automatic);
CUNMF_API RankSurvey select_rank(const MatrixView<double>& V, std::vector<Index> ranks,
                                 const Options& options = {}, HoldOut method = HoldOut::automatic);

}  // namespace cunmf
