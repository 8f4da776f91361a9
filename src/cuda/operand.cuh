// V, dense or sparse, and the passes that read it.
#pragma once

#include <optional>

#include "cuda/blas.hpp"
#include "cuda/sparse_operand.cuh"
#include "cuda/tuning.hpp"

namespace cunmf::gpu {

// What scratch memory depends on. Index by Side.
struct Extent {
  bool sparse = false;
  Index rows[2] = {};
  PieceCounts counts[2];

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

inline int piece_length_for(const Tuning& tuning, Index stored) {
  return tuning.piece_length > 0 ? tuning.piece_length : choose_piece_length(stored);
}

template <class T>
class Operand {
 public:
  Operand(Context& context, Blas& blas, const MatrixView<T>& V, bool both_sides,
          const Tuning& tuning)
      : context_(context), blas_(blas), V_(V) {
    if (V.is_sparse()) sparse_.emplace(context, V, both_sides, piece_length_for(tuning, V.stored));
  }

  // A bound on extent() from V's sizes alone.
  static Extent largest_extent(const MatrixView<T>& V, const Tuning& tuning) {
    if (!V.is_sparse()) return {false, {V.rows, V.cols}};
    const int length = piece_length_for(tuning, V.stored);
    return {true,
            {V.rows, V.cols},
            {most_pieces(V.rows, V.stored, length), most_pieces(V.cols, V.stored, length)}};
  }

  [[nodiscard]] Extent extent() const {
    if (!sparse_) return {false, {V_.rows, V_.cols}};
    return {true, {V_.rows, V_.cols}, {sparse_->counts(Side::w), sparse_->counts(Side::h)}};
  }

  [[nodiscard]] const T* values() const { return V_.values; }
  [[nodiscard]] SparseOperand<T>& sparse() { return *sparse_; }

  void rebind(const T* values) {
    V_.values = values;
    if (sparse_) sparse_->rebind(values);
  }

  // All of G's columns at once, so that one pass over V serves every fit.
  void multiply(Side side, const T* G, const FactorShape& shape, const FitState* states,
                RowSums<T> out) {
    if (V_.rows == 0) return sum_nothing(side, out.rows, shape.width);
    if (sparse_) return sparse_->multiply(side, G, shape, states, out);
    const DenseView<const T> V = oriented(side);
    blas_.multiply(by_rows(out.rows, V.rows, shape.width, shape.width), V,
                   by_rows(G, V.cols, shape.width, shape.width));
  }

  static Grid tile_grid(const Context& context, Index entries) {
    return stride_grid(context, entries / 4);
  }

  // Accumulation::entries over all of WH, a tile at a time. Either output may be null. Returns how
  // many parts of the divergence each fit has.
  Index accumulate_tiles(const HalfStep<T>& step, const Loss<T>& loss, const TileBuffers<T>& tiles,
                         T* numerator, T* denominator, double* divergence_parts) {
    const FactorShape& shape = step.shape;
    if (V_.rows == 0) {
      for (T* sums : {numerator, denominator}) sum_nothing(step.side, sums, shape.width);
      return 0;
    }
    const DenseView<const T> V = oriented(step.side);
    const Index parts = tile_grid(context_, tiles.entries).warps();
    if (loss.needs_divergence) {
      context_.clear(divergence_parts, bytes_for<double>(parts * shape.fits));
    }
    // Tall tiles give the product that follows many independent rows.
    const Index wide = std::max(std::min<Index>(1024, tiles.entries), tiles.entries / V.rows);
    const Index tile_cols = cut_length(V.cols, wide);
    const Index tile_rows = cut_length(V.rows, tiles.entries / tile_cols);
    const int columns = product_columns(shape);

    for (int fit = 0; fit < shape.fits; ++fit) {
      for (Index row = 0; row < V.rows; row += tile_rows) {
        for (Index col = 0; col < V.cols; col += tile_cols) {
          const Index rows = std::min(tile_rows, V.rows - row);
          const Index cols = std::min(tile_cols, V.cols - col);
          const Index first = row * shape.width + fit * shape.stride;
          const auto G = by_rows(step.fixed + col * shape.width + fit * shape.stride, cols, columns,
                                 shape.width);
          DenseView<T> tile = tile_like(V, tiles.numerator, rows, cols);
          blas_.multiply<T>(tile, by_rows(step.factor + first, rows, columns, shape.width),
                            G.transposed());
          weigh_tile(step.side, row, col, tile, loss,
                     denominator != nullptr ? tiles.denominator : nullptr,
                     tile_grid(context_, tiles.entries), divergence_parts + fit * parts);
          const auto accumulate = [&](T* out, T* weights) {
            tile.data = weights;
            blas_.multiply<T>(by_rows(out + first, rows, columns, shape.width), tile, G,
                              col == 0 ? Into::replace : Into::add);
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
    return side == Side::w ? V_.as_dense() : V_.as_dense().transposed();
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

  void weigh_tile(Side side, Index row, Index col, DenseView<T> tile, const Loss<T>& loss,
                  T* denominator, const Grid& grid, double* divergence_parts) {
    if (sparse_) {
      return launch(context_, tile_terms<T, SparseTile<T>>, grid, sparse_->tile(side, row, col),
                    loss, tile, denominator, divergence_parts);
    }
    DenseView<const T> V = block_of(oriented(side), row, tile.rows, col, tile.cols);
    if (!reads_by_rows(oriented(side))) {
      V = V.transposed();
      tile = tile.transposed();
    }
    launch(context_, tile_terms<T, DenseTile<T>>, grid, DenseTile<T>{V.data, V.row_stride}, loss,
           tile, denominator, divergence_parts);
  }

  Context& context_;
  Blas& blas_;
  MatrixView<T> V_;
  std::optional<SparseOperand<T>> sparse_;
};

}  // namespace cunmf::gpu
