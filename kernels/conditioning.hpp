#pragma once

#include "kernels/portable.hpp"

namespace cunmf {

// Of a k × k Gram matrix plus a ridge, scaled to a unit diagonal. A line of zeros does not count.
// `scratch` has room for a triangle.
CUNMF_PORTABLE bool has_eigenvalue_below(double least, const double* gram, int k, double ridge,
                                         double* scratch) {
  double* line = scratch;
  for (int i = 0; i < k; line += ++i) {  // Cholesky's factor, which exists if there is none
    const double* earlier = scratch;
    double pivot = (1 - least) * (gram[Index{i} * k + i] + ridge);
    for (int j = 0; j < i; earlier += ++j) {
      double sum = gram[Index{i} * k + j];
      for (int l = 0; l < j; ++l) sum -= line[l] * earlier[l];
      line[j] = sum * earlier[j];
      pivot -= line[j] * line[j];
    }
    if (pivot < 0) return true;
    line[i] = pivot > 0 ? 1 / sqrt(pivot) : 0;
  }
  return false;
}

}  // namespace cunmf
