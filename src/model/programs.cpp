// From one rank's restarts to gene programs.
#include <algorithm>
#include <numeric>

#include <cunmf/fit.hpp>
#include <cunmf/programs.hpp>

#include "core/dense_views.hpp"
#include "model/description.hpp"
#include "model/gene_model.hpp"
#include "model/gene_regression.hpp"
#include "model/orientation.hpp"
#include "model/places.hpp"
#include "model/program_checks.hpp"

namespace cunmf {
namespace {

// Sets the spectra, each summing to one, with the most used first. Returns the usages that go with
// them.
DenseMatrix<double> put_most_used_first(const Consensus<float>& found, GenePrograms& programs) {
  const Index k = found.H.rows;
  const std::vector<double> sizes = column_sums(found.H.view().transposed());
  std::vector<double> use(k);
  for (Index cell = 0; cell < found.W.rows; ++cell) {
    const float* row = &found.W(cell, 0);
    const double sum = std::inner_product(sizes.begin(), sizes.end(), row, 0.0);
    for (Index j = 0; j < k && sum > 0; ++j) use[j] += row[j] * sizes[j] / sum;
  }
  const std::vector<Index> order = top_genes(dense(use.data(), 1, k), 0, k);
  DenseMatrix<double> usages(found.W.rows, k);
  programs.spectra = {k, found.H.cols};
  programs.clusters = found.clusters;
  for (Index j = 0; j < k; ++j) {
    const Index from = order[j];
    for (Index cell = 0; cell < usages.rows; ++cell)
      usages(cell, j) = found.W(cell, from) * sizes[from];
    for (Index gene = 0; gene < found.H.cols && sizes[from] > 0; ++gene) {
      programs.spectra(j, gene) = found.H(from, gene) / sizes[from];
    }
    for (std::size_t row = 0; row < found.clusters.size(); ++row) {
      if (found.clusters[row] == from) programs.clusters[row] = j;
    }
    programs.stability.push_back(found.stability[from]);
  }
  return usages;
}

Description describe_programs(const CellCounts& cells, const Options& options) {
  Dataset<float> labels{.documents = cells.cells};
  (cells.cells == Documents::rows ? labels.row_labels : labels.column_labels) = cells.cell_labels;
  term_labels(labels) = cells.gene_labels;
  Description model = describe(labels, options);
  model.command = "programs";
  model.gene_weights = cells.weights;
  return model;
}

}  // namespace

GenePrograms gene_programs(const CellCounts& cells, const PoolView& pool, double outlier_threshold,
                           const Options& options) {
  check_programs(cells, options);
  Ticker ticker(options);
  GenePrograms programs{
      {{{.stop_reason = StopReason::cancelled}}, describe_programs(cells, options)}, cells.genes};
  programs.options.restarts = pool.restarts();
  programs.outlier_threshold = outlier_threshold;
  const Consensus<float> found = consensus(cells.scaled.view(), pool, options, outlier_threshold);
  if (found.stop_reason == StopReason::cancelled) return programs;
  programs.silhouette = found.silhouette;
  GeneRegression regression =
      regress_genes(cells, put_most_used_first(found, programs), options.threads, ticker);

  // The usages are fitted again, to counts per million, as those of new cells will be.
  const std::vector<double> weights = taken(programs.gene_weights, cells.genes);
  const SparseMatrix<float> V = std::visit(
      [&](const auto& counts) {
        return GenePasses(counts, options.threads, ticker)
            .template weighted<float>(cells.genes, weights, cells.totals);
      },
      cells.counts);
  if (ticker.cancelled()) return programs;
  const DenseMatrix<float> H =
      weighted_spectra<float>(regression.spectra_tpm.view(), cells.genes, programs.gene_weights);
  static_cast<Result<float>&>(programs) = transform(V.view(), H.view(), options);
  programs.H = std::move(regression.spectra_tpm);
  programs.gene_scores = std::move(regression.scores);
  programs.restart_losses = found.restart_losses;
  programs.best_restart = found.best_restart;
  if (programs.gpu_failure.empty()) programs.gpu_failure = found.gpu_failure;
  programs.seconds = ticker.seconds();
  turn_back(programs, cells.cells);
  return programs;
}

std::vector<Index> top_genes(DenseView<const double> gene_scores, Index program, Index count) {
  std::vector<Index> genes(gene_scores.cols);
  std::iota(genes.begin(), genes.end(), 0);
  std::ranges::stable_sort(genes, std::greater{},
                           [&](Index gene) { return gene_scores(program, gene); });
  genes.resize(std::clamp<Index>(count, 0, gene_scores.cols));
  return genes;
}

}  // namespace cunmf
