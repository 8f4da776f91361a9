// A half step as a sequence of launches, and the scratch memory between them:
// prepare the fixed factor's totals, accumulate over V, apply the rule, and sum the new totals.
#pragma once

#include <optional>
#include <utility>

#include "cuda/fused_updates.cuh"
#include "cuda/moments.cuh"
#include "cuda/operand.cuh"
#include "kernels/cuda/coordinate.cuh"
#include "kernels/cuda/multiplicative.cuh"

namespace cunmf::gpu {

inline Grid multiplicative_grid(const Context& context, const FactorShape& shape, Index rows) {
  return stride_grid(context, rows * row_lanes(shape.k), shape.fits);
}

template <class T>
Index coordinate_tiles_length(int k) {
  return 2 * RowTile<T>(nullptr, warp_lanes).length(k);
}

// It has shared memory where the tiles fit there. Otherwise fewer blocks keep the spill small.
template <class T>
Grid coordinate_grid(const Context& context, const FactorShape& shape, Index rows,
                     const Tuning& tuning) {
  const std::size_t bytes = bytes_for<T>(coordinate_tiles_length<T>(shape.k));
  const bool on_chip = bytes <= tuning.shared_bytes;
  const Index most = divide_up(Index{on_chip ? 64 : 16} * context.multiprocessors(), shape.fits);
  const Index blocks = std::clamp(divide_up(rows, warp_lanes), Index{1}, most);
  return {blocks, warp_lanes, shape.fits, on_chip ? bytes : 0};
}

// The length of each scratch array. No length falls when the extent grows.
template <class T>
struct ScratchSizes {
  Index numerator = 0;
  Index denominator = 0;  // also where HALS spills
  Index slots = 0;
  Index denominator_slots = 0;
  Index tile = 0;
  Index denominator_tile = 0;
  Index prepared = 0;
  Index divergence_parts = 0;
  Index rule_warps = 0;
  Index warp_totals = 0;
  Index longest_side = 0;
  Index rounded[2] = {};  // words of each factor's 16-bit copy

  ScratchSizes(Context& context, const Extent& V, const Workload& workload, const Tuning& tuning) {
    const FactorShape& shape = workload.shape;
    const bool entries = workload.accumulation == Accumulation::entries;
    const EntriesMethod method(V.sparse, workload.loss, workload.missing);
    // With missing entries, the KL step that any solver may ask for has a denominator too.
    const bool two_sums = (entries && method.has_denominator) || workload.missing != Missing::error;
    const int sides = workload.both_sides ? 2 : 1;
    Index rows = 0;
    Index sparse_parts = 0;
    for (int side = 0; side < sides; ++side) {
      rows = std::max(rows, V.rows[side]);
      sparse_parts =
          std::max(sparse_parts, SparseOperand<T>::divergence_parts(V.counts[side], shape.k));
      slots = std::max(slots, V.counts[side].slots * shape.width);
    }
    // In blocks, the solver holds H's sums.
    numerator = (workload.in_blocks ? V.rows[0] : rows) * shape.width;
    if (two_sums) denominator = numerator;
    if (!entries && !workload.by_coordinates) denominator = rows * shape.width;
    denominator_slots = two_sums ? slots : 0;
    const Grid coordinate = coordinate_grid<T>(context, shape, rows, tuning);
    if (!entries && coordinate.shared_bytes == 0) {
      const Index blocks = coordinate.blocks * shape.fits;
      denominator = std::max(denominator, blocks * coordinate_tiles_length<T>(shape.k));
    }
    if (!V.sparse || (entries && method.tiled)) {
      tile = std::min(tuning.tile_entries * context.multiprocessors(),
                      V.rows[0] * V.rows[1] * shape.fits);
      denominator_tile = two_sums ? tile : 0;
    }
    prepared = shape.fits * Prepared<T>(nullptr, shape).length();
    divergence_parts =
        shape.fits * std::max(Operand<T>::tile_grid(context, tile).warps(), sparse_parts);
    rule_warps = std::max(coordinate.warps(), multiplicative_grid(context, shape, rows).warps());
    warp_totals = shape.fits * rule_warps * total_scalars;
    longest_side = std::max(V.rows[0], V.rows[1]);
    const bool gathers_from_panels = V.counts[0].tasks + V.counts[1].tasks > 0;
    if (workload.may_round && gathers_from_panels && shape.k >= tuning.least_rounded_rank &&
        FusedUpdates<T>::can_serve(context, shape, tuning)) {
      for (const int side : {0, 1}) rounded[side] = V.rows[side] * RoundedRows::width_for(shape.k);
    }
  }

  [[nodiscard]] std::size_t bytes() const {
    return bytes_for<T>(numerator + denominator + slots + denominator_slots + tile +
                        denominator_tile + prepared) +
           bytes_for<float>(rounded[0] + rounded[1]) +
           bytes_for<double>(divergence_parts + warp_totals);
  }
};

template <class T>
class HalfSteps {
 public:
  HalfSteps(Context& context, Blas& blas, Operand<T>& V, const Workload& workload,
            const Tuning& tuning)
      : context_(context),
        blas_(blas),
        V_(V),
        extent_(V.extent()),
        tuning_(tuning),
        sizes_(context, extent_, workload, tuning),
        sums_(make_buffer<T>(context, sizes_.numerator + sizes_.slots)),
        denominator_(make_buffer<T>(context, sizes_.denominator)),
        denominator_slots_(make_buffer<T>(context, sizes_.denominator_slots)),
        tile_(make_buffer<T>(context, sizes_.tile)),
        denominator_tile_(make_buffer<T>(context, sizes_.denominator_tile)),
        prepared_(make_buffer<T>(context, sizes_.prepared)),
        divergence_parts_(make_buffer<double>(context, sizes_.divergence_parts)),
        warp_totals_(make_buffer<double>(context, sizes_.warp_totals)),
        moments_(context, workload.shape, sizes_.longest_side, tuning.fused_rank) {
    if (FusedUpdates<T>::can_serve(context, workload.shape, tuning)) {
      fused_.emplace(context, workload.shape, sizes_.longest_side, tuning);
    }
    // A transform may be the first to need these.
    load(prepare_fixed<T>);
    load(multiplicative_rule<T>);
    load(add_scalars);
    for (int side = 0; side < 2 && !extent_.has_dense_copy; ++side) {
      rounded_[side] = make_buffer<float>(context, sizes_.rounded[side]);
      context.clear(rounded_[side].get(), bytes_for<float>(sizes_.rounded[side]));
    }
  }

  static std::size_t bytes(Context& context, const Extent& V, const Workload& workload,
                           const Tuning& tuning) {
    const ScratchSizes<T> sizes(context, V, workload, tuning);
    return sizes.bytes() +
           Moments<T>::bytes(context, workload.shape, sizes.longest_side, tuning.fused_rank) +
           FusedUpdates<T>::bytes(context, workload.shape, sizes.longest_side, tuning);
  }

  [[nodiscard]] bool rounds_early() const { return rounded_[0] != nullptr; }

  // Scratch memory that is idle between half steps, or null if there is not so much.
  [[nodiscard]] T* spare(Index length) const {
    return length <= sizes_.numerator + sizes_.slots ? sums_.get() : nullptr;
  }

  void sum_moments(const FusedStep<T>& step) {
    const Task task = whole(step);
    fused_ ? fused_->run(task, task.rows, KeepRows{}) : sum_totals(task, {});
  }

  void run(const FusedStep<T>& step, EarlyRounding rounding = {}) {
    const Task task = whole(step);
    if (!is_fused_product(step)) {
      accumulate(task);
      return apply(task);
    }
    const RoundedRows G = rounded(opposite(step.side), step.shape, rounding.of_fixed);
    V_.multiply(step.side, step.fixed, step.shape, step.states, {task.sums.numerators, slots()}, G);
    apply_fused(task, rounding.of_factor);
  }

  void accumulate(const FusedStep<T>& step, Sums<T> sums) {
    accumulate(Task{step, sums, extent_.rows_of(step.side)});
  }

  // As if F began at the range's first row. With no rows, that may lie past F's end.
  void apply(const FusedStep<T>& step, Sums<T> sums, RowRange rows) {
    Task task{step, sums, rows.count};
    for (T** matrix :
         {&task.factor, &task.previous, &task.sums.numerators, &task.sums.denominators}) {
      if (*matrix != nullptr && rows.count > 0) *matrix += rows.first * step.shape.width;
    }
    apply(task);
  }

 private:
  // A step on F's first `rows` rows, and where its sums lie.
  struct Task : FusedStep<T> {
    Sums<T> sums;
    Index rows;
  };

  [[nodiscard]] Task whole(const FusedStep<T>& step) const {
    return {step, {sums_.get(), denominator_.get()}, extent_.rows_of(step.side)};
  }

  [[nodiscard]] T* slots() const { return sums_.get() + sizes_.numerator; }

  [[nodiscard]] RoundedRows rounded(Side side, const FactorShape& shape, const bool* in_use) const {
    if (!rounds_early()) return {};
    return {rounded_[static_cast<int>(side)].get(), RoundedRows::width_for(shape.k), in_use};
  }

  void accumulate(const Task& step) {
    if (step.accumulation == Accumulation::entries) return accumulate_entries(step);
    V_.multiply(step.side, step.fixed, step.shape, step.states, {step.sums.numerators, slots()});
  }

  [[nodiscard]] bool is_fused_product(const FusedStep<T>& step) const {
    const bool is_plain = step.action == Action::multiplicative && step.sweeps == 1 &&
                          step.previous == nullptr && step.row_states == nullptr;
    return fused_ && step.accumulation == Accumulation::product &&
           (step.action == Action::coordinate || is_plain);
  }

  void apply_fused(const Task& step, const bool* rounds = nullptr) {
    const T* B = step.sums.numerators;
    if (step.action == Action::coordinate) {
      return fused_->run(step, step.rows, SweepRows<T>{B, rounded(step.side, step.shape, rounds)});
    }
    fused_->run(step, step.rows, ScaleRowsByProduct<T>{B});
  }

  void apply(const Task& step) {
    if (is_fused_product(step)) return apply_fused(step);
    if (step.accumulation == Accumulation::entries) return apply_entries(step);
    prepare(step);
    sum_totals(step,
               step.action == Action::coordinate ? sweep_coordinates(step) : sweep_ratios(step));
  }

  void prepare(const Task& step) {
    launch(context_, prepare_fixed<T>,
           stride_grid(context_, prepared(step).length(), step.shape.fits), step, prepared(step));
  }

  [[nodiscard]] Prepared<T> prepared(const Task& step) const {
    return {prepared_.get(), step.shape};
  }

  static TotalSet totals_of(const Task& step, TotalSet others) {
    return step.row_states != nullptr ? set_of(total_active_rows) : set_of(total_gain) | others;
  }

  // F·Q into the denominator, each fit with its own Q.
  void multiply_by_gram(const Task& step, T* denominator, Into into) {
    const FactorShape& shape = step.shape;
    const Prepared<T> fixed = prepared(step);
    const int columns = product_columns(shape);
    blas_.multiply<T>(by_rows(denominator, step.rows, columns, shape.width),
                      by_rows(step.factor, step.rows, columns, shape.width),
                      by_rows(fixed.gram(), columns, columns, fixed.padded), into,
                      {shape.fits, shape.stride, shape.stride, fixed.length()});
  }

  [[nodiscard]] EntriesMethod method_of(const Task& step) const {
    return {extent_.sparse, step.loss, step.missing};
  }

  // Where the numerator and the denominator go. One that is not formed is null.
  [[nodiscard]] std::pair<T*, T*> entry_sums(const Task& step) const {
    const EntriesMethod method = method_of(step);
    if (method.tiled && step.action == Action::measure) return {};
    return {step.sums.numerators, method.has_denominator ? step.sums.denominators : nullptr};
  }

  void accumulate_entries(const Task& step) {
    const EntriesMethod method = method_of(step);
    const LossTerms<T> loss{step.loss, step.summary, step.needs_divergence, method.has_background};
    const auto [numerator, denominator] = entry_sums(step);
    double* parts = divergence_parts_.get();
    divergence_count_ =
        method.tiled
            ? V_.accumulate_tiles(step, loss, {tile_.get(), denominator_tile_.get(), sizes_.tile},
                                  numerator, denominator, parts)
            : V_.sparse().accumulate(step, loss, {numerator, slots()},
                                     {denominator, denominator_slots_.get()}, parts);
  }

  void apply_entries(const Task& step) {
    const EntriesMethod method = method_of(step);
    const auto [numerator, denominator] = entry_sums(step);
    const bool adds_gram = method.has_background && step.loss.is_quadratic();
    if (adds_gram || !fused_) prepare(step);
    if (adds_gram) multiply_by_gram(step, denominator, Into::add);
    Accumulated<T> accumulated{numerator, denominator, method.adds_column_sums};
    if (step.needs_divergence) {
      accumulated.divergence_parts = divergence_parts_.get();
      accumulated.divergence_count = divergence_count_;
      accumulated.background = method.has_background ? 1 / step.loss.beta() : 0;
    }
    if (fused_) return fused_->run(step, step.rows, ScaleRowsByEntries<T>{accumulated});
    const TotalSet divergence = step.needs_divergence ? set_of(total_divergence) : 0;
    sum_totals(step, multiply_divide(step, accumulated, divergence, 0));
  }

  WarpTotals multiply_divide(const Task& step, const Accumulated<T>& accumulated, TotalSet totals,
                             TotalSet added) {
    const Grid grid = multiplicative_grid(context_, step.shape, step.rows);
    const WarpTotals out{warp_totals_.get(), grid.warps(), totals_of(step, totals), added};
    launch(context_, multiplicative_rule<T>, grid, step, accumulated, prepared(step), step.rows,
           out);
    return out;
  }

  WarpTotals sweep_ratios(const Task& step) {
    const bool changes = step.action == Action::multiplicative;
    const Accumulated<T> accumulated{step.sums.numerators, changes ? denominator_.get() : nullptr};
    WarpTotals totals;
    for (int sweep = 0; sweep < step.sweeps; ++sweep) {
      Task one = step;
      if (sweep + 1 < step.sweeps) one.previous = nullptr;
      if (changes) multiply_by_gram(step, denominator_.get(), Into::replace);
      const TotalSet before = sweep == 0 ? set_of(total_cross_before) : 0;
      const TotalSet earlier = totals.written;
      totals = multiply_divide(one, accumulated, before | set_of(total_cross),
                               sweep == 0 ? 0 : set_of(total_gain));
      totals.written |= earlier;
    }
    return totals;
  }

  WarpTotals sweep_coordinates(const Task& step) {
    const Grid grid = coordinate_grid<T>(context_, step.shape, step.rows, tuning_);
    const WarpTotals out{
        warp_totals_.get(), grid.warps(),
        totals_of(step, set_of(total_cross_before) | set_of(total_cross) | set_of(total_change))};
    launch(context_, grid.shared_bytes > 0 ? coordinate_rule<T, true> : coordinate_rule<T, false>,
           grid, step, step.sums.numerators, prepared(step), step.rows, denominator_.get(), out);
    return out;
  }

  void sum_totals(const Task& step, const WarpTotals& parts) {
    const bool by_rows = step.row_states != nullptr && step.action != Action::moments;
    const Index fitted = by_rows ? 0
                                 : moments_.run(blas_, step.factor, step.rows, step.shape,
                                                step.states, step.totals, step.fixed_totals);
    launch(context_, add_scalars,
           list_grid(total_scalars, std::max(parts.warps, fitted), step.shape.fits), step.shape,
           step.states, parts, moments_.fitted_parts(), fitted, step.totals);
  }

  Context& context_;
  Blas& blas_;
  Operand<T>& V_;
  Extent extent_;
  Tuning tuning_;
  ScratchSizes<T> sizes_;
  Buffer<T> sums_;  // the numerator, and then its slots
  Buffer<T> denominator_;
  Buffer<T> denominator_slots_;
  Buffer<T> tile_;
  Buffer<T> denominator_tile_;
  Buffer<T> prepared_;
  Buffer<double> divergence_parts_;
  Buffer<double> warp_totals_;
  Buffer<float> rounded_[2];  // indexed by Side
  Moments<T> moments_;
  std::optional<FusedUpdates<T>> fused_;
  Index divergence_count_ = 0;  // the parts that the last accumulation left for each fit
};

}  // namespace cunmf::gpu
