// A prior for fits with missing entries, where a row that is seldom seen would otherwise fit its
// few entries with huge values. Each component of each factor is taken to be Gaussian, and its mean
// and variance and the noise are estimated again after every iteration, as in variational Bayes.
#pragma once

#include "kernels/portable.hpp"
#include "kernels/totals.hpp"
#include "kernels/values.hpp"

namespace cunmf {

// One factor's, for one fit. With c the sum of its entries' curvatures, which under Frobenius
// is their number, a row f pays, for each component,
//   strength · (f - mean)² / 2  +  c · blur · f² / 2.
// The second part is the loss to expect from the other factor's being uncertain.
template <class Number>
struct PriorView {
  Number* data = nullptr;
  int k = 0;

  [[nodiscard]] CUNMF_PORTABLE static Index length(int k) { return 3 * Index{k}; }
  [[nodiscard]] CUNMF_PORTABLE Number& mean(int j) const { return data[j]; }
  [[nodiscard]] CUNMF_PORTABLE Number& strength(int j) const { return data[k + j]; }
  [[nodiscard]] CUNMF_PORTABLE Number& blur(int j) const { return data[2 * k + j]; }
};

// A Newton step's totals have the scalars' layout, with these in the places that it has no use
// for. An entry's slack is one over its curvature, so its posterior variance is the noise times
// that. Where a factor's sums and squares would be are each component's sum of the slack, and of
// the slack times its row's c.
inline constexpr Total total_curvature = total_cross;
inline constexpr Total total_blurred = total_fitted;  // the sum of c · blur · f²

// What the estimates are made from, for one factor of one fit.
struct PriorEvidence {
  PriorView<double> prior;
  const double* moments;
  const double* step_totals;
  double rows;
  int first_free;
};

namespace prior {

// A strong prior at the start would kill components before they had found their place. So the noise
// is held to this share of V's variance at first, and the bound grows by this much an iteration.
inline constexpr double first_noise = 0.003;
inline constexpr double noise_growth = 1.3;

// The most variance that a component is allowed under Frobenius, over its squared mean. A few huge
// entries must not vouch for themselves: a component that fits one burst of counts predicts wildly
// where it is missing. One of k disjoint blocks has about k, so the bound grows with k, and fades
// where no entry is ten times the size of the others.
CUNMF_PORTABLE double widest_spread(int k, const ValueSummary& v) {
  const double tail =
      v.squares > 0 ? v.max * v.max * static_cast<double>(v.positive) / v.squares : 1;
  return larger(1.5, k / 6.0) * larger(1.0, 100 / tail);
}

// `doubt` is the noise that the step's slacks go with, or zero before there has been a step.
CUNMF_PORTABLE void fit_components(const FactorShape& shape, const PriorEvidence& own, double doubt,
                                   double noise, double widest, double most_strength) {
  for (int j = 0; j < shape.k; ++j) {
    const double mean = own.moments[sums_offset() + j] / own.rows;
    const double spread = own.moments[squares_offset(shape) + j] / own.rows - mean * mean;
    const double slack = doubt > 0 ? doubt * own.step_totals[sums_offset() + j] / own.rows : 0;
    // Before a step the entries may all be alike, which says nothing of their variance.
    const double variance =
        doubt > 0 ? smaller(larger(spread, 0.0) + slack, mean * mean * widest) : mean * mean;
    own.prior.mean(j) = mean;
    own.prior.strength(j) = variance * most_strength > noise ? noise / variance : most_strength;
    if (doubt == 0) own.prior.blur(j) = 0;
    if (noise == 0) own.prior.strength(j) = 0;
  }
}

// The mean posterior variance of the other factor's entries, as V's entries meet them.
CUNMF_PORTABLE void fit_blur(const FactorShape& shape, const PriorEvidence& own,
                             const PriorEvidence& other, double noise) {
  const double curvature = other.step_totals[total_curvature];
  for (int j = 0; j < shape.k; ++j) {
    const double slack = other.step_totals[squares_offset(shape) + j];
    own.prior.blur(j) = curvature > 0 ? noise * slack / curvature : 0;
  }
}

// The component is now this many times as large, and the other factor's that much smaller.
CUNMF_PORTABLE void rescale(const PriorView<double>& prior, int j, double scale) {
  prior.mean(j) *= scale;
  prior.strength(j) /= scale * scale;
  prior.blur(j) /= scale * scale;
}

// Twice the loss to expect of an entry, given what is uncertain in both factors.
CUNMF_PORTABLE double expected_noise(const FactorShape& shape, const PriorEvidence& own,
                                     double loss, double noise, double observed) {
  double freedom = 0;
  for (int j = own.first_free; j < shape.k; ++j) {
    freedom += larger(own.rows - own.prior.strength(j) * own.step_totals[sums_offset() + j], 0.0);
  }
  return (2 * loss + own.step_totals[total_blurred] + noise * smaller(freedom, 0.9 * observed)) /
         observed;
}

}  // namespace prior
}  // namespace cunmf
