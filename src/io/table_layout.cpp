#include "io/table_layout.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include <fmt/core.h>

#include "io/formats.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), lowercase(text)) != choices.end();
}

struct Tally {
  Index numbers = 0;
  Index texts = 0;

  void add(std::string_view cell) {
    if (!is_missing(cell)) ++(cell_number(cell) ? numbers : texts);
  }
};

// The cells after the first, which may be a name in any row.
Tally tally_rest(const Record& record) {
  Tally tally;
  for (std::size_t i = 1; i < record.cells.size(); ++i) tally.add(record.cells[i]);
  return tally;
}

Tally tally_first_column(const std::deque<Record>& sample, std::size_t first_row) {
  Tally tally;
  for (std::size_t i = first_row; i < sample.size(); ++i) tally.add(sample[i].cells[0]);
  return tally;
}

bool is_text(std::string_view cell) {
  return !is_missing(cell) && !cell_number(cell);
}

// Such as 1.234,5 or $12 or 5%. The bytes are those of no-break spaces and of € and £.
bool is_formatted_number(std::string_view cell) {
  return cell.find_first_not_of("0123456789.,' %$\xC2\xA0\xA3\xE2\x80\xAF\x82\xAC") ==
         std::string_view::npos;
}

// Up to sample_rows whole lines.
std::string_view first_lines(Source& source) {
  constexpr std::size_t most = std::size_t{1} << 24;
  for (std::size_t size = std::size_t{1} << 16;; size *= 4) {
    const std::string_view ahead = source.peek(size);
    std::size_t end = 0;
    for (Index lines = 0; lines < sample_rows; ++lines) {
      end = ahead.find_first_of("\r\n", ahead.find_first_not_of("\r\n", end));
    }
    if (end != std::string_view::npos || ahead.size() < size || size == most) {
      return ahead.substr(0, end);
    }
  }
}

// The rows that end in a number, then the rows that split at all. A separator that only occurs in
// names, or as the decimal mark, loses or ties.
std::pair<Index, Index> score_separator(std::string_view text, char separator) {
  std::pair<Index, Index> score;
  Source source = Source::of("", text);
  Records records(source, separator);
  try {
    while (const auto record = records.next()) {
      const Index filled = record->filled();
      score.first += filled > 1 && !is_text(record->cells[filled - 1]) ? 1 : 0;
      score.second += filled > 1 ? 1 : 0;
    }
  } catch (const InvalidInput&) {
    return score;  // quotes make sense only with the right separator
  }
  return score;
}

// The numbers from cell `first` on if they strictly rise or fall; otherwise none.
std::vector<double> monotone_numbers(const Record& record, Index first) {
  std::vector<double> numbers;
  for (Index i = first, end = record.filled(); i < end; ++i) {
    const auto number = cell_number(record.cells[i]);
    if (!number || std::isnan(*number)) return {};
    numbers.push_back(*number);
  }
  const auto never = [&](auto compare) {
    return std::adjacent_find(numbers.begin(), numbers.end(), compare) == numbers.end();
  };
  return never(std::greater_equal()) || never(std::less_equal()) ? numbers : std::vector<double>();
}

bool counts_from_zero(const std::vector<double>& numbers) {
  double next = 0;
  return !numbers.empty() &&
         std::all_of(numbers.begin(), numbers.end(), [&](double x) { return x == next++; });
}

// Whether a first row of numbers could well be years, wavelengths or column numbers.
bool looks_like_an_axis(const std::deque<Record>& sample, bool named) {
  const Index first = named ? 1 : 0;
  const auto numbers = monotone_numbers(sample[0], first);
  if (numbers.size() < 2) return false;
  const auto is_year = [](double x) { return x >= 1900 && x <= 2100 && x == std::floor(x); };
  if (std::all_of(numbers.begin(), numbers.end(), is_year)) return true;
  const bool usual = std::all_of(sample.begin() + 1, sample.end(), [&](const Record& record) {
    return record.filled() == 0 || !monotone_numbers(record, first).empty();
  });
  return !usual && numbers.size() >= (named || counts_from_zero(numbers) ? 3U : 6U);
}

bool has_header(const std::deque<Record>& sample, const Source& source,
                const ReadOptions& options) {
  if (options.header) return *options.header;
  const Record& top = sample[0];
  const auto ambiguous = [&](std::string_view why) {
    source.fail_at(top.line, fmt::format("{}, so it is ambiguous whether this row is a header or "
                                         "data; pass {} or {}",
                                         why, options.spell({"header", "true"}),
                                         options.spell({"header", "false"})));
  };
  const Tally rest = tally_rest(top);
  const Tally below = tally_first_column(sample, 1);
  const bool named = options.row_names.value_or(below.texts > below.numbers);
  if (rest.texts > 0) {
    const bool corner_tells = top.cells[0].empty() || (!named && is_text(top.cells[0]));
    if (rest.texts <= rest.numbers && !corner_tells) ambiguous("there are both text and numbers");
    return true;
  }
  if (sample.size() == 1) return false;
  if (top.cells[0].empty()) {
    if (named || counts_from_zero(monotone_numbers(top, 1))) return true;
    if (options.row_names) return false;
    ambiguous("column 1 is empty and the rest are numbers");
  }
  if (is_text(top.cells[0]) && !named) {
    if (rest.numbers > 0 && !looks_like_an_axis(sample, true)) {
      ambiguous("column 1 is text and the rest are numbers");
    }
    return true;
  }
  if (named && !is_text(top.cells[0]) && top.filled() + 1 == sample[1].filled()) return true;
  if (looks_like_an_axis(sample, named)) ambiguous("the numbers run in order, as years do");
  return false;
}

void drop_blank_rows(std::deque<Record>& sample) {
  while (!sample.empty() && sample[0].filled() == 0) sample.pop_front();
}

// A title is one cell of text above a wider table.
std::vector<Record> take_titles(std::deque<Record>& sample) {
  const auto is_wide = [](const Record& record) { return record.filled() > 1; };
  std::vector<Record> titles;
  drop_blank_rows(sample);
  if (std::none_of(sample.begin(), sample.end(), is_wide)) return titles;
  while (sample[0].filled() == 1 && is_text(sample[0].cells[0])) {
    titles.push_back(std::move(sample[0]));
    sample.pop_front();
    drop_blank_rows(sample);
  }
  return titles;
}

// Whether the last row is the sum of the others. A matrix can be so by chance, so it takes a
// telling name, or many rows and an exact match.
template <class T>
bool ends_in_totals(DenseView<const T> table, const Labels& names) {
  if (names.empty() || table.rows < 3) return false;
  const bool named = is_one_of(names.back(), {"total", "totals", "grand total", "sum", "all", ""});
  if (!named && (table.rows < 6 || table.cols < 3)) return false;
  const double tolerance = named ? 1e-2 : 1e-6;
  bool any = false;
  for (Index col = 0; col < table.cols; ++col) {
    double sum = 0;
    for (Index row = 0; row + 1 < table.rows; ++row) {
      if (!std::isnan(table(row, col))) sum += table(row, col);
    }
    if (std::abs(table(table.rows - 1, col) - sum) > tolerance * sum) return false;
    any = any || sum > 0;
  }
  return any;
}

// Whether the first column holds whole numbers that keep rising, while another does not rise.
template <class T>
bool counts_rows(DenseView<const T> table) {
  bool consecutive = true;
  bool all_rise = true;
  for (Index row = 1; row < table.rows; ++row) {
    const T step = table(row, 0) - table(row - 1, 0);
    if (!(step > 0) || table(row, 0) != std::floor(table(row, 0))) return false;
    consecutive = consecutive && step == 1;
    for (Index col = 1; col < table.cols && all_rise; ++col) {
      all_rise = table(row, col) > table(row - 1, col);
    }
  }
  return !all_rise && table.rows >= (consecutive ? 4 : 8);
}

}  // namespace

std::optional<double> cell_number(std::string_view cell) {
  if (const auto number = to_number(cell)) return number;
  const std::size_t comma = cell.find(',');
  if (comma == std::string_view::npos) return std::nullopt;
  std::string with_point(cell);
  with_point[comma] = '.';
  return to_number(with_point);
}

bool is_missing(std::string_view cell) {
  return cell.size() <= 4 && is_one_of(cell, {"", "na", "n/a", "#n/a", "nan", "null"});
}

char find_separator(Source& source, const ReadOptions& options) {
  if (const std::string_view hint = source.peek(6);
      hint.size() == 6 && hint.starts_with("sep=") && (hint[5] == '\r' || hint[5] == '\n')) {
    const char named = hint[4];
    source.line();
    return options.separator.value_or(named);
  }
  if (options.separator) return *options.separator;
  const std::string_view text = first_lines(source);
  char best = ',';
  std::pair<Index, Index> best_score;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    const auto score = score_separator(text, separator);
    // Spaces are common in names and after commas, so they must do strictly better on numbers.
    if (separator == ' ' ? score.first > best_score.second : score > best_score) {
      best = separator;
      best_score = score;
    }
  }
  return best;
}

TableLayout find_layout(std::deque<Record>& sample, const Source& source,
                        const ReadOptions& options) {
  const std::vector<Record> titles = take_titles(sample);
  if (sample.empty()) source.fail("the table is empty");
  std::optional<Record> header;
  if (has_header(sample, source, options)) {
    header = std::move(sample[0]);
    sample.pop_front();
    drop_blank_rows(sample);
    if (sample.empty()) source.fail_at(header->line, "there is a header, but no rows of numbers");
  }

  TableLayout layout;
  for (const Record& title : titles) {
    if (!header && title.cells.size() > 1) {
      source.fail_at(title.line,
                     fmt::format("it is ambiguous whether this is a title or a row of "
                                 "empty cells; {} skips it",
                                 options.spell({"skip_lines", std::to_string(title.line)})));
    }
    layout.notes.push_back(
        fmt::format("line {} was skipped as a title: {}", title.line, excerpt(title.cells[0])));
  }

  Index widest = 0;
  for (const Record& record : sample) widest = std::max(widest, record.filled());
  const Index first_width = std::min(widest, std::ssize(sample[0].cells));
  // R writes no header cell above the row names.
  const bool short_header = header && first_width == header->filled() + 1 &&
                            options.row_names.value_or(true) &&
                            (header->filled() == std::ssize(header->cells) ||
                             std::ssize(header->cells) < std::ssize(sample[0].cells));
  layout.width = header && !short_header ? header->filled() : first_width;

  const Tally first_column = tally_first_column(sample, 0);
  const bool unheaded = short_header || (header && header->cells[0].empty());
  layout.row_names =
      options.row_names.value_or(unheaded || first_column.texts > first_column.numbers);
  if (layout.row_names && !options.row_names) {
    const auto formatted = [](const Record& row) { return is_formatted_number(row.cells[0]); };
    if (!unheaded && std::all_of(sample.begin(), sample.end(), formatted)) {
      source.fail_at(
          sample[0].line,
          fmt::format("it is ambiguous whether {} in column 1 is a name or a number; "
                      "pass {}, or remove thousands separators and units",
                      excerpt(sample[0].cells[0]), options.spell({"row_names", "true"})));
    }
    if (first_column.texts == 0)
      layout.notes.emplace_back("column 1 has no heading, so it was read as row names");
  }
  if (layout.width <= (layout.row_names ? 1 : 0)) {
    source.fail_at(sample[0].line,
                   fmt::format("found no columns of numbers in {}; is this a table, and is its "
                               "{} a comma, semicolon, tab, bar or space?",
                               excerpt(sample[0].cells[0]), options.spell({"separator"})));
  }
  if (header) {
    for (Index i = layout.row_names && !short_header ? 1 : 0; i < header->filled(); ++i) {
      layout.column_labels.push_back(checked_label(header->cells[i], source, header->line));
    }
  }
  return layout;
}

template <class T>
void check_edges(const Dataset<T>& table, const Source& source, const ReadOptions& options) {
  const DenseView<const T> view = table.view().as_dense();
  if (!options.row_names && table.row_labels.empty() && view.cols > 1) {
    const std::string name = table.column_labels.empty() ? "" : lowercase(table.column_labels[0]);
    if (is_one_of(name, {"id", "index", "unnamed: 0"}) || name.ends_with("_id") ||
        name.ends_with(" id") || counts_rows(view)) {
      source.fail(fmt::format(
          "column 1 looks like identifiers, so it is ambiguous whether it holds row names or "
          "data; pass {} or {}",
          options.spell({"row_names", "true"}), options.spell({"row_names", "false"})));
    }
  }
  const auto refuse_totals = [&](const char* axis, const Labels& names) {
    source.fail(
        fmt::format("the last {}, {}, is the total of the others; delete it, or if it is "
                    "data, move it from the end",
                    axis, excerpt(names.back())));
  };
  if (ends_in_totals(view, table.row_labels)) refuse_totals("row", table.row_labels);
  if (ends_in_totals(view.transposed(), table.column_labels)) {
    refuse_totals("column", table.column_labels);
  }
}

template void check_edges(const Dataset<float>&, const Source&, const ReadOptions&);
template void check_edges(const Dataset<double>&, const Source&, const ReadOptions&);

}  // namespace cunmf::io
