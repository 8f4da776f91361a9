// A random order of the components, for coordinate descent. The factors' columns are put in that
// order for an iteration and then put back, so that no sweep has to know of it.
#pragma once

#include "kernels/fit_state.hpp"
#include "kernels/starts.hpp"
#include "kernels/totals.hpp"

namespace cunmf {

// Of each running fit's free components, drawn from the seed and the fit's iteration.
struct Shuffle {
  FactorShape shape;
  const FitState* states = nullptr;
  int first_free = 0;
  std::uint64_t seed = 0;
  bool undoes = false;
};

// Fisher and Yates's swaps, on rows first, first + step, ... of a factor.
template <class T>
CUNMF_PORTABLE void shuffle_rows(const Shuffle& shuffle, int fit, T* factor, Index first,
                                 Index step, Index end) {
  if (!is_running(shuffle.states, fit)) return;
  const std::uint64_t key = mix_bits(mix_bits(shuffle.seed) + shuffle.states[fit].iterations);
  const int count = shuffle.shape.k - shuffle.first_free;
  T* columns = factor + fit * shuffle.shape.stride + shuffle.first_free;
  for (int turn = 1; turn < count; ++turn) {
    const int j = shuffle.undoes ? count - turn : turn;
    const auto partner = static_cast<int>(mix_bits(key + j) % (j + 1));
    for (Index row = first; row < end; row += step) {
      T* entries = columns + row * shuffle.shape.width;
      const T held = entries[j];
      entries[j] = entries[partner];
      entries[partner] = held;
    }
  }
}

}  // namespace cunmf
