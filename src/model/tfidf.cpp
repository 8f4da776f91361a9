#include "model/tfidf.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include <cunmf/model.hpp>

#include "core/process_group.hpp"
#include "model/entries.hpp"

namespace cunmf {
namespace {

// This process's counts, and their place among everyone's.
template <class T>
struct Corpus {
  MatrixView<T> view;  // documents × terms
  T* values;
  bool terms_are_divided = false;
  Index first_term = 0;

  explicit Corpus(Dataset<T>& counts)
      : view(counts.view()),
        values(std::visit([](auto& owned) { return owned.values.data(); }, counts.matrix)) {
    if (counts.documents == Documents::columns) view = view.transposed();
  }

  // Calls visit(document, term, count) for each count above zero.
  template <class Visit>
  void for_each_count(const Visit& visit) const {
    for_each_place(view, [&](Index document, Index term, Index at) {
      if (values[at] > 0) visit(document, first_term + term, values[at]);
    });
  }
};

template <class T>
void weigh(const Corpus<T>& corpus, const std::vector<double>& idf, ProcessGroup& processes) {
  // Each document is first divided by its largest count, so that no square overflows or vanishes.
  std::vector<double> largest(corpus.view.rows);
  std::vector<double> length(corpus.view.rows);
  const auto weighted = [&](Index document, Index term, T count) {
    return count / largest[document] * idf[term];
  };
  corpus.for_each_count([&](Index document, Index, T count) {
    largest[document] = std::max<double>(largest[document], count);
  });
  if (corpus.terms_are_divided) {  // the sum of the processes' largest serves as well
    processes.sum(largest);
    for (double& scale : largest) scale = std::min(scale, std::numeric_limits<double>::max());
  }
  corpus.for_each_count([&](Index document, Index term, T count) {
    length[document] += std::pow(weighted(document, term, count), 2);
  });
  if (corpus.terms_are_divided) processes.sum(length);
  for (double& squares : length) squares = std::sqrt(squares);
  corpus.for_each_count([&](Index document, Index term, T& count) {
    count = static_cast<T>(weighted(document, term, count) / length[document]);
  });
}

}  // namespace

template <class T>
void apply_known_idf(Dataset<T>& counts, std::vector<double> idf) {
  ProcessGroup alone({});
  weigh(Corpus(counts), idf, alone);
  counts.idf = std::move(idf);
}

template <class T>
void apply_tfidf(Dataset<T>& counts, Communicator* communicator) {
  ProcessGroup processes({.communicator = communicator});
  processes.guard([&] {
    if (!counts.idf.empty()) throw InvalidInput("the data has been weighted by tf-idf already");
    if (counts.slice && !processes.are_several()) {
      throw InvalidOption("tf-idf of one process's slice needs the communicator");
    }
    if (!check_entries("V", counts.view())) counts.matrix = rearranged(counts.view());
    Corpus corpus(counts);
    const bool by_columns = counts.slice && counts.slice->by_columns;
    corpus.terms_are_divided = by_columns == (counts.documents == Documents::rows);

    std::array sizes{static_cast<double>(corpus.view.rows), static_cast<double>(corpus.view.cols)};
    auto& [documents, terms] = sizes;
    double& divided = corpus.terms_are_divided ? terms : documents;
    const std::vector<double> parts = processes.gather({&divided, 1});
    divided = std::accumulate(parts.begin(), parts.end(), 0.0);
    if (corpus.terms_are_divided) {
      corpus.first_term = std::accumulate(parts.begin(), parts.begin() + processes.index(), 0.0);
    }
    processes.require_same("V's number of columns", sizes);

    std::vector<double> idf(static_cast<std::size_t>(terms));
    corpus.for_each_count([&](Index, Index term, T) { ++idf[term]; });
    processes.sum(idf);
    for (double& weight : idf) weight = std::log((1 + documents) / (1 + weight)) + 1;
    weigh(corpus, idf, processes);
    counts.idf = std::move(idf);
  });
}

template <class T>
HoldOut prepare_tfidf_survey(Dataset<T>& counts, HoldOut method) {
  if (method == HoldOut::blocks) {
    apply_tfidf(counts);
    return method;
  }
  counts.notes.emplace_back(
      "k is chosen on the counts themselves, before any weighting; ask for blocks by name to "
      "survey the tf-idf matrix instead");
  return method;
}

template void apply_known_idf(Dataset<float>&, std::vector<double>);
template void apply_known_idf(Dataset<double>&, std::vector<double>);
template void apply_tfidf(Dataset<float>&, Communicator*);
template void apply_tfidf(Dataset<double>&, Communicator*);
template HoldOut prepare_tfidf_survey(Dataset<float>&, HoldOut);
template HoldOut prepare_tfidf_survey(Dataset<double>&, HoldOut);

}  // namespace cunmf
