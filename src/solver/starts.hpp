#pragma once

#include "core/ticker.hpp"
#include "solver/fit_batch.hpp"
#include "solver/transfer.hpp"
#include "solver/warm_up.hpp"

namespace cunmf {

// Refuses a start whose shapes do not fit V, k and the options.
template <class T>
void check_start(const Start<T>& start, Index rows, Index cols, Index k, const Options& options);

// Whether the call is a transform: all of H is fixed, and W has no start.
template <class T>
bool solves_rows_only(const Start<T>& start, Index k, const Options& options) {
  return options.fixed_components == k && !is_given(start.W);
}

// Makes starting factors: given, random, from the SVD, or warmed up. All are in proportion to V.
template <class T>
class Starter {
 public:
  // No fit of the problem is in hand, since a warm-up makes its own.
  Starter(Problem<T>& problem, int k, const Options& options, const Start<T>& given,
          Ticker& ticker);

  [[nodiscard]] FactorScales scales() const { return scales_; }

  // Restart 0 starts as a single fit would. Restart r is the random start of seed + r · 2^32, so
  // that neighbouring seeds share none.
  void fill(FitBatch<T>& batch, int fit, Index restart, Ticker& ticker);

  // The most back-end memory that a start holds beside the factors.
  static std::size_t workspace_bytes(const Padding& padding, Index rows, Index cols, int k);

 private:
  [[nodiscard]] Init choose_init() const;
  void choose_scales(const ValueSummary& w, const ValueSummary& h);
  void revive_dead(FitBatch<T>& batch);

  Problem<T>& problem_;
  int k_;
  const Options& options_;
  Staged<T> given_w_;
  Staged<T> given_h_;
  Init init_ = Init::random;
  FactorScales scales_;
  FactorPair<T> warmed_;
};

}  // namespace cunmf
