// Reading a matrix and its labels from any of the files in docs/formats.md. Link cunmf::io.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <cunmf/advice.hpp>
#include <cunmf/dataset.hpp>
#include <cunmf/error.hpp>
#include <cunmf/export.hpp>

namespace cunmf {

/// Which of several processes is reading, and which axis they divide.
struct Share {
  int process = 0;
  int processes = 1;
  bool by_columns = false;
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

  /// Files with one label a line, which replace any labels in the input.
  std::filesystem::path row_labels;
  std::filesystem::path column_labels;

  /// Each process checks the whole file, and keeps only its slice.
  Share share;
  Spelling spell = spell_in_cpp;

  /// HDF5 only: one of an AnnData's layers, "raw", or a genome of Cell Ranger 2. Empty for X.
  std::string layer;

  /// The table is a list of (row, column, value).
  bool long_form = false;
  /// A table's rows and columns to leave out, and those to take as data however they look. Each is
  /// a name, or a place such as "column 2" or "line 7".
  std::vector<std::string> drop;
  std::vector<std::string> keep;
  /// Of a table and of label files, as iconv names it. Empty for UTF-8.
  std::string encoding;

  /// Called many times a second, on the thread that called read(). What it throws ends the reading.
  std::function<void()> check_interrupt;
};

/// Thrown by read<float> and load<float> for values that only double can hold.
class CUNMF_API NeedsDouble : public InvalidInput {
 public:
  using InvalidInput::InvalidInput;
};

/// Reads a file or a 10x folder into float or double. Throws InvalidInput, with the position, if
/// it is malformed or has a negative, NaN or infinite entry. A sparse matrix has sorted rows
/// without duplicates.
template <class T>
CUNMF_API Dataset<T> read(const std::filesystem::path& path, const ReadOptions& options = {});

}  // namespace cunmf
