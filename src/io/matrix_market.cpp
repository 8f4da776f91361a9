// Matrix Market and UCI docword: different headers above the same lines of entries.
//
// Threads take turns to cut a block of whole lines from the source, and parse it on their own. The
// text is never in memory as a whole, and nothing is allocated but for entries that were read.
#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

#include <fmt/core.h>

#include "io/assemble.hpp"
#include "io/checks.hpp"
#include "io/formats.hpp"
#include "io/interrupt.hpp"
#include "io/slice.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

enum class Symmetry { general, symmetric, skew };

struct Header {
  bool dense = false;
  bool pattern = false;
  Symmetry symmetry = Symmetry::general;
  bool transpose = false;
  Index rows = 0;
  Index cols = 0;
  Index entries = 0;  ///< lines of data
  Index line = 0;     ///< the header's last

  [[nodiscard]] int fields() const { return dense ? 1 : pattern ? 2 : 3; }
};

template <class T>
struct Block {
  ValueCheck check;
  std::vector<Entry<T>> entries;  ///< with their mirror images, if coordinate
  std::vector<T> values;          ///< if dense
  Index count = 0;                ///< lines of data
  Index lines = 0;                ///< lines parsed; a problem is in the next
  Index first_above = 0;          ///< the first line with an entry above the diagonal, if symmetric
  Index first_below = 0;
  std::string problem;
};

// Returns the end of the field at `at`, or null if it is not a number. The text ends in '\n'.
inline const char* scan_field(const char* at, const char* end, double& value) {
  constexpr int exact_digits = 15;
  const char* next = at;
  std::uint64_t whole = 0;
  for (; is_digit(*next); ++next) whole = whole * 10 + (*next - '0');
  const auto ends_field = [](char c) { return is_blank(c) || c == '\n'; };
  if (ends_field(*next) && next != at && next - at <= exact_digits) {
    value = static_cast<double>(static_cast<std::int64_t>(whole));
    return next;
  }
  next = scan_number(at, end, value);
  return next != at && ends_field(*next) ? next : nullptr;
}

inline const char* skip_blanks(const char* at) {
  while (is_blank(*at)) ++at;
  return at;
}

inline bool is_position(double value, Index size) {
  return value >= 1 && value <= static_cast<double>(size) &&
         static_cast<std::int32_t>(value) == value;
}

// The slow path: what is wrong with a line that the fast path gave up on.
std::string diagnose(std::string_view line, const Header& header) {
  const auto fields = words(line);
  for (const std::string_view field : fields) {
    if (!to_number(field)) return fmt::format("{} is not a number", excerpt(field));
  }
  if (std::ssize(fields) != header.fields()) {
    constexpr std::array expected = {"one value", "a row and a column",
                                     "a row, a column and a value"};
    return fmt::format("expected {}, but found {}{}", expected[header.fields() - 1], excerpt(line),
                       std::ssize(fields) < header.fields() ? "; is the file truncated?" : "");
  }
  const bool row_is_good = is_position(*to_number(fields[0]), header.rows);
  return fmt::format("{} index {} is not a whole number from 1 to {}",
                     row_is_good ? "column" : "row", fields[row_is_good ? 1 : 0],
                     row_is_good ? header.cols : header.rows);
}

template <class T>
void parse_block(std::string_view text, const Header& header, Block<T>& block) {
  const char* at = text.data();
  const char* end = at + text.size();
  const int fields = header.fields();
  for (; at != end; ++at, ++block.lines) {
    const char* line = at = skip_blanks(at);
    if (*at == '%') at = std::find(at, end, '\n');
    if (*at == '\n') continue;

    std::array<double, 3> field = {0, 0, 1};
    for (int i = 0; i < fields && at != nullptr; ++i) {
      at = scan_field(at, end, field[i]);
      if (at != nullptr) at = skip_blanks(at);
    }
    if (at == nullptr || *at != '\n' ||
        (!header.dense &&
         !(is_position(field[0], header.rows) && is_position(field[1], header.cols)))) {
      block.problem = diagnose({line, std::find(line, end, '\n')}, header);
      return;
    }
    const double number = field[header.dense ? 0 : 2];
    if (header.symmetry == Symmetry::skew && number != 0) {
      block.problem = "the matrix is skew-symmetric, so this entry or its mirror is negative";
      return;
    }
    ++block.count;
    const T value = block.check.template narrow<T>(number, {block.lines + 1});
    if (header.dense) {
      block.values.push_back(value);
      continue;
    }
    auto row = static_cast<std::int32_t>(field[0]) - 1;
    auto col = static_cast<std::int32_t>(field[1]) - 1;
    if (header.transpose) std::swap(row, col);
    block.entries.push_back({row, col, value});
    if (header.symmetry != Symmetry::general && row != col) {
      block.entries.push_back({col, row, value});
      Index& first = row < col ? block.first_above : block.first_below;
      if (first == 0) first = block.lines + 1;
    }
  }
}

// Sees each block's entries, on any thread, and may drop or change them.
template <class T>
using Sieve = std::function<void(std::vector<Entry<T>>&)>;

template <class T>
std::deque<Block<T>> parse_blocks(Source& source, const Header& header, const ReadOptions& options,
                                  const Sieve<T>& sieve) {
  std::deque<Block<T>> blocks;
  std::mutex mutex;
  Index count = 0;
  bool stopped = false;
  in_parallel(threads_for(source.stored_bytes(), options.threads), [&](int) {
    std::string text;
    Block<T> scratch{ValueCheck(options)};
    std::unique_lock lock(mutex);
    while (!stopped) {
      stopped = true;  // stays so if the source throws
      text = source.lines();
      if (text.empty()) break;
      stopped = false;
      Block<T>& block = blocks.emplace_back(Block<T>{ValueCheck(options)});
      lock.unlock();

      if (!text.ends_with('\n')) text += '\n';
      scratch.entries.clear();
      scratch.values.clear();
      scratch = {ValueCheck(options), std::move(scratch.entries), std::move(scratch.values)};
      parse_block(text, header, scratch);
      if (sieve) sieve(scratch.entries);
      block = scratch;  // a copy has no spare capacity

      lock.lock();
      count += block.count;
      stopped = stopped || !block.problem.empty() || count > header.entries;
    }
  });
  return blocks;
}

template <class T>
void check_blocks(const std::deque<Block<T>>& blocks, const Source& source, const Header& header,
                  const ReadOptions& options) {
  ValueCheck check(options);
  Index line = header.line;
  Index count = 0;
  Index above = 0;
  Index below = 0;
  for (const Block<T>& block : blocks) {
    if (!block.problem.empty()) source.fail_at(line + block.lines + 1, block.problem);
    check.append(block.check, line);
    if (above == 0 && block.first_above > 0) above = line + block.first_above;
    if (below == 0 && block.first_below > 0) below = line + block.first_below;
    line += block.lines;
    count += block.count;
    if (count > header.entries) {
      source.fail_at(header.line, fmt::format("the header promises {} entries, but there are more: "
                                              "{} by line {}",
                                              header.entries, count, line));
    }
  }
  if (count < header.entries) {
    source.fail_at(line, fmt::format("the file ends after {} of the {} entries that line {} "
                                     "promises; it is truncated",
                                     count, header.entries, header.line));
  }
  if (above > 0 && below > 0) {
    source.fail_at(std::max(above, below),
                   "a symmetric file lists one triangle, but this one has entries in both; if it "
                   "lists the whole matrix, change \"symmetric\" to \"general\" in line 1");
  }
  check.finish(source.name(), [](Place place) { return fmt::format("line {}", place.major); });
}

// The file runs down each column, from the diagonal if it holds one triangle.
template <class T>
DenseMatrix<T> fill_dense(const std::deque<Block<T>>& blocks, const Header& header) {
  DenseMatrix<T> matrix = zeros<T>(header.rows, header.cols);
  if (header.transpose) std::swap(matrix.rows, matrix.cols);
  if (header.symmetry == Symmetry::skew) return matrix;
  const DenseView<T> view = header.transpose ? matrix.view().transposed() : matrix.view();
  const bool symmetric = header.symmetry == Symmetry::symmetric;
  Index row = 0;
  Index col = 0;
  for (const Block<T>& block : blocks) {
    check_interrupt();
    for (const T value : block.values) {
      view(row, col) = value;
      if (symmetric) view.transposed()(row, col) = value;
      if (++row == header.rows) {
        ++col;
        row = symmetric ? col : 0;
      }
    }
  }
  return matrix;
}

template <class T>
EntryBlocks<T> read_entries(Source& source, const Header& header, const ReadOptions& options,
                            const Sieve<T>& sieve = {}) {
  auto blocks = parse_blocks<T>(source, header, options, sieve);
  check_blocks(blocks, source, header, options);
  EntryBlocks<T> entries;
  entries.reserve(blocks.size());
  for (Block<T>& block : blocks) entries.push_back(std::move(block.entries));
  return entries;
}

// One pass counts each row's entries, and a second keeps those of this process's rows.
template <class T>
Dataset<T> read_slice(Source& source, const Header& header, const ReadOptions& options, Index rows,
                      Index cols) {
  Census census(options.share, rows, cols);
  std::mutex mutex;
  read_entries<T>(source, header, options, [&](std::vector<Entry<T>>& entries) {
    const std::lock_guard lock(mutex);
    for (const Entry<T>& entry : entries) census.count(entry.row, entry.col);
    entries.clear();
  });
  const Slice own = census.slice();

  Source again = Source::open(source.name());
  while (again.line_number() < header.line && again.line()) continue;
  auto kept = read_entries<T>(again, header, options, [&](std::vector<Entry<T>>& entries) {
    std::erase_if(entries, [&](const Entry<T>& entry) { return !own.holds(entry.row, entry.col); });
    for (Entry<T>& entry : entries) {
      (own.by_columns ? entry.col : entry.row) -= static_cast<std::int32_t>(own.begin);
    }
  });
  return {.matrix = assemble(std::move(kept), own.rows(rows), own.cols(cols), options.threads),
          .slice = own};
}

template <class T>
Dataset<T> read_body(Source& source, const Header& header, const ReadOptions& options) {
  if (header.dense) {
    const auto blocks = parse_blocks<T>(source, header, options, {});
    check_blocks(blocks, source, header, options);
    return {fill_dense(blocks, header)};
  }
  const Index rows = header.transpose ? header.cols : header.rows;
  const Index cols = header.transpose ? header.rows : header.cols;
  if (options.share.processes > 1) return read_slice<T>(source, header, options, rows, cols);
  return {assemble(read_entries<T>(source, header, options), rows, cols, options.threads)};
}

// The numbers on the next line that is neither blank nor a comment.
std::vector<double> read_sizes(Source& source, std::size_t count, const char* what) {
  while (const auto line = source.line()) {
    const auto fields = words(*line);
    if (fields.empty() || fields[0].starts_with('%')) continue;
    std::vector<double> sizes;
    for (const std::string_view field : fields) {
      if (const auto size = to_number(field)) sizes.push_back(*size);
    }
    if (fields.size() == count && sizes.size() == count) return sizes;
    source.fail_at(source.line_number(),
                   fmt::format("expected {}, but found {}", what, excerpt(*line)));
  }
  source.fail_at(source.line_number(),
                 fmt::format("the file ends before {}; it is truncated", what));
}

void set_sizes(Header& header, const Source& source, double rows, double cols, double entries) {
  header.line = source.line_number();
  const auto refuse = [&](std::string_view message) { source.fail_at(header.line, message); };
  if (const auto problem = size_problem(rows, cols, entries)) refuse(*problem);
  if (header.symmetry != Symmetry::general && rows != cols) {
    refuse(fmt::format("a symmetric matrix must be square, not {} × {}", rows, cols));
  }
  // A field takes at least a digit and a separator. A small file is read anyway, since it may
  // have a more telling fault.
  constexpr double few = 1 << 16;
  constexpr double most = 1e18;
  if (entries > few && entries * 2 * header.fields() > std::min(source.max_bytes(), most)) {
    refuse(
        fmt::format("the header promises {} entries, more than a file of {} bytes can hold; it "
                    "is truncated, or the header is wrong",
                    entries, source.stored_bytes()));
  }
  header.rows = static_cast<Index>(rows);
  header.cols = static_cast<Index>(cols);
  header.entries = static_cast<Index>(entries);
}

Header read_banner(Source& source) {
  std::optional<std::string_view> line = source.line();
  while (line && trimmed(*line).empty()) line = source.line();
  const std::string banner = lowercase(line.value_or(""));
  const auto word = words(banner);
  const auto refuse = [&](std::string_view message) {
    source.fail_at(source.line_number(), message);
  };
  if (word.size() != 5 || (word[0] != "%%matrixmarket" && word[0] != "%matrixmarket")) {
    refuse(
        fmt::format("expected a banner like \"%%MatrixMarket matrix coordinate real general\", "
                    "but found {}",
                    excerpt(line.value_or(""))));
  }
  const auto require = [&](const char* what, std::string_view given, std::string_view choices) {
    const auto known = words(choices);
    if (std::find(known.begin(), known.end(), given) == known.end()) {
      refuse(fmt::format("the banner's {} is {}, not one of: {}", what, excerpt(given), choices));
    }
  };
  if (word[1] == "vector") refuse("the file holds a vector, and NMF needs a matrix");
  if (word[3] == "complex") refuse("the matrix is complex, and NMF needs real values");
  require("object", word[1], "matrix");
  require("format", word[2], "coordinate array");
  require("field", word[3], "real double float integer unsigned-integer pattern");
  require("symmetry", word[4], "general symmetric hermitian skew-symmetric");

  Header header{.dense = word[2] == "array", .pattern = word[3] == "pattern"};
  if (header.dense && header.pattern) refuse("an array cannot be a pattern");
  if (word[4] != "general") {
    header.symmetry = word[4] == "skew-symmetric" ? Symmetry::skew : Symmetry::symmetric;
  }
  return header;
}

}  // namespace

template <class T>
Dataset<T> read_matrix_market(Source& source, const ReadOptions& options, bool transpose) {
  source.skip_byte_order_mark();
  Header header = read_banner(source);
  header.transpose = transpose;
  auto size = header.dense ? read_sizes(source, 2, "the numbers of rows and columns")
                           : read_sizes(source, 3, "the numbers of rows, columns and entries");
  if (header.dense) {
    const double diagonal = header.symmetry == Symmetry::skew ? -1 : 1;
    size.push_back(header.symmetry == Symmetry::general ? size[0] * size[1]
                                                        : size[0] * (size[0] + diagonal) / 2);
  }
  set_sizes(header, source, size[0], size[1], size[2]);
  return read_body<T>(source, header, options);
}

template <class T>
Dataset<T> read_docword(Source& source, const ReadOptions& options) {
  source.skip_byte_order_mark();
  const double documents = read_sizes(source, 1, "the number of documents")[0];
  const double terms = read_sizes(source, 1, "the number of words")[0];
  const double entries = read_sizes(source, 1, "the number of entries")[0];
  Header header;
  set_sizes(header, source, documents, terms, entries);
  return read_body<T>(source, header, options);
}

template Dataset<float> read_matrix_market(Source&, const ReadOptions&, bool);
template Dataset<double> read_matrix_market(Source&, const ReadOptions&, bool);
template Dataset<float> read_docword(Source&, const ReadOptions&);
template Dataset<double> read_docword(Source&, const ReadOptions&);

}  // namespace cunmf::io
