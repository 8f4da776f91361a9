#include "io/hdf5_matrix.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "core/room.hpp"
#include "io/assemble.hpp"
#include "io/checks.hpp"
#include "io/interrupt.hpp"
#include "io/slice.hpp"

namespace cunmf::io::hdf5 {
namespace {

std::string describe(Place place) {
  return describe_cell(place.major, place.minor);
}

// Where a compressed matrix has its entries.
class Pattern {
 public:
  Pattern(const Compressed& matrix, Index stored)
      : indices_(matrix.group["indices"], 1),
        by_rows_(matrix.by_rows),
        minors_(static_cast<Index>(by_rows_ ? matrix.cols : matrix.rows)) {
    indices_.require_rows(stored, "values");
    const Array indptr(matrix.group["indptr"], 1);
    indptr.require_rows(static_cast<Index>(by_rows_ ? matrix.rows : matrix.cols) + 1, "offsets");
    offsets_.reserve(indptr.rows());
    for (Numbers numbers(indptr); std::ssize(offsets_) < indptr.rows();) {
      offsets_.push_back(numbers.next_up_to(stored));
    }
    if (offsets_.front() != 0 || offsets_.back() != stored ||
        !std::is_sorted(offsets_.begin(), offsets_.end())) {
      indptr.fail(fmt::format("it must rise from 0 to {}, the length of data", stored));
    }
  }

  [[nodiscard]] const std::vector<Index>& offsets() const { return offsets_; }

  // visit(row, col), in the file's order. The indices are read anew, and are never held whole.
  template <class Visit>
  void for_each(const Visit& visit) const {
    Numbers indices(indices_);
    for (Index major = 0; major + 1 < std::ssize(offsets_); ++major) {
      for (Index left = offsets_[major + 1] - offsets_[major]; left > 0; --left) {
        const Index minor = indices.next_up_to(minors_ - 1);
        visit(by_rows_ ? major : minor, by_rows_ ? minor : major);
      }
    }
  }

 private:
  Array indices_;
  bool by_rows_;
  Index minors_;
  std::vector<Index> offsets_;
};

}  // namespace

template <class T>
Dataset<T> read_dense(const Array& array, const ReadOptions& options, std::string_view advice) {
  const Index rows = array.rows();
  const Index cols = array.cols();
  if (const auto problem = size_problem(rows, cols, 1.0 * rows * cols)) array.fail(*problem);
  const Slice own = even_slice(options.share, rows, cols);
  require_room(1.0 * own.rows(rows) * own.cols(cols) * sizeof(T), "reading " + array.name());
  DenseMatrix<T> matrix = zeros<T>(own.rows(rows), own.cols(cols));

  ValueCheck check(options);
  std::vector<double> values;
  for (Array::Block block = array.block_at(0, 0); block.row < rows;) {
    array.read(block, values);
    const double* next = values.data();
    for (Index row = block.row; row < block.row + block.rows; ++row) {
      for (Index col = block.col; col < block.col + block.cols; ++col) {
        const T value = check.narrow<T>(*next++, {row, col});
        if (own.holds(row, col)) matrix(row - own.first_row(), col - own.first_col()) = value;
      }
    }
    block = block.col + block.cols < cols ? array.block_at(block.row, block.col + block.cols)
                                          : array.block_at(block.row + block.rows, 0);
  }
  check.finish(array.name(), describe, advice);
  return {.matrix = std::move(matrix),
          .slice = options.share.processes > 1 ? std::optional(own) : std::nullopt};
}

template <class T>
Dataset<T> read_compressed(const Compressed& stored, const ReadOptions& options,
                           std::string_view advice) {
  const Array data(stored.group["data"], 1);
  if (const auto problem = size_problem(stored.rows, stored.cols, data.rows())) {
    stored.group.fail(*problem);
  }
  const auto rows = static_cast<Index>(stored.rows);
  const auto cols = static_cast<Index>(stored.cols);
  const double entry_bytes = 1.0 * data.rows() * (sizeof(T) + sizeof(std::int32_t));
  const double offset_bytes = (2 * stored.rows + stored.cols) * sizeof(Index);
  require_room(entry_bytes / options.share.processes + offset_bytes,
               "reading " + stored.group.name());
  const Pattern pattern(stored, data.rows());

  const bool shared = options.share.processes > 1;
  Slice own{.end = rows, .whole = rows};
  if (shared) {
    Census census(options.share, rows, cols);
    pattern.for_each([&](Index row, Index col) { census.count(row, col); });
    own = census.slice();
  }
  SparseMatrix<T> matrix{own.rows(rows), own.cols(cols)};
  if (stored.by_rows && !shared) {
    matrix.offsets = pattern.offsets();
  } else {
    matrix.offsets.resize(matrix.rows + 1);
    pattern.for_each([&](Index row, Index col) {
      if (own.holds(row, col)) ++matrix.offsets[row - own.first_row() + 1];
    });
    std::partial_sum(matrix.offsets.begin(), matrix.offsets.end(), matrix.offsets.begin());
  }
  grow(matrix.indices, matrix.offsets.back());
  grow(matrix.values, matrix.offsets.back());

  ValueCheck check(options);
  Numbers values(data);
  std::vector<Index> cursors = matrix.offsets;
  pattern.for_each([&](Index row, Index col) {
    const T value = check.narrow<T>(values.next(), {row, col});
    if (!own.holds(row, col)) return;
    const Index at = cursors[row - own.first_row()]++;
    if (at >= std::ssize(matrix.values)) stored.group.fail("the file changed while it was read");
    matrix.indices[at] = static_cast<std::int32_t>(col - own.first_col());
    matrix.values[at] = value;
  });
  check.finish(stored.group.name(), describe, advice);
  sort_rows(matrix, options.threads);
  return {.matrix = std::move(matrix), .slice = shared ? std::optional(own) : std::nullopt};
}

template Dataset<float> read_dense(const Array&, const ReadOptions&, std::string_view);
template Dataset<double> read_dense(const Array&, const ReadOptions&, std::string_view);
template Dataset<float> read_compressed(const Compressed&, const ReadOptions&, std::string_view);
template Dataset<double> read_compressed(const Compressed&, const ReadOptions&, std::string_view);

}  // namespace cunmf::io::hdf5
