#include "core/host_sparse.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace cunmf {
namespace {

template <class Offset, class Column>
StructureCheck check_arrays(const Offset* offsets, const Column* indices, Index rows, Index cols,
                            Index stored) {
  for (Index row = 0; row <= rows; ++row) {
    if (!is_sound_offset(offsets, row, rows, stored)) return {.bad_offset = row};
  }
  // One flat pass, which vectorises. Rows are sorted if the indices fall only where a row begins.
  const auto last_column = static_cast<Column>(cols - 1);
  const auto outside = [=](Column index) { return (index < 0) | (index > last_column); };
  int any_outside = stored > 0 && outside(indices[0]);
  Index falls = 0;
  for (Index entry = 1; entry < stored; ++entry) {
    any_outside |= outside(indices[entry]);
    falls += indices[entry] <= indices[entry - 1];
  }
  if (any_outside) return {.bad_index = std::find_if(indices, indices + stored, outside) - indices};
  for (Index row = 1; row < rows; ++row) {
    const Index begin = offsets[row];
    if (begin > 0 && begin < offsets[row + 1]) falls -= indices[begin] <= indices[begin - 1];
  }
  return {.canonical = falls == 0};
}

}  // namespace

template <class T>
StructureCheck check_structure_on_host(const MatrixView<T>& V) {
  return with_indices(V.offsets, [&](const auto* offsets) {
    return with_indices(V.indices, [&](const auto* indices) {
      return check_arrays(offsets, indices, V.rows, V.cols, V.stored);
    });
  });
}

template <class T>
SparseMatrix<T> canonical_copy(const MatrixView<T>& V) {
  SparseMatrix<T> copy{V.rows, V.cols, {0}};
  copy.offsets.reserve(V.rows + 1);
  copy.indices.reserve(V.stored);
  copy.values.reserve(V.stored);
  // A column above a place in the row, so that plain integer order keeps duplicates in theirs.
  std::vector<std::uint64_t> keys;
  for (Index row = 0; row < V.rows; ++row) {
    const Index begin = V.offsets[row];
    keys.resize(V.offsets[row + 1] - begin);
    for (std::uint64_t place = 0; place < keys.size(); ++place) {
      keys[place] = static_cast<std::uint64_t>(V.indices[begin + place]) << 33U | place;
    }
    std::sort(keys.begin(), keys.end());
    for (const std::uint64_t key : keys) {
      const auto column = static_cast<std::int32_t>(key >> 33U);
      const T value = V.values[begin + (key & ((std::uint64_t{1} << 33U) - 1))];
      if (std::ssize(copy.indices) > copy.offsets.back() && copy.indices.back() == column) {
        copy.values.back() += value;
      } else {
        copy.indices.push_back(column);
        copy.values.push_back(value);
      }
    }
    copy.offsets.push_back(std::ssize(copy.indices));
  }
  return copy;
}

template StructureCheck check_structure_on_host(const MatrixView<float>&);
template StructureCheck check_structure_on_host(const MatrixView<double>&);
template SparseMatrix<float> canonical_copy(const MatrixView<float>&);
template SparseMatrix<double> canonical_copy(const MatrixView<double>&);

}  // namespace cunmf
