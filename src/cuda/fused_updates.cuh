// Launches the kernel that applies a rule and sums the totals in one pass over F.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/tuning.hpp"
#include "kernels/cuda/fused_update.cuh"

namespace cunmf::gpu {

template <class T>
class FusedUpdates {
 public:
  // `rows` is the most that any factor will have.
  FusedUpdates(Context& context, const FactorShape& shape, Index rows, const Tuning& tuning)
      : context_(context),
        tuning_(tuning),
        block_totals_(make_buffer<double>(context, totals_entries(context, shape, rows, tuning))) {
    allow_shared_bytes(context, fused_update<T, KeepRows>);
    allow_shared_bytes(context, fused_update<T, SweepRows<T>>);
    allow_shared_bytes(context, fused_update<T, ScaleRowsByProduct<T>>);
    allow_shared_bytes(context, fused_update<T, ScaleRowsByEntries<T>>);
  }

  static bool can_serve(const Context& context, const FactorShape& shape, const Tuning& tuning) {
    return shape.k <= std::min(tuning.fused_rank, most_fused_rank) &&
           fused_shared_bytes<T>(shape, warp_lanes) <= context.shared_bytes();
  }

  static std::size_t bytes(const Context& context, const FactorShape& shape, Index rows,
                           const Tuning& tuning) {
    return bytes_for<double>(totals_entries(context, shape, rows, tuning));
  }

  template <class Update>
  void run(const FusedStep<T>& step, Index rows, const Update& update) {
    const FactorShape& shape = step.shape;
    const int tile = rows_in_tile(shape, rows);
    const Index blocks = blocks_for(context_, shape, divide_up(rows, tile), tuning_);
    launch_early(context_, fused_update<T, Update>,
                 {blocks, fused_threads, shape.fits, fused_shared_bytes<T>(shape, tile)}, step,
                 update, rows, tile, block_totals_.get());
    const Index length = totals_length(shape);
    const Grid grid{divide_up(length, warp_lanes), warp_lanes * power_of_two(blocks / 8, 1, 32),
                    shape.fits};
    launch_early(context_, add_block_totals, grid.sharing<double>(), block_totals_.get(), blocks,
                 length, step.states, step.totals);
  }

 private:
  // Two blocks fill a multiprocessor. Several fits get more, since some will have stopped.
  static Index blocks_for(const Context& context, const FactorShape& shape, Index tiles,
                          const Tuning& tuning) {
    const Index each = shape.fits > 1 ? 4 * tuning.fused_blocks : tuning.fused_blocks;
    const Index wave = divide_up(each * context.multiprocessors(), shape.fits);
    return std::max(std::min(tiles, round_up(divide_up(tiles, most_fused_tiles), wave)), Index{1});
  }

  // A tile has over half of the most rows, unless each block has only one.
  static Index totals_entries(const Context& context, const FactorShape& shape, Index rows,
                              const Tuning& tuning) {
    const Index small_tiles = std::min(divide_up(rows, least_tile),
                                       Index{tuning.fused_spread} * context.multiprocessors());
    const Index tiles = std::max(small_tiles, divide_up(rows, most_tile_rows(context, shape) / 2));
    return blocks_for(context, shape, tiles, tuning) * shape.fits * totals_length(shape);
  }

  // A thread a row, where there is room for two such blocks.
  static int most_tile_rows(const Context& context, const FactorShape& shape) {
    int most = fused_threads;
    while (most > warp_lanes && 2 * fused_shared_bytes<T>(shape, most) > context.shared_bytes()) {
      most -= warp_lanes;
    }
    return most;
  }

  // Fewer rows than the most, so that every multiprocessor has an equal share.
  [[nodiscard]] int rows_in_tile(const FactorShape& shape, Index rows) const {
    const int most = most_tile_rows(context_, shape);
    const Index blocks =
        std::max(tuning_.fused_spread * context_.multiprocessors() / shape.fits, 1);
    const Index rounds = std::max<Index>(divide_up(rows, most * blocks), 1);
    return static_cast<int>(std::clamp<Index>(divide_up(rows, blocks * rounds), least_tile, most));
  }

  static constexpr Index least_tile = 4;

  Context& context_;
  Tuning tuning_;
  Buffer<double> block_totals_;
};

}  // namespace cunmf::gpu
