#include "io/table_layout.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include <fmt/core.h>

#include "io/interrupt.hpp"
#include "io/labels.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

using std::ranges::all_of;
using Rows = std::deque<Record>;
using Columns = std::vector<Index>;

constexpr auto ids =
    "id|id_*|identifier|index|unnamed: 0|entrez*|gene|sample|subject|patient|respondent|individual|"
    "participant|customer|user|item|store|site|station|code";
constexpr auto axes = "wavelength*|wavenumber*|raman*|nm|mz|m/z|ppm|2theta|freq*|time*|date|year";
constexpr auto attributes =
    "length|gene_length|genelength|*year|quarter|month|week|day|date|timestamp|visit|zip*|postcode";
constexpr auto chromosomes = "chr|chrom|chromosome|seqnames";
constexpr auto loci = "*start|*end|stop|pos|position|strand|width|length";

// user_id, userId or UserID, but not lipid or COVID.
bool ends_in_id(std::string_view name) {
  const bool camel = name.size() > 2 && name.end()[-3] >= 'a' && name.end()[-2] == 'I';
  return matches(name, camel ? "*id" : "*_id|* id|*.id|*geneid|userid|itemid|movieid|sampleid");
}

bool is_text(std::string_view cell) {
  return !cell_number(cell) && !is_missing(cell);
}

// What the cells of a row or a column are like.
struct Summary {
  Index numbers = 0, texts = 0;
  double least = HUGE_VAL, mean = 0, last = 0, step = 0;
  bool whole = true, sorted = true, monotone = true, even = true, padded = false;
  bool formatted = true;  // all its texts are like 1.234,5 or $12 or <5%, or have no-break spaces

  void add(std::string_view cell) {
    if (is_missing(cell)) return;
    const auto number = cell_number(cell);
    texts += number ? 0 : 1;
    formatted &= number || cell.find_first_not_of("0123456789.,' <>%$£€\u00A0\u202F") == cell.npos;
    if (!number) return;
    if (++numbers == 2) step = *number - last;
    padded |= cell.size() > 1 && cell[0] == '0' && is_digit(cell[1]);
    sorted &= *number >= last;
    monotone &= numbers == 1 || (*number - last) * step > 0;
    even &= numbers == 1 || std::abs(*number - last - step) < std::abs(step) / 4;
    whole &= *number == std::floor(*number);
    least = std::min(least, last = *number);
    mean += (last - mean) / static_cast<double>(numbers);
  }
  [[nodiscard]] bool like_years() const { return whole && least >= 1900 && mean <= 2100; }
  [[nodiscard]] bool is_text() const { return texts > numbers; }
};

using Summaries = std::vector<Summary>;

// Of a row's cells from `first` on, less those in columns of text.
Summary summarize(const Record& row, std::size_t first, const Summaries& columns = {}) {
  Summary summary;
  for (std::size_t i = first; i < row.cells.size(); ++i) {
    if (i >= columns.size() || !columns[i].is_text()) summary.add(row.cells[i]);
  }
  return summary;
}

Summaries summarize_columns(const Rows& rows, std::size_t first, Index width) {
  Summaries columns(width);
  for (std::size_t row = first; row < rows.size(); ++row) {
    for (Index i = 0; i < width; ++i) columns[i].add(rows[row].cell(i));
  }
  return columns;
}

// How many different pairs of cells two columns hold.
Index distinct(const Rows& rows, Index a, Index b) {
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const Record& row : rows) seen.emplace(row.cell(a), row.cell(b));
  return std::ssize(seen);
}

// The first rows, split by the separator under which the most end in numbers, and then the most
// split at all. One that only occurs in names, or as the decimal mark, loses or ties.
Rows read_sample(Table& table, std::string_view separators, std::size_t bytes) {
  const std::string_view text = table.source.lines_ahead(bytes);
  Rows sample;
  std::pair<double, double> best(-1, 0);
  for (const char separator : separators) {
    Rows rows;
    std::pair<double, double> score;
    Records records{text, separator, table.source.line_number() + 1};
    for (Record row; records.next(row); check_interrupt()) {
      const Index n = row.filled();
      const double weight = n < 2 ? 0 : row.marked ? 1e-4 : 1;
      score.first += weight * (!is_text(row.cell(n - 1)) ? 1 : is_text(row.cell(n - 2)) ? 0 : 0.5);
      score.second += weight;
      if (n > 0) rows.push_back(std::move(row));
    }
    // Spaces are common in names and after commas, so they must do strictly better on numbers.
    if (separator == ' ' && best.first >= 0 ? score.first <= best.second : score <= best) continue;
    std::tie(sample, table.separator, best) = std::tuple(std::move(rows), separator, score);
  }
  const Index wanted = sample.size() > 999 ? 0 : bytes < (1 << 24) ? 16 : 3;  // besides comments
  const bool few = std::ranges::count(sample, false, &Record::marked) < wanted;
  const bool more = bytes < Source::max_row_bytes && table.source.peek(bytes).size() == bytes;
  return few && more ? read_sample(table, separators, 4 * bytes) : std::move(sample);
}

// Removes titles and comments. Returns the line above the table, which may be its header.
Record drop_preamble(Rows& rows, const Table& table) {
  const bool all_marked = all_of(rows, &Record::marked);
  const auto size = [&](const Record& row) { return row.marked == all_marked ? row.filled() : 0; };
  const Index widest = rows.empty() ? 0 : size(*std::ranges::max_element(rows, {}, size));
  const auto is_comment = [&](const Record& row) { return table.is_comment(row, widest); };
  // Above a full row of text anything may stand; above any other, only lone cells of text.
  auto top = std::ranges::find(rows, widest, size);
  if (all_marked || widest < 2 || summarize(*top, 1).texts < widest - 1) {
    top = std::ranges::find_if_not(rows, [&](const Record& row) {
      const Index cells = table.options.allow_missing ? std::ssize(row.cells) : row.filled();
      return is_comment(row) || (widest > 1 && cells == 1 && is_text(row.cells[0]));
    });
  }
  Record above = top == rows.begin() ? Record() : std::move(top[-1]);
  rows.erase(rows.begin(), top);
  std::erase_if(rows, is_comment);
  return above;
}

bool has_header(const Rows& rows, const Table& table) {
  const ReadOptions& options = table.options;
  const Record& top = rows[0];
  if (options.header) return *options.header;
  const auto below = summarize_columns(rows, 1, std::ssize(top.cells));
  const bool named = options.row_names.value_or(below[0].is_text());
  const bool blank = top.cells[0].empty(), headed = !named && is_text(top.cells[0]);
  const std::size_t first = named || blank || headed ? 1 : 0;
  const Summary rest = summarize(top, first, below);
  if (rest.is_text() || (rest.texts > 0 && (blank || headed))) return true;
  if (rows.size() == 1) return false;
  const bool one_short = named && std::ssize(top.cells) + 1 == rows[1].filled();
  if (one_short && (rest.numbers == 0 || !is_text(top.cells[0]))) return true;
  // Numbers in order may be years, wavelengths or column numbers, unless all rows are in order.
  const auto in_order = [&](const Record& row) { return summarize(row, first).monotone; };
  const bool from_zero = rest.least == 0 && rest.step == 1 && rest.even;
  const bool years = rest.like_years() && rest.numbers > 1;
  const bool many = rest.numbers >= (first > 0 || from_zero ? 3 : 6);
  const bool axis = rest.monotone && (years || (many && !all_of(rows, in_order)));
  if (blank ? named || from_zero : headed && (axis || rest.numbers == 0)) return true;
  if (rest.texts == 0 && (blank ? options.row_names.has_value() : !headed && !axis)) return false;
  table.ambiguous(fmt::format("line {} is a header or data", top.line),
                  options.spell({"header", "true"}), options.spell({"header", "false"}));
}

// Whether these columns are a row, a column, a value and perhaps a time.
bool looks_long(const Rows& rows, const Summaries& all, const Columns& at, bool named) {
  const Summary &a = all[at[0]], &b = all[at[1]], &value = all[at[2]];
  const bool keyed = a.is_text() && b.is_text() && !named;
  if (at.size() != 3 && (at.size() != 4 || !(keyed || all[at[3]].least >= 1e8))) return false;
  if (!a.whole || !b.whole || (value.is_text() && (!keyed || at.size() == 3))) return false;
  const Index n = std::ssize(rows);
  const Index down = distinct(rows, at[0], at[0]), across = distinct(rows, at[1], at[1]);
  if (n >= 8 && std::min(a.mean, b.mean) > 20 * value.mean) return true;
  if (named || (a.is_text() && b.is_text())) return down < n && (named || across < n);
  // Counts repeat too, but then so do their pairs, unless there are few of them.
  const bool unlike_counts = a.sorted || b.sorted || !value.whole || n * n > 10 * down * across ||
                             std::max(a.mean, b.mean) > 4 * value.mean;
  return unlike_counts && std::max(down, across) < n && 4 * (down + across) <= 5 * n &&
         distinct(rows, at[0], at[1]) >= n - n / 100;
}

void note_columns(Table& table, const char* what, const Columns& some) {
  Labels shown;
  for (const Index i : some) shown.push_back(table.columns[i].shown());
  table.note(what, shown);
}

// Takes the columns `at` for a row, a column and a value, if they are those.
bool assign_long(const Rows& rows, const Summaries& all, Columns at, Table& table) {
  const ReadOptions& options = table.options;
  const bool numbered = at.size() > 3 && table.header_line > 0 && table.columns[at[0]].name.empty();
  if (numbered) at.erase(at.begin());
  if (at.size() < 3 && options.long_form) table.source.fail("a long table has three columns");
  if (at.size() < 3) return false;
  if (!options.long_form) {
    const Item& key = table.columns[at[0]];
    const auto is_id = [](const Item& of) { return ends_in_id(of.name) || matches(of.name, ids); };
    const bool named = is_id(key) && is_id(table.columns[at[1]]);
    if (options.row_names || table.keeps(key) || !looks_long(rows, all, at, named)) return false;
    const std::string yes = options.spell({"long_form", "true"});
    if (!named) table.ambiguous("rows are (row, column, value)", yes, table.flag("keep", key));
    note_columns(table, "read as row, column and value", {at[0], at[1], at[2]});
  }
  const Item& third = table.columns[at[2]];
  const bool is_key =
      all[at[2]].is_text() || ends_in_id(third.name) || matches(third.name, attributes);
  if (at.size() > 3 && is_key && !table.keeps(third)) {
    table.source.fail(fmt::format(
        "a long table has two columns of names, and this has three; leave one out, by {}, {} or {}",
        table.flag("drop", table.columns[at[0]]), table.flag("drop", table.columns[at[1]]),
        table.flag("drop", third)));
  }
  table.names = {at[0], at[1]};
  table.values = {at[2]};
  note_columns(table, "columns left out", {at.begin() + 3, at.end()});
  return true;
}

// A spare column is not data, and names the rows only if no other does.
enum class Role { value, name, spare, doubtful };

// A column leads if data comes after it, and none before.
Role role_of_numbers(const Rows& rows, const Summaries& all, Index i, std::string_view name,
                     bool leads, bool edge) {
  const Summary& own = all[i];
  const bool id = ends_in_id(name) || (edge && matches(name, ids) && (own.least > 0 || own.even));
  const bool axis = matches(name, axes) && own.monotone && own.numbers > (leads ? 2 : 3);
  if (axis || (id && own.whole)) {
    return leads && distinct(rows, i, i) == std::ssize(rows) ? Role::name : Role::doubtful;
  }
  if (edge && own.least > 0 && matches(name, attributes)) return Role::doubtful;
  if (!edge || own.numbers < 4) return Role::value;
  bool all_rise = true, has_twin = false;
  double largest_other = 0;
  for (Index j = leads ? i + 1 : 0; j < (leads ? std::ssize(all) : i); ++j) {
    all_rise &= all[j].monotone;
    has_twin |= all[j].numbers > 0 && all[j].least > 1000;
    largest_other = std::max(largest_other, all[j].mean);
  }
  const bool rises = own.whole && own.sorted && own.least > 0 && own.last > own.least;
  const bool counts_up =
      own.even || (own.numbers >= 8 && (rises || (own.whole && own.monotone && own.sorted)));
  const bool dwarfs =
      own.whole && own.least > 0 && largest_other > 0 && own.mean > 50 * largest_other;
  const bool is_code = (own.padded && own.whole) || (own.like_years() && !has_twin);
  return dwarfs || is_code || (leads && counts_up && !all_rise) ? Role::doubtful : Role::value;
}

void assign_wide(const Rows& rows, const Summaries& all, const Columns& at, Table& table) {
  const ReadOptions& options = table.options;
  Columns spare;
  bool in_locus = false;
  Index last = 0;
  for (const Index i : at) last = all[i].is_text() ? last : i;
  for (const Index i : at) {
    const Item& item = table.columns[i];
    const bool text = all[i].texts > all[i].numbers * (i == 0 ? 1 : 8);
    const bool leads = table.values.empty() && i < last;
    const auto is = [&](Index j, auto names) { return matches(table.columns[j].name, names); };
    in_locus = in_locus ? is(i, loci) : i != at.back() && is(i, chromosomes) && is(i + 1, loci);
    Role role = text ? Role::name : Role::value;
    if (i == 0 && options.row_names) {
      role = *options.row_names ? Role::name : Role::value;
    } else if (!table.keeps(item)) {
      const bool unheaded = i == 0 && table.header_line > 0 && item.name.empty();
      if (text && all[i].formatted && !unheaded && !is(i, axes)) role = Role::doubtful;
      if (!text) role = role_of_numbers(rows, all, i, item.name, leads, leads || i == last);
      if (in_locus || (text ? is(i, "description") : unheaded)) role = Role::spare;
    }
    if (role == Role::doubtful) {
      const char* what = text ? " holds names, or numbers with units or thousands separators"
                              : " holds identifiers, an axis or lengths, or data";
      const auto flag = table.flag(i > 0 || text ? "drop" : "row_names", item);
      table.ambiguous(excerpt(item.shown()) + what, flag, table.flag("keep", item));
    }
    (role == Role::value ? table.values : role == Role::name ? table.names : spare).push_back(i);
  }
  const bool usual = table.names == Columns{0} && (all[0].is_text() || options.row_names);
  if (table.names.empty()) std::swap(table.names, spare);
  if (!usual) note_columns(table, "read as row names", table.names);
  note_columns(table, "columns left out as not data", spare);
}

}  // namespace

std::optional<double> cell_number(std::string_view cell) {
  const auto number = to_number(cell);
  const std::size_t comma = number ? cell.npos : cell.find(',');
  return comma == cell.npos ? number : to_number(std::string(cell).replace(comma, 1, 1, '.'));
}

bool is_missing(std::string_view cell) {
  return cell.empty() || (!is_digit(cell[0]) && matches(cell, "na|n/a|#n/a|nan|null"));
}

bool Table::is_comment(const Record& row, Index width) const {
  if (!row.marked || is_missing(row.cells[0])) return false;
  const std::string_view name = trimmed(row.cells[0].substr(1));
  const Summary rest = summarize(row, 1);
  return std::ssize(row.cells) < width || row.filled() > width + 1 || row.filled() < 2 ||
         (rest.texts > 0 && rest.numbers == 0) || cell_number(name) ||
         (separator == ' ' && name.empty());
}

std::string Table::flag(std::string_view field, const Item& item) const {
  if (field == "row_names") return options.spell({field, "true"});
  const std::string& name = item.shown();
  const bool awkward = name.find_first_of("\",\\$`!") != name.npos || printable(name) != name;
  return options.spell({field, fmt::format("{{\"{}\"}}", awkward ? item.place : name)});
}

void Table::ambiguous(std::string_view whether, std::string_view a, std::string_view b) const {
  source.fail(fmt::format("it is ambiguous whether {}; pass {} or {}", whether, a, b));
}

void Table::note(const char* what, const Labels& about) {
  if (!about.empty()) notes.push_back(fmt::format("{}: {}", what, listed(about)));
}

void Table::find_layout() {
  const bool hinted = source.peek(4) == "sep=" && source.peek(6).find_first_of("\r\n") == 5;
  std::string separators = hinted ? std::string(1, source.line()->back()) : "\t;|, ";
  if (options.separator) separators = *options.separator;
  Rows rows = read_sample(*this, separators, Source::few_rows_bytes);
  std::erase_if(rows, [&](const Record& row) { return drops(row); });
  Record header = drop_preamble(rows, *this);
  const bool headed = !rows.empty() && has_header(rows, *this);
  if (headed) {
    header = std::move(rows[0]);
    rows.pop_front();
  }
  if (rows.empty()) source.fail("there are no rows of numbers, or a quote is out of place");
  first_line = headed ? header.line : rows[0].line;
  const Index widest = std::ranges::max_element(rows, {}, &Record::filled)->filled();
  const Index width = std::min(widest, std::ssize(rows[0].cells));
  if (!headed && header.marked) {  // numpy.savetxt writes its header as a comment
    header.cells[0] = trimmed(header.cells[0].substr(1));
    if (header.cells[0].empty() && separator == ' ') header.cells.erase(header.cells.begin());
  }
  const bool fits = header.marked && header.filled() == width && summarize(header, 0).numbers == 0;
  header_line = headed || (fits && !options.header) ? header.line : 0;
  // R writes no heading above the row names.
  const bool one_short = headed && width == header.filled() + 1 && options.row_names != false &&
                         header.cells.size() < rows[0].cells.size();
  Columns used;
  for (Index i = 0, n = headed ? header.filled() + one_short : width; i < n; ++i) {
    const auto name = header_line > 0 ? header.cell(i - one_short) : "";
    const std::string place = fmt::format("column {}", i + 1);
    columns.push_back({checked_label(name, source, header_line, options), place});
    if (!drops(name) && !drops(place)) used.push_back(i);
  }
  const Summaries all = summarize_columns(rows, 0, std::ssize(columns));
  is_long = assign_long(rows, all, used, *this);
  if (!is_long) assign_wide(rows, all, used, *this);
  if (values.empty()) source.fail("no column holds numbers; try " + options.spell({"separator"}));
}

}  // namespace cunmf::io
