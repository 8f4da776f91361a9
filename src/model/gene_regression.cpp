#include "model/gene_regression.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

#include "core/dense_views.hpp"
#include "kernels/bounded_quadratic.hpp"
#include "model/gene_passes.hpp"
#include "solver/small_dense.hpp"

namespace cunmf {
namespace {

// Of k columns of `tall`, from `first`.
std::vector<double> gram_of_columns(const DenseMatrix<double>& tall, Index first, Index k) {
  std::vector<double> gram(k * k);
  for (Index row = 0; row < tall.rows; ++row) {
    const double* entries = &tall(row, first);
    for (Index i = 0; i < k; ++i) {
      for (Index j = 0; j < k; ++j) gram[i * k + j] += entries[i] * entries[j];
    }
  }
  return gram;
}

// A program that no cell uses gets coefficients of zero.
DenseMatrix<double> pseudo_inverse(const std::vector<double>& gram, int k) {
  const Eigenpairs pairs = gram_eigenpairs(gram, k);
  DenseMatrix<double> inverse(k, k);
  for (Index e = 0; e < k && pairs.values[e] > 1e-14 * k * pairs.values[0]; ++e) {
    for (Index i = 0; i < k; ++i) {
      for (Index j = 0; j < k; ++j) {
        inverse(i, j) += pairs.vectors[i * k + e] * pairs.vectors[j * k + e] / pairs.values[e];
      }
    }
  }
  return inverse;
}

// Least squares with no negative coefficient, from the normal equations.
class NonNegativeFit {
 public:
  NonNegativeFit(const std::vector<double>& gram, int k)
      : work_(BoundedQuadratic<double>::work_length(k)), quadratic_({work_.data()}, k, 0), k_(k) {
    for (Index i = 0; i < k; ++i) {
      for (Index j = 0; j <= i; ++j) quadratic_.hessian[triangle(i) + j] = gram[i * k + j];
      quadratic_.inverse[i] = gram[i * k + i] > 0 ? 1 / gram[i * k + i] : 0;
    }
  }

  const double* solve(const double* products) {
    for (Index j = 0; j < k_; ++j) {
      quadratic_.x[j] = 0;
      quadratic_.slope[j] = -products[j];
      quadratic_.noise[j] = 1e-12 * products[j];
    }
    quadratic_.solve(1);
    return quadratic_.x.data;
  }

 private:
  std::vector<double> work_;
  BoundedQuadratic<double> quadratic_;
  Index k_;
};

}  // namespace

GeneRegression regress_genes(const CellCounts& cells, const DenseMatrix<double>& usages,
                             int threads, Ticker& ticker) {
  const Index k = usages.cols;
  const Index genes = std::ssize(cells.mean);
  // Each cell's usages, and then their shares of its sum.
  DenseMatrix<double> predictors(usages.rows, 2 * k);
  for (Index cell = 0; cell < usages.rows; ++cell) {
    const double sum = std::accumulate(&usages(cell, 0), &usages(cell, 0) + k, 0.0);
    for (Index j = 0; j < k && sum > 0; ++j) {
      predictors(cell, j) = usages(cell, j);
      predictors(cell, k + j) = usages(cell, j) / sum;
    }
  }
  const auto rank = static_cast<int>(k);
  const DenseMatrix<double> inverse = pseudo_inverse(gram_of_columns(predictors, 0, k), rank);
  const cpu::Team team(threads);
  const std::vector<double> shares_gram = gram_of_columns(predictors, k, k);
  std::deque<NonNegativeFit> fits;
  for (int thread = 0; thread < team.max_threads(); ++thread) fits.emplace_back(shares_gram, rank);

  for (Index cell = 0; cell < usages.rows; ++cell) {
    const double per_million = cells.totals[cell] > 0 ? million / cells.totals[cell] : 0;
    for (Index j = 0; j < 2 * k; ++j) predictors(cell, j) *= per_million;
  }
  DenseMatrix<double> products(genes, 2 * k);
  std::visit(
      [&](const auto& V) {
        GenePasses(V, threads, ticker).by_genes([&](Index cell, Index gene, double count) {
          const double* from = &predictors(cell, 0);
          double* to = &products(gene, 0);
          for (Index j = 0; j < 2 * k; ++j) to[j] += count * from[j];
        });
      },
      cells.counts);

  const std::vector<double> sums = column_sums(usages.view());
  GeneRegression found{{k, genes}, {k, genes}};
  const auto regress = [&](Index gene, NonNegativeFit& fit) {
    const double* spectrum = fit.solve(&products(gene, k));
    for (Index j = 0; j < k; ++j) found.spectra_tpm(j, gene) = static_cast<float>(spectrum[j]);
    for (Index j = 0; j < k && cells.deviation[gene] > 0; ++j) {
      const double z = (products(gene, j) - cells.mean[gene] * sums[j]) / cells.deviation[gene];
      for (Index i = 0; i < k; ++i) found.scores(i, gene) += inverse(i, j) * z;
    }
  };
  constexpr Index task_genes = 256;
  team.run_unflushed(divide_up(genes, task_genes), [&](Index task, int thread) {
    for (Index gene = task * task_genes; gene < std::min(genes, (task + 1) * task_genes); ++gene) {
      regress(gene, fits[thread]);
    }
  });
  return found;
}

}  // namespace cunmf
