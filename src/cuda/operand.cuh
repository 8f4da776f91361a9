// V, dense or sparse, and the passes that read it.
#pragma once

#include <optional>

#include "cuda/blas.hpp"
#include "cuda/sparse_operand.cuh"
#include "cuda/tuning.hpp"
#include "kernels/cuda/newton.cuh"

namespace cunmf::gpu {

// What scratch memory depends on. Index by Side.
struct Extent {
  bool sparse = false;
  Index rows[2] = {};
  PieceCounts counts[2];
  bool has_dense_copy = false;

  [[nodiscard]] Index rows_of(Side side) const { return rows[static_cast<int>(side)]; }
};

// Room for a tile's weights, each `entries` long. `denominator` may be null.
template <class T>
struct TileBuffers {
  T* numerator = nullptr;
  T* denominator = nullptr;
  Index entries = 0;
};

// The columns that cuBLAS is given for one fit. With the padding, products are better aligned, and
// all that a 16-byte load reads has been written.
inline int product_columns(const FactorShape& shape) {
  return has_whole_quads(shape) ? quad * quads_in(shape.k) : shape.k;
}

template <class T>
class Operand {
 public:
  Operand(Context& context, Blas& blas, const MatrixView<T>& V, bool both_sides,
          const Tuning& tuning)
      : context_(context), blas_(blas), V_(V), tuning_(tuning) {
    if (V.is_sparse()) sparse_.emplace(context, V, both_sides, tuning);
  }

  // A bound on extent() from V's sizes alone.
  static Extent largest_extent(Context& context, const MatrixView<T>& V, const Workload& workload,
                               const Tuning& tuning) {
    if (!V.is_sparse()) return {false, {V.rows, V.cols}};
    const Scheduler scheduler(context, tuning, V.stored, SparseOperand<T>::is_float32,
                              workload.shape.width);
    return {true,
            {V.rows, V.cols},
            {scheduler.most_pieces(V.rows, V.cols), scheduler.most_pieces(V.cols, V.rows)},
            dense_copy_length(context, V, workload, tuning) > 0};
  }

  [[nodiscard]] Extent extent() const {
    if (!sparse_) return {false, {V_.rows, V_.cols}};
    return {true,
            {V_.rows, V_.cols},
            {sparse_->counts(Side::w), sparse_->counts(Side::h)},
            dense_copy_ != nullptr};
  }

  // Zero unless V is sparse, a dense product is faster than gathering, and the copy is a small part
  // of the GPU's memory.
  static Index dense_copy_length(const Context& context, const MatrixView<T>& V,
                                 const Workload& workload, const Tuning& tuning) {
    const double share = tuning.dense_share / (workload.shape.width > 64 ? 2 : 1);
    const bool gains =
        V.is_sparse() && workload.accumulation == Accumulation::product && workload.both_sides &&
        V.stored >= tuning.dense_copy_entries &&
        static_cast<double>(V.stored) >= share * static_cast<double>(V.rows * V.cols);
    const Index length = gains ? V.rows * round_up(V.cols, quad) : 0;
    return length > 0 && 8 * bytes_for<T>(length) <= context.total_bytes() ? length : 0;
  }

  // Suits a sparse V to the workload. A dense copy takes no more than half of the free memory.
  void reserve(const Workload& workload) {
    if (sparse_) sparse_->make_room(workload.shape.width, tuning_);
    const Index length = dense_copy_length(context_, V_, workload, tuning_);
    if (length == 0) dense_copy_.reset();
    if (length == 0 || dense_copy_ || 2 * bytes_for<T>(length) > context_.free_bytes()) return;
    dense_copy_ = make_buffer<T>(context_, length);
    context_.clear(dense_copy_.get(), bytes_for<T>(length));
    sparse_->scatter(dense_copy_.get(), round_up(V_.cols, quad));
  }

  [[nodiscard]] const T* values() const { return V_.values; }
  [[nodiscard]] SparseOperand<T>& sparse() { return *sparse_; }

  [[nodiscard]] Index stored() const { return V_.stored; }

  [[nodiscard]] RowEntries<T> row_entries(Side side, bool visits_all) const {
    if (!sparse_) return {oriented(side)};
    const Extent sizes = extent();
    return {{nullptr, sizes.rows_of(side), sizes.rows_of(opposite(side))},
            sparse_->tile(side, 0, 0),
            visits_all};
  }

  void rebind(const T* values) {
    V_.values = values;
    if (sparse_) sparse_->rebind(values);
    if (dense_copy_) sparse_->scatter(dense_copy_.get(), round_up(V_.cols, quad));
  }

  void settle() {
    if (sparse_) sparse_->settle();
  }

  // All of G's columns at once, so that one pass over V serves every fit.
  void multiply(Side side, const T* G, const FactorShape& shape, const FitState* states,
                RowSums<T> out, const RoundedRows& rounded = {}) {
    if (V_.rows == 0) return sum_nothing(side, out.rows, shape.width);
    if (sparse_ && !dense_copy_) return sparse_->multiply(side, G, shape, states, out, rounded);
    const DenseView<const T> V = oriented(side);
    blas_.multiply(by_rows(out.rows, V.rows, shape.width, shape.width), V,
                   by_rows(G, V.cols, shape.width, shape.width));
  }

  static Grid tile_grid(const Context& context, Index entries) {
    return stride_grid(context, entries / 4);
  }

  // Accumulation::entries over all of WH, a tile at a time. Either output may be null. Returns how
  // many parts of the divergence each fit has.
  Index accumulate_tiles(const FusedStep<T>& step, const LossTerms<T>& loss,
                         const TileBuffers<T>& tiles, T* numerator, T* denominator,
                         double* divergence_parts) {
    const FactorShape& shape = step.shape;
    if (V_.rows == 0) {
      for (T* sums : {numerator, denominator}) sum_nothing(step.side, sums, shape.width);
      return 0;
    }
    const DenseView<const T> V = oriented(step.side);
    const Index parts = tile_grid(context_, std::min(tiles.entries, V.rows * V.cols)).warps();
    if (loss.needs_divergence) {
      context_.clear(divergence_parts, bytes_for<double>(parts * shape.fits));
    }
    // Tall tiles give the product that follows many independent rows.
    const Index wide = std::max(std::min<Index>(1024, tiles.entries), tiles.entries / V.rows);
    const Index tile_cols = cut_length(V.cols, wide);
    const Index tile_rows = cut_length(V.rows, tiles.entries / tile_cols);
    const int columns = product_columns(shape);

    // As many fits at once as have room for their tiles.
    const auto together =
        static_cast<int>(std::min<Index>(tiles.entries / (tile_rows * tile_cols), shape.fits));

    for (int fit = 0; fit < shape.fits; fit += together) {
      const int fits = std::min(together, shape.fits - fit);
      const TileTerms terms{loss,
                            step.states != nullptr ? step.states + fit : nullptr,
                            fits,
                            denominator != nullptr ? tiles.denominator : nullptr,
                            divergence_parts + fit * parts,
                            parts};
      for (Index row = 0; row < V.rows; row += tile_rows) {
        for (Index col = 0; col < V.cols; col += tile_cols) {
          const Index rows = std::min(tile_rows, V.rows - row);
          const Index cols = std::min(tile_cols, V.cols - col);
          const Index first = row * shape.width + fit * shape.stride;
          const auto G = by_rows(step.fixed + col * shape.width + fit * shape.stride, cols, columns,
                                 shape.width);
          DenseView<T> tile = tile_like(V, tiles.numerator, rows, cols);
          blas_.multiply<T>(tile, by_rows(step.factor + first, rows, columns, shape.width),
                            G.transposed(), Into::replace,
                            {fits, rows * cols, shape.stride, shape.stride});
          weigh_tile(step.side, row, col, tile, terms);
          const auto accumulate = [&](T* out, T* weights) {
            tile.data = weights;
            blas_.multiply<T>(by_rows(out + first, rows, columns, shape.width), tile, G,
                              col == 0 ? Into::replace : Into::add,
                              {fits, shape.stride, rows * cols, shape.stride});
          };
          if (numerator != nullptr) accumulate(numerator, tiles.numerator);
          if (denominator != nullptr) accumulate(denominator, tiles.denominator);
        }
      }
    }
    return parts;
  }

 private:
  // Sums over a V with no rows, as one process of several may have.
  void sum_nothing(Side side, T* sums, int width) {
    if (side == Side::h && sums != nullptr) context_.clear(sums, bytes_for<T>(V_.cols * width));
  }

  [[nodiscard]] DenseView<const T> oriented(Side side) const {
    const DenseView<const T> V =
        dense_copy_ ? by_rows<const T>(dense_copy_.get(), V_.rows, V_.cols, round_up(V_.cols, quad))
                    : V_.as_dense();
    return side == Side::w ? V : V.transposed();
  }

  // All of `length` if that is at most `most`, and otherwise a cut that keeps tiles aligned.
  static Index cut_length(Index length, Index most) {
    if (length <= most) return length;
    return most >= warp_lanes ? most / warp_lanes * warp_lanes : most;
  }

  // A tile has V's layout, so that both are read in order.
  [[nodiscard]] bool reads_by_rows(const DenseView<const T>& V) const {
    return sparse_ || is_row_major(V);
  }

  [[nodiscard]] DenseView<T> tile_like(const DenseView<const T>& V, T* data, Index rows,
                                       Index cols) const {
    return dense(data, rows, cols, reads_by_rows(V) ? Layout::row_major : Layout::column_major);
  }

  // What tile_terms needs for a run of fits, beside the tile and its part of V.
  struct TileTerms {
    LossTerms<T> loss;
    const FitState* states;
    int fits;
    T* denominator;
    double* divergence_parts;
    Index parts;
  };

  void weigh_tile(Side side, Index row, Index col, DenseView<T> tile, const TileTerms& terms) {
    const auto weigh = [&]<class Source>(const Source& source, const DenseView<T>& by_lines) {
      launch(context_, tile_terms<T, Source>, grid_for(terms.parts * warp_lanes, terms.fits),
             source, terms.loss, terms.states, by_lines, terms.denominator, terms.divergence_parts,
             terms.parts);
    };
    if (sparse_) return weigh(sparse_->tile(side, row, col), tile);
    const DenseView<const T> V = block_of(oriented(side), row, tile.rows, col, tile.cols);
    if (reads_by_rows(oriented(side))) return weigh(DenseTile<T>{V.data, V.row_stride}, tile);
    weigh(DenseTile<T>{V.data, V.col_stride}, tile.transposed());
  }

  Context& context_;
  Blas& blas_;
  MatrixView<T> V_;
  Tuning tuning_;
  std::optional<SparseOperand<T>> sparse_;
  Buffer<T> dense_copy_;
};

}  // namespace cunmf::gpu
