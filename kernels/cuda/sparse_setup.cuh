// Checking a compressed matrix, and the steps between Thrust's scans and sorts that cut it into
// pieces and transpose it.
#pragma once

#include "kernels/cuda/pieces.hpp"
#include "kernels/cuda/warp.cuh"
#include "kernels/values.hpp"

namespace cunmf::gpu {

template <class Visit>
__device__ void for_each_index(Index count, Visit visit) {
  for (Index i = thread_in_grid(); i < count; i += threads_in_grid()) visit(i);
}

// Calls visit with a pointer of the array's own type.
template <class Visit>
__device__ auto with_width(const IndexArray& array, Visit visit) {
  return array.wide ? visit(static_cast<const std::int64_t*>(array.data))
                    : visit(static_cast<const std::int32_t*>(array.data));
}

__device__ inline Index index_at(const IndexArray& array, Index position) {
  return with_width(array, [=](const auto* data) { return Index{data[position]}; });
}

// The first position of each kind of fault. An integer minimum is the same in any order.
struct Faults {
  unsigned long long offset = no_position;
  unsigned long long index = no_position;
  unsigned long long order = no_position;
};

// A thread's positions rise, so only its first fault can matter.
template <class Test>
__device__ void find_first(Index count, unsigned long long* first, Test is_fault) {
  for (Index i = thread_in_grid(); i < count; i += threads_in_grid()) {
    if (is_fault(i)) {
      atomicMin(first, static_cast<unsigned long long>(i));
      return;
    }
  }
}

static __global__ void check_offsets(IndexArray offsets, Index rows, Index stored, Faults* faults) {
  find_first(rows + 1, &faults->offset, [&](Index i) {
    return with_width(offsets,
                      [&](const auto* data) { return !is_sound_offset(data, i, rows, stored); });
  });
}

static __global__ void check_indices(IndexArray offsets, IndexArray indices, Index rows, Index cols,
                                     Index stored, Faults* faults) {
  if (faults->offset != no_position) return;
  find_first(stored, &faults->index, [&](Index i) {
    const Index index = index_at(indices, i);
    return index < 0 || index >= cols;
  });
  find_first(stored, &faults->order, [&](Index i) {
    if (i == 0 || index_at(indices, i) > index_at(indices, i - 1)) return false;
    // An index may fall only where a row begins.
    return with_width(
        offsets, [&](const auto* data) { return data[first_at_least(data, 0, rows, i)] != i; });
  });
}

template <class To>
__global__ void convert_indices(IndexArray from, Index count, To* to) {
  for_each_index(count, [&](Index i) { to[i] = static_cast<To>(index_at(from, i)); });
}

// Two counts in one word, so that one scan sums both.
struct SplitCounts {
  Index extra_pieces;  // beyond one a row
  Index split_rows;

  [[nodiscard]] CUNMF_PORTABLE Index packed() const { return extra_pieces << 32 | split_rows; }
  CUNMF_PORTABLE static SplitCounts unpack(Index word) { return {word >> 32, word & 0xffffffff}; }
};

__device__ inline Index pieces_in(const Index* offsets, Index row, int piece_length) {
  return larger(divide_up(offsets[row + 1] - offsets[row], piece_length), Index{1});
}

// `counts` has rows + 1 entries, so that its exclusive scan ends with the totals.
static __global__ void count_splits(const Index* offsets, Index rows, int piece_length,
                                    Index* counts) {
  for_each_index(rows + 1, [&](Index row) {
    const Index extra = row < rows ? pieces_in(offsets, row, piece_length) - 1 : 0;
    counts[row] = SplitCounts{extra, extra > 0 ? 1 : 0}.packed();
  });
}

// Sorting by `keys` puts longer pieces first. Full pieces go by their first column, so that those
// running at one time gather from the same stretch of G and find it in L2.
static __global__ void cut_pieces(const Index* offsets, const std::int32_t* indices, Index rows,
                                  int piece_length, const Index* counts_before, Piece* pieces,
                                  SplitRow* splits, std::uint32_t* keys, std::uint32_t* order) {
  for_each_index(rows, [&](Index row) {
    const SplitCounts before = SplitCounts::unpack(counts_before[row]);
    const auto count = static_cast<int>(pieces_in(offsets, row, piece_length));
    const auto first_slot = static_cast<int>(before.extra_pieces + before.split_rows);
    if (count > 1) splits[before.split_rows] = {static_cast<int>(row), first_slot, count};
    for (int i = 0; i < count; ++i) {
      const Index position = row + before.extra_pieces + i;
      const Index begin = offsets[row] + Index{i} * piece_length;
      const Index length = smaller(offsets[row + 1] - begin, Index{piece_length});
      pieces[position] = {begin, length, static_cast<int>(row),
                          count > 1 ? first_slot + i : no_slot};
      keys[position] = length == piece_length ? indices[begin] : UINT32_MAX - length;
      order[position] = position;
    }
  });
}

static __global__ void reorder_pieces(const Piece* from, const std::uint32_t* order, Index count,
                                      Piece* to) {
  for_each_index(count, [&](Index i) { to[i] = from[order[i]]; });
}

// Each entry's row, a warp a piece.
static __global__ void expand_rows(const Piece* pieces, Index count, std::int32_t* rows) {
  for_each_entry(count, warp_lanes, [&](Index index, Index lane) {
    const Piece piece = pieces[index];
    for (Index i = lane; i < piece.length; i += warp_lanes) rows[piece.begin + i] = piece.row;
  });
}

static __global__ void find_offsets(const std::uint32_t* sorted_rows, Index stored, Index rows,
                                    Index* offsets) {
  for_each_index(rows + 1,
                 [&](Index row) { offsets[row] = first_at_least(sorted_rows, 0, stored, row); });
}

}  // namespace cunmf::gpu
