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

// From a square for each row to a tile of triangles. Each line runs on into the next, which is
// written after it.
template <class T>
void turn_hessians(const Pass<T>& pass, T* squares, int cols, Index rows, T* tile) {
  constexpr int R = tile_rows<T>;
  const Index pitch = hessian_pitch<T>(pass.shape.k, cols);
  std::fill(squares + rows * pitch, squares + R * pitch, T{0});
  for (int line = 0; line <= pass.shape.k; ++line) {
    const int length = line < pass.shape.k ? line + 1 : 1;
    pass.kernels->transpose(squares + Index{line} * cols, pitch, tile + triangle(line) * R, R, R,
                            static_cast<int>(round_up(length, pass.kernels->lanes)));
  }
}

template <class T>
void accumulate_stored(const Pass<T>& pass, const Block<T>& block, int tile, T* scratch) {
  constexpr int R = tile_rows<T>;
  const Kernels<T>& kernels = *pass.kernels;
  const FactorShape& shape = pass.shape;
  const Index first_row = (block.first_tile + tile) * R;
  SparseRows<T> V = pass.V->sparse_rows(first_row, pass.rows_in(block.first_tile + tile));
  if (block.splits != nullptr) {
    V.offsets = block.splits + first_row;
    V.ends = V.offsets + pass.V->rows;
  }
  const Index at = tile * pass.tile_size();
  T* numerator = pass.row_major ? block.numerator + at : scratch;
  T* denominator = pass.has_denominator ? scratch + pass.tile_size() : nullptr;
  if (pass.by_entries) {
    std::fill_n(scratch, (pass.has_denominator ? 2 : 1) * pass.tile_size(), T{0});
    const auto cols = static_cast<int>(round_up(shape.k, kernels.lanes));
    T* hessians = pass.has_hessian ? scratch + accumulate_scratch<T>(shape) : nullptr;
    for (int fit = 0; fit < shape.fits; ++fit) {
      if (!is_running(pass.states, fit)) continue;
      const int col = fit * shape.stride;
      block.divergence[fit * block.divergence_pitch] += kernels.sparse_entries(
          {V, pass.factor + first_row * shape.width + col, pass.fixed + col, numerator + col,
           denominator != nullptr ? denominator + col : nullptr, shape.width, cols, pass.terms,
           shape.k, hessians});
      if (hessians != nullptr)
        turn_hessians(pass, hessians, cols, V.rows, block.hessian + fit * pass.hessian_size());
    }
  } else {
    const bool changes_next = pass.factor != nullptr && block.splits == nullptr;
    kernels.sparse_product({V, pass.fixed, numerator, shape.width,
                            fits_cache<T>(pass.V->depth, shape),
                            changes_next ? pass.factor + first_row * shape.width : nullptr});
    std::fill(numerator + V.rows * shape.width, numerator + pass.tile_size(), T{0});
  }
  if (pass.row_major) return;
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
  T* const numerator = block.numerator + tile * pass.tile_size();
  T* const sums = pass.row_major ? numerator : scratch;
  std::fill_n(sums, pass.tile_size(), T{0});
  for (Index col = begin; col < end; col += run) {
    pass.kernels->gemm({&V((block.first_tile + tile) * R, col), V.row_stride, 1,
                        pass.fixed + col * width, width, sums, width, rows, width,
                        static_cast<int>(std::min(run, end - col)), true});
  }
  if (!pass.row_major) pass.kernels->transpose(sums, width, numerator, R, R, width);
}

// panel(p, i) = V(row + i, col + p), `depth` × `span`. What lies past the piece is zeros in a
// product, and missing entries otherwise. A sparse V is read on from `cursors`.
template <class T>
void pack(const Pass<T>& pass, const Piece& piece, int span, int depth, Index* cursors, T* panel) {
  const Operand<T>& V = *pass.V;
  const T padding = pass.by_entries ? std::numeric_limits<T>::quiet_NaN() : 0;
  std::fill(panel + (piece.rows < span ? 0 : piece.depth * span), panel + depth * span, padding);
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

template <class T>
void add_product(const Pass<T>& pass, const Block<T>& block, int tile, const Piece& piece,
                 const Lookahead& ahead, T* scratch) {
  const FactorShape& shape = pass.shape;
  const DenseView<const T> V = pass.V->dense;
  const int span = static_cast<int>(round_up(piece.rows, pass.kernels->lanes));
  // Packing pays only where a panel is read many times, or its rows share cache sets.
  const int components = used_columns(shape);
  const bool aliased = V.col_stride * sizeof(T) % 4096 == 0;
  const bool in_place = piece.rows == span && components <= (aliased ? 12 : 48);
  if (!in_place) pack<T>(pass, piece, span, piece.depth, nullptr, scratch);
  pass.kernels->gemm({pass.fixed + piece.col * shape.width, 1, shape.width,
                      in_place ? &V(piece.row, piece.col) : scratch, in_place ? V.col_stride : span,
                      block.numerator + tile * pass.tile_size(), tile_rows<T>, components, span,
                      piece.depth, true, ahead});
}

template <class T>
void add_entries(const Pass<T>& pass, const Block<T>& block, int tile, const Piece& piece,
                 Lookahead ahead, Index* cursors, T* scratch) {
  const FactorShape& shape = pass.shape;
  const DenseView<const T> V = pass.V->dense;
  const int span = static_cast<int>(round_up(piece.rows, strip_vectors * pass.kernels->lanes));
  const int depth = static_cast<int>(round_up(piece.depth, panel_step));
  const T* panel = scratch;
  Index pitch = span;
  if (pass.packed != nullptr) {
    panel =
        pass.packed + piece.row * round_up(pass.V->depth, panel_step) + piece.col * tile_rows<T>;
    pitch = tile_rows<T>;
  } else if (!pass.V->is_sparse && V.row_stride == 1 && piece.rows == span &&
             piece.depth == depth) {
    panel = &V(piece.row, piece.col);
    pitch = V.col_stride;
  } else {
    pack(pass, piece, span, depth, cursors, scratch);
  }
  const int share = static_cast<int>(divide_up(ahead.runs, shape.fits));
  for (int fit = 0; fit < shape.fits; ++fit) {
    if (!is_running(pass.states, fit)) continue;
    const int first = fit * shape.stride;
    const Index at = tile * pass.tile_size() + first * tile_rows<T>;
    PanelEntries<T> job{.V = panel,
                        .pitch = pitch,
                        .factor = block.factor + at,
                        .fixed = pass.fixed + piece.col * shape.width + first,
                        .fixed_pitch = shape.width,
                        .numerator = pass.has_numerator ? block.numerator + at : nullptr,
                        .denominator = pass.has_denominator ? block.denominator + at : nullptr,
                        .scratch = scratch + panel_depth * tile_rows<T>,
                        .k = shape.k,
                        .span = span,
                        .depth = depth,
                        .options = pass.terms,
                        .lookahead = take_runs(ahead, share)};
    block.divergence[fit * block.divergence_pitch] += pass.kernels->panel_entries(job);
    if (!pass.has_hessian) continue;
    job.scratch = scratch + accumulate_scratch<T>(shape);
    pass.kernels->panel_hessians(job, block.hessian + fit * pass.hessian_size());
  }
}

// V is read once, in panels, each asked for while the last is in use.
template <class T>
void accumulate_panels(const Pass<T>& pass, const Block<T>& block, Index begin, Index end,
                       T* scratch) {
  constexpr int R = tile_rows<T>;
  for (Index at = 0; at < block.tiles * pass.tile_size(); at += pass.tile_size()) {
    std::fill_n(block.numerator + at, pass.sums_size(), T{0});
    if (pass.has_denominator) std::fill_n(block.denominator + at, pass.sums_size(), T{0});
  }
  if (pass.has_hessian) std::fill_n(block.hessian, pass.shape.fits * pass.hessian_size(), T{0});
  Index cursors[R];
  if (pass.V->is_sparse) {
    std::copy_n(pass.V->sparse.offsets + block.first_tile * R, pass.rows_in(block.first_tile),
                cursors);
  }
  const Index step = pass.packed != nullptr ? 4 * panel_depth : panel_depth;
  const auto piece_at = [&](int tile, Index col) {
    return Piece{(block.first_tile + tile) * R, col, pass.rows_in(block.first_tile + tile),
                 static_cast<int>(std::min(step, end - col))};
  };

  for (Index col = begin; col < end; col += step) {
    for (int tile = 0; tile < block.tiles; ++tile) {
      const Piece piece = piece_at(tile, col);
      Piece next = tile + 1 < block.tiles ? piece_at(tile + 1, col) : piece_at(0, col + step);
      if (next.depth <= 0) next = piece_at(block.tiles, begin);
      const Lookahead ahead = pass.packed != nullptr ? Lookahead{} : lookahead_for(*pass.V, next);
      if (pass.by_entries) {
        add_entries(pass, block, tile, piece, ahead, cursors, scratch);
      } else {
        add_product(pass, block, tile, piece, ahead, scratch);
      }
    }
  }
}

}  // namespace

template <class T>
void pack_whole(const Pass<T>& pass, T* packed) {
  constexpr int R = tile_rows<T>;
  const Operand<T>& V = *pass.V;
  const auto depth = static_cast<int>(round_up(V.depth, panel_step));
  for (Index row = 0; row < V.rows; row += R) {
    const Piece piece{row, 0, pass.rows_in(row / R), static_cast<int>(V.depth)};
    Index cursors[R];
    if (V.is_sparse) std::copy_n(V.sparse.offsets + row, piece.rows, cursors);
    pack(pass, piece, R, depth, cursors, packed + row * depth);
  }
}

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

template void pack_whole(const Pass<float>&, float*);
template void pack_whole(const Pass<double>&, double*);
template void accumulate(const Pass<float>&, const Block<float>&, Index, Index, float*);
template void accumulate(const Pass<double>&, const Block<double>&, Index, Index, double*);

}  // namespace cunmf::cpu
