// What the checks of a GPU share: made-up numbers, and how far its answers may lie from the host's.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include <cunmf/options.hpp>

#include "kernels/starts.hpp"

namespace cunmf {

// From 0 to 1, and the same on every run.
inline double uniform_at(int sequence, Index position) {
  return static_cast<double>(mix_bits(mix_bits(sequence) + position) >> 11U) * 0x1p-53;
}

// For a few steps on well-scaled factors. It lies far above their rounding, which adds up over a
// row's components, and far below what a lost or misplaced term does.
template <class T>
double gpu_tolerance(int k, const Options& options) {
  if (sizeof(T) == 8) return 1e-7;
  const double unit = options.allow_tf32 ? 0x1p-10 : 0x1p-16;
  return std::max(2e-3, 8 * std::sqrt(k) * unit);
}

// In the Euclidean norm. NaN if any entry is.
inline double relative_distance(std::span<const double> found, std::span<const double> expected) {
  if (found.size() != expected.size()) return NAN;
  double apart = 0;
  double size = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    apart += (found[i] - expected[i]) * (found[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  return apart == 0 ? 0 : std::sqrt(apart / size);
}

}  // namespace cunmf
