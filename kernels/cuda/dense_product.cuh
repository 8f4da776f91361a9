// V·G for a dense float32 V and a narrow G, on tensor cores at float32 accuracy.
//
// Each number is split into a high and a low TF32 part, and three of the four products of parts are
// kept (Ootomo and Yokota 2022). Tensor cores round sums toward zero, which would bias a long sum
// of positive terms, so they sum only 32 terms, and those sums are added in ordinary arithmetic.
//
// A block takes 128 rows of V and a slice of its columns, through a ring of tiles in shared memory.
// V crosses device memory once, and up to 64 columns of G that sets the pace.
#pragma once

#include "kernels/cuda/row_tile.cuh"

namespace cunmf::gpu {

inline constexpr int dense_rows = 128;
inline constexpr int tile_depth = 32;
inline constexpr int dense_threads = dense_rows;
inline constexpr int dense_stages = 3;

struct DenseProduct {
  const float* V;
  Index rows;
  Index depth;
  Index pitch;   // between V's rows, or its columns where those are contiguous
  bool aligned;  // every line of V starts on a 16-byte boundary
  const float* G;
  int width;
  Index slice_depth;  // a multiple of tile_depth
  float* out;         // rows × width for each slice
};

// One stage of the ring. The pitches keep a warp's reads of a fragment in different banks.
template <bool by_rows, int columns>
struct DenseStage {
  static constexpr int v_lines = by_rows ? dense_rows : tile_depth;
  static constexpr int v_length = by_rows ? tile_depth : dense_rows;
  static constexpr int v_pitch = v_length + (by_rows ? 4 : 8);
  static constexpr int g_pitch = columns == 8 ? 8 : columns + 8;

  float v[v_lines * v_pitch];
  float g[tile_depth * g_pitch];

  [[nodiscard]] __device__ float v_at(int row, int i) const {
    return by_rows ? v[row * v_pitch + i] : v[i * v_pitch + row];
  }
};

// Copies a tile of `lines` × `length`, with zeros beyond the lines and the length that there are.
template <int lines, int length, int tile_pitch, int run>
__device__ void copy_tile(float* tile, const float* from, Index pitch, Index lines_left,
                          Index length_left) {
  constexpr int across = length / run;
  constexpr int down = dense_threads / across;
  const int at = static_cast<int>(threadIdx.x) % across * run;
  const int first = static_cast<int>(threadIdx.x) / across;
  const int wanted_lines =
      at < length_left ? static_cast<int>(smaller(lines_left, Index{lines})) : 0;
  const auto bytes = static_cast<int>(smaller(length_left - at, Index{run}) * sizeof(float));
  const float* source = from + first * pitch + at;
#pragma unroll
  for (int i = 0; i < lines; i += down) {
    const int line = first + i;
    if (down > lines && line >= lines) break;
    const bool wanted = line < wanted_lines;
    copy_async<run * sizeof(float)>(tile + line * tile_pitch + at, wanted ? source : from,
                                    wanted ? bytes : 0);
    source += down * pitch;
  }
}

template <int count>
struct SplitFragment {
  std::uint32_t high[count];
  std::uint32_t low[count];

  // Rounding the high part to nearest leaves the dropped product with no bias.
  __device__ void set(int i, float value) {
    high[i] = (__float_as_uint(value) + 0x1000U) & 0xffffe000U;
    low[i] = __float_as_uint(value - __uint_as_float(high[i]));
  }
};

// Adds a stage's product to a warp's 32 rows of sums, which are in the tensor cores' layout.
template <bool by_rows, int columns>
__device__ void multiply_stage(const DenseStage<by_rows, columns>& stage,
                               float (&sums)[2][columns / 8][4]) {
  constexpr int steps = tile_depth / 8;
  const int group = lane_in_warp() / 4;
  const int member = lane_in_warp() % 4;
  const int row = static_cast<int>(threadIdx.x) / warp_lanes * warp_lanes + group;
  SplitFragment<4> v[2][steps];
#pragma unroll
  for (int i = 0; i < 2 * steps * 4; ++i) {
    const int half = i / (4 * steps);
    const int step = i / 4 % steps;
    v[half][step].set(i % 4,
                      stage.v_at(row + 16 * half + i % 2 * 8, 8 * step + member + i % 4 / 2 * 4));
  }
#pragma unroll
  for (int n = 0; n < columns / 8; ++n) {
    SplitFragment<2> g[steps];
#pragma unroll
    for (int i = 0; i < 2 * steps; ++i) {
      g[i / 2].set(i % 2, stage.g[(4 * i + member) * stage.g_pitch + 8 * n + group]);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float part[4] = {};
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        multiply_tf32(part, v[half][step].low, g[step].high);
        multiply_tf32(part, v[half][step].high, g[step].low);
      }
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        multiply_tf32(part, v[half][step].high, g[step].high);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[half][n][i] += part[i];
    }
  }
}

// Grid: (row tiles × column tiles, slices), with shared memory for the stages.
template <bool by_rows, int columns>
__global__ void __launch_bounds__(dense_threads, columns < 64 ? 3 : 2)
    dense_product(DenseProduct product) {
  constexpr int stages = dense_stages;
  using Stage = DenseStage<by_rows, columns>;
  const unsigned column_tiles = (product.width + columns - 1) / columns;
  const int first_column = static_cast<int>(blockIdx.x % column_tiles) * columns;
  const Index first_row = Index{blockIdx.x / column_tiles} * dense_rows;
  const Index begin = blockIdx.y * product.slice_depth;
  const auto tiles =
      static_cast<int>(divide_up(smaller(product.slice_depth, product.depth - begin), tile_depth));
  Stage* ring = shared_array<Stage>();

  const auto fetch = [&](int tile) {
    if (tile < tiles) {
      Stage& stage = ring[tile % stages];
      const Index at = begin + Index{tile} * tile_depth;
      const Index line = by_rows ? first_row : at;
      const Index along = by_rows ? at : first_row;
      const float* from = product.V + line * product.pitch + along;
      const Index lines = (by_rows ? product.rows : product.depth) - line;
      const Index length = (by_rows ? product.depth : product.rows) - along;
      if (product.aligned) {
        copy_tile<Stage::v_lines, Stage::v_length, Stage::v_pitch, quad>(
            stage.v, from, product.pitch, lines, length);
      } else {
        copy_tile<Stage::v_lines, Stage::v_length, Stage::v_pitch, 1>(stage.v, from, product.pitch,
                                                                      lines, length);
      }
      copy_tile<tile_depth, columns, Stage::g_pitch, quad>(
          stage.g, product.G + at * product.width + first_column, product.width, product.depth - at,
          product.width - first_column);
    }
    commit_copies();
  };

  take_turn();
  float sums[2][columns / 8][4] = {};
#pragma unroll 1
  for (int tile = 1 - stages; tile < tiles; ++tile) {
    wait_for_copies<stages - 2>();
    __syncthreads();
    fetch(tile + stages - 1);
    if (tile >= 0) multiply_stage(ring[tile % stages], sums);
  }

  float* out = product.out + blockIdx.y * product.rows * product.width;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const Index row =
        first_row + threadIdx.x / warp_lanes * warp_lanes + 8 * i + lane_in_warp() / 4;
#pragma unroll
    for (int n = 0; n < columns / 8; ++n) {
      const int column = first_column + 8 * n + lane_in_warp() % 4 * 2;
      if (row >= product.rows || column >= product.width) continue;
      const float* pair = sums[i / 2][n] + i % 2 * 2;
      *reinterpret_cast<float2*>(out + row * product.width + column) =
          make_float2(pair[0], pair[1]);
    }
  }
}

// For a caller that needs the slices' sum as one matrix of `quads` quads.
template <class T>
__global__ void add_summands(Summands<T> B, Index quads, T* out) {
  for (Index i = thread_in_grid(); i < quads; i += threads_in_grid()) {
    Quad<T> sum{};
#pragma unroll 8
    for (int s = 0; s < B.count; ++s)
      add_scaled(sum, T{1}, load_quad(B.data + s * B.step + quad * i));
    store_quad(out + quad * i, sum);
  }
}

}  // namespace cunmf::gpu
