#include "model/entries.hpp"

#include <array>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include <cunmf/error.hpp>
#include <cunmf/matching.hpp>

#include "core/host_sparse.hpp"
#include "solver/checks.hpp"

namespace cunmf {
namespace {

// Where each of an axis's positions goes.
class Destinations {
 public:
  Destinations(std::span<const Index> sources, Index before)
      : count_(sources.empty() ? before : std::ssize(sources)),
        places_(sources.empty() ? 0 : before, Match::none) {
    for (Index place = 0; place < std::ssize(sources); ++place) {
      if (sources[place] != Match::none) places_[sources[place]] = place;
    }
  }

  [[nodiscard]] Index count() const { return count_; }
  Index operator[](Index position) const { return places_.empty() ? position : places_[position]; }

 private:
  Index count_;
  std::vector<Index> places_;
};

template <class T, class Visit>
void for_each_kept(const MatrixView<T>& V, const Destinations& rows, const Destinations& cols,
                   const Visit& visit) {
  for_each_place(V, [&](Index row, Index col, Index at) {
    if (rows[row] != Match::none && cols[col] != Match::none) {
      visit(rows[row], cols[col], V.values[at]);
    }
  });
}

}  // namespace

template <class T>
bool check_entries(const char* name, const MatrixView<T>& V) {
  if (V.memory != Memory::host) throw InvalidInput(fmt::format("{} must be in host memory", name));
  if (V.rows == 0 || V.cols == 0) return true;  // a process may have no part
  check_view(V);
  StructureCheck structure;
  if (V.is_sparse()) {
    structure = check_structure_on_host(V.format == Format::csr ? V : V.transposed());
  }
  if (structure.bad_offset != no_position) {
    throw InvalidInput(fmt::format(
        "{}'s offsets must rise from 0 to the number of stored entries, but offset {} does not",
        name, structure.bad_offset));
  }
  if (structure.bad_index != no_position) {
    throw InvalidInput(fmt::format("the index of {}'s stored entry {} is outside the matrix", name,
                                   structure.bad_index));
  }
  Index count = 0;
  std::array<Index, 3> first{};
  for_each_place(V, [&](Index row, Index col, Index at) {
    if (is_valid(V.values[at]) || is_nan(V.values[at])) return;
    if (count++ == 0) first = {row, col, at};
  });
  if (count > 0) refuse_entry(name, V.values[first[2]], first[0], first[1], count);
  return structure.canonical;
}

template <class T>
void check_dataset(const Dataset<T>& data, Documents divided) {
  if (data.slice && data.slice->by_columns != (divided == Documents::columns)) {
    throw InvalidInput(fmt::format("the processes must divide the {} for this call",
                                   divided == Documents::rows ? "rows" : "columns"));
  }
  const auto check = [](const Labels& labels, Index count, const char* axis) {
    if (labels.empty() || std::ssize(labels) == count) return;
    throw InvalidInput(fmt::format("there are {} labels for {} {}", labels.size(), count, axis));
  };
  check(data.row_labels, data.all_rows(), "rows");
  check(data.column_labels, data.all_cols(), "columns");
}

template <class T>
DenseMatrix<T> dense_copy(const MatrixView<T>& V, std::span<const Index> row_sources,
                          std::span<const Index> col_sources) {
  const Destinations rows(row_sources, V.rows);
  const Destinations cols(col_sources, V.cols);
  DenseMatrix<T> copy(rows.count(), cols.count());
  for_each_kept(V, rows, cols, [&](Index row, Index col, T value) { copy(row, col) += value; });
  return copy;
}

template <class T>
std::variant<DenseMatrix<T>, SparseMatrix<T>> rearranged(const MatrixView<T>& V,
                                                         std::span<const Index> row_sources,
                                                         std::span<const Index> col_sources) {
  if (!V.is_sparse()) return dense_copy(V, row_sources, col_sources);
  const Destinations rows(row_sources, V.rows);
  const Destinations cols(col_sources, V.cols);
  SparseMatrix<T> copy{rows.count(), cols.count(), std::vector<Index>(rows.count() + 1)};
  for_each_kept(V, rows, cols, [&](Index row, Index, T) { ++copy.offsets[row + 1]; });
  std::partial_sum(copy.offsets.begin(), copy.offsets.end(), copy.offsets.begin());
  copy.indices.resize(copy.offsets.back());
  copy.values.resize(copy.offsets.back());
  std::vector<Index> next = copy.offsets;
  for_each_kept(V, rows, cols, [&](Index row, Index col, T value) {
    copy.indices[next[row]] = static_cast<std::int32_t>(col);
    copy.values[next[row]++] = value;
  });
  if (check_structure_on_host(copy.view()).canonical) return copy;
  return canonical_copy(copy.view());
}

template <class T>
Dataset<T> to_dataset(const MatrixView<T>& V) {
  check_entries("V", V);
  return {rearranged(V)};
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_DEFINE(T)                                                            \
  template bool check_entries(const char*, const MatrixView<T>&);                  \
  template void check_dataset(const Dataset<T>&, Documents);                       \
  template DenseMatrix<T> dense_copy(const MatrixView<T>&, std::span<const Index>, \
                                     std::span<const Index>);                      \
  template std::variant<DenseMatrix<T>, SparseMatrix<T>> rearranged(               \
      const MatrixView<T>&, std::span<const Index>, std::span<const Index>);       \
  template Dataset<T> to_dataset(const MatrixView<T>&);
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_DEFINE(float)
CUNMF_DEFINE(double)

}  // namespace cunmf
