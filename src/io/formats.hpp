// One reader for each format. read() chooses among them.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <cunmf/read.hpp>

#include "io/source.hpp"

namespace cunmf::io {

template <class T>
Dataset<T> read_matrix_market(Source& source, const ReadOptions& options, bool transpose = false);

template <class T>
Dataset<T> read_docword(Source& source, const ReadOptions& options);

template <class T>
Dataset<T> read_npy(Source& source, const ReadOptions& options);

/// The arrays of an .npz file, by their names without ".npy".
struct Archive {
  std::string name;
  std::vector<std::string> members;
  std::function<Source(const std::string&)> open;

  static Archive of_zip(const std::filesystem::path& path);
};

template <class T>
Dataset<T> read_npz(const Archive& archive, const ReadOptions& options);

template <class T>
Dataset<T> read_table(Source& source, const ReadOptions& options);

/// Reads exactly `count` labels, one a line. `axis` is "rows" or "columns", for the message.
Labels read_labels(const std::filesystem::path& path, Index count, const char* axis);
Labels read_label_lines(Source& source, Index count, const char* axis);

/// Turns the lines of a 10x features file into gene names. Returns a note, which may be empty.
std::string name_features(Labels& lines);

/// Throws unless the label is UTF-8.
std::string checked_label(std::string_view text, const Source& source, Index line);

}  // namespace cunmf::io
