// The automatic solver's own start. A fit at rank k is often caught with two topics in one
// component and another spent on next to nothing. A short fit with components to spare has room for
// them all, and merging then keeps the k that matter most.
#pragma once

#include "core/ticker.hpp"
#include "solver/fit_batch.hpp"

namespace cunmf {

// W and Hᵀ, in the solver's scale.
template <class T>
using FactorPair = std::array<TallBuffer<T>, 2>;

template <class T>
bool are_made(const FactorPair<T>& factors) {
  return factors[0].data() != nullptr;
}

template <class T>
void take_factors(FitBatch<T>& batch, int fit, FactorPair<T> factors) {
  for (const Side side : {Side::w, Side::h}) {
    batch.problem().backend().copy_matrix(batch.factor(side, fit),
                                          factors[static_cast<int>(side)].columns(0, batch.k()), 1);
  }
}

// How many components the short fit has.
int warm_up_rank(Index rows, Index cols, int k);

// No fit of the problem is in hand. The factors are empty if it overflowed.
template <class T>
FactorPair<T> warm_up(Problem<T>& problem, int k, const Options& options, FactorScales scales,
                      Ticker& ticker);

}  // namespace cunmf
