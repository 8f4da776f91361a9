#include "cpu/accumulate.hpp"

#include <algorithm>
#include <limits>

namespace cunmf::cpu {
namespace {

constexpr Index run_bytes = Index{256} << 10;

// A piece of V: some of one tile's rows by up to panel_depth columns.
struct Piece {
  Index row;
  Index col;
  int rows;
  int depth;
};

template <class T>
void accumulate_stored(const Pass<T>& pass, const Block<T>& block, int tile, T* scratch) {
  constexpr int R = tile_rows<T>;
  const Kernels<T>& kernels = *pass.kernels;
  const FactorShape& shape = pass.shape;
  const Index first_row = (block.first_tile + tile) * R;
  const SparseRows<T> V = pass.V->sparse_rows(first_row, pass.rows_in(block.first_tile + tile));
  T* numerator = scratch;
  T* denominator = pass.has_denominator ? scratch + pass.tile_size() : nullptr;
  if (pass.by_entries) {
    std::fill_n(scratch, (pass.has_denominator ? 2 : 1) * pass.tile_size(), T{0});
    for (int fit = 0; fit < shape.fits; ++fit) {
      const int col = fit * shape.stride;
      block.divergence[fit * block.divergence_pitch] += kernels.sparse_entries(
          {V, pass.factor + first_row * shape.width + col, pass.fixed + col, numerator + col,
           denominator != nullptr ? denominator + col : nullptr, shape.width,
           static_cast<int>(round_up(shape.k, kernels.lanes)), pass.terms});
    }
  } else {
    kernels.sparse_product(V, pass.fixed, shape.width, numerator);
    std::fill(numerator + V.rows * shape.width, numerator + pass.tile_size(), T{0});
  }
  const Index at = tile * pass.tile_size();
  kernels.transpose(numerator, shape.width, block.numerator + at, R, R, shape.width);
  if (denominator != nullptr) {
    kernels.transpose(denominator, shape.width, block.denominator + at, R, R, shape.width);
  }
}

// V's rows lie along memory, so the multiply can read them as they are, a few streams at a time.
template <class T>
void accumulate_rows(const Pass<T>& pass, const Block<T>& block, int tile, Index begin, Index end,
                     T* scratch) {
  constexpr int R = tile_rows<T>;
  const DenseView<const T> V = pass.V->dense;
  const int width = pass.shape.width;
  const int rows = pass.rows_in(block.first_tile + tile);
  // Long enough for the processor to look ahead, with G's part in the second-level cache.
  const Index run = std::clamp<Index>(run_bytes / (width * Index{sizeof(T)}), 128, 2048);
  std::fill_n(scratch, pass.tile_size(), T{0});
  for (Index col = begin; col < end; col += run) {
    pass.kernels->gemm({&V((block.first_tile + tile) * R, col), V.row_stride, 1,
                        pass.fixed + col * width, width, scratch, width, rows, width,
                        static_cast<int>(std::min(run, end - col)), true});
  }
  pass.kernels->transpose(scratch, width, block.numerator + tile * pass.tile_size(), R, R, width);
}

// panel(p, i) = V(row + i, col + p), `span` wide. Lanes past the last row are zeros in a product,
// and missing entries otherwise. A sparse V is read on from `cursors`.
template <class T>
void pack(const Pass<T>& pass, const Piece& piece, int span, Index* cursors, T* panel) {
  const Operand<T>& V = *pass.V;
  const T padding = pass.by_entries ? std::numeric_limits<T>::quiet_NaN() : 0;
  if (piece.rows < span) std::fill_n(panel, piece.depth * span, padding);
  if (V.is_sparse) {
    for (int p = 0; p < piece.depth; ++p) std::fill_n(panel + p * span, piece.rows, T{0});
    for (int i = 0; i < piece.rows; ++i) {
      const Index end = V.sparse.offsets[piece.row + i + 1];
      for (Index& at = cursors[i]; at < end && V.sparse.indices[at] < piece.col + piece.depth;
           ++at) {
        panel[(V.sparse.indices[at] - piece.col) * span + i] = V.sparse.values[at];
      }
    }
    return;
  }
  const T* corner = &V.dense(piece.row, piece.col);
  if (V.dense.col_stride == 1) {
    pass.kernels->transpose(corner, V.dense.row_stride, panel, span, piece.rows, piece.depth);
  } else {
    pass.kernels->copy(corner, V.dense.col_stride, panel, span, piece.depth, piece.rows);
  }
}

template <class T>
Lookahead lookahead_for(const Operand<T>& V, const Piece& piece) {
  if (V.is_sparse || piece.rows <= 0 || piece.depth <= 0) return {};
  const bool along_depth = V.dense.col_stride == 1;
  return {reinterpret_cast<const char*>(&V.dense(piece.row, piece.col)),
          (along_depth ? V.dense.row_stride : V.dense.col_stride) * Index{sizeof(T)},
          along_depth ? piece.rows : piece.depth,
          (along_depth ? piece.depth : piece.rows) * int{sizeof(T)}};
}

// Takes the first `runs` runs off the look-ahead.
Lookahead take_runs(Lookahead& ahead, int runs) {
  Lookahead taken = ahead;
  taken.runs = std::min(runs, ahead.runs);
  ahead.runs -= taken.runs;
  if (ahead.runs > 0) ahead.first += taken.runs * ahead.pitch;
  return taken;
}

// sums (components × tile) += G[col.., first..]ᵀ · weights (depth × span)
template <class T>
void add_weighted(const Pass<T>& pass, Index col, int first, int components, const T* weights,
                  Index pitch, int depth, int span, T* sums, const Lookahead& ahead = {}) {
  const Index width = pass.shape.width;
  pass.kernels->gemm({pass.fixed + col * width + first, 1, width, weights, pitch,
                      sums + first * tile_rows<T>, tile_rows<T>, components, span, depth, true,
                      ahead});
}

// Half a panel at a time, so that V, the model and the weights all stay in the first-level cache.
template <class T>
void add_entries(const Pass<T>& pass, const Block<T>& block, int tile, const Piece& piece, int span,
                 const T* panel, T* scratch, Lookahead ahead) {
  constexpr int R = tile_rows<T>;
  constexpr int half_depth = panel_depth / 2;
  static_assert(half_depth * R <= max_terms);
  const FactorShape& shape = pass.shape;
  const Index at = tile * pass.tile_size();
  const int share =
      static_cast<int>(divide_up(ahead.runs, (pass.has_numerator ? 4 : 2) * shape.fits));
  T* model = scratch;
  T* weights = scratch + half_depth * R;
  for (int p = 0; p < piece.depth; p += half_depth) {
    const int depth = std::min(half_depth, piece.depth - p);
    for (int fit = 0; fit < shape.fits; ++fit) {
      const int first = fit * shape.stride;
      pass.kernels->gemm({pass.fixed + (piece.col + p) * shape.width + first, shape.width, 1,
                          block.factor + at + first * R, R, model, span, depth, span, shape.k,
                          false, take_runs(ahead, share)});
      block.divergence[fit * block.divergence_pitch] +=
          pass.kernels->terms(panel + p * span, model, weights, depth * span, pass.terms);
      if (pass.has_numerator) {
        add_weighted(pass, piece.col + p, first, shape.k, weights, span, depth, span,
                     block.numerator + at, take_runs(ahead, share));
      }
      if (pass.has_denominator) {
        add_weighted(pass, piece.col + p, first, shape.k, model, span, depth, span,
                     block.denominator + at);
      }
    }
  }
}

// V is read once, in panels, each asked for while the last is in use.
template <class T>
void accumulate_panels(const Pass<T>& pass, const Block<T>& block, Index begin, Index end,
                       T* scratch) {
  constexpr int R = tile_rows<T>;
  const FactorShape& shape = pass.shape;
  std::fill_n(block.numerator, block.tiles * pass.tile_size(), T{0});
  if (pass.has_denominator) std::fill_n(block.denominator, block.tiles * pass.tile_size(), T{0});
  Index cursors[R];
  if (pass.V->is_sparse) {
    std::copy_n(pass.V->sparse.offsets + block.first_tile * R, pass.rows_in(block.first_tile),
                cursors);
  }
  const auto piece_at = [&](int tile, Index col) {
    return Piece{(block.first_tile + tile) * R, col, pass.rows_in(block.first_tile + tile),
                 static_cast<int>(std::min(panel_depth, end - col))};
  };

  for (Index col = begin; col < end; col += panel_depth) {
    for (int tile = 0; tile < block.tiles; ++tile) {
      const Piece piece = piece_at(tile, col);
      Piece next =
          tile + 1 < block.tiles ? piece_at(tile + 1, col) : piece_at(0, col + panel_depth);
      if (next.depth <= 0) next = piece_at(block.tiles, begin);
      const Lookahead ahead = lookahead_for(*pass.V, next);
      const int span = static_cast<int>(round_up(piece.rows, pass.kernels->lanes));
      if (pass.by_entries) {
        pack(pass, piece, span, cursors, scratch);
        add_entries(pass, block, tile, piece, span, scratch, scratch + panel_depth * R, ahead);
        continue;
      }
      // Packing pays only where a panel is read many times, or its rows share cache sets.
      const int components = shape.stride * (shape.fits - 1) + shape.k;
      const DenseView<const T> V = pass.V->dense;
      const bool aliased = V.col_stride * sizeof(T) % 4096 == 0;
      const bool in_place = piece.rows == span && components <= (aliased ? 12 : 48);
      if (!in_place) pack(pass, piece, span, cursors, scratch);
      add_weighted(pass, col, 0, components, in_place ? &V(piece.row, col) : scratch,
                   in_place ? V.col_stride : span, piece.depth, span,
                   block.numerator + tile * pass.tile_size(), ahead);
    }
  }
}

}  // namespace

template <class T>
void accumulate(const Pass<T>& pass, const Block<T>& block, Index begin, Index end, T* scratch) {
  const bool along_rows = !pass.V->is_sparse && pass.V->dense.col_stride == 1;
  if (pass.by_panels && (pass.by_entries || !along_rows)) {
    accumulate_panels(pass, block, begin, end, scratch);
    return;
  }
  for (int tile = 0; tile < block.tiles; ++tile) {
    if (along_rows) {
      accumulate_rows(pass, block, tile, begin, end, scratch);
    } else {
      accumulate_stored(pass, block, tile, scratch);
    }
  }
}

template void accumulate(const Pass<float>&, const Block<float>&, Index, Index, float*);
template void accumulate(const Pass<double>&, const Block<double>&, Index, Index, double*);

}  // namespace cunmf::cpu
