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

template <class T>
struct Dataset {
  /// A sparse matrix has sorted rows without duplicates.
  std::variant<DenseMatrix<T>, SparseMatrix<T>> matrix;
  Labels row_labels;
  Labels column_labels;
  /// What the user should hear about how the file was read.
  std::vector<std::string> notes;

  [[nodiscard]] MatrixView<T> view() const {
    return std::visit([](const auto& owned) { return MatrixView<T>(owned.view()); }, matrix);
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
