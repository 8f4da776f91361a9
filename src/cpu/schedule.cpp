#include "cpu/schedule.hpp"

#include <algorithm>
#include <cmath>

namespace cunmf::cpu {
namespace {

constexpr Index max_chunks = 256;
constexpr Index wanted_tasks = 32;
// In multiply-adds: a few microseconds, which is what it costs to hand a task to another thread.
constexpr double least_task_work = 2e5;
// A gathered multiply-add costs about this many in a dense product.
constexpr double gather_cost = 5;

template <class T>
void cut_dense(const Operand<T>& V, const FactorShape& shape, double work, Schedule& schedule) {
  const bool rows_are_adjacent = V.dense.col_stride != 1;
  // A block's sums should stay in the second-level cache.
  const Index most_tiles = rows_are_adjacent ? std::clamp(1024 / shape.width, 1, 32) : 1;
  const Index fused_tiles = std::clamp<Index>(schedule.tiles / 16, 1, most_tiles);
  schedule.block_tiles = static_cast<int>(fused_tiles);
  if (schedule.tiles >= 16 * std::min<Index>(most_tiles, 4)) return;

  const Index blocks = divide_up(schedule.tiles, most_tiles);
  // The slices' sums take no more room than one copy of the factors.
  const Index slices = std::min({divide_up(wanted_tasks, blocks), V.depth / (2 * panel_depth),
                                 (V.rows + V.depth) / (schedule.tiles * tile_rows<T>),
                                 static_cast<Index>(work / (least_task_work * blocks))});
  if (slices < 2 || slices * blocks < schedule.tiles / 2) return;
  schedule.block_tiles = static_cast<int>(divide_up(schedule.tiles, blocks));
  schedule.slice_depth = round_up(divide_up(V.depth, slices), panel_depth);
  schedule.slices = static_cast<int>(divide_up(V.depth, schedule.slice_depth));
}

}  // namespace

template <class T>
Schedule make_schedule(const Operand<T>& V, const FactorShape& shape) {
  Schedule schedule{.tiles = divide_up(V.rows, tile_rows<T>), .slice_depth = V.depth};
  const double row_work = shape.width * (2.0 * shape.k + 40);
  const auto product_work = [&](Index rows) {
    if (!V.is_sparse) return static_cast<double>(rows) * V.depth * shape.width;
    return V.sparse.offsets == nullptr ? 0 : gather_cost * V.sparse.offsets[rows] * shape.width;
  };
  if (!V.is_sparse && V.rows > 0) cut_dense(V, shape, product_work(V.rows), schedule);

  const bool is_fused = schedule.slices == 1;
  const auto work_before = [&](Index tile) {
    const Index rows = std::min(V.rows, tile * tile_rows<T>);
    return rows * row_work + (is_fused ? product_work(rows) : 0);
  };
  const double work = work_before(schedule.tiles);
  // The chunks' totals too take no more room than one copy of the factors.
  const Index room = (V.rows + V.depth) * shape.width * Index{sizeof(T)} /
                     (totals_length(shape) * shape.fits * Index{sizeof(double)});
  const Index blocks = divide_up(schedule.tiles, is_fused ? schedule.block_tiles : 1);
  // Each chunk clears, widens and adds a Gram matrix. A few chunks are worth that at any size.
  const auto affordable = [&](double per_total) {
    return static_cast<Index>(work /
                              (least_task_work + per_total * totals_length(shape) * shape.fits));
  };
  const Index count = std::min({max_chunks, std::max<Index>(room, 2), blocks,
                                std::max(affordable(4096), std::min<Index>(affordable(64), 8))});
  // Chunks shrink towards the end, so that the threads finish together.
  const auto share_before = [&](Index chunk) {
    const double left = 1 - static_cast<double>(chunk) / static_cast<double>(count);
    return 1 - (count > 8 ? left * std::sqrt(left) : left);
  };
  schedule.chunks.push_back(0);
  for (Index tile = 1; tile < schedule.tiles; ++tile) {
    // The cut falls at whichever end of a tile is nearer to its share.
    const double middle = (work_before(tile) + work_before(tile + 1)) / 2;
    const Index made = std::ssize(schedule.chunks);
    if (made < count && middle > work * share_before(made)) schedule.chunks.push_back(tile);
  }
  schedule.chunks.push_back(schedule.tiles);
  return schedule;
}

template Schedule make_schedule(const Operand<float>&, const FactorShape&);
template Schedule make_schedule(const Operand<double>&, const FactorShape&);

}  // namespace cunmf::cpu
