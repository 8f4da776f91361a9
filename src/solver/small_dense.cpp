#include "solver/small_dense.hpp"

#include <algorithm>
#include <cmath>

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>

namespace cunmf {

// Shifted Cholesky QR on the equilibrated Gram matrix; the shift keeps it positive definite.
std::vector<double> orthonormalizer(const std::vector<double>& gram, int size) {
  Eigen::VectorXd inverse_norms(size);
  for (Eigen::Index j = 0; j < size; ++j) {
    const double squares = gram[j * size + j];
    inverse_norms[j] = squares > 0 ? 1 / std::sqrt(squares) : 0;
  }
  Eigen::MatrixXd cosines(size, size);
  for (Eigen::Index j = 0; j < size; ++j) {
    for (Eigen::Index i = 0; i < size; ++i) {
      cosines(i, j) = gram[j * size + i] * inverse_norms[i] * inverse_norms[j];
    }
    cosines(j, j) += 1e-13 * size;
  }
  // L⁻¹·D in column-major order is D·L⁻ᵀ in row-major order.
  Eigen::MatrixXd mixer = inverse_norms.asDiagonal();
  Eigen::LLT<Eigen::MatrixXd>(cosines).matrixL().solveInPlace(mixer);
  return {mixer.data(), mixer.data() + mixer.size()};
}

Eigenpairs gram_eigenpairs(const std::vector<double>& gram, int size) {
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::MatrixXd(Eigen::Map<const Eigen::MatrixXd>(gram.data(), size, size)));
  Eigenpairs pairs{std::vector<double>(size), std::vector<double>(gram.size())};
  for (Eigen::Index j = 0; j < size; ++j) {
    const Eigen::Index rising = size - 1 - j;
    pairs.values[j] = std::max(0.0, solver.eigenvalues()[rising]);
    for (Eigen::Index i = 0; i < size; ++i) {
      pairs.vectors[i * size + j] = solver.eigenvectors()(i, rising);
    }
  }
  return pairs;
}

}  // namespace cunmf
