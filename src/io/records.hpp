// The rows of a CSV file as cells of text.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/source.hpp"

struct csv_parser;

namespace cunmf::io {

struct Record {
  Index line = 0;  ///< where it starts
  std::vector<std::string> cells;

  /// The number of cells, less the empty ones at the end.
  [[nodiscard]] Index filled() const;
};

/// A label as a cell that a spreadsheet keeps as text: quoted, and with an apostrophe in front if
/// it would be run as a formula.
std::string label_cell(std::string_view label);

class Records {
 public:
  /// A space as the separator stands for any run of spaces. The source must outlive this.
  Records(Source& source, char separator);

  /// Nothing at the end. Lines with nothing on them are left out.
  std::optional<Record> next();

 private:
  void add_cell(std::string_view cell);
  void end_line(int terminator);
  void parse_more();

  Source& source_;
  char separator_;
  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
  std::deque<Record> ready_;
  Record current_;
  Index line_;
  bool after_carriage_return_ = false;
  bool finished_ = false;
  std::string problem_;
};

}  // namespace cunmf::io
