// A dense V times a tall matrix: by our own kernel where that is faster, and otherwise by cuBLAS.
#pragma once

#include <type_traits>

#include "cuda/blas.hpp"
#include "cuda/launch.cuh"
#include "cuda/tuning.hpp"
#include "kernels/cuda/dense_product.cuh"
#include "kernels/cuda/row_tile.cuh"

namespace cunmf::gpu {

template <class T>
class DenseProducts {
 public:
  DenseProducts(Context& context, Blas& blas, const Tuning& tuning)
      : context_(context), blas_(blas), tuning_(tuning) {}

  // Once, before any product is enqueued.
  void load_kernels() const {
    if (!uses_tensor_cores(quad)) return;
    for (const int columns : {8, 16, 32, 64}) {
      for (const bool by_rows : {true, false}) {
        const Variant chosen = variant(by_rows, columns);
        allow_shared_bytes(context_, chosen.kernel);
      }
    }
  }

  // The entries of scratch memory that a product with `rows` rows needs.
  [[nodiscard]] Index scratch_length(Index rows, Index depth, int width) const {
    if (!uses_tensor_cores(width) || rows == 0 || depth == 0) return 0;
    const Index slices = divide_up(depth, slice_depth(rows, depth, width));
    return slices > 1 ? slices * rows * width : 0;
  }

  // V·G, which is `out` itself or several matrices in `scratch`. V has a unit stride on one axis.
  Summands<T> multiply(DenseView<const T> V, const T* G, int width, T* out, T* scratch) const {
    if constexpr (std::is_same_v<T, float>) {
      if (uses_tensor_cores(width)) return multiply_slices(V, G, width, out, scratch);
    }
    blas_.multiply(by_rows(out, V.rows, width, width), V, by_rows(G, V.cols, width, width));
    return {out};
  }

 private:
  struct Variant {
    void (*kernel)(DenseProduct);
    std::size_t shared_bytes;
  };

  template <bool by_rows, int columns>
  static Variant variant_of() {
    return {dense_product<by_rows, columns>, dense_stages * sizeof(DenseStage<by_rows, columns>)};
  }

  template <int columns = 8>
  static Variant variant(bool by_rows, int wanted) {
    if constexpr (columns < 64) {
      if (columns < wanted) return variant<2 * columns>(by_rows, wanted);
    }
    return by_rows ? variant_of<true, columns>() : variant_of<false, columns>();
  }

  static int tile_columns(int width) { return power_of_two(width, 8, 64); }

  static Index tiles_of_output(Index rows, int width) {
    return divide_up(rows, dense_rows) * divide_up(width, tile_columns(width));
  }

  // With TF32 allowed, cuBLAS makes one product where we make three.
  [[nodiscard]] bool uses_tensor_cores(int width) const {
    return std::is_same_v<T, float> && context_.features().tensor_cores && !blas_.allows_tf32() &&
           width <= tuning_.tensor_columns;
  }

  // A small product is sliced until it fills the GPU, and a large one until its last wave of
  // blocks is a small part of it.
  [[nodiscard]] Index slice_depth(Index rows, Index depth, int width) const {
    const Index blocks = tiles_of_output(rows, width);
    const Index tiles = divide_up(depth, tile_depth);
    const Index room = context_.multiprocessors();
    const Index to_fill = std::min(tuning_.dense_fill * room / blocks, tiles / 2);
    const Index to_even_out = std::min(divide_up(tuning_.dense_waves * room, blocks), tiles / 64);
    const Index slices = std::max({to_fill, to_even_out, divide_up(depth, longest_inner_product)});
    return divide_up(tiles, slices) * tile_depth;
  }

  Summands<float> multiply_slices(DenseView<const float> V, const float* G, int width, float* out,
                                  float* scratch) const {
    const bool by_rows = is_row_major(V);
    const DenseView<const float> lines = by_rows ? V : V.transposed();
    const Index pitch = lines.rows == 1 ? lines.cols : lines.row_stride;
    const bool aligned = reinterpret_cast<std::uintptr_t>(V.data) % 16 == 0 && pitch % quad == 0;
    const Index depth = slice_depth(V.rows, V.cols, width);
    const auto slices = static_cast<int>(divide_up(V.cols, depth));
    float* sums = slices > 1 ? scratch : out;
    const Variant chosen = variant(by_rows, tile_columns(width));
    launch_early(context_, chosen.kernel,
                 {tiles_of_output(V.rows, width), dense_threads, slices, chosen.shared_bytes},
                 DenseProduct{V.data, V.rows, V.cols, pitch, aligned, G, width, depth, sums});
    return {sums, slices, V.rows * width};
  }

  Context& context_;
  Blas& blas_;
  Tuning tuning_;
};

}  // namespace cunmf::gpu
