// The library's transform and consensus take documents as rows. Where they are columns, those get
// the transposed problem, Vᵀ ≈ HᵀWᵀ, and the result is turned back.
#pragma once

#include <utility>

#include <cunmf/model.hpp>

#include "core/option_table.hpp"
#include "model/entries.hpp"

namespace cunmf {

template <class T>
MatrixView<T> upright(const Dataset<T>& data) {
  return data.documents == Documents::rows ? data.view() : data.view().transposed();
}

inline Options upright(const Options& options, Documents documents) {
  return documents == Documents::rows ? options : transposed(options);
}

template <class T>
void turn_back(Result<T>& result, Documents documents) {
  if (documents == Documents::rows) return;
  DenseMatrix<T> W = dense_copy<T>(result.H.view().transposed());
  result.H = dense_copy<T>(result.W.view().transposed());
  result.W = std::move(W);
}

// Documents × k.
template <class T>
DenseView<const T> amounts_of(const Model<T>& model) {
  return model.documents == Documents::rows ? model.W.view() : model.H.view().transposed();
}

// k × terms.
template <class T>
DenseView<const T> components_of(const Model<T>& model) {
  return model.documents == Documents::rows ? model.H.view() : model.W.view().transposed();
}

// The labels of a Dataset's or a Description's terms.
template <class Labelled>
auto& term_labels(Labelled& labelled) {
  return labelled.documents == Documents::rows ? labelled.column_labels : labelled.row_labels;
}

}  // namespace cunmf
