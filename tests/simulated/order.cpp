#include "order.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>

#include "machine.hpp"

namespace simulated {
namespace {

struct Sequence {
  std::uint64_t seed;
  std::uint64_t drawn = 0;
};

Sequence& sequence() {
  static Sequence current{default_seed()};
  return current;
}

}  // namespace

std::uint64_t default_seed() {
  const char* setting = std::getenv("CUNMF_SIMULATED_SEED");
  return setting != nullptr && *setting != '\0' ? std::stoull(setting) : 0;
}

void seed_orders(std::uint64_t seed) {
  const auto held = lock();
  sequence() = {seed};
}

std::uint64_t order_seed() {
  const auto held = lock();
  return sequence().seed;
}

Order next_order(std::size_t blocks, unsigned warps, unsigned lanes) {
  const std::uint64_t index = sequence().drawn++;
  std::mt19937_64 engine(std::rotl(sequence().seed, 32) ^ index / 2);
  const auto permutation = [&](std::size_t count) {
    std::vector<unsigned> items(count);
    std::iota(items.begin(), items.end(), 0);
    std::shuffle(items.begin(), items.end(), engine);
    if (index % 2 == 1) std::reverse(items.begin(), items.end());
    return items;
  };
  return {permutation(blocks), permutation(warps), permutation(lanes)};
}

}  // namespace simulated
