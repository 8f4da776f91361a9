// The two small dense problems of the SVD. Matrices are size × size and row-major.
#pragma once

#include <vector>

namespace cunmf {

// M such that Y·M has orthonormal columns, given YᵀY. M is triangular, so each column keeps its
// place. A column that depends on the earlier ones comes out shorter than one, never longer.
std::vector<double> orthonormalizer(const std::vector<double>& gram, int size);

struct Eigenpairs {
  std::vector<double> values;   // falling, and at least zero
  std::vector<double> vectors;  // in columns
};

Eigenpairs gram_eigenpairs(const std::vector<double>& gram, int size);

}  // namespace cunmf
