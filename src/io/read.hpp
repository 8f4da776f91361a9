// Reading a matrix and its labels from any of the files in docs/formats.md.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <cunmf/error.hpp>
#include <cunmf/matrix.hpp>

namespace cunmf::io {

/// UTF-8 names of the rows or of the columns. Empty where there are none.
using Labels = std::vector<std::string>;

/// Which of several processes is reading, and which axis they divide.
struct Share {
  int process = 0;
  int processes = 1;
  bool by_columns = false;
};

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
  /// A sparse matrix has sorted rows without duplicates.
  std::variant<DenseMatrix<T>, SparseMatrix<T>> matrix;
  Labels row_labels;
  Labels column_labels;
  /// What the user should hear about how the file was read.
  std::vector<std::string> notes;
  /// Set if `matrix` is one process's part of the file's. The labels are always whole.
  std::optional<Slice> slice;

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

struct ReadOptions {
  bool allow_missing = false;  ///< NaN, and a table's empty and NA cells, are read as NaN
  int threads = 0;             ///< 0: as many as OpenMP offers

  // Tables only. What is left unset is worked out from the file, or refused if it is ambiguous.
  std::optional<bool> header;
  std::optional<bool> row_names;
  std::optional<char> separator;
  std::optional<char> decimal;  ///< '.' or ','
  Index skip_lines = 0;

  /// Each process checks the whole file, and keeps only its slice.
  Share share;
};

/// Thrown by read<float> for a file that read<double> can hold.
class NeedsDouble : public InvalidInput {
 public:
  using InvalidInput::InvalidInput;
};

/// Reads a file or a 10x folder into float or double. Throws InvalidInput, with the position, if
/// it is malformed or has a negative, NaN or infinite entry.
template <class T>
Dataset<T> read(const std::filesystem::path& path, const ReadOptions& options = {});

/// Reads exactly `count` labels, one a line. `axis` is "rows" or "columns", for the message.
Labels read_labels(const std::filesystem::path& path, Index count, const char* axis);

}  // namespace cunmf::io
