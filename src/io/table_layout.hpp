// What a table's rows and columns are, worked out from its first rows.
#pragma once

#include <set>

#include "io/records.hpp"
#include "io/source.hpp"

namespace cunmf::io {

/// A cell's number, whether its decimal mark is a point or a comma.
std::optional<double> cell_number(std::string_view cell);
/// Empty, NA and the like.
bool is_missing(std::string_view cell);

/// A row or a column, by its name and by its place, such as "column 2". The name may be empty.
struct Item {
  std::string name, place;

  static std::string line(Index number) { return "line " + std::to_string(number); }
  [[nodiscard]] const std::string& shown() const { return name.empty() ? place : name; }
};

struct Table {
  Source& source;
  const ReadOptions& options;
  std::set<std::string_view> drop{options.drop.begin(), options.drop.end()}, unseen = drop;
  std::set<std::string_view> keep{options.keep.begin(), options.keep.end()};
  std::vector<std::string> notes;

  char separator = ',';
  Index header_line = 0;
  Index first_line = 0;              ///< what is above, but for the header, is skipped
  std::vector<Item> columns;         ///< one for each cell of a row
  std::vector<Index> names, values;  ///< the columns that name a row, and those that are data
  bool is_long = false;              ///< then there are two names and one value

  /// Looks ahead without moving on, except past Excel's "sep=" line.
  void find_layout();
  /// A marked line is a row if it has the table's shape, as the row of a hashtag has.
  [[nodiscard]] bool is_comment(const Record& row, Index width) const;
  bool drops(std::string_view name) { return unseen.erase(name) > 0 || drop.contains(name); }
  bool drops(const Record& row) { return !drop.empty() && drops(Item::line(row.line)); }
  bool keeps(const Item& item) const { return keep.contains(item.name) || keep.count(item.place); }
  /// "drop", "keep" or "row_names" for this item, which goes by its place if its name is awkward.
  [[nodiscard]] std::string flag(std::string_view field, const Item& item) const;
  [[noreturn]] void ambiguous(std::string_view whether, std::string_view a,
                              std::string_view b) const;
  void note(const char* what, const Labels& about);
};

}  // namespace cunmf::io
