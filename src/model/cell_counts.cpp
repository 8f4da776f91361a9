// Choosing the overdispersed genes, and scaling their counts.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include <cunmf/programs.hpp>

#include "model/gene_model.hpp"
#include "model/gene_passes.hpp"
#include "model/orientation.hpp"

namespace cunmf {
namespace {

struct Moments {
  double sum = 0;
  double squares = 0;

  void add(double value) {
    sum += value;
    squares += value * value;
  }
  // What cancellation leaves of a constant is no variance.
  [[nodiscard]] double variance(double count) const {
    const double excess = squares - sum * sum / count;
    return excess > 1e-12 * squares ? excess / count : 0;
  }
};

// With linear interpolation.
double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - below);
}

// A gene's variance over its mean is compared with a · mean + b. The 20 most expressed genes give
// a, as their least squared coefficient of variation, and the middling ones give b, as their
// median.
std::vector<double> dispersion_ratios(const std::vector<double>& mean,
                                      const std::vector<double>& deviation) {
  const auto fano = [&](Index gene) { return deviation[gene] * deviation[gene] / mean[gene]; };
  std::vector<Index> seen;
  std::vector<double> fanos;
  for (Index gene = 0; gene < std::ssize(mean); ++gene) {
    if (mean[gene] == 0) continue;
    seen.push_back(gene);
    fanos.push_back(fano(gene));
  }
  std::ranges::stable_sort(seen, std::greater{}, [&](Index gene) { return mean[gene]; });
  double slope = HUGE_VAL;
  for (const Index gene : std::span(seen).first(std::min<std::size_t>(20, seen.size()))) {
    slope = std::min(slope, fano(gene) / mean[gene]);
  }
  const auto is_middling = [](const std::vector<double>& values) {
    return [low = quantile(values, 0.1), high = quantile(values, 0.9)](double value) {
      return value > low && value < high;
    };
  };
  const auto has_middling_mean = is_middling(mean);
  const auto has_middling_fano = is_middling(fanos);
  std::vector<double> middling;
  for (const Index gene : seen) {
    if (has_middling_mean(mean[gene]) && has_middling_fano(fano(gene)))
      middling.push_back(fano(gene));
  }
  const double floor = quantile(middling.empty() ? fanos : middling, 0.5);

  std::vector<double> ratios(mean.size());
  for (const Index gene : seen) {
    if (deviation[gene] > 0) ratios[gene] = fano(gene) / (slope * mean[gene] + floor);
  }
  return ratios;
}

template <class T>
void choose_and_scale(CellCounts& cells, const GenePasses<T>& passes, Index all_genes, Index wanted,
                      Ticker& ticker) {
  std::vector<Moments> raw(all_genes);
  std::vector<Moments> per_million(all_genes);
  passes.by_genes([&](Index cell, Index gene, double count) {
    raw[gene].add(count);
    per_million[gene].add(count / cells.totals[cell] * million);
  });
  if (ticker.cancelled()) return;
  const auto n = static_cast<double>(cells.totals.size());
  for (Index gene = 0; gene < all_genes; ++gene) {
    cells.mean.push_back(per_million[gene].sum / n);
    cells.deviation.push_back(std::sqrt(per_million[gene].variance(n)));
    if (cells.deviation[gene] > 0 && raw[gene].variance(n) > 0) cells.genes.push_back(gene);
  }
  if (cells.genes.empty()) throw InvalidInput("no gene varies between cells");
  if (std::ssize(cells.genes) > wanted) {
    const std::vector<double> ratios = dispersion_ratios(cells.mean, cells.deviation);
    std::ranges::stable_sort(cells.genes, std::greater{}, [&](Index gene) { return ratios[gene]; });
    cells.genes.resize(wanted);
    std::ranges::sort(cells.genes);
  }
  cells.weights.resize(all_genes);
  for (const Index gene : cells.genes) cells.weights[gene] = 1 / cells.deviation[gene];
  std::vector<double> weights;
  weights.reserve(cells.genes.size());
  for (const Index gene : cells.genes)
    weights.push_back(std::sqrt((n - 1) / n / raw[gene].variance(n)));
  cells.scaled = passes.template weighted<float>(cells.genes, weights);
}

}  // namespace

template <class T>
CellCounts prepare_counts(const MatrixView<T>& counts, Index genes, const Options& options) {
  if (genes < 1) throw InvalidOption(fmt::format("at least one gene is needed, not {}", genes));
  Ticker ticker(options);
  CellCounts cells;
  const MatrixView<T> V = sorted_counts(counts, cells.sorted_copy);
  cells.counts = V;
  const GenePasses<T> passes(V, options.threads, ticker);
  cells.totals = checked_totals(passes, V.rows);
  choose_and_scale(cells, passes, V.cols, genes, ticker);
  cells.cancelled = ticker.cancelled();
  if (cells.cancelled) return cells;

  Index empty = 0;
  for (Index cell = 0; cell < V.rows; ++cell) {
    empty += cells.scaled.offsets[cell] == cells.scaled.offsets[cell + 1] ? 1 : 0;
  }
  if (empty > 0) {
    cells.notes.push_back(fmt::format(
        "{} of {} cells have no count of any overdispersed gene, so their usages are zero", empty,
        V.rows));
  }
  return cells;
}

template <class T>
CellCounts prepare_counts(const Dataset<T>& counts, Index genes, const Options& options) {
  if (counts.slice) throw InvalidInput("gene programs need all the cells in one process");
  if (!counts.idf.empty()) throw InvalidInput("gene programs need raw counts, not tf-idf");
  check_dataset(counts, counts.documents);
  CellCounts cells = prepare_counts(upright(counts), genes, options);
  cells.cells = counts.documents;
  cells.cell_labels =
      counts.documents == Documents::rows ? counts.row_labels : counts.column_labels;
  cells.gene_labels = term_labels(counts);
  return cells;
}

template CellCounts prepare_counts(const MatrixView<float>&, Index, const Options&);
template CellCounts prepare_counts(const MatrixView<double>&, Index, const Options&);
template CellCounts prepare_counts(const Dataset<float>&, Index, const Options&);
template CellCounts prepare_counts(const Dataset<double>&, Index, const Options&);

}  // namespace cunmf
