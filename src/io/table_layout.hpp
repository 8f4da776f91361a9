// Working out how a table is laid out from its first rows, and refusing to guess where two
// readings are likely.
#pragma once

#include <deque>
#include <optional>
#include <string_view>

#include <cunmf/read.hpp>

#include "io/records.hpp"

namespace cunmf::io {

/// How many rows with content settle the layout.
inline constexpr Index sample_rows = 64;

/// A cell's number, whether its decimal mark is a point or a comma.
std::optional<double> cell_number(std::string_view cell);
/// Empty, NA and the like.
bool is_missing(std::string_view cell);

/// Looks ahead without moving on, except past Excel's "sep=" line.
char find_separator(Source& source, const ReadOptions& options);

struct TableLayout {
  Index width = 0;  ///< cells in a row, its name included
  bool row_names = false;
  Labels column_labels;
  std::vector<std::string> notes;
};

/// Takes the title and the header off the front of the sample, which leaves at least one row.
TableLayout find_layout(std::deque<Record>& sample, const Source& source,
                        const ReadOptions& options);

/// Refuses what only the whole table shows: a first column of identifiers, or totals at an edge.
template <class T>
void check_edges(const Dataset<T>& table, const Source& source, const ReadOptions& options);

}  // namespace cunmf::io
