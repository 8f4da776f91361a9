// A sparse V in both orientations, so that both half steps gather and neither scatters.
#pragma once

#include "backend.hpp"
#include "cuda/launch.cuh"
#include "cuda/schedule.hpp"
#include "kernels/cuda/sparse_passes.cuh"
#include "kernels/cuda/tile_terms.cuh"

namespace cunmf::gpu {

// A CSC matrix's structure is its transpose's as CSR.
template <class T>
Compressed structure_of(const MatrixView<T>& V) {
  const MatrixView<T> stored = V.format == Format::csc ? V.transposed() : V;
  return {stored.rows, stored.cols, stored.stored, stored.offsets, stored.indices};
}

template <class T>
bool needs_transpose(const MatrixView<T>& V, bool both_sides) {
  return both_sides || V.format == Format::csc;
}

inline int gather_lanes(int columns) {
  return power_of_two(quads_in(columns), batch, warp_lanes);
}

inline Grid team_grid(Index pieces, int columns, int layers = 1) {
  return grid_for(pieces * team_size(gather_lanes(columns)), layers);
}

// The kernel for plain KL up to rank 128 needs far fewer registers than the general one.
template <class T>
auto entries_kernel(bool has_denominator, int k) {
  const bool wide = k > quad * warp_lanes;
  if (has_denominator) return sparse_entries<T, true, true>;
  return wide ? sparse_entries<T, false, true> : sparse_entries<T, false, false>;
}

// A panel is 16 columns wide where that is enough, and otherwise 32.
inline int panel_lanes(int columns) {
  return std::min(gather_lanes(columns), panel_columns / quad);
}

struct PanelKernels {
  decltype(&panel_product<PanelKind::ranges, batch>) product;
  decltype(&panel_entries<PanelKind::ranges, batch>) entries;
  decltype(&rounded_product<PanelKind::ranges, batch>) rounded;

  template <PanelKind kind, int lanes>
  static PanelKernels of() {
    return {panel_product<kind, lanes>, panel_entries<kind, lanes>, rounded_product<kind, lanes>};
  }

  static PanelKernels of(PanelKind kind, int lanes) {
    if (kind == PanelKind::ranges) {
      return lanes == 4 ? of<PanelKind::ranges, 4>() : of<PanelKind::ranges, 8>();
    }
    return lanes == 4 ? of<PanelKind::commonest, 4>() : of<PanelKind::commonest, 8>();
  }
};

template <class T>
class SparseOperand {
 public:
  static constexpr bool is_float32 = std::is_same_v<T, float>;

  SparseOperand(Context& context, const MatrixView<T>& V, bool both_sides, const Tuning& tuning)
      : context_(context),
        given_side_(V.format == Format::csr ? Side::w : Side::h),
        given_(make_pattern(context, structure_of(V))) {
    const bool transposes = needs_transpose(V, both_sides);
    if (transposes) {
      transposed_ = transpose(context, given_);
      transposed_values_ = make_buffer<T>(context, V.stored);
    }
    rebind(V.values);
    const Scheduler scheduler(context, tuning, V.stored, is_float32);
    make_schedule(scheduler, Side::w);
    if (transposes) make_schedule(scheduler, Side::h);
  }

  // Cuts rows less often, if the partial sums of so many columns would take too much memory.
  void make_room(int columns, const Tuning& tuning) {
    const Scheduler scheduler(context_, tuning, given_.stored, is_float32, columns);
    for (const Side side : {Side::w, Side::h}) {
      if (scheduler.is_too_fine(schedule(side))) make_schedule(scheduler, side);
    }
  }

  static MemoryNeed memory(Context& context, const MatrixView<T>& V, bool both_sides,
                           const Tuning& tuning) {
    const bool transposes = needs_transpose(V, both_sides);
    const Scheduler scheduler(context, tuning, V.stored, is_float32);
    const MemoryNeed pattern = pattern_memory(structure_of(V), transposes);
    const MemoryNeed w = scheduler.memory(V.rows, V.cols);
    const MemoryNeed h = transposes ? scheduler.memory(V.cols, V.rows) : MemoryNeed{};
    return {pattern.kept + w.kept + h.kept + (transposes ? bytes_for<T>(V.stored) : 0),
            std::max({pattern.passing, w.passing, h.passing})};
  }

  [[nodiscard]] const PieceCounts& counts(Side side) const { return schedule(side).counts; }

  void rebind(const T* values) {
    values_ = values;
    if (!transposed_values_) return;
    launch(context_, transpose_values<T>, stride_grid(context_, given_.stored),
           transposed_.pattern.indices, transposed_.places.get(), given_.stored, given_.offsets,
           values, transposed_values_.get());
  }

  // There will be no more rebind().
  void settle() { transposed_.places.reset(); }

  // Into a row-major matrix that holds zeros elsewhere.
  void scatter(T* out, Index pitch) {
    launch(context_, scatter_values<T>, grid_for(counts(Side::w).pieces * warp_lanes),
           pieces(Side::w), pitch, out);
  }

  // Only the device knows whether G's 16-bit copy is in use, so both kernels are launched.
  void multiply(Side side, const T* G, const FactorShape& shape, const FitState* states,
                RowSums<T> out, const RoundedRows& rounded) {
    const auto layers = [&](int lanes) {
      return static_cast<int>(divide_up(shape.width, quad * lanes));
    };
    const Schedule& own = schedule(side);
    if (own.panel_kind == PanelKind::none) {
      const int lanes = gather_lanes(shape.width);
      launch_early(context_, sparse_product<T>,
                   team_grid(own.counts.pieces, shape.width, layers(lanes)), pieces(side), G, shape,
                   states, lanes, out);
    } else if constexpr (is_float32) {
      const int lanes = panel_lanes(shape.width);
      launch(context_, PanelKernels::of(own.panel_kind, lanes).product,
             panel_grid(own, product_threads, lanes, layers(lanes)), pieces(side),
             own.panels_for(lanes), G, shape, states, rounded, out);
      if (rounded.in_use != nullptr) {
        const int fewer = panel_lanes(rounded.width);
        launch(context_, PanelKernels::of(own.panel_kind, fewer).rounded,
               panel_grid(own, rounded_threads, fewer, 1), pieces(side), own.panels_for(fewer),
               rounded, shape.width, states, out);
      }
    }
    join(side, shape, states, out);
  }

  // The most parts of the divergence that a fit may have.
  static Index divergence_parts(const PieceCounts& counts, int k) {
    return std::max(team_grid(counts.pieces, k).warps(),
                    counts.tasks * entries_threads / warp_lanes);
  }

  // `denominators` may be empty. Returns how many parts of the divergence each fit has.
  Index accumulate(const FusedStep<T>& step, const LossTerms<T>& loss, RowSums<T> numerators,
                   RowSums<T> denominators, double* divergence_parts) {
    const FactorShape& shape = step.shape;
    const Schedule& own = schedule(step.side);
    const bool has_denominator = denominators.rows != nullptr;
    const EntriesPass<T> pass{pieces(step.side), step.factor, step.fixed, shape,
                              step.states,       loss,        numerators, denominators,
                              divergence_parts};
    const int lanes = gather_lanes(shape.k);
    Grid grid = team_grid(own.counts.pieces, shape.k, shape.fits);
    if (own.panel_kind == PanelKind::none || has_denominator || shape.k > panel_columns) {
      launch_early(context_, entries_kernel<T>(has_denominator, shape.k), grid, pass, lanes);
    } else if constexpr (is_float32) {
      grid = panel_grid(own, entries_threads, lanes, shape.fits);
      launch(context_, PanelKernels::of(own.panel_kind, lanes).entries, grid, pass,
             own.panels_for(lanes));
    }
    join(step.side, shape, step.states, numerators);
    if (has_denominator) join(step.side, shape, step.states, denominators);
    return grid.warps();
  }

  [[nodiscard]] SparseTile<T> tile(Side side, Index first_row, Index first_col) const {
    return {pattern(side).offsets + first_row, pattern(side).indices, pieces(side).values,
            first_col};
  }

  static std::size_t residual_bytes(Index piece_count, int k) {
    return bytes_for<double>(2 * team_grid(piece_count, k).warps()) + sizeof(StoredResidual);
  }

  StoredResidual residual(Tall<const T> W, Tall<const T> Ht) {
    const FactorShape shape{W.cols, 1, W.width, W.width};
    const Grid grid = team_grid(counts(Side::w).pieces, shape.k);
    const auto parts = make_buffer<double>(context_, 2 * grid.warps());
    const auto sums = make_buffer<StoredResidual>(context_, 1);
    launch(context_, sparse_residual<T>, grid, pieces(Side::w), W.data, Ht.data, shape,
           gather_lanes(shape.k), parts.get());
    launch(context_, add_lists, list_grid(2, grid.warps()), parts.get(), grid.warps(),
           reinterpret_cast<double*>(sums.get()));
    return context_.read(sums.get());
  }

 private:
  void make_schedule(const Scheduler& scheduler, Side side) {
    Schedule& made = schedules_[static_cast<int>(side)];
    made = {};
    const Pattern& other = pattern(opposite(side));
    made = scheduler.make(pattern(side), other.offsets != nullptr ? &other : nullptr);
    if (made.panel_kind == PanelKind::none) return;
    for (const int lanes : {4, 8}) {
      const PanelKernels kernels = PanelKernels::of(made.panel_kind, lanes);
      allow_shared_bytes(context_, kernels.product);
      allow_shared_bytes(context_, kernels.entries);
      allow_shared_bytes(context_, kernels.rounded);
    }
  }

  [[nodiscard]] const Pattern& pattern(Side side) const {
    return side == given_side_ ? given_ : transposed_.pattern;
  }

  [[nodiscard]] const Schedule& schedule(Side side) const {
    return schedules_[static_cast<int>(side)];
  }

  [[nodiscard]] PieceList<T> pieces(Side side) const {
    return {schedule(side).pieces.get(), counts(side).pieces, pattern(side).indices,
            side == given_side_ ? values_ : transposed_values_.get()};
  }

  static Grid panel_grid(const Schedule& schedule, int threads, int lanes, int layers) {
    return {schedule.counts.tasks, threads, layers,
            panel_bytes(schedule.panels_for(lanes).rows, quad * lanes)};
  }

  // Where rows have many slots, or the GPU has lanes to spare, a few lanes share each. More than
  // four would split a warp's loads.
  void join(Side side, const FactorShape& shape, const FitState* states, RowSums<T> sums) {
    const Index count = counts(side).split_rows;
    if (count == 0) return;
    const Index idle =
        stride_grid(context_, INT64_MAX).warps() * warp_lanes / count / quads_in(shape.width);
    const int lanes = power_of_two(std::max(counts(side).slots / count / 2, idle), 1, 4);
    launch_early(context_, join_pieces<T>, grid_for(count * quads_in(shape.width) * lanes),
                 schedule(side).splits.get(), count, lanes, shape, states, sums);
  }

  Context& context_;
  Side given_side_;
  Pattern given_;
  Transpose transposed_;
  Schedule schedules_[2];  // indexed by Side
  const T* values_ = nullptr;
  Buffer<T> transposed_values_;
};

}  // namespace cunmf::gpu
