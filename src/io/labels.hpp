// Files of labels, and the names of a 10x matrix's features.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <cunmf/read.hpp>

#include "io/source.hpp"

namespace cunmf::io {

/// Throws unless the label is UTF-8.
std::string checked_label(std::string_view text, const Source& source, Index line,
                          const ReadOptions& options);

/// Reads exactly `count` labels, one a line. `axis` is "rows" or "columns", for the message.
Labels read_labels(const std::filesystem::path& path, Index count, const char* axis,
                   const ReadOptions& options = {});
Labels read_label_lines(Source& source, Index count, const char* axis, const ReadOptions& options);

struct Features {
  Labels ids;
  Labels symbols;
  Labels types;  ///< may be empty

  /// From the lines of features.tsv, genes.tsv or peaks.bed.
  static Features of_lines(const Labels& lines);
  /// A label for each. Adds a note if there are several types.
  Labels names(std::vector<std::string>& notes) const;
};

}  // namespace cunmf::io
