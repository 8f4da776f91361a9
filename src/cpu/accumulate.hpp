// The pass over V for a block of tiles: what a half step does before its rule.
#pragma once

#include "cpu/operands.hpp"
#include "cpu/schedule.hpp"

namespace cunmf::cpu {

template <class T>
struct Pass {
  const Kernels<T>* kernels = nullptr;
  const Operand<T>* V = nullptr;
  FactorShape shape;
  const T* factor = nullptr;  // null for a plain product
  const T* fixed = nullptr;
  const T* packed = nullptr;  // V as pack_whole leaves it, if it is small
  bool by_entries = false;
  bool by_panels = false;  // every entry of V is visited, stored or not
  bool row_major = false;  // the sums are left as rows, and not as tiles; see suits_rows
  bool has_numerator = true;
  bool has_denominator = false;
  bool has_hessian = false;
  TermOptions<T> terms;
  const FitState* states = nullptr;  // a pass by entries leaves out the fits that have stopped

  [[nodiscard]] Index tile_size() const { return Index{shape.width} * tile_rows<T>; }
  [[nodiscard]] bool reads_tiles() const { return by_entries && by_panels; }
  // The part of a tile of sums that is set. A product's padding may be copied out, so it counts.
  [[nodiscard]] Index sums_size() const {
    return by_entries ? Index{used_columns(shape)} * tile_rows<T> : tile_size();
  }
  // One fit's tile of lower triangles, with room for a vector to run on.
  [[nodiscard]] Index hessian_size() const { return (triangle(shape.k) + 16) * tile_rows<T>; }
  [[nodiscard]] int rows_in(Index tile) const {
    return static_cast<int>(smaller<Index>(tile_rows<T>, V->rows - tile * tile_rows<T>));
  }
};

// The pass that a step makes if it changes its factor, with its sums as tiles.
template <class T>
Pass<T> pass_for(const Step<T>& step, const Operand<T>& V, const FitState* states,
                 bool needs_divergence) {
  const bool by_entries = step.accumulation == Accumulation::entries;
  const EntriesMethod method(V.is_sparse, step.loss, step.missing);
  return {.kernels = &kernels<T>(),
          .V = &V,
          .shape = step.shape,
          .factor = step.factor,
          .fixed = step.fixed,
          .by_entries = by_entries,
          .by_panels = by_entries ? method.tiled : !V.is_sparse,
          .has_denominator = by_entries && method.has_denominator,
          .terms = {.loss = step.loss,
                    .floors = step.loss.template floors<T>(*step.summary),
                    .divergence = needs_divergence,
                    .background = by_entries && method.has_background},
          .states = states};
}

// Whether a product comes out as rows by itself.
template <class T>
bool suits_rows(const Operand<T>& V) {
  return V.is_sparse || V.dense.col_stride == 1;
}

// A run of tiles, one after another in each array.
template <class T>
struct Block {
  Index first_tile = 0;
  int tiles = 0;
  const T* factor = nullptr;  // see Pass::reads_tiles
  T* numerator = nullptr;
  T* denominator = nullptr;
  double* divergence = nullptr;  // added to, for fit i at [i · divergence_pitch]
  Index divergence_pitch = 1;
  const Index* splits = nullptr;  // in a slice of a sparse V, its row of Schedule::splits
  T* hessian = nullptr;           // of a single tile
};

// In entries of T.
template <class T>
Index accumulate_scratch(const FactorShape& shape) {
  return (2 * Index{shape.width} + panel_depth) * tile_rows<T>;
}

// What a pass with Hessians needs beyond that.
template <class T>
Index hessian_scratch(const FactorShape& shape) {
  const Index stored = hessian_pitch<T>(shape.k, static_cast<int>(round_up(shape.k, 16)));
  return std::max(stored, panel_depth * (2 + (triangle(shape.k) + 16) / tile_rows<T>)) *
         tile_rows<T>;
}

// In entries of T.
template <class T>
Index packed_size(const Operand<T>& V) {
  return round_up(V.rows, tile_rows<T>) * round_up(V.depth, panel_step);
}

// Each tile's part of V as one panel, for passes by entries.
template <class T>
void pack_whole(const Pass<T>& pass, T* packed);

// Sets the block's numerators and denominators from V's columns [begin, end).
template <class T>
void accumulate(const Pass<T>& pass, const Block<T>& block, Index begin, Index end, T* scratch);

}  // namespace cunmf::cpu
