#include "cpu/operands.hpp"

#include <algorithm>
#include <vector>

#include "core/host_sparse.hpp"

namespace cunmf::cpu {
namespace {

// The caller's own array if it has the wanted width, and otherwise a copy in `storage`.
template <class Wanted>
const Wanted* with_width(Executor& memory, const IndexArray& array, Index count,
                         Buffer<Wanted>& storage) {
  if (array.wide == (sizeof(Wanted) == 8)) return static_cast<const Wanted*>(array.data);
  storage = Buffer<Wanted>(memory, count);
  with_indices(array, [&](const auto* indices) { std::copy_n(indices, count, storage.data()); });
  return storage.data();
}

}  // namespace

template <class T>
Operands<T>::Operands(Executor& memory, const Team& team, const MatrixView<T>& V, bool both_sides)
    : given_side_(V.format == Format::csc ? Side::h : Side::w) {
  const MatrixView<T> by_rows = given_side_ == Side::w ? V : V.transposed();
  given_ = {by_rows.rows, by_rows.cols, V.is_sparse(), by_rows.as_dense()};
  transposed_ = {by_rows.cols, by_rows.rows, V.is_sparse(), by_rows.as_dense().transposed()};
  if (!V.is_sparse()) return;
  given_.sparse = {with_width(memory, V.offsets, by_rows.rows + 1, widened_offsets_),
                   with_width(memory, V.indices, V.stored, narrowed_indices_), V.values, V.stored,
                   by_rows.rows};
  if (both_sides || given_side_ == Side::h) transpose(memory, team);
}

// A counting sort. Each part is a range of rows with its own counts, and the parts fill a column
// in their order, so the result does not depend on how many there are.
template <class T>
void Operands<T>::transpose(Executor& memory, const Team& team) {
  const SparseRows<T> V = given_.sparse;
  const Index cols = given_.depth;
  offsets_ = Buffer<Index>(memory, cols + 1);
  indices_ = Buffer<std::int32_t>(memory, V.stored);
  values_ = Buffer<T>(memory, V.stored);
  transposed_.sparse = {offsets_.data(), indices_.data(), values_.data(), V.stored, cols};

  const Index parts = std::clamp<Index>(V.stored / (4 * cols + 20'000), 1, team.max_threads());
  // In stages, between which it can be interrupted.
  const Index stages = divide_up(V.stored + 1, parts << 22U);
  const auto first_row = [&](Index piece) -> Index {
    const Index entry = V.stored * piece / (parts * stages);
    return std::lower_bound(V.offsets, V.offsets + V.rows, entry) - V.offsets;
  };
  const auto for_rows_of_parts = [&](const auto& visit) {
    for (Index stage = 0; stage < stages; ++stage) {
      team.run(parts, [&](Index part, int) {
        visit(part, first_row(part * stages + stage), first_row(part * stages + stage + 1));
      });
    }
  };
  std::vector<Index> cursors(parts * cols);
  for_rows_of_parts([&](Index part, Index first, Index last) {
    Index* counts = cursors.data() + part * cols;
    const Index end = V.offsets[last];
    for (Index entry = V.offsets[first]; entry < end; ++entry) ++counts[V.indices[entry]];
  });
  Index placed = 0;
  for (Index col = 0; col < cols; ++col) {
    offsets_.data()[col] = placed;
    for (Index part = 0; part < parts; ++part) {
      placed += std::exchange(cursors[part * cols + col], placed);
    }
  }
  offsets_.data()[cols] = placed;
  for_rows_of_parts([&](Index part, Index first, Index last) {
    Index* next = cursors.data() + part * cols;
    std::int32_t* indices = indices_.data();
    T* values = values_.data();
    constexpr Index ahead = 16;
    for (Index row = first; row < last; ++row) {
      for (Index entry = V.offsets[row], end = V.offsets[row + 1]; entry < end; ++entry) {
        const Index upcoming = next[V.indices[std::min(entry + ahead, V.stored - 1)]];
        __builtin_prefetch(indices + upcoming, 1);
        __builtin_prefetch(values + upcoming, 1);
        const Index place = next[V.indices[entry]]++;
        indices[place] = static_cast<std::int32_t>(row);
        values[place] = V.values[entry];
      }
    }
  });
}

template <class T>
void Operands<T>::rebind_values(const Team& team, const T* values) {
  given_.dense.data = values;
  given_.sparse.values = values;
  transposed_.dense.data = values;
  const SparseRows<T> from = given_.sparse;
  const SparseRows<T> to = transposed_.sparse;
  constexpr Index rows_per_task = 256;
  team.run(divide_up(to.rows, rows_per_task), [&](Index task, int) {
    for (Index col = task * rows_per_task; col < std::min(to.rows, (task + 1) * rows_per_task);
         ++col) {
      for (Index entry = to.offsets[col]; entry < to.offsets[col + 1]; ++entry) {
        values_.data()[entry] =
            values[find_entry(from.offsets, from.indices, to.indices[entry], col)];
      }
    }
  });
}

template <class T>
std::size_t Operands<T>::workspace_bytes(const MatrixView<T>& V) {
  if (!V.is_sparse()) return 0;
  return V.stored * (sizeof(T) + (V.indices.wide ? 8 : 4)) + (V.rows + V.cols + 2) * sizeof(Index);
}

template class Operands<float>;
template class Operands<double>;

}  // namespace cunmf::cpu
