// CSV and TSV: from rows of cells to a matrix.
#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include <fmt/core.h>

#include "io/assemble.hpp"
#include "io/checks.hpp"
#include "io/formats.hpp"
#include "io/table_layout.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

constexpr auto totals = "|*total*|*sum|*sums|all|summe|*gesamt*|somme|suma|合计|总计|合計";
constexpr auto counter_summaries =  // of HTSeq and STAR
    "__no_feature|__ambiguous|__too_low_aqual|__not_aligned|__alignment_not_unique|n_unmapped|"
    "n_multimapping|n_nofeature|n_ambiguous";

std::string describe(Place place) {
  return fmt::format("line {}, column {}", place.major, place.minor);
}

// The rows of data, and their values.
struct Body {
  Table& table;
  const ReadOptions& options = table.options;
  ValueCheck check{options};
  // 1,234 may be a decimal or a thousand. One cell like 1,5 or 0,234 settles it for the whole file.
  char mark = options.decimal.value_or(0);
  bool settled = mark != 0;
  bool has_small_whole = false;
  Place first_mark;

  template <class... Parts>
  [[noreturn]] void refuse(Place place, fmt::format_string<Parts...> why, Parts&&... parts) const {
    throw InvalidInput(fmt::format("{}, {}: {}", table.source.name(), describe(place),
                                   fmt::format(why, std::forward<Parts>(parts)...)));
  }

  std::string drop(Index line) const { return table.flag("drop", {"", Item::line(line)}); }

  [[gnu::noinline]] double read_with_care(const Record& row, Index col) {
    const std::string_view cell = row.cells[col];
    const Place place{row.line, col + 1};
    const auto number = cell_number(cell);
    if (!number && !is_missing(cell)) {
      refuse(place,
             "{} is not a number; remove units and thousands separators, write NA where a value is "
             "missing, or pass {} or {}",
             excerpt(cell), table.flag(col > 0 ? "drop" : "row_names", table.columns[col]),
             drop(row.line));
    }
    if (!number && !options.allow_missing) {
      refuse(place, "the cell is {}; fill it in, or pass {} to leave it out",
             cell.empty() ? "empty" : excerpt(cell), options.spell({"allow_missing", "true"}));
    }
    const auto* at = std::ranges::find_if(cell, [](char c) { return c == '.' || c == ','; });
    has_small_whole |= number && at == cell.end() && cell.size() <= 3 && cell != "0";
    if (at == cell.end() || (settled && *at == mark)) return number.value_or(NAN);
    if (mark == 0) std::tie(mark, first_mark) = std::pair(*at, place);
    if (*at != mark) refuse(place, "the decimal mark is '{}'; remove thousands separators", mark);
    settled = at == cell.begin() || at - cell.begin() > 3 || cell[0] == '0' ||
              cell.end() - at != 4 || !std::all_of(at + 1, cell.end(), is_digit);
    return *number;
  }

  // Most cells tell nothing new: any, once points are settled, and further short whole numbers.
  template <class T>
  T value(const Record& row, Index col) {
    const double x = to_number(row.cells[col]).value_or(NAN);
    const bool whole = has_small_whole && row.cells[col].size() < 5 && x == std::rint(x);
    const bool usual = whole || (settled && mark == '.' && !std::isnan(x));
    return check.narrow<T>(usual ? x : read_with_care(row, col), {row.line, col + 1});
  }

  // Calls add(row, empty rows before it) for each. All have the table's width.
  void for_each_row(const std::function<void(const Record&, Index)>& add) {
    Source& source = table.source;
    const Index width = std::ssize(table.columns);
    Labels skipped;
    Index empty_rows = 0;
    Records records{"", table.separator, source.line_number() + 1};
    for (std::size_t bytes = Source::few_rows_bytes; !source.peek(1).empty();) {
      const std::size_t offered = (records.text = source.lines_ahead(bytes)).size();
      for (Record row; records.next(row);) {
        const Index filled = row.filled(), cells = std::ssize(row.cells);
        const std::string_view first = row.cell(0);
        const auto dropped = [&](Index col) { return table.drops(row.cell(col)); };
        if (row.line == table.header_line) continue;
        if (std::ranges::any_of(table.names, dropped) || table.drops(row)) continue;
        const bool summary = first.find('_') < 2 && matches(first, counter_summaries) &&
                             !table.keeps({std::string(first)});
        if (filled == 0) {
          empty_rows += row.line > table.first_line && cells >= width;
        } else if (row.line < table.first_line || summary || table.is_comment(row, width)) {
          skipped.emplace_back(first);
        } else if (cells >= width && filled <= width) {
          add(row, std::exchange(empty_rows, 0));
        } else {
          refuse({row.line, std::min(cells, width) + 1},
                 "the row that starts with {} is too {} for {} columns; {} leaves it out",
                 excerpt(first), cells < width ? "short" : "long", width, drop(row.line));
        }
      }
      if (source.take(offered - records.text.size()).empty()) bytes *= 4;
      if (bytes <= Source::max_row_bytes) continue;
      source.fail_at(records.line, "a quote is out of place, or the row is longer than 256 MiB");
    }
    // Points group thousands only where commas are decimals, and there commas do not separate
    // cells. A table with three places in every number is taken as decimals.
    const bool may_group = table.separator == ';' || (table.separator != ',' && has_small_whole);
    if (!settled && (mark == ',' || (mark == '.' && may_group))) {
      refuse(first_mark,
             "it is ambiguous whether '{}' marks thousands; if so remove it, and if it marks "
             "decimals pass {}",
             mark, options.spell({"decimal", fmt::format("'{}'", mark)}));
    }
    check.finish(source.name(), describe);
    table.note("lines skipped as titles, comments or summaries", skipped);
  }
};

void doubt_total(const Item& item, const Table& table) {
  const std::string whether = excerpt(item.shown()) + " is a total or data";
  table.ambiguous(whether, table.flag("drop", item), table.flag("keep", item));
}

// Whether in every column the row is from `least` to `most` times the sum of the others in a range.
template <class T>
bool sums_up(DenseView<const T> V, Index row, Index begin, Index end, double least, double most) {
  bool any = false;
  for (Index col = 0; col < V.cols; ++col, check_interrupt()) {
    double sum = 0;
    for (Index other = begin; other < end; ++other) {
      if (other != row && !std::isnan(V(other, col))) sum += V(other, col);
    }
    if (V(row, col) < least * sum || V(row, col) / most > sum) return false;
    any = any || (sum > 0 && V(row, col) > 0);
  }
  return any;
}

// Looks for a row that sums up others. That can happen by chance, so it takes a telling name, or
// an edge, many rows and an exact match. Under another name it may have been measured.
template <class T, class ItemOf>
void check_totals(DenseView<const T> V, bool labelled, const ItemOf& item_of, Table& table) {
  for (Index row = 0, run = 0; row < V.rows && V.rows >= 3; ++row) {
    const bool edge = row == 0 || row >= V.rows - 2;
    if (!labelled && !edge) continue;
    const Item item = item_of(row);
    const Index end = row == 0 || !edge ? V.rows : row;
    const auto about = [&](Index begin, Index stop, double times, double slack) {
      return sums_up(V, row, begin, stop, times * (1 - slack), times * (1 + slack));
    };
    bool found = false;
    if (labelled && matches(item.name, totals)) {
      found = edge ? sums_up(V, row, 0, end, 0.99, HUGE_VAL) : about(0, end, 1, 0.01);
      found = found || (row - run > 1 && about(run, row, 1, 0.01));
      run = row + 1;
    } else if (labelled && edge && matches(item.name, "mean|average|avg")) {
      found = about(0, end, 1.0 / (row == 0 ? end - 1 : end), 0.05);
    } else if ((row == 0 || row == V.rows - 1) && V.rows >= 6 && V.cols >= 3) {
      found = about(0, end, 1, 1e-6);
      if (found && labelled && !table.keeps(item))
        table.note("kept, though the sum of the others", {item.name});
      found = found && !labelled;
    }
    if (found && !table.keeps(item)) doubt_total(item, table);
  }
}

template <class T>
Dataset<T> read_long(Table& table) {
  Body body{table};
  EntryBlocks<T> entries;
  std::array<Labels, 2> labels;
  std::array<std::unordered_map<std::string, std::int32_t>, 2> places;
  Index count = 0;
  double sum = 0;
  body.for_each_row([&](const Record& row, Index /*empty_rows*/) {
    const auto place = [&](int axis) {
      const std::string_view key = row.cells[table.names[axis]];
      if (key.empty()) body.refuse({row.line, table.names[axis] + 1}, "the name is empty");
      const auto [found, is_new] = places[axis].try_emplace(std::string(key), labels[axis].size());
      if (is_new) labels[axis].push_back(checked_label(key, table.source, row.line, table.options));
      return found->second;
    };
    const T value = body.value<T>(row, table.values[0]);
    append(entries, {place(0), place(1), value});
    if (++count > 2 && value >= 0.99 * sum) {
      const Item item{std::string(row.cells[table.names[0]]), Item::line(row.line)};
      if (matches(item.name, totals) && !table.keeps(item)) doubt_total(item, table);
    }
    sum += value;
  });
  auto& [rows, columns] = labels;
  auto sums = assemble(std::move(entries), rows.size(), columns.size(), table.options.threads);
  if (count > std::ssize(sums.values)) table.notes.emplace_back("repeated pairs were added up");
  return {std::move(sums), std::move(rows), std::move(columns)};
}

template <class T>
Dataset<T> read_wide(Table& table) {
  Body body{table};
  DenseMatrix<T> V(0, std::ssize(table.values));
  Labels rows, columns;
  std::vector<Index> lines;
  body.for_each_row([&](const Record& row, Index empty_rows) {
    // Bare separators between rows of data are a row of missing values, where those are allowed.
    if (!table.options.allow_missing || !table.names.empty()) empty_rows = 0;
    make_room(V.values, (empty_rows + 1) * V.cols);
    V.values.insert(V.values.end(), empty_rows * V.cols, NAN);
    lines.resize(V.rows += empty_rows + 1, row.line);
    std::string name;
    for (const Index col : table.names) name.append(row.cells[col]) += ' ';
    const std::string_view label = trimmed(name);
    if (!name.empty()) rows.push_back(checked_label(label, table.source, row.line, body.options));
    for (const Index col : table.values) V.values.push_back(body.value<T>(row, col));
  });
  const auto row = [&](Index i) { return Item{rows.empty() ? "" : rows[i], Item::line(lines[i])}; };
  const auto column = [&](Index i) { return table.columns[table.values[i]]; };
  for (Index i = 0; i < V.cols && table.header_line > 0; ++i) columns.push_back(column(i).name);
  check_totals(std::as_const(V).view(), !rows.empty(), row, table);
  check_totals(std::as_const(V).view().transposed(), !columns.empty(), column, table);
  return {std::move(V), std::move(rows), std::move(columns)};
}

}  // namespace

template <class T>
Dataset<T> read_table(Source& source, const ReadOptions& options) {
  source.begin_text(options);
  for (Index skipped = 0; skipped < options.skip_lines && source.line();) ++skipped;
  Table table{source, options};
  table.find_layout();
  Dataset<T> data = table.is_long ? read_long<T>(table) : read_wide<T>(table);
  for (auto name : table.unseen) source.fail("no row or column is called " + excerpt(name));
  if (data.view().rows == 0) source.fail("no rows of numbers are left");
  data.notes = std::move(table.notes);
  return data;
}

template Dataset<float> read_table(Source&, const ReadOptions&);
template Dataset<double> read_table(Source&, const ReadOptions&);

}  // namespace cunmf::io
