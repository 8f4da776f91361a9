// How one orientation of a sparse V is shared out: its pieces, and its panels if it has any.
#pragma once

#include "cuda/pattern.hpp"
#include "cuda/tuning.hpp"
#include "kernels/cuda/panel.hpp"
#include "kernels/cuda/pieces.hpp"

namespace cunmf::gpu {

struct PieceCounts {
  Index pieces = 0;
  Index split_rows = 0;
  Index slots = 0;
  Index tasks = 0;
};

struct Schedule {
  PieceCounts counts;
  Index cuts = 0;  // where ranges meet
  Buffer<Piece> pieces;
  Buffer<SplitRow> splits;
  PanelKind panel_kind = PanelKind::none;
  PanelList panels[2];  // for half of panel_columns, and for all
  Buffer<PanelTask> tasks;
  Buffer<std::int32_t> tables[2];

  [[nodiscard]] const PanelList& panels_for(int lanes) const { return panels[lanes > 4 ? 1 : 0]; }
};

// Makes schedules for matrices with this many stored entries.
class Scheduler {
 public:
  // Panels hold float32. The partial sums of `columns` columns get a share of the GPU's memory.
  Scheduler(Context& context, const Tuning& tuning, Index stored, bool is_float32,
            int columns = panel_columns);

  // Whether a schedule for fewer columns has too many pieces for these.
  [[nodiscard]] bool is_too_fine(const Schedule& schedule) const;

  // `transposed` tells which columns are common, and may be null. It blocks.
  [[nodiscard]] Schedule make(const Pattern& pattern, const Pattern* transposed) const;

  // No matrix of this size has more.
  [[nodiscard]] PieceCounts most_pieces(Index rows, Index cols) const;
  [[nodiscard]] MemoryNeed memory(Index rows, Index cols) const;

 private:
  Context& context_;
  Tuning tuning_;
  Index stored_;
  int panel_rows_;  // 0 for no panels
  Index blocks_;    // that share a pass with panels, unless there are more ranges
  int piece_length_;
  Index most_cuts_ = 0;  // where ranges meet
};

}  // namespace cunmf::gpu
