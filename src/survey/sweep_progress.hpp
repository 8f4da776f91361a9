// What the calls that try several ranks share.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "core/ticker.hpp"

namespace cunmf {

inline void put_in_order(std::vector<Index>& ranks) {
  if (ranks.empty()) throw InvalidOption("there are no ranks to choose from");
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

// Shows the ranks' fits to the caller as one run. A rank's share of the work is taken as its k.
class SweepProgress {
 public:
  SweepProgress(const Options& options, const std::vector<Index>& ranks)
      : ticker_(options),
        restarts_(options.restarts),
        total_(static_cast<double>(std::accumulate(ranks.begin(), ranks.end(), Index{0}))) {
    ticker_.progress.fits = restarts_ * std::ssize(ranks);
  }

  // `counts` is false for the fits that only score a rank.
  std::function<bool(const Progress&)> callback(Index k, bool counts) {
    return [this, k, counts](const Progress& inner) {
      Progress& outer = ticker_.progress;
      outer.iteration = inner.iteration;
      outer.loss = inner.loss;
      if (counts) {
        outer.fits_done = ranks_done_ * restarts_ + inner.fits_done;
        outer.fraction = (done_ + inner.fraction * static_cast<double>(k)) / total_;
      }
      return ticker_.tick();
    };
  }

  void finish_rank(Index k) {
    done_ += static_cast<double>(k);
    ++ranks_done_;
  }

  Ticker& ticker() { return ticker_; }

 private:
  Ticker ticker_;
  Index restarts_;
  double total_;
  double done_ = 0;
  Index ranks_done_ = 0;
};

}  // namespace cunmf
