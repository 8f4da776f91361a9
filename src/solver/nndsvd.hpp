// Boutsidis and Gallopoulos (2008): each singular pair gives the heavier of its positive and its
// negative parts. A pair that is only rounding gives a small random component.
#pragma once

#include "solver/fit_batch.hpp"
#include "solver/svd.hpp"
#include "solver/tall_algebra.hpp"

namespace cunmf {

// On its diagonal is the squared norm of each singular vector's positive part.
template <class T>
DenseMatrix<double> positive_gram(Problem<T>& problem, Side side, const TallBuffer<T>& vectors) {
  Backend<T>& backend = problem.backend();
  const Tall<const T> all = vectors.in();
  const TallBuffer<T> positive(backend, all.rows, all.cols);
  const std::vector<ColumnFill> keep(all.cols, {.scale = 1});
  backend.fill(positive.columns(0, all.cols), vectors.columns(0, all.cols), keep.data());
  return gram_of(problem, side, positive.in());
}

template <class T>
void fill_from_svd(FitBatch<T>& batch, int fit, const Svd<T>& svd, Init init, std::uint64_t seed) {
  Problem<T>& problem = batch.problem();
  const int k = batch.k();
  const double entry = even_entry(problem, k);
  const DenseMatrix<double> left = positive_gram(problem, Side::w, svd.left);
  const DenseMatrix<double> right = positive_gram(problem, Side::h, svd.right);
  for (const Side side : {Side::w, Side::h}) {
    std::vector<ColumnFill> fills = random_fills(problem, side, k, seed, entry / 100);
    for (int j = 0; j < k; ++j) {
      const bool positive = left(j, j) * right(j, j) >= (1 - left(j, j)) * (1 - right(j, j));
      const double left_share = positive ? left(j, j) : 1 - left(j, j);
      const double right_share = positive ? right(j, j) : 1 - right(j, j);
      const double weight = svd.values[j] * std::sqrt(left_share * right_share);
      if (!(weight > 0)) continue;
      const double own_share = side == Side::w ? left_share : right_share;
      fills[j].scale = (positive ? 1 : -1) * std::sqrt(weight / own_share);
      if (init != Init::nndsvdar) fills[j].spread = 0;
      if (init == Init::nndsvda) fills[j].offset = entry / 2;
    }
    const TallBuffer<T>& vectors = side == Side::w ? svd.left : svd.right;
    problem.backend().fill(batch.factor(side, fit), vectors.columns(0, k), fills.data());
  }
}

}  // namespace cunmf
