// How a pass over V is cut into tasks. The cut depends on the problem and never on the threads,
// and the tasks' sums are added in order, so every thread count gives the same bits.
#pragma once

#include <vector>

#include "cpu/operands.hpp"

namespace cunmf::cpu {

// How many columns of V one packed panel holds.
inline constexpr Index panel_depth = 64;

struct Schedule {
  Index tiles = 0;
  // Chunk c is tiles [chunks[c], chunks[c + 1]), and has its own totals.
  std::vector<Index> chunks;
  // Tiles accumulated together. Where F's rows run along V's memory, a run of them is read at once.
  int block_tiles = 1;
  // Above one, V's columns are cut into slices, which are accumulated apart and then added. A dense
  // V is cut when F has too few rows to share out, and a sparse one when G is too large for the
  // cache.
  int slices = 1;
  Index slice_depth = 0;
  // A slice's task t is tiles [slice_tasks[t], slice_tasks[t + 1]).
  std::vector<Index> slice_tasks;
  // Where each row of a sparse V enters each slice, and last where it ends: (slices + 1) × rows.
  std::vector<Index> splits;

  [[nodiscard]] Index chunk_count() const { return std::ssize(chunks) - 1; }
};

// Whether the workload forms all of WH.
template <class T>
bool visits_every_entry(const Operand<T>& V, const Workload& workload) {
  return workload.accumulation == Accumulation::entries &&
         EntriesMethod(V.is_sparse, workload.loss, workload.missing).tiled;
}

// Whether so many rows of a factor leave room for V's stream in a common last-level cache.
template <class T>
bool fits_cache(Index rows, const FactorShape& shape) {
  return rows * shape.width * Index{sizeof(T)} <= Index{12} << 20;
}

template <class T>
Schedule make_schedule(const Team& team, const Operand<T>& V, const Workload& workload);

}  // namespace cunmf::cpu
