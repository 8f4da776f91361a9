// Preparing a matrix of documents and terms for a fit or a transform.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "io/read.hpp"

namespace cunmf::io {

/// The axis that holds the documents, or samples. The other holds the terms, or features.
enum class Documents { rows, columns };

/// Adds up values across the processes. It is needed, and called, only for a slice.
using SumAcross = std::function<void(std::span<double>)>;

/// ln((1 + documents) / (1 + documents with the term)) + 1 for each term.
template <class T>
std::vector<double> inverse_document_frequencies(const Dataset<T>& counts, Documents documents,
                                                 const SumAcross& sum = {});

/// Multiplies each term by its weight, then scales each document to unit length. With the weights
/// above, this is scikit-learn's TfidfTransformer. NaN stays NaN and counts for nothing.
template <class T>
void apply_tfidf(Dataset<T>& counts, Documents documents, std::span<const double> idf,
                 const SumAcross& sum = {});

/// Puts labelled terms in the order of `wanted`, and drops the others with a note. A wanted term
/// that is absent is refused by name, or with `absent_is_zero` becomes zeros. A slice must be one
/// of documents.
template <class T>
void match_terms(Dataset<T>& data, Documents documents, const Labels& wanted, bool absent_is_zero);

}  // namespace cunmf::io
