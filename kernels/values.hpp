// Checks and sums over a matrix's entries.
#pragma once

#include "kernels/portable.hpp"

namespace cunmf {

inline constexpr Index no_position = INT64_MAX;

template <class T>
CUNMF_PORTABLE bool is_valid(T value) {
  return value >= 0 && value <= Precision<T>::most;
}

// Sums cover the valid entries. A position is row * cols + col.
struct ValueSummary {
  double sum = 0;
  double squares = 0;
  double max = 0;
  Index missing = 0;  // NaN entries, where they are allowed
  Index invalid = 0;
  Index first_invalid = no_position;
  Index positive = 0;
  double least = DBL_MAX;  // of those
};

template <class T>
CUNMF_PORTABLE ValueSummary summarize_entry(T value, Index position, bool allow_nan) {
  const double wide = value;
  if (is_valid(value))
    return {wide, wide * wide, wide, 0, 0, no_position, wide > 0, wide > 0 ? wide : DBL_MAX};
  if (allow_nan && is_nan(value)) return {0, 0, 0, 1};
  return {0, 0, 0, 0, 1, position};
}

CUNMF_PORTABLE ValueSummary merge(const ValueSummary& a, const ValueSummary& b) {
  return {a.sum + b.sum,           a.squares + b.squares,
          larger(a.max, b.max),    a.missing + b.missing,
          a.invalid + b.invalid,   smaller(a.first_invalid, b.first_invalid),
          a.positive + b.positive, smaller(a.least, b.least)};
}

CUNMF_PORTABLE bool differ(const ValueSummary& a, const ValueSummary& b) {
  return a.sum != b.sum || a.squares != b.squares || a.max != b.max || a.positive != b.positive ||
         a.missing != b.missing || a.invalid != b.invalid;
}

// The first fault of each kind in a compressed matrix. Indices are looked at only when the
// offsets are sound.
struct StructureCheck {
  Index bad_offset = no_position;
  Index bad_index = no_position;
  bool canonical = true;  // indices rise strictly within every row
};

// Offsets start at zero, never fall, and end at the number of stored entries.
template <class Offset>
CUNMF_PORTABLE bool is_sound_offset(const Offset* offsets, Index position, Index rows,
                                    Index stored) {
  const Index offset = offsets[position];
  const bool follows = position == 0 ? offset == 0 : offset >= offsets[position - 1];
  return follows && (position == rows ? offset == stored : offset <= stored);
}

// Where `column` is stored in a sorted row that is known to hold it.
CUNMF_PORTABLE Index find_entry(const Index* offsets, const std::int32_t* indices, Index row,
                                Index column) {
  Index low = offsets[row];
  Index high = offsets[row + 1] - 1;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (indices[middle] < column) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace cunmf
