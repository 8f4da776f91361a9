#include <vector>

#include "cuda/algorithms.hpp"
#include "cuda/launch.cuh"
#include "cuda/schedule.hpp"
#include "kernels/cuda/cutting.cuh"

namespace cunmf::gpu {
namespace {

// What a piece's partial sum costs to write and read again, in gathers.
constexpr Index piece_cost = 3;

template <class Item>
std::vector<Item> read_all(Context& context, const Item* items, Index count) {
  std::vector<Item> host(count);
  context.copy(host.data(), items, bytes_for<Item>(count));
  context.wait();
  return host;
}

// The exclusive sums of what a kernel counts for each of `items` items, and then their total.
struct Sums {
  Buffer<Index> before;
  Index total;

  template <class Kernel, class... Arguments>
  Sums(Context& context, Index items, Kernel count, const Arguments&... arguments)
      : before(make_buffer<Index>(context, items + 1)) {
    launch(context, count, stride_grid(context, items + 1), arguments..., before.get());
    total = sum_in_place(context, before.get(), items);
  }
};

struct CommonColumns {
  std::vector<std::int32_t> table;
  Index entries = 0;
};

// V's commonest columns, from the commonest on.
class RankedColumns {
 public:
  RankedColumns() = default;
  RankedColumns(Context& context, const Pattern& transposed, Index wanted) {
    const Index count = transposed.rows;
    const auto keys = make_buffer<std::uint32_t>(context, count);
    const auto order = make_buffer<std::uint32_t>(context, count);
    launch(context, rank_rows, stride_grid(context, count), transposed.offsets, count, keys.get(),
           order.get());
    sort_by_key(context, keys.get(), order.get(), count);
    rarity_ = read_all(context, keys.get(), std::min(count, wanted));
    columns_ = read_all(context, order.get(), std::min(count, wanted));
  }

  // Each column in turn takes a free one of its two places.
  [[nodiscard]] CommonColumns fill_panel(int rows) const {
    CommonColumns common{std::vector<std::int32_t>(rows, no_column)};
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const auto column = static_cast<std::int32_t>(columns_[i]);
      for (const int choice : {0, 1}) {
        std::int32_t& holder = common.table[panel_place(column, choice, rows)];
        if (holder != no_column) continue;
        holder = column;
        common.entries += UINT32_MAX - rarity_[i];
        break;
      }
    }
    return common;
  }

 private:
  std::vector<std::uint32_t> rarity_;
  std::vector<std::uint32_t> columns_;
};

// Gives each run a number of blocks that goes with its work.
std::vector<PanelTask> share_out(const std::vector<RunStart>& starts, Index blocks,
                                 Index range_columns) {
  const auto blocks_before = [&](const RunStart& start) {
    return std::llround(static_cast<double>(start.work_before) /
                        static_cast<double>(starts.back().work_before) *
                        static_cast<double>(blocks));
  };
  std::vector<PanelTask> tasks;
  for (Index run = 0; run + 1 < std::ssize(starts); ++run) {
    const auto pieces = static_cast<int>(starts[run + 1].piece - starts[run].piece);
    const auto shares = static_cast<int>(
        std::max<Index>(blocks_before(starts[run + 1]) - blocks_before(starts[run]), 1));
    for (int share = 0; share < shares && pieces > 0; ++share) {
      tasks.push_back({static_cast<int>(starts[run].piece), pieces,
                       static_cast<int>(run * range_columns), share, shares});
    }
  }
  return tasks;
}

// Returns where each range's run of pieces starts. Without ranges there is one run.
std::vector<RunStart> cut(Context& context, const Cutting& cutting, Schedule& schedule) {
  const Index rows = cutting.rows;
  const Sums segments(context, rows, count_segments, cutting);
  const auto found = make_buffer<Segment>(context, segments.total);
  const Sums pieces(context, segments.total, find_segments, cutting, segments.before.get(),
                    segments.total, found.get());
  const Sums splits(context, rows, count_splits, segments.before.get(), pieces.before.get(), rows);
  const Index count = pieces.total;
  const SplitCounts total = SplitCounts::unpack(splits.total);
  schedule.counts = {count, total.split_rows, total.extra_pieces + total.split_rows};
  schedule.splits = make_buffer<SplitRow>(context, total.split_rows);
  schedule.pieces = make_buffer<Piece>(context, count);

  const auto unsorted = make_buffer<Piece>(context, count);
  const auto keys = make_buffer<std::uint32_t>(context, count);
  const auto order = make_buffer<std::uint32_t>(context, count);
  launch(context, cut_pieces, stride_grid(context, segments.total), cutting, found.get(),
         segments.total, pieces.before.get(), splits.before.get(), unsorted.get(),
         schedule.splits.get(), keys.get(), order.get());
  sort_by_key(context, keys.get(), order.get(), count);
  const Sums work(context, count, reorder_pieces, unsorted.get(), order.get(), count,
                  schedule.pieces.get());
  if (cutting.ranges == 1) return {{0, 0}, {count, work.total}};
  const auto starts = make_buffer<RunStart>(context, cutting.ranges + 1);
  launch(context, find_runs, grid_for(cutting.ranges + 1), keys.get(), count, work.before.get(),
         cutting.ranges, starts.get());
  return read_all(context, starts.get(), cutting.ranges + 1);
}

int most_panel_rows(const Context& context, const Tuning& tuning, int columns) {
  const std::size_t each = panel_bytes(1, columns) - panel_bytes(0, columns);
  return std::min(static_cast<int>(context.shared_bytes() / each) - 1,
                  tuning.panel_rows * (panel_columns / columns));
}

int panel_rows_for(const Context& context, const Tuning& tuning, Index stored) {
  const int rows = most_panel_rows(context, tuning, panel_columns);
  return stored >= tuning.panel_reuse * rows * context.multiprocessors() && stored > 0 ? rows : 0;
}

}  // namespace

// Short pieces keep a small matrix's longest row from holding up the GPU; long ones keep a large
// matrix's partial sums few.
Scheduler::Scheduler(Context& context, const Tuning& tuning, Index stored, bool is_float32,
                     int columns)
    : context_(context),
      tuning_(tuning),
      stored_(stored),
      panel_rows_(is_float32 ? panel_rows_for(context, tuning, stored) : 0),
      blocks_(
          context.multiprocessors() *
          std::clamp<Index>(stored / context.multiprocessors() / 131'072, 1, tuning.panel_waves)),
      piece_length_(tuning.piece_length > 0
                        ? tuning.piece_length
                        : power_of_two(panel_rows_ > 0 ? stored / blocks_ / 512
                                                       : stored / context.multiprocessors() / 256,
                                       32, 512)) {
  if (panel_rows_ == 0) return;
  const double room = tuning.slots_share * static_cast<double>(context.total_bytes());
  most_cuts_ = static_cast<Index>(room / sizeof(float) / std::max(columns, panel_columns));
}

bool Scheduler::is_too_fine(const Schedule& schedule) const {
  return schedule.cuts > most_cuts_;
}

Schedule Scheduler::make(const Pattern& pattern, const Pattern* transposed) const {
  Cutting cutting{pattern.offsets, pattern.indices, pattern.rows, piece_length_, piece_length_};
  Schedule schedule;
  if (panel_rows_ == 0) {
    cut(context_, cutting, schedule);
    return schedule;
  }

  // Whole waves of blocks, each with an equal part of one range where V's entries are spread
  // evenly. Where they are not, a single wave of whole ranges would wait for its slowest.
  Cutting divided = cutting;
  const Index fewest = divide_up(pattern.cols, panel_rows_);
  const Index wave = context_.multiprocessors();
  const Index blocks = std::max(blocks_, round_up(fewest < wave ? 2 * fewest : fewest, wave));
  divided.range_columns = divide_up(pattern.cols, blocks / (blocks / fewest));
  divided.ranges = divide_up(pattern.cols, divided.range_columns);
  divided.least_divided = tuning_.range_entries * divided.ranges;
  divided.undivided_length = std::min(piece_length_, tuning_.undivided_length);
  const auto count_cuts = [&] {
    return Sums(context_, pattern.rows, count_segments, divided).total - pattern.rows;
  };
  Index cuts = count_cuts();
  for (; cuts > most_cuts_; cuts = count_cuts()) divided.least_divided *= 2;
  const Index by_ranges =
      divided.ranges >> (32 - range_shift) == 0
          ? Sums(context_, pattern.rows, count_savings, divided, piece_cost).total
          : 0;
  const RankedColumns ranked = transposed != nullptr
                                   ? RankedColumns(context_, *transposed, Index{8} * panel_rows_)
                                   : RankedColumns();
  const CommonColumns common = ranked.fill_panel(panel_rows_);

  const bool gains = static_cast<double>(std::max(by_ranges, common.entries)) >=
                     tuning_.panel_share * static_cast<double>(stored_);
  const PanelKind better = by_ranges >= common.entries ? PanelKind::ranges : PanelKind::commonest;
  const PanelKind kind = tuning_.panel_kind.value_or(gains ? better : PanelKind::none);
  if (kind == PanelKind::none || (kind == PanelKind::commonest && transposed == nullptr)) {
    cut(context_, cutting, schedule);
    return schedule;
  }
  const bool has_ranges = kind == PanelKind::ranges;
  const std::vector<PanelTask> tasks =
      has_ranges ? share_out(cut(context_, divided, schedule), blocks, divided.range_columns)
                 : share_out(cut(context_, cutting, schedule), blocks_, 0);
  schedule.panel_kind = kind;
  schedule.cuts = has_ranges ? cuts : 0;
  schedule.counts.tasks = std::ssize(tasks);
  schedule.tasks = upload(context_, tasks.data(), std::ssize(tasks));
  for (const int size : {0, 1}) {
    const int rows = has_ranges ? static_cast<int>(divided.range_columns)
                                : most_panel_rows(context_, tuning_, panel_columns / (2 - size));
    if (!has_ranges)
      schedule.tables[size] = upload(context_, ranked.fill_panel(rows).table.data(), rows);
    schedule.panels[size] = {schedule.tasks.get(), rows, static_cast<int>(pattern.cols),
                             schedule.tables[size].get()};
  }
  return schedule;
}

PieceCounts Scheduler::most_pieces(Index rows, Index cols) const {
  Index extra = stored_ / piece_length_;
  Index tasks = 0;
  if (panel_rows_ > 0) {
    const Index ranges = 2 * divide_up(cols, panel_rows_) + context_.multiprocessors();
    extra = stored_ / std::min(piece_length_, tuning_.undivided_length) +
            std::min({stored_ / tuning_.range_entries, rows * ranges, most_cuts_});
    tasks = blocks_ + 2 * ranges;
  }
  const Index split_rows = std::min(rows, extra);
  return {rows + extra, split_rows, extra + split_rows, tasks};
}

MemoryNeed Scheduler::memory(Index rows, Index cols) const {
  const PieceCounts most = most_pieces(rows, cols);
  const std::size_t cutting = bytes_for<Index>(2 * (rows + 1) + 2 * (most.pieces + 1)) +
                              bytes_for<Segment>(most.pieces) + bytes_for<Piece>(most.pieces) +
                              bytes_for<std::uint32_t>(2 * most.pieces) + sort_bytes(most.pieces) +
                              bytes_for<RunStart>(most.tasks);
  const std::size_t ranking =
      panel_rows_ > 0 ? bytes_for<std::uint32_t>(2 * cols) + sort_bytes(cols) : 0;
  return {bytes_for<Piece>(most.pieces) + bytes_for<SplitRow>(most.split_rows) +
              bytes_for<PanelTask>(most.tasks) +
              bytes_for<std::int32_t>(Index{3} * (panel_rows_ + 1)),
          std::max(cutting, ranking)};
}

}  // namespace cunmf::gpu
