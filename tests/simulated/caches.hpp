// A model of the multiprocessors' L1 caches, which replays a kernel's requests to global memory.
#pragma once

#include <cstdint>
#include <vector>

#include "threads.hpp"
#include "watch.hpp"

namespace simulated {

inline constexpr int line_bytes = 128;

// One line's part of a warp's request, or the warp's arrival at a barrier.
struct Step {
  std::uintptr_t line = 0;
  std::uint8_t sectors = 0;  // a bit for each
  Operation operation = Operation::read;
  bool ends_request = false;
  bool is_barrier = false;
};

using WarpTrace = std::vector<Step>;
using BlockTrace = std::vector<WarpTrace>;

// Adds the sectors that pass between L2 and the multiprocessors. Blocks are dealt in rising order
// to those with room, and all resident warps take turns, a request each.
void count_sectors(const Launch& launch, const std::vector<BlockTrace>& blocks, Traffic& traffic);

}  // namespace simulated
