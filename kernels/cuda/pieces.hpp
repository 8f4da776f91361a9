// The unit of work on a sparse matrix. Rows are cut into pieces of bounded length, so that no
// thread is left with a common term's million entries.
#pragma once

#include "kernels/portable.hpp"

namespace cunmf::gpu {

inline constexpr int no_slot = -1;

// One 16-byte load. An empty row has one empty piece.
struct alignas(16) Piece {
  Index begin : 48;
  Index length : 16;
  std::int32_t row;
  std::int32_t slot;  // the row of partial sums that it writes, or no_slot if it is a whole row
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
