// A matrix on the host with its labels, and the weighting that can be applied to it.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>

namespace cunmf {

class Communicator;

/// UTF-8 names of the rows or of the columns. Empty where there are none.
using Labels = std::vector<std::string>;

/// The axis that holds the documents, or samples. The other holds the terms, or features.
enum class Documents { rows, columns };

/// The rows, or columns, from `begin` up to `end` out of `whole`. There may be none.
struct Slice {
  bool by_columns = false;
  Index begin = 0;
  Index end = 0;
  Index whole = 0;

  [[nodiscard]] bool holds(Index row, Index col) const {
    return (by_columns ? col : row) >= begin && (by_columns ? col : row) < end;
  }
  [[nodiscard]] Index first_row() const { return by_columns ? 0 : begin; }
  [[nodiscard]] Index first_col() const { return by_columns ? begin : 0; }
  [[nodiscard]] Index rows(Index all_rows) const { return by_columns ? all_rows : end - begin; }
  [[nodiscard]] Index cols(Index all_cols) const { return by_columns ? end - begin : all_cols; }
};

template <class T>
struct Dataset {
  std::variant<DenseMatrix<T>, SparseMatrix<T>> matrix;
  Labels row_labels;
  Labels column_labels;
  /// What the user should hear about how the data was read and prepared.
  std::vector<std::string> notes;
  /// Set if `matrix` is one process's part of a file's. The labels are then still whole.
  std::optional<Slice> slice;
  Documents documents = Documents::rows;
  /// The terms' weights, once apply_tfidf() has been called. A model keeps them for new documents.
  std::vector<double> idf;

  [[nodiscard]] MatrixView<T> view() const {
    return std::visit([](const auto& owned) { return MatrixView<T>(owned.view()); }, matrix);
  }
  [[nodiscard]] Index all_rows() const {
    return slice && !slice->by_columns ? slice->whole : view().rows;
  }
  [[nodiscard]] Index all_cols() const {
    return slice && slice->by_columns ? slice->whole : view().cols;
  }
};

/// A copy of a matrix in host memory. A negative or infinite entry is refused.
template <class T>
CUNMF_API Dataset<T> to_dataset(const MatrixView<T>& V);

/// Multiplies each term by ln((1 + documents) / (1 + documents with it)) + 1, and scales each
/// document to unit length, as scikit-learn's TfidfTransformer does. NaN stays, and counts for
/// nothing. With a communicator, each process passes its slice, or else its own rows.
template <class T>
CUNMF_API void apply_tfidf(Dataset<T>& counts, Communicator* communicator = nullptr);

}  // namespace cunmf
