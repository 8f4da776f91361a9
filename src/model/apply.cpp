// Applying a model to new documents.
#include <utility>

#include <fmt/core.h>

#include <cunmf/canonical.hpp>
#include <cunmf/fit.hpp>
#include <cunmf/model.hpp>

#include "core/process_group.hpp"
#include "model/description.hpp"
#include "model/entries.hpp"
#include "model/gene_model.hpp"
#include "model/orientation.hpp"
#include "model/places.hpp"
#include "model/tfidf.hpp"

namespace cunmf {
namespace {

void check_terms(const Description& model, Index terms) {
  for (const std::size_t count :
       {term_labels(model).size(), model.idf.size(), model.gene_weights.size()}) {
    if (count == 0 || static_cast<Index>(count) == terms) continue;
    throw InvalidInput(
        fmt::format("the model has {} labels or weights for {} terms", count, terms));
  }
}

}  // namespace

template <class T>
DenseMatrix<T> conform(Dataset<T>& data, const Description& model, DenseView<const T> components,
                       const Matching& matching) {
  check_entries("H", MatrixView<T>(components));
  check_terms(model, components.cols);
  check_dataset(data, model.documents);
  data.documents = model.documents;
  if (!model.gene_weights.empty()) return conform_genes(data, model, components, matching);
  const bool by_rows = model.documents == Documents::rows;
  const char* noun = by_rows ? "column" : "row";
  const Labels& terms = term_labels(model);
  auto [sources, notes] = match_names(term_labels(data), terms, {.noun = noun}, matching);
  if (sources.empty() && !terms.empty() && term_labels(data) != terms) {
    notes.push_back(fmt::format("one side has no labels, so {}s are matched by position", noun));
  }
  data.notes.insert(data.notes.end(), notes.begin(), notes.end());
  if (const Index count = upright(data).cols; sources.empty() && count != components.cols) {
    throw InvalidInput(
        fmt::format("the input has {} {}s, but the model has {}", count, noun, components.cols));
  }
  const bool is_weighted = !data.idf.empty();
  if (is_weighted && (data.idf != model.idf || !sources.empty())) {
    throw InvalidInput("the input has tf-idf weights that are not the model's; pass the counts");
  }
  const bool needs_weights = !model.idf.empty() && !is_weighted;

  const auto shared =
      matching.absent == Absent::shared ? keep_shared(sources) : std::vector<Index>();
  if (!sources.empty() || needs_weights) {
    const bool is_sorted = check_entries("V", data.view());
    if (!sources.empty() || !is_sorted) {
      data.matrix =
          by_rows ? rearranged(data.view(), {}, sources) : rearranged(data.view(), sources);
    }
  }
  if (!terms.empty()) term_labels(data) = taken(terms, shared);
  if (needs_weights) apply_known_idf(data, taken(model.idf, shared));
  return dense_copy<T>(components, {}, shared);
}

Options transform_options(const Description& model, const Report& fit, Options running) {
  const Missing missing = running.missing;
  for_each_option([&](const OptionField& field, auto member) {
    if (field.role == Role::objective) running.*member = model.options.*member;
  });
  if (missing != Missing::error) running.missing = missing;
  running.prior = model.documents == Documents::rows ? fit.prior_w : fit.prior_h;
  if (!running.prior.empty() && running.solver != Solver::automatic) {
    throw InvalidOption(fmt::format(
        "the model has a prior for missing entries, which the {} solver cannot apply; transform "
        "with the default solver, auto",
        running.solver == Solver::mu ? "mu" : "cd"));
  }
  return model.stability.empty() ? running : after_consensus(running);
}

template <class T>
Model<T> Model<T>::transform(Dataset<T> data, const Matching& matching,
                             const Options& running) const {
  const std::size_t earlier_notes = data.notes.size();
  ProcessGroup group(running);
  Options solving;
  DenseMatrix<T> used;
  group.guard([&] {
    solving = transform_options(*this, running);
    used = conform(data, *this, components_of(*this), matching);
  });
  Model placed{cunmf::transform(upright(data), used.view(), upright(solving, documents)),
               describe(data, solving)};
  group.guard([&] {
    placed.H = dense_copy<T>(components_of(*this));
    turn_back(placed, documents);
  });
  if (!term_labels(*this).empty()) term_labels(placed) = term_labels(*this);
  placed.component_labels = component_labels;
  placed.idf = idf;
  placed.gene_weights = gene_weights;
  placed.stability = stability;
  placed.outlier_threshold = outlier_threshold;
  placed.prior_w = this->prior_w;
  placed.prior_h = this->prior_h;
  placed.noise = this->noise;
  placed.command = "transform";
  placed.notes.assign(data.notes.begin() + earlier_notes, data.notes.end());
  return placed;
}

template <class T>
DenseMatrix<double> Model<T>::proportions() const {
  return cunmf::proportions(amounts_of(*this), components_of(*this));
}

template DenseMatrix<float> conform(Dataset<float>&, const Description&, DenseView<const float>,
                                    const Matching&);
template DenseMatrix<double> conform(Dataset<double>&, const Description&, DenseView<const double>,
                                     const Matching&);
template struct Model<float>;
template struct Model<double>;

}  // namespace cunmf
