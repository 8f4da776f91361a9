// The shape of a factor, and the float64 sums that a half step leaves behind.
#pragma once

#include "kernels/portable.hpp"

namespace cunmf {

// W and Hᵀ are both tall and row-major, `width` wide. Several fits may lie side by side: fit i
// has columns [i · stride, i · stride + k). All other columns hold zeros. The stride is k for
// Accumulation::product, and k padded as a width is for Accumulation::entries.
struct FactorShape {
  int k = 0;
  int fits = 1;
  int stride = 0;
  int width = 0;
  bool has_gram = false;  // whether the totals include FᵀF, as they do for Frobenius
};

// Up to the last fit's last component.
CUNMF_PORTABLE int used_columns(const FactorShape& shape) {
  return shape.stride * (shape.fits - 1) + shape.k;
}

// With F the factor before the step, F' after it, G the fixed one, Q = GᵀG and B = V·G:
enum Total : int {
  total_cross_before,  // <F, B>
  total_cross,         // <F', B>
  total_fitted,        // <F'ᵀF', Q>, which is ‖WH‖²
  total_divergence,    // the loss before the step
  total_gain,          // the sum of multiplicative_gain or coordinate_gain over all sweeps
  total_change,        // the sum of objective_change
  total_active_rows,   // rows that have not converged yet
  total_scalars,
};

// Without extrapolation a coordinate step gives this in that place: the sum of projected_slope.
inline constexpr Total total_gradient = total_change;

// One fit's totals are the scalars, then F' summed by column, then its squares summed by column,
// then F'ᵀF' (k × k, both triangles). The fits' totals follow one another.
CUNMF_PORTABLE Index sums_offset() {
  return total_scalars;
}

CUNMF_PORTABLE Index squares_offset(const FactorShape& shape) {
  return sums_offset() + shape.k;
}

CUNMF_PORTABLE Index gram_offset(const FactorShape& shape) {
  return squares_offset(shape) + shape.k;
}

CUNMF_PORTABLE Index totals_length(const FactorShape& shape) {
  return gram_offset(shape) + (shape.has_gram ? Index{shape.k} * shape.k : 0);
}

}  // namespace cunmf
