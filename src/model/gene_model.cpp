#include "model/gene_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string_view>
#include <unordered_set>

#include <fmt/core.h>

#include "model/orientation.hpp"
#include "model/places.hpp"

namespace cunmf {
namespace {

// Where the data has each of `genes`. It need not have the model's other genes, and may have more.
std::vector<Index> find_genes(const Labels& given, const Labels& all,
                              const std::vector<Index>& genes, const Matching& matching,
                              std::vector<std::string>& notes) {
  Labels wanted;
  for (const Index gene : genes) wanted.push_back(all[gene]);
  const std::unordered_set<std::string_view> is_wanted(wanted.begin(), wanted.end());
  std::vector<Index> places;
  Labels found;
  for (Index place = 0; place < std::ssize(given); ++place) {
    if (!is_wanted.contains(given[place])) continue;
    places.push_back(place);
    found.push_back(given[place]);
  }
  if (found.empty()) {
    throw InvalidInput(fmt::format(
        "the input has none of the model's {} overdispersed genes; check that both use symbols or "
        "both identifiers, or remove the input's names to match by position",
        genes.size()));
  }
  Match match = match_names(found, wanted, {.noun = "overdispersed gene"}, matching);
  notes.insert(notes.end(), match.notes.begin(), match.notes.end());
  if (match.sources.empty()) return places;
  for (Index& source : match.sources) {
    if (source != Match::none) source = places[source];
  }
  return std::move(match.sources);
}

}  // namespace

template <class T>
MatrixView<T> sorted_counts(const MatrixView<T>& counts, std::shared_ptr<const void>& storage) {
  if (check_entries("the counts", counts)) return counts;
  const auto copy =
      std::make_shared<SparseMatrix<T>>(std::get<SparseMatrix<T>>(rearranged(counts)));
  storage = copy;
  return copy->view();
}

template <class T>
std::vector<double> checked_totals(const GenePasses<T>& passes, Index cells) {
  constexpr double most_logarithm = 20;  // of a million, in base 2
  std::vector<double> totals(cells);
  std::vector<T> largest(cells);
  std::vector<T> fractions(cells);
  passes.by_cells([&](Index cell, Index, T count) {
    totals[cell] += count;
    largest[cell] = std::max(largest[cell], count);
    if (count < most_logarithm) fractions[cell] += count - static_cast<T>(static_cast<int>(count));
  });
  const auto is_positive = [](double value) { return value > 0; };
  if (std::ranges::any_of(totals, is_nan<double>)) {
    throw InvalidInput("the counts have NaN, and gene programs take no missing entries");
  }
  if (std::ranges::any_of(fractions, is_positive) && std::ranges::max(largest) < most_logarithm) {
    throw InvalidInput(fmt::format(
        "gene programs need raw counts, but these values are fractions no larger than {:.3g}, as "
        "logarithms are; pass the layer that holds the counts, or if they are linear after all, "
        "multiply them by 1000",
        std::ranges::max(largest)));
  }
  return totals;
}

template <class T>
DenseMatrix<T> weighted_spectra(DenseView<const T> spectra_tpm, std::span<const Index> genes,
                                const std::vector<double>& gene_weights) {
  DenseMatrix<T> made = dense_copy<T>(spectra_tpm, {}, genes);
  for (Index program = 0; program < made.rows; ++program) {
    for (Index j = 0; j < made.cols; ++j) made(program, j) *= gene_weights[genes[j]];
  }
  return made;
}

template <class T>
DenseMatrix<T> conform_genes(Dataset<T>& data, const Description& model,
                             DenseView<const T> spectra_tpm, const Matching& matching) {
  if (!data.idf.empty()) throw InvalidInput("gene programs need raw counts, not tf-idf");
  std::vector<Index> genes;
  for (Index gene = 0; gene < spectra_tpm.cols; ++gene) {
    if (model.gene_weights[gene] > 0) genes.push_back(gene);
  }
  if (genes.empty()) throw InvalidInput("none of the model's genes has a weight");
  const Labels& given = term_labels(data);
  const Labels& all = term_labels(model);
  std::vector<Index> sources = genes;
  if (!given.empty() && !all.empty() && given != all) {
    sources = find_genes(given, all, genes, matching, data.notes);
  } else if (upright(data).cols != spectra_tpm.cols) {
    throw InvalidInput(fmt::format("the input has {} genes, but the model has {}",
                                   upright(data).cols, spectra_tpm.cols));
  } else if (given.empty() && !all.empty()) {
    data.notes.emplace_back("the input has no labels, so genes are matched by position");
  }
  if (matching.absent == Absent::shared) genes = taken(genes, keep_shared(sources));

  const std::vector<double> weights = taken(model.gene_weights, genes);
  std::shared_ptr<const void> storage;
  const MatrixView<T> V = sorted_counts(upright(data), storage);
  Ticker unwatched({});
  const GenePasses<T> passes(V, 0, unwatched);
  SparseMatrix<T> made =
      passes.template weighted<T>(sources, weights, checked_totals(passes, V.rows));
  if (data.documents == Documents::rows) {
    data.matrix = std::move(made);
  } else {
    data.matrix = rearranged(made.view().transposed());
  }
  term_labels(data).clear();
  return weighted_spectra(spectra_tpm, genes, model.gene_weights);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_INSTANTIATE(T)                                                                 \
  template MatrixView<T> sorted_counts(const MatrixView<T>&, std::shared_ptr<const void>&);  \
  template std::vector<double> checked_totals(const GenePasses<T>&, Index);                  \
  template DenseMatrix<T> weighted_spectra(DenseView<const T>, std::span<const Index>,       \
                                           const std::vector<double>&);                      \
  template DenseMatrix<T> conform_genes(Dataset<T>&, const Description&, DenseView<const T>, \
                                        const Matching&)
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
