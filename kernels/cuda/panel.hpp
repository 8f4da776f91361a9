// A panel is as many rows of G as fit in a block's shared memory. Gathers that find their row there
// spare L2, whose rate otherwise sets the pace of a sparse pass.
#pragma once

#include "kernels/portable.hpp"

namespace cunmf::gpu {

// A wider G is taken this many columns at a time.
inline constexpr int panel_columns = 32;
// As many as have registers.
inline constexpr int product_threads = 1024;
inline constexpr int rounded_threads = 896;
inline constexpr int entries_threads = 768;

enum class PanelKind {
  none,
  // V's columns are divided into ranges, and a row with several entries in each is cut where they
  // meet. That suits the common terms of a transposed corpus, and any V that is dense enough.
  ranges,
  // One panel holds V's commonest columns, and no row is cut for it. That suits documents.
  commonest,
};

// One block's work: share number `share` of a run of pieces that go with one panel.
struct PanelTask {
  std::int32_t first_piece;
  std::int32_t pieces;
  std::int32_t first_column;  // of a range
  std::int32_t share;
  std::int32_t shares;
};

struct PanelList {
  const PanelTask* tasks = nullptr;
  int rows = 0;  // in a panel
  int all_rows = 0;
  // For PanelKind::commonest, the column that each row of the panel serves, or no_column.
  const std::int32_t* columns = nullptr;
};

inline constexpr int no_column = -1;

// A common column is in one of two places, so a table as small as the panel finds it. A place for
// each column would not fit on chip, and renumbering V's entries would take a copy of them.
CUNMF_PORTABLE int panel_place(int column, int choice, int rows) {
  const std::uint32_t bits =
      static_cast<std::uint32_t>(column) * (choice == 0 ? 0x9e3779b1U : 0x85ebca6bU);
  return static_cast<int>(std::uint64_t{bits} * static_cast<std::uint32_t>(rows) >> 32U);
}

// The rows, a row of zeros before them, and the table.
CUNMF_PORTABLE std::size_t panel_bytes(int rows, int columns) {
  return sizeof(float) * ((rows + std::size_t{1}) * columns + rows);
}

}  // namespace cunmf::gpu
