#pragma once

#include "core/ticker.hpp"
#include "solver/fit_batch.hpp"
#include "solver/problem.hpp"
#include "solver/transfer.hpp"

namespace cunmf {

// Refuses a start whose shapes do not fit V, k and the options.
template <class T>
void check_start(const Start<T>& start, Index rows, Index cols, Index k, const Options& options);

// Whether the call is a transform: all of H is fixed, and W has no start.
template <class T>
bool solves_rows_only(const Start<T>& start, Index k, const Options& options) {
  return options.fixed_components == k && !is_given(start.W);
}

// Makes starting factors: given, random, or from the SVD. All are in proportion to V.
template <class T>
class Starter {
 public:
  Starter(Problem<T>& problem, int k, const Options& options, const Start<T>& given);

  [[nodiscard]] FactorScales scales() const { return scales_; }

  // Restart r is the random start of seed + r · 2^32, so that neighbouring seeds share none.
  void fill(FitBatch<T>& batch, int fit, Index restart, Ticker& ticker);

  // The most back-end memory that a start holds beside the factors.
  static std::size_t workspace_bytes(const Padding& padding, Index rows, Index cols, int k);

 private:
  [[nodiscard]] Init choose_init() const;
  void choose_scales(const ValueSummary& w, const ValueSummary& h);
  [[nodiscard]] std::vector<ColumnFill> random_fills(Side side, std::uint64_t seed,
                                                     double mean) const;
  void fill_from_svd(FitBatch<T>& batch, int fit, Ticker& ticker);

  Problem<T>& problem_;
  int k_;
  const Options& options_;
  double level_;  // the entry of W and of H at which WH equals V's mean
  Staged<T> given_w_;
  Staged<T> given_h_;
  Init init_ = Init::random;
  FactorScales scales_;
};

}  // namespace cunmf
