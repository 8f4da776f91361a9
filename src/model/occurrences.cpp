// What follows from which terms occur in which documents: lengths, and the topics' coherence.
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include <cunmf/error.hpp>
#include <cunmf/topics.hpp>

#include "core/process_group.hpp"
#include "model/description.hpp"
#include "model/entries.hpp"
#include "model/orientation.hpp"

namespace cunmf {
namespace {

// A bit for each document.
using DocumentSet = std::vector<std::uint64_t>;

double count_in_both(const DocumentSet& one, const DocumentSet& other) {
  Index count = 0;
  for (std::size_t at = 0; at < one.size(); ++at) count += std::popcount(one[at] & other[at]);
  return static_cast<double>(count);
}

// Bouma (2009), from the shares of the documents that have one term, the other, and both.
double npmi(double one, double other, double both) {
  if (both == 0) return -1;
  if (both == 1) return 0;  // terms that are everywhere say nothing of each other
  return std::log(both / (one * other)) / -std::log(both);
}

double mean_npmi(const Topic& topic, const std::vector<DocumentSet>& holders, double documents) {
  const auto share = [&](const Topic::Entry& one, const Topic::Entry& other) {
    return count_in_both(holders[one.position], holders[other.position]) / documents;
  };
  std::vector<double> alone;
  double sum = 0;
  double pairs = 0;
  for (std::size_t i = 0; i < topic.terms.size(); ++i) {
    alone.push_back(share(topic.terms[i], topic.terms[i]));
    for (std::size_t j = 0; j < i; ++j) {
      if (!(alone[i] > 0 && alone[j] > 0)) continue;
      sum += npmi(alone[i], alone[j], share(topic.terms[i], topic.terms[j]));
      ++pairs;
    }
  }
  return pairs > 0 ? sum / pairs : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace

template <class T>
std::vector<double> document_lengths(const MatrixView<T>& V) {
  if (!check_entries("V", V)) return document_lengths(Dataset<T>{rearranged(V)}.view());
  std::vector<double> lengths(V.rows);
  for_each_entry(V, [&](Index row, Index, T value) { lengths[row] += value > 0 ? 1 : 0; });
  return lengths;
}

template <class T>
std::vector<double> lengths_to_keep(const Dataset<T>& data, const Options& options) {
  ProcessGroup processes(options);
  // Where each process passes rows of its own, their places in the whole are not known.
  if (data.idf.empty() || data.slice.has_value() != processes.are_several()) return {};
  std::vector<double> lengths;
  processes.guard([&] {
    lengths = document_lengths(upright(data));
    if (data.slice && data.slice->by_columns == (data.documents == Documents::columns)) {
      lengths.insert(lengths.begin(), data.slice->begin, 0);
      lengths.resize(data.slice->whole);
    }
    processes.sum(lengths);
  });
  return lengths;
}

template <class T>
std::vector<double> coherence(const std::vector<Topic>& topics, const MatrixView<T>& V) {
  check_entries("V", V);
  std::vector<DocumentSet> holders(V.cols);
  for (const Topic& topic : topics) {
    for (const Topic::Entry& term : topic.terms) {
      if (term.position < 0 || term.position >= V.cols) {
        throw InvalidInput(
            fmt::format("a topic has term {}, but V has {} columns", term.position + 1, V.cols));
      }
      holders[term.position].resize(V.rows / 64 + 1);
    }
  }
  for_each_entry(V, [&](Index row, Index term, T value) {
    if (holders[term].empty() || !(value > 0)) return;
    holders[term][row / 64] |= std::uint64_t{1} << (row % 64);
  });
  std::vector<double> means;
  means.reserve(topics.size());
  for (const Topic& topic : topics) {
    means.push_back(mean_npmi(topic, holders, static_cast<double>(V.rows)));
  }
  return means;
}

template <class T>
std::vector<double> coherence(const std::vector<Topic>& topics, const Model<T>& model,
                              Dataset<T> data) {
  if (data.slice) throw InvalidInput("coherence needs whole data, not one process's slice");
  Description unweighted{.documents = model.documents};
  term_labels(unweighted) = term_labels(model);
  data.idf.clear();
  conform(data, unweighted, components_of(model), {Absent::zero});
  return coherence(topics, upright(data));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_DEFINE(T)                                                                    \
  template std::vector<double> document_lengths(const MatrixView<T>&);                     \
  template std::vector<double> lengths_to_keep(const Dataset<T>&, const Options&);         \
  template std::vector<double> coherence(const std::vector<Topic>&, const MatrixView<T>&); \
  template std::vector<double> coherence(const std::vector<Topic>&, const Model<T>&, Dataset<T>);
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_DEFINE(float)
CUNMF_DEFINE(double)

}  // namespace cunmf
