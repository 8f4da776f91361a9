// The unit of work on a sparse matrix. Rows are cut into pieces of bounded length, so that no
// thread is left with a common term's million entries.
#pragma once

#include "kernels/portable.hpp"

namespace cunmf::gpu {

inline constexpr int no_slot = -1;

// One 16-byte load. An empty row has one empty piece.
struct alignas(16) Piece {
  Index span;  // one word, since the compiler gives each part of a bit-field a register
  std::int32_t row;
  std::int32_t slot;  // the row of partial sums that it writes, or no_slot if it is a whole row

  CUNMF_PORTABLE static Index span_of(Index begin, Index length) { return begin << 16 | length; }
  [[nodiscard]] CUNMF_PORTABLE Index begin() const { return span >> 16; }
  [[nodiscard]] CUNMF_PORTABLE int length() const { return static_cast<int>(span & 0xffff); }
};

// A row of several pieces, whose partial sums are in consecutive slots.
struct SplitRow {
  std::int32_t row;
  std::int32_t first_slot;
  std::int32_t slots;
};

// One orientation of V, as kernels read it.
template <class T>
struct PieceList {
  const Piece* pieces = nullptr;  // in runs that go with a panel, longest first
  Index count = 0;
  const std::int32_t* indices = nullptr;
  const T* values = nullptr;
};

}  // namespace cunmf::gpu
