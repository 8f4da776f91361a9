// A fit that remembers its loss, weighting and labels, and so can be applied to new data.
#pragma once

#include <string>
#include <vector>

#include <cunmf/dataset.hpp>
#include <cunmf/export.hpp>
#include <cunmf/matching.hpp>
#include <cunmf/options.hpp>
#include <cunmf/result.hpp>
#include <cunmf/survey.hpp>

namespace cunmf {

/// What a model knows besides its factors and their Report.
struct Description {
  Options options;  ///< without the callbacks, stream, allocator and communicator
  Documents documents = Documents::rows;
  Labels row_labels;
  Labels column_labels;
  Labels component_labels;         ///< empty, or one for each; "" for one that has no name
  std::vector<double> idf;         ///< the terms' weights if V was tf-idf; otherwise empty
  std::vector<double> stability;   ///< of each component if it is a consensus; otherwise empty
  double outlier_threshold = 0;    ///< of that consensus
  std::string command = "fit";     ///< or "transform", or "programs"
  std::string input;               ///< yours to set: where the data came from
  std::vector<std::string> notes;  ///< about the matching of names; they are not saved
  /// Yours to set: the files that it was made from, which the command will not write over.
  std::vector<std::string> sources;
  /// How many terms each document has, if V was tf-idf, which hides that. topics() uses them.
  std::vector<double> document_lengths;
  /// Of gene programs: what multiplies each gene's counts per million in a transform, or zero.
  std::vector<double> gene_weights;
};

/// Component j is column j of W and row j of H, here, in every transform and in a saved folder.
/// Across processes, the documents' factor covers this process's documents.
template <class T>
struct CUNMF_API Model : Result<T>, Description {
  /// Solves for new documents, which lie along the same axis as the fit's. Terms are matched by
  /// name and weighted as the fit's were. The result is this model with the new documents in the
  /// place of the old: a new W, or a new H where documents are columns.
  /// The objective is the fit's, prior included, and `running` says how and where to solve.
  [[nodiscard]] Model transform(Dataset<T> data, const Matching& matching = {},
                                const Options& running = {}) const;

  /// Documents × k: how each divides among the components.
  [[nodiscard]] DenseMatrix<double> proportions() const;
};

/// As Start, but matched to the data by name. Fixed rows of H keep their labels.
template <class T>
struct LabelledStart {
  Dataset<T> W;
  Dataset<T> H;
};

/// Components come heaviest first, unless a starting H or a trace has given them an order.
template <class T>
CUNMF_API Model<T> fit_model(const Dataset<T>& data, Index k, const Options& options = {},
                             const LabelledStart<T>& start = {});

/// The components that Options::restarts fits agree on, heaviest first.
template <class T>
CUNMF_API Model<T> consensus_model(const Dataset<T>& data, Index k, const Options& options,
                                   double outlier_threshold = default_outlier_threshold);

/// select_rank() with the documents as rows, wherever the data has them.
template <class T>
CUNMF_API RankSurvey select_rank(const Dataset<T>& data, const std::vector<Index>& ranks,
                                 const Options& options = {}, HoldOut method = HoldOut::automatic);

/// Readies counts for choosing the rank of a tf-idf model, and returns the method to use. Only
/// HoldOut::blocks can survey the weighted matrix; otherwise the counts stay, with a note.
template <class T>
CUNMF_API HoldOut prepare_tfidf_survey(Dataset<T>& counts, HoldOut method);

// The two steps of Model::transform before the solve, for a caller who runs that with views.

/// Gives `data` the model's orientation, terms and weights. Returns the columns of `components`
/// (k × terms, on the host) that go with it: all of them, unless only shared terms are wanted.
template <class T>
CUNMF_API DenseMatrix<T> conform(Dataset<T>& data, const Description& model,
                                 DenseView<const T> components, const Matching& matching = {});

/// `running` with the model's loss, penalties, treatment of missing entries and prior for
/// documents. If `running` allows missing entries, that is kept.
CUNMF_API Options transform_options(const Description& model, const Report& fit, Options running);

template <class T>
Options transform_options(const Model<T>& model, const Options& running = {}) {
  return transform_options(model, model, running);
}

}  // namespace cunmf
