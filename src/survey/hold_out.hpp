// Two ways to hold data out of a fit, each at a cost linear in the stored entries. Scoring whole
// rows that W was solved on would not do: that error only falls with k.
#pragma once

#include <vector>

#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>
#include <cunmf/result.hpp>

#include "survey/scorer.hpp"

namespace cunmf {

struct Wholeness {
  bool whole_numbers = true;
  double zero_share = 0;
  double one_share = 0;  // of the positive entries
};

// V is the caller's matrix times `scale`.
template <class T>
Wholeness wholeness_of(const MatrixView<T>& V, double scale);

// Each counted event goes to training with probability 0.8, and otherwise to the test. For Poisson
// counts the two parts are independent, with the same components. For any others they share their
// noise, and a fit gains by learning it.
template <class T>
class Thinning {
 public:
  Thinning(const Tempered<T>& data, const Scorer<T>& scorer, std::uint64_t seed);

  [[nodiscard]] MatrixView<T> training() const { return training_.view(); }
  // Of the test counts, from a fit to the training counts.
  [[nodiscard]] GroupLosses held_out(const Result<T>& fit) const;
  // The same for the best rank-1 model, which has a closed form.
  [[nodiscard]] GroupLosses rank_one() const;

 private:
  const Scorer<T>& scorer_;
  Derived<T> training_;
  Derived<T> test_;
};

// H is fitted without a third of the rows. Each fifth of those rows' columns is then predicted,
// with W solved on the other columns. Every entry is so predicted by factors that never saw it,
// which asks nothing of the noise but that entries do not share it.
template <class T>
class BlockFolds {
 public:
  BlockFolds(const Tempered<T>& data, const Scorer<T>& scorer, std::uint64_t seed);

  // Unfinished if the caller cancels.
  [[nodiscard]] GroupLosses held_out(Index k, const Options& options) const;

 private:
  // The fold of each row and of each column.
  struct Deal {
    std::vector<int> rows;
    std::vector<int> cols;
  };

  // Returns false if the caller cancels.
  bool add_fold(const Deal& deal, int fold, Index k, Options options, GroupLosses& losses) const;

  const Tempered<T>& data_;
  const Scorer<T>& scorer_;
  std::vector<Deal> deals_;
};

}  // namespace cunmf
