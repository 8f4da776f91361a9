// Components as a person reads them. docs/topics.md gives the definitions.
#pragma once

#include <string>
#include <vector>

#include <cunmf/dataset.hpp>
#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>
#include <cunmf/model.hpp>

namespace cunmf {

enum class Ranking {
  distinctiveness,  ///< p · log(p / q) − p + q, for the topics' mean q; no term leads two topics
  weight,           ///< p, the term's share of the topic
};

struct TopicOptions {
  Index terms = 10;
  Index documents = 5;
  Ranking ranking = Ranking::distinctiveness;
};

struct Topic {
  struct Entry {
    Index position = 0;  ///< among the terms, or the documents
    double share = 0;    ///< a term's share of the topic; the topic's share of a document
  };

  double share = 0;  ///< of the sum of WH. A topic with none is dead, and its lists are empty.
  std::vector<Entry> terms;      ///< best first
  std::vector<Entry> documents;  ///< best first
};

/// Topic j is column j of W (documents × k) and row j of H (k × terms), both on the host.
/// `lengths`, from document_lengths(), keeps short documents from standing for a topic.
template <class T>
CUNMF_API std::vector<Topic> topics(DenseView<const T> W, DenseView<const T> H,
                                    const TopicOptions& options = {},
                                    const std::vector<double>& lengths = {});

/// The same, wherever the model has its documents.
template <class T>
CUNMF_API std::vector<Topic> topics(const Model<T>& model, const TopicOptions& options = {});

/// The topics' places, heaviest first.
CUNMF_API std::vector<Index> heaviest_first(const std::vector<Topic>& topics);

/// How many terms each row of V has. V is on the host.
template <class T>
CUNMF_API std::vector<double> document_lengths(const MatrixView<T>& V);

/// For each topic, the mean NPMI of the pairs of its terms among the rows of V: -1 if they never
/// meet in a document, 0 if as often as by chance, 1 if always. NaN if V has no two of them.
template <class T>
CUNMF_API std::vector<double> coherence(const std::vector<Topic>& topics, const MatrixView<T>& V);

/// The same in any documents, whose terms are matched to the model's by name.
template <class T>
CUNMF_API std::vector<double> coherence(const std::vector<Topic>& topics, const Model<T>& model,
                                        Dataset<T> data);

struct NewName {
  Index component = 0;
  std::string name;  ///< "" removes one
};

/// A model's component_labels with these changes. Refuses a name that another component has.
CUNMF_API Labels renamed(Labels names, Index k, const std::vector<NewName>& changes);

/// Proportions at the size of a picture.
struct ProportionMap {
  /// The documents by group, then by their main topic, purest first. Empty ones end their group.
  std::vector<Index> order;
  DenseMatrix<double> bands;  ///< the mean of each of so many even runs of those
};

/// `proportions` is documents × k. `groups` is empty, or has a number for each document.
CUNMF_API ProportionMap map_proportions(DenseView<const double> proportions, Index most_bands,
                                        const std::vector<Index>& groups = {});

}  // namespace cunmf
