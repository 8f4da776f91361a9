// Checking a compressed matrix, and the steps between Thrust's scans and sorts that transpose it.
#pragma once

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

// Calls visit(row, position) for each entry, a warp a row.
template <class Visit>
__device__ void for_each_stored(const Index* offsets, Index rows, Visit visit) {
  for_each_entry(rows, warp_lanes, [&](Index row, Index lane) {
    const Index end = offsets[row + 1];
    for (Index i = offsets[row] + lane; i < end; i += warp_lanes) visit(row, i);
  });
}

static __global__ void number_rows(const Index* offsets, Index rows, std::uint32_t* out) {
  for_each_stored(offsets, rows, [&](Index row, Index i) { out[i] = row; });
}

// Each entry's place within its row.
static __global__ void number_places(const Index* offsets, Index rows, std::uint32_t* out) {
  for_each_stored(offsets, rows, [&](Index row, Index i) { out[i] = i - offsets[row]; });
}

static __global__ void find_offsets(const std::uint32_t* sorted_rows, Index stored, Index rows,
                                    Index* offsets) {
  for_each_index(rows + 1,
                 [&](Index row) { offsets[row] = first_at_least(sorted_rows, 0, stored, row); });
}

}  // namespace cunmf::gpu
