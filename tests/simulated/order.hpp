// The order in which a launch's blocks, warps and lanes run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace simulated {

// CUNMF_SIMULATED_SEED, or 0.
std::uint64_t default_seed();

// The same launches after the same seed run in the same orders.
void seed_orders(std::uint64_t seed);
std::uint64_t order_seed();

struct Order {
  std::vector<unsigned> blocks;
  std::vector<unsigned> warps;
  std::vector<unsigned> lanes;
};

// Random, except that every other one is the last one backwards. So in two runs of a kernel each
// thread comes both before and after each other.
Order next_order(std::size_t blocks, unsigned warps, unsigned lanes);

}  // namespace simulated
