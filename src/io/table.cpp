// CSV and TSV.
#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "io/checks.hpp"
#include "io/formats.hpp"
#include "io/table_layout.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

std::string describe(Place place) {
  return fmt::format("line {}, column {}", place.major, place.minor);
}

[[noreturn]] void refuse(const Source& source, Place place, std::string_view message) {
  throw InvalidInput(fmt::format("{}, {}: {}", source.name(), describe(place), message));
}

// 1,234 may be a decimal or a thousand. One cell like 1,5 or 0,234 settles it for the whole file.
class DecimalMarks {
 public:
  DecimalMarks(const Source& source, const ReadOptions& options, char separator)
      : source_(source), spell_(options.spell), given_(options.decimal), separator_(separator) {}

  void see(std::string_view cell, Place place) {
    const auto* const mark =
        std::find_if(cell.begin(), cell.end(), [](char c) { return c == '.' || c == ','; });
    if (mark == cell.end()) {
      has_small_whole_ = has_small_whole_ || (cell.size() <= 3 && cell != "0");
      return;
    }
    if (mark_ == 0) {
      mark_ = given_.value_or(*mark);
      first_ = place;
      first_cell_ = cell;
    }
    if (*mark != mark_) {
      const std::string other =
          given_ ? spell_({"decimal"})
                 : fmt::format("{} at {}", excerpt(first_cell_), describe(first_));
      refuse(source_, place,
             fmt::format("{} and {} differ in their decimal mark; remove any thousands separators",
                         excerpt(cell), other));
    }
    const bool may_be_thousands = mark != cell.begin() && mark - cell.begin() <= 3 &&
                                  cell[0] != '0' && cell.end() - mark == 4 &&
                                  std::all_of(mark + 1, cell.end(), is_digit);
    settled_ = settled_ || !may_be_thousands;
  }

  void finish() const {
    if (given_ || settled_ || mark_ == 0) return;
    // Points group thousands only where commas are decimals, and there commas do not separate
    // cells. A table with three places in every number is taken as decimals.
    if (mark_ == '.' && (separator_ == ',' || (separator_ != ';' && !has_small_whole_))) return;
    refuse(source_, first_,
           fmt::format("it is ambiguous whether {} has a decimal mark or a thousands separator; "
                       "pass {}, or remove the thousands separators",
                       excerpt(first_cell_), spell_({"decimal", fmt::format("'{}'", mark_)})));
  }

 private:
  const Source& source_;
  Spelling spell_;
  std::optional<char> given_;
  char separator_;
  char mark_ = 0;
  Place first_;
  std::string first_cell_;
  bool settled_ = false;
  bool has_small_whole_ = false;
};

template <class T>
class TableBuilder {
 public:
  TableBuilder(const Source& source, const ReadOptions& options, char separator, TableLayout layout)
      : source_(source),
        options_(options),
        layout_(std::move(layout)),
        marks_(source, options, separator),
        check_(options) {
    matrix_.cols = layout_.width - (layout_.row_names ? 1 : 0);
  }

  void add(const Record& record) {
    const Index cells = std::ssize(record.cells);
    if (record.filled() == 0) {
      // Bare separators between rows of data are a row of missing values, where those are allowed.
      if (options_.allow_missing && !layout_.row_names && cells >= layout_.width) ++empty_rows_;
      return;
    }
    if (cells < layout_.width || record.filled() > layout_.width) {
      refuse(source_, {record.line, std::min(cells, layout_.width) + 1},
             fmt::format(
                 "the row that starts with {} is too {}: it has {} of the table's {} columns{}",
                 excerpt(record.cells[0]), cells < layout_.width ? "short" : "long",
                 cells < layout_.width ? cells : record.filled(), layout_.width, hint(record)));
    }
    matrix_.values.insert(matrix_.values.end(), empty_rows_ * matrix_.cols,
                          std::numeric_limits<T>::quiet_NaN());
    matrix_.rows += std::exchange(empty_rows_, 0);

    if (layout_.row_names) names_.push_back(checked_label(record.cells[0], source_, record.line));
    for (Index col = layout_.width - matrix_.cols; col < layout_.width; ++col) {
      matrix_.values.push_back(value(record, col));
    }
    ++matrix_.rows;
  }

  Dataset<T> finish() && {
    marks_.finish();
    check_.finish(source_.name(), describe);
    if (const auto problem = size_problem(matrix_.rows, matrix_.cols, matrix_.values.size())) {
      source_.fail(*problem);
    }
    return {std::move(matrix_), std::move(names_), std::move(layout_.column_labels),
            std::move(layout_.notes)};
  }

 private:
  T value(const Record& record, Index col) {
    const std::string& cell = record.cells[col];
    const Place place{record.line, col + 1};
    if (const auto number = cell_number(cell)) {
      marks_.see(cell, place);
      return check_.narrow<T>(*number, place);
    }
    if (!is_missing(cell)) {
      std::string advice = hint(record);
      if (advice.empty())
        advice = col == 0
                     ? "; if column 1 holds names, pass " + options_.spell({"row_names", "true"})
                     : "; only column 1 may hold text";
      if (cell.find_first_of("0123456789") == 0) {
        advice = "; write numbers without thousands separators or units";
      }
      refuse(source_, place, fmt::format("{} is not a number{}", excerpt(cell), advice));
    }
    if (!options_.allow_missing) {
      refuse(source_, place,
             fmt::format("the cell is {}; fill it in, or pass {} to leave it out",
                         cell.empty() ? "empty" : excerpt(cell),
                         options_.spell({"allow_missing", "true"})));
    }
    return std::numeric_limits<T>::quiet_NaN();
  }

  // Text in the first row of data is most often the real header, or a second one.
  [[nodiscard]] std::string hint(const Record& record) const {
    const auto is_number = [](const std::string& cell) { return cell_number(cell).has_value(); };
    if (matrix_.rows > 1 || std::any_of(record.cells.begin(), record.cells.end(), is_number)) {
      return "";
    }
    return fmt::format("; a table may have one header row, and {} skips titles or notes above it",
                       options_.spell({"skip_lines"}));
  }

  const Source& source_;
  const ReadOptions& options_;
  TableLayout layout_;
  DecimalMarks marks_;
  ValueCheck check_;
  DenseMatrix<T> matrix_;
  Labels names_;
  Index empty_rows_ = 0;
};

}  // namespace

template <class T>
Dataset<T> read_table(Source& source, const ReadOptions& options) {
  source.begin_text();
  for (Index skipped = 0; skipped < options.skip_lines && source.line();) ++skipped;
  const char separator = find_separator(source, options);
  Records records(source, separator);

  std::deque<Record> sample;
  for (Index filled = 0; filled < sample_rows;) {
    auto record = records.next();
    if (!record) break;
    filled += record->filled() > 0 ? 1 : 0;
    sample.push_back(std::move(*record));
  }
  TableBuilder<T> builder(source, options, separator, find_layout(sample, source, options));
  for (; !sample.empty(); sample.pop_front()) builder.add(sample.front());
  while (const auto record = records.next()) builder.add(*record);

  Dataset<T> table = std::move(builder).finish();
  check_edges(table, source, options);
  return table;
}

template Dataset<float> read_table(Source&, const ReadOptions&);
template Dataset<double> read_table(Source&, const ReadOptions&);

}  // namespace cunmf::io
