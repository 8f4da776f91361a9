#include "io/terms.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include <fmt/core.h>

#include "io/assemble.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

constexpr Index dropped = -1;

struct Shape {
  Index own_documents;
  Index all_documents;
  Index all_terms;
  bool terms_are_divided;
  Index first_term;

  template <class T>
  Shape(const Dataset<T>& data, bool by_rows)
      : own_documents(by_rows ? data.view().rows : data.view().cols),
        all_documents(by_rows ? data.all_rows() : data.all_cols()),
        all_terms(by_rows ? data.all_cols() : data.all_rows()),
        terms_are_divided(data.slice && data.slice->by_columns == by_rows),
        first_term(terms_are_divided ? data.slice->begin : 0) {}
};

// Calls visit(document, term, value) for each stored entry.
template <class Data, class Visit>
void for_each_entry(Data& data, Documents documents, Visit visit) {
  const auto oriented = [&](Index row, Index col, auto& value) {
    visit(documents == Documents::rows ? row : col, documents == Documents::rows ? col : row,
          value);
  };
  if (auto* dense = std::get_if<0>(&data.matrix)) {
    for (Index row = 0; row < dense->rows; ++row) {
      for (Index col = 0; col < dense->cols; ++col) oriented(row, col, (*dense)(row, col));
    }
    return;
  }
  auto& sparse = std::get<1>(data.matrix);
  for (Index row = 0; row < sparse.rows; ++row) {
    for (Index at = sparse.offsets[row]; at < sparse.offsets[row + 1]; ++at) {
      oriented(row, sparse.indices[at], sparse.values[at]);
    }
  }
}

// The place in `wanted` of each of `given`, or `dropped`.
std::vector<Index> find_places(const Labels& given, const Labels& wanted, const char* axis,
                               bool absent_is_zero) {
  const auto refuse_repeat = [&](const std::string& name) {
    throw InvalidInput(fmt::format(
        "more than one {} is named {}, so names cannot be matched; give the fit's {}s in its order",
        axis, excerpt(name), axis));
  };
  std::unordered_map<std::string_view, Index> place_of;
  for (Index place = 0; place < std::ssize(wanted); ++place) {
    if (!place_of.emplace(wanted[place], place).second) refuse_repeat(wanted[place]);
  }
  std::vector<Index> places(given.size(), dropped);
  std::vector<bool> matched(wanted.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto found = place_of.find(given[i]);
    if (found == place_of.end()) continue;
    if (matched[found->second]) refuse_repeat(given[i]);
    matched[found->second] = true;
    places[i] = found->second;
  }
  const Index absent = std::count(matched.begin(), matched.end(), false);
  if (absent == std::ssize(wanted) || (absent > 0 && !absent_is_zero)) {
    const auto first = std::find(matched.begin(), matched.end(), false) - matched.begin();
    throw InvalidInput(
        fmt::format("the input lacks {} of the fit's {} {}s, first {}{}", absent, wanted.size(),
                    axis, excerpt(wanted[first]),
                    absent < std::ssize(wanted) ? "; --absent-as-zero counts them as zeros" : ""));
  }
  return places;
}

}  // namespace

template <class T>
std::vector<double> inverse_document_frequencies(const Dataset<T>& counts, Documents documents,
                                                 const SumAcross& sum) {
  const Shape shape(counts, documents == Documents::rows);
  std::vector<double> idf(shape.all_terms);
  for_each_entry(counts, documents, [&](Index, Index term, T value) {
    idf[shape.first_term + term] += value > 0 ? 1 : 0;
  });
  if (counts.slice) sum(idf);
  for (double& weight : idf) weight = std::log((1.0 + shape.all_documents) / (1 + weight)) + 1;
  return idf;
}

template <class T>
void apply_tfidf(Dataset<T>& counts, Documents documents, std::span<const double> idf,
                 const SumAcross& sum) {
  const Shape shape(counts, documents == Documents::rows);
  if (std::ssize(idf) != shape.all_terms) {
    throw InvalidInput(
        fmt::format("there are {} tf-idf weights for {} terms", idf.size(), shape.all_terms));
  }
  // Each document is first divided by its largest count, so that no square overflows or vanishes.
  std::vector<double> largest(shape.own_documents);
  std::vector<double> length(shape.own_documents);
  const auto weighted = [&](Index document, Index term, T value) {
    return value / largest[document] * idf[shape.first_term + term];
  };
  for_each_entry(counts, documents, [&](Index document, Index, T value) {
    if (value > largest[document]) largest[document] = value;
  });
  if (shape.terms_are_divided) {  // the sum of the processes' largest serves as well
    sum(largest);
    for (double& scale : largest) scale = std::min(scale, std::numeric_limits<double>::max());
  }
  for_each_entry(counts, documents, [&](Index document, Index term, T value) {
    if (value > 0) length[document] += std::pow(weighted(document, term, value), 2);
  });
  if (shape.terms_are_divided) sum(length);
  for (double& squares : length) squares = std::sqrt(squares);
  for_each_entry(counts, documents, [&](Index document, Index term, T& value) {
    if (value > 0) value = static_cast<T>(weighted(document, term, value) / length[document]);
  });
}

template <class T>
void match_terms(Dataset<T>& data, Documents documents, const Labels& wanted, bool absent_is_zero) {
  const bool by_rows = documents == Documents::rows;
  Labels& given = by_rows ? data.column_labels : data.row_labels;
  if (given == wanted) return;
  const char* axis = by_rows ? "column" : "row";
  const std::vector<Index> places = find_places(given, wanted, axis, absent_is_zero);
  if (const auto first = std::find(places.begin(), places.end(), dropped); first != places.end()) {
    data.notes.push_back(fmt::format("{}s that the fit never saw were left out: {}, first {}", axis,
                                     std::count(first, places.end(), dropped),
                                     excerpt(given[first - places.begin()])));
  }

  const Index rows = by_rows ? data.view().rows : std::ssize(wanted);
  const Index cols = by_rows ? std::ssize(wanted) : data.view().cols;
  const bool sparse = data.view().is_sparse();
  DenseMatrix<T> dense(sparse ? 0 : rows, cols);
  EntryBlocks<T> entries(1);
  for_each_entry(data, documents, [&](Index document, Index term, T value) {
    if (places[term] == dropped) return;
    const auto row = static_cast<std::int32_t>(by_rows ? document : places[term]);
    const auto col = static_cast<std::int32_t>(by_rows ? places[term] : document);
    if (sparse) {
      entries[0].push_back({row, col, value});
    } else {
      dense(row, col) = value;
    }
  });
  data.matrix = std::move(dense);
  if (sparse) data.matrix = assemble(std::move(entries), rows, cols, 0);
  given = wanted;
}

template std::vector<double> inverse_document_frequencies(const Dataset<float>&, Documents,
                                                          const SumAcross&);
template std::vector<double> inverse_document_frequencies(const Dataset<double>&, Documents,
                                                          const SumAcross&);
template void apply_tfidf(Dataset<float>&, Documents, std::span<const double>, const SumAcross&);
template void apply_tfidf(Dataset<double>&, Documents, std::span<const double>, const SumAcross&);
template void match_terms(Dataset<float>&, Documents, const Labels&, bool);
template void match_terms(Dataset<double>&, Documents, const Labels&, bool);

}  // namespace cunmf::io
