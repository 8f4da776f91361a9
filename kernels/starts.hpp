// Starting values, one entry at a time.
#pragma once

#include "kernels/portable.hpp"

namespace cunmf {

// The finalizer of SplitMix64.
CUNMF_PORTABLE std::uint64_t mix_bits(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

// The key whose row 0 is this key's row `first_row`.
CUNMF_PORTABLE std::uint64_t key_from_row(std::uint64_t key, Index first_row) {
  return key + static_cast<std::uint64_t>(first_row) * 0xd1342543de82ef95U;
}

// In (0, 1], with 24 bits, so the same in float and double. It depends on nothing but its
// arguments, which makes a start the same on every back end, thread count and batch.
CUNMF_PORTABLE float uniform(std::uint64_t key, Index row) {
  const std::uint64_t bits = mix_bits(key_from_row(key, row));
  return static_cast<float>(static_cast<std::int32_t>(bits >> 40U) + 1) * 0x1p-24F;
}

// Fills one column: the positive part of `scale` times a source entry, and where that is next to
// nothing, offset + spread · uniform(key, row).
struct ColumnFill {
  double scale = 0;
  double offset = 0;
  double spread = 0;
  std::uint64_t key = 0;
};

template <class T>
CUNMF_PORTABLE T filled_value(const ColumnFill& fill, T source, Index row) {
  const T kept = static_cast<T>(fill.scale) * source;
  T drawn = static_cast<T>(fill.offset);
  if (fill.spread != 0) drawn += static_cast<T>(fill.spread) * T{uniform(fill.key, row)};
  return kept > static_cast<T>(1e-4) * larger(drawn, -drawn) ? kept : drawn;
}

// A row of a factor, times a power of its sum in WH.
template <class T>
CUNMF_PORTABLE void weighted_row(const T* row, const T* sizes, int k, double exponent, T* out) {
  double sum = 0;
  for (int j = 0; j < k; ++j) sum += double{row[j]} * sizes[j];
  const double weight = sum > 0 ? pow(sum, exponent) : 0;
  for (int j = 0; j < k; ++j)
    out[j] = static_cast<T>(smaller<double>(row[j] * weight, Precision<T>::most));
}

}  // namespace cunmf
