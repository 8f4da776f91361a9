// The sizes at which the back end changes strategy. Tests shrink them to reach every path with
// small matrices, and benchmarks vary them.
#pragma once

#include <optional>

#include "backend.hpp"
#include "kernels/cuda/panel.hpp"

namespace cunmf::gpu {

struct Tuning {
  // The most entries in a piece of a sparse row. 0 chooses from the matrix's size.
  int piece_length = 0;
  // Without one, each side of V gets the kind that spares L2 the most.
  std::optional<PanelKind> panel_kind;
  // The most rows of G in a panel of full width, if shared memory would hold more.
  int panel_rows = 1 << 20;
  // Panels are used where a multiprocessor has this many entries for each row of its panel,
  Index panel_reuse = 16;
  // and where they would spare L2 this share of the gathers.
  double panel_share = 0.2;
  // A row is divided among the ranges of columns if it has this many entries for each.
  Index range_entries = 4;
  // Fewer are divided if their partial sums would take more than this share of the GPU's memory.
  double slots_share = 1.0 / 16;
  // Other rows' pieces are then no longer than this, so that each gathers from nearby ranges.
  int undivided_length = 128;
  // The most blocks that a multiprocessor takes in turn, unless there are more ranges.
  int panel_waves = 4;
  // From this rank, where the workload allows, panels' gathers are of 16 bits at first. Up to rank
  // 16 a row is only two sectors as it is.
  int least_rounded_rank = 17;
  // The entries in a tile of WH, for each multiprocessor. Two float32 tiles fit an H100's L2.
  Index tile_entries = 32768;
  // Up to this rank, one kernel applies the rule and sums the moments. Above it, cuBLAS forms F·Q
  // and the Gram matrix.
  int fused_rank = 64;
  // That kernel's blocks for each multiprocessor: at once, and at least where rows are few.
  int fused_blocks = 2;
  int fused_spread = 2;
  // A sparse V gets a dense copy for its products if this share of its entries is stored, or half
  // of that for more than 64 columns of factors,
  double dense_share = 0.2;
  // and if it has this many.
  Index dense_copy_entries = 1 << 20;
  // On Hopper, a launch may overlap the end of the kernel before it.
  bool overlap_launches = true;
  // HALS keeps its rows in shared memory up to this much, which every GPU gives a block unasked.
  std::size_t shared_bytes = 48 << 10;
  // The entries of Newton's models and work that are held at once, for each multiprocessor.
  Index newton_entries = 262'144;
  // A row's model gets a warp for this many entries in the mean row.
  Index newton_warp_entries = 64;
  bool graphs = true;
};

// Settings that lead a matrix of a few dozen rows down the paths of large ones.
inline constexpr Tuning with_small_ranges{.piece_length = 8,
                                          .panel_kind = PanelKind::ranges,
                                          .panel_rows = 16,
                                          .panel_reuse = 0,
                                          .range_entries = 3,
                                          .undivided_length = 5};
inline constexpr Tuning with_few_commonest{
    .piece_length = 32, .panel_kind = PanelKind::commonest, .panel_rows = 16, .panel_reuse = 0};
inline constexpr Tuning with_dense_copy{.dense_share = 0, .dense_copy_entries = 0};

template <class T>
std::unique_ptr<Backend<T>> make_backend(const Options& options, const void* device_data,
                                         const Tuning& tuning);

}  // namespace cunmf::gpu
