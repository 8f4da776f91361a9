// The rows of a CSV file as cells of text.
#pragma once

#include <forward_list>
#include <string>
#include <vector>

#include <cunmf/matrix.hpp>

namespace cunmf::io {

struct Record {
  Index line = 0;       ///< where it starts
  bool marked = false;  ///< it starts with #, ! or %, as a comment does
  std::vector<std::string_view> cells;
  std::forward_list<std::string> undoubled;  ///< holds the cells that had quotes inside

  /// The number of cells, less the empty ones at the end.
  [[nodiscard]] Index filled() const;
  /// Empty outside the row.
  [[nodiscard]] std::string_view cell(std::size_t i) const {
    return i < cells.size() ? cells[i] : "";
  }
};

/// A label as a cell that a spreadsheet keeps as text: quoted, and with an apostrophe in front if
/// it would be run as a formula.
std::string label_cell(std::string_view label);

struct Records {
  std::string_view text;  ///< the whole lines that are left
  char separator;         ///< a space stands for any run of blanks
  Index line;

  /// False at the end, and before a row with a quote that is out of place or not yet closed.
  bool next(Record& record);
};

}  // namespace cunmf::io
