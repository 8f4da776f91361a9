// How one entry f of a factor changes. Every function is free of branches once inlined, so the
// CPU runs it across vector lanes and the GPU across threads.
#pragma once

#include "kernels/portable.hpp"

namespace cunmf {

template <class T>
struct RuleConstants {
  T l1 = 0;
  T l2 = 0;
  T epsilon = 0;
  T exponent = 1;       // on the multiplicative ratio
  T over_zero = 0;      // the ratio where the denominator is zero: 0, or NaN in strict mode
  T row_tolerance = 0;  // see row_has_converged
};

// ---- Multiplicative updates: f <- f · ratio^exponent

template <class T>
CUNMF_PORTABLE T penalized_denominator(T f, T denominator, const RuleConstants<T>& constants) {
  return denominator + constants.l1 + constants.l2 * f + constants.epsilon;
}

// The cap only keeps 0 · ratio from being 0 · infinity.
template <class T>
CUNMF_PORTABLE T multiplicative_ratio(T numerator, T penalized, const RuleConstants<T>& constants) {
  const T ratio = smaller(numerator / penalized, Precision<T>::most);
  return penalized > 0 ? ratio : constants.over_zero;
}

// The first-order fall in the objective, which is never negative and does not cancel.
template <class T>
CUNMF_PORTABLE T multiplicative_gain(T f, T next, T numerator, T penalized) {
  return (next - f) * (numerator - penalized);
}

// A multiplicative step cannot leave zero and is slow near it, so when extrapolating, an entry
// that wants to grow is lifted to a small share of its row. `row_mass` is the row's sum of
// f · penalized denominator, before the step. A row of zeros has none, and grows from next to
// nothing.
template <class T>
CUNMF_PORTABLE T lift_from_zero(T next, T numerator, T penalized, T row_mass) {
  const T share = row_mass > 0 ? static_cast<T>(1e-5) * row_mass / numerator : T{0x1p-40};
  return numerator > penalized ? larger(next, share) : next;
}

// next · (next / previous)^weight, in a rational form that stays within a factor of three.
// With a weight of zero, `previous` may hold anything finite.
template <class T>
CUNMF_PORTABLE T extrapolate_ratio(T next, T previous, T weight) {
  const T change = weight * (next - previous) / larger(next + previous, Precision<T>::least);
  const T bounded = smaller(larger(change, T{-0.5}), T{0.5});
  return next * ((1 + bounded) / (1 - bounded));
}

// ---- Coordinate descent (HALS), with Q = GᵀG and b the row of V·G

// 1 / (Q_jj + l2), or zero for a component whose other half is dead or too small to divide by.
template <class T>
CUNMF_PORTABLE T inverse_curvature(double diagonal, T l2, double largest_entry) {
  const double curvature = diagonal + l2;
  return curvature > ldexp(largest_entry, -70) && curvature > Precision<T>::least
             ? static_cast<T>(1 / curvature)
             : 0;
}

// `others` is the sum of Q_ji · f_i over i != j. Leaving the diagonal out makes an empty row
// exactly zero. A component without curvature is left alone, so that its other half can revive.
template <class T>
CUNMF_PORTABLE T coordinate_minimum(T f, T b, T others, T inverse, T l1) {
  const T minimum = larger((b - l1 - others) * inverse, T{0});
  return inverse > 0 ? minimum : f;
}

// `curvature` is Q_jj + l2.
template <class T>
CUNMF_PORTABLE T coordinate_gain(T f, T next, T curvature) {
  return curvature * (next - f) * (next - f);
}

// The size of the slope, unless a bound is in the way.
template <class T>
CUNMF_PORTABLE T projected_slope(T f, T b, T others, T curvature, T l1) {
  const T slope = curvature * f + others - b + l1;
  return larger(-slope, f > 0 ? slope : 0);
}

template <class T>
CUNMF_PORTABLE T extrapolate_step(T next, T previous, T weight) {
  return larger(next + weight * (next - previous), T{0});
}

// This entry's part of the objective's exact change, given its entry of ((f + next) / 2) · Q.
// Unlike a difference of two losses, it does not cancel when the fit is close.
template <class T>
CUNMF_PORTABLE T objective_change(T f, T next, T b, T midpoint_product,
                                  const RuleConstants<T>& constants) {
  return (next - f) * (midpoint_product - b + constants.l1 + constants.l2 * T{0.5} * (f + next));
}

// ---- Solving rows one by one against a fixed factor

// A row's state is its extrapolation weight, or this once it has converged.
inline constexpr int row_finished = -1;

// `gain` is the row's gain in one sweep, and `size` its sum of next · numerator.
// A negative tolerance is never met.
template <class T>
CUNMF_PORTABLE bool row_has_converged(T gain, T size, T row_tolerance) {
  return row_tolerance >= 0 && !(gain > row_tolerance * size);
}

// Nesterov's 1/2, 2/3, 3/4, ..., begun again when the row moves uphill (O'Donoghue and Candès).
// `slope` is the row's sum of (next - previous) · (penalized denominator - numerator).
template <class T>
CUNMF_PORTABLE T next_row_weight(T weight, T slope) {
  return weight > 0 && slope > 0 ? 0 : 1 / (2 - weight);
}

}  // namespace cunmf
