// The CPU's vector kernels, as a table chosen at run time.
//
// They work on tiles: tile_rows rows of a factor, transposed, so that one component of all those
// rows is four cache lines. Every rule then runs across lanes with no padding and no horizontal
// sum, whatever the rank, and every product is one register-blocked multiply.
#pragma once

#include "kernels/fused_step.hpp"
#include "kernels/movement.hpp"
#include "kernels/newton_steps.hpp"
#include "kernels/starts.hpp"

namespace cunmf::cpu {

template <class T>
inline constexpr int tile_rows = 256 / sizeof(T);

// Coordinates that one multiply serves in a HALS sweep.
inline constexpr int coordinate_block = 4;

// A panel is taken in strips of this many vectors, and in steps of this many rows of G.
inline constexpr int strip_vectors = 2;
inline constexpr int panel_step = 8;

// Cache lines to ask for while a multiply runs: `runs` runs of `run_bytes`, `pitch` bytes apart.
struct Lookahead {
  const char* first = nullptr;
  Index pitch = 0;
  int runs = 0;
  int run_bytes = 0;
};

// C = A·B, or C += A·B. B and C have unit column strides, and `cols` is a multiple of the lanes.
template <class T>
struct Gemm {
  const T* a;
  Index a_row_stride;
  Index a_depth_stride;
  const T* b;
  Index b_pitch;
  T* c;
  Index c_pitch;
  int rows;
  int cols;
  int depth;
  bool add = false;
  Lookahead lookahead;
};

// `offsets` points at the first row in hand; `stored` is the length of the other two arrays.
// Row i is entries [offsets[i], ends[i]), which in a slice of the columns is only part of it.
template <class T>
struct SparseRows {
  const Index* offsets = nullptr;
  const std::int32_t* indices = nullptr;
  const T* values = nullptr;
  Index stored = 0;
  Index rows = 0;
  const Index* ends = offsets + 1;

  [[nodiscard]] bool is_slice() const { return ends != offsets + 1; }
};

// out = V·G, with both row-major and `width` wide.
template <class T>
struct SparseProduct {
  SparseRows<T> V;
  const T* G;
  T* out;
  int width;
  bool is_near;     // G is in cache
  const T* factor;  // if not null, rows like those of `out` that are about to be changed
};

template <class T>
struct TermOptions {
  Loss loss;
  Floors<T> floors{};
  bool divergence = false;
  bool background = false;  // see entry_terms
};

// One fit's columns of row-major matrices that share a pitch.
template <class T>
struct SparseEntries {
  SparseRows<T> V;
  const T* factor;  // at the first row in hand
  const T* fixed;
  T* numerator;    // added to
  T* denominator;  // added to, unless null
  Index pitch;
  int cols;
  TermOptions<T> options;
  int k;
  T* hessians;  // set, unless null: (k + 1) × cols for each row, hessian_pitch apart
};

// An odd number of cache lines, so that a tile's rows do not share sets.
template <class T>
Index hessian_pitch(int k, int cols) {
  constexpr Index line = 64 / sizeof(T);
  return (divide_up(Index{k + 1} * cols, line) | 1) * line;
}

// One fit's part of a tile, against `depth` rows of G. Entries of V that are padding are NaN.
template <class T>
struct PanelEntries {
  const T* V;  // depth × span
  Index pitch;
  const T* factor;  // k × tile_rows, as are the sums
  const T* fixed;
  Index fixed_pitch;
  T* numerator;    // added to; null when only the divergence is wanted
  T* denominator;  // added to; null for KL with nothing missing
  T* scratch;      // two matrices
  int k;
  int span;   // a multiple of a strip
  int depth;  // a multiple of panel_step
  TermOptions<T> options;
  Lookahead lookahead;
};

// What the rules need of one fit's fixed factor, in the working precision.
template <class T>
struct FixedMoments {
  const T* gram = nullptr;
  // The Gram matrix less each row's entries from the start of its coordinate block to the diagonal.
  const T* gram_ahead = nullptr;
  const T* inverse_curvatures = nullptr;
  const T* sums = nullptr;
  Index pitch = 0;  // of both Gram matrices, whose rows are padded with zeros
};

// One fit's part of a tile. Matrices are k × tile_rows.
template <class T>
struct TileStep {
  const FusedStep<T>* step;
  FixedMoments<T> fixed;
  Background background;  // to be added to the accumulated denominator
  bool has_denominator;   // otherwise `denominator` is only scratch
  bool adds_background_loss;
  int rows;  // those that are not padding
  T weight;
  T* factor;
  const T* numerator;
  T* denominator;
  T* scratch;  // two matrices
  T* previous;
  T* row_states;
  double* totals;  // added to: the scalars, the sums and the squares
};

// One fit's part of a tile, with its models. Each matrix has tile_rows columns.
template <class T>
struct NewtonTile {
  const Step<T>* step;
  int fit;
  int rows;  // those that are not padding
  Background background;
  bool adds_background_loss;
  T* factor;
  const T* numerator;
  const T* denominator;
  const T* hessian;
  T* previous;
  T* work;
  double* totals;  // added to
};

template <class T>
struct Kernels {
  int lanes;
  void (*gemm)(const Gemm<T>& product);
  // to(j, i) = from(i, j), for any sizes.
  void (*transpose)(const T* from, Index from_pitch, T* to, Index to_pitch, int rows, int cols);
  // to(i, j) = from(i, j), for any sizes.
  void (*copy)(const T* from, Index from_pitch, T* to, Index to_pitch, int rows, int cols);
  // With the product in float64.
  void (*scale)(T* values, Index pitch, int rows, int cols, double scale);
  void (*sparse_product)(const SparseProduct<T>& job);
  // These two return the divergence, if the options ask.
  double (*sparse_entries)(const SparseEntries<T>& job);
  double (*panel_entries)(const PanelEntries<T>& job);
  // All of a step after its pass over V, apart from the Gram matrix.
  void (*apply)(const TileStep<T>& tile);
  // The same with row-major matrices, for one Frobenius fit's moments or its plain multiplicative
  // step.
  void (*apply_to_rows)(const TileStep<T>& tile);
  // `invalid` is not zero if any entry is negative or not finite, and the rest is then unspecified.
  ValueSummary (*summarize)(const T* values, Index count);
  // Row `row` of Backend::fill.
  void (*fill_row)(const ColumnFill* fills, bool any_spread, const T* source, T* out, Index row,
                   int cols);
  // In float64. `count` is a multiple of the lanes.
  double (*wide_dot)(const T* a, const T* b, int count);
  // Adds to a tile of Hessians' lower triangles. The scratch holds depth × (tile_rows + a triangle
  // and a vector).
  void (*panel_hessians)(const PanelEntries<T>& job, T* hessians);
  void (*newton_update)(const NewtonTile<T>& tile, const NewtonUpdate<T>& update);
  void (*newton_solve)(const NewtonTile<T>& tile, const NewtonSolve<T>& solve, T* row_states);
  // The sum of row_movement over rows [begin, end).
  double (*rows_moved)(const RowWatch<T>& watch, int fit, Index begin, Index end);
};

template <class T>
const Kernels<T>& kernels();
template <>
const Kernels<float>& kernels();
template <>
const Kernels<double>& kernels();

const char* instruction_set();

}  // namespace cunmf::cpu
