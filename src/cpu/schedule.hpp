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
  // Above one, F has too few rows to share out, so V's columns are cut into slices, which are
  // accumulated apart and then added.
  int slices = 1;
  Index slice_depth = 0;

  [[nodiscard]] Index chunk_count() const { return std::ssize(chunks) - 1; }
};

template <class T>
Schedule make_schedule(const Operand<T>& V, const FactorShape& shape);

}  // namespace cunmf::cpu
