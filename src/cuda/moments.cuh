// A factor's column sums, squares and Gram matrix, as float64 totals.
#pragma once

#include <type_traits>

#include "cuda/blas.hpp"
#include "cuda/launch.cuh"
#include "kernels/cuda/moments.cuh"

namespace cunmf::gpu {

// Products and partial sums are in `Sum`.
template <class Sum>
class Moments {
 public:
  // `rows` is the most that any factor will have. cuBLAS forms the Gram matrix above `fused_rank`.
  Moments(Context& context, const FactorShape& shape, Index rows, int fused_rank)
      : context_(context), plan_(context, shape, fused_rank) {
    columns_ = make_buffer<Sum>(context, plan_.column_entries(rows));
    gram_ = make_buffer<Sum>(context, plan_.gram_entries(rows));
    fitted_ = make_buffer<double>(context, plan_.fitted_entries());
  }

  static std::size_t bytes(const Context& context, const FactorShape& shape, Index rows,
                           int fused_rank) {
    const Plan plan(context, shape, fused_rank);
    return bytes_for<Sum>(plan.column_entries(rows) + plan.gram_entries(rows)) +
           bytes_for<double>(plan.fitted_entries());
  }

  [[nodiscard]] const double* fitted_parts() const { return fitted_.get(); }

  // Writes all the totals but the scalars. `shape` may have fewer fits than was planned for, or
  // no Gram matrix. Returns how many parts of total_fitted each fit has.
  template <class T>
  Index run(Blas& blas, const T* factor, Index rows, const FactorShape& shape,
            const FitState* states, double* totals, const double* fixed_totals) {
    const Index k = shape.k;
    const Slices<Sum> columns = cut(columns_.get(), rows, plan_.column_slices(rows), 2 * k);
    const Slices<Sum> gram =
        shape.has_gram ? cut(gram_.get(), rows, plan_.gram_slices(rows), k * k) : Slices<Sum>{};
    const bool fused = shape.has_gram && plan_.fused;
    launch(context_, sum_slices<T, Sum>,
           grid_for(columns.count * tile_count(shape, fused), shape.fits), factor, rows, shape,
           states, columns, fused ? gram : Slices<Sum>{});
    if constexpr (std::is_same_v<T, Sum>) {
      if (shape.has_gram && !fused) multiply_slices(blas, factor, rows, shape, gram);
    }
    const bool has_fitted = shape.has_gram && fixed_totals != nullptr;
    const Grid grid{sum_blocks(shape), warp_lanes * power_of_two(columns.count / 8, 1, 32),
                    shape.fits};
    launch(context_, add_slices<Sum>, grid.sharing<double>(), shape, states, columns, gram, totals,
           fixed_totals, has_fitted ? fitted_.get() : nullptr);
    return has_fitted ? grid.blocks : 0;
  }

 private:
  static Index sum_blocks(const FactorShape& shape) {
    return divide_up(totals_length(shape) - sums_offset(), warp_lanes);
  }

  // Enough slices to fill the GPU, which also bounds the partial sums whatever the rank.
  struct Plan {
    FactorShape shape;
    bool fused;
    Index threads;

    Plan(const Context& context, const FactorShape& factor_shape, int fused_rank)
        : shape(factor_shape),
          fused(shape.has_gram && shape.k <= fused_rank),
          threads(Index{1024} * context.multiprocessors()) {}

    [[nodiscard]] Index slices(Index rows, bool whole_gram) const {
      const Index most = std::clamp(divide_up(rows, 32), Index{1}, Index{8192});
      return std::clamp(threads / (tile_count(shape, whole_gram) * shape.fits), Index{1}, most);
    }
    [[nodiscard]] Index column_slices(Index rows) const { return slices(rows, fused); }
    [[nodiscard]] Index gram_slices(Index rows) const { return slices(rows, true); }

    [[nodiscard]] Index column_entries(Index rows) const {
      return shape.fits * column_slices(rows) * 2 * shape.k;
    }
    [[nodiscard]] Index gram_entries(Index rows) const {
      return shape.has_gram ? shape.fits * gram_slices(rows) * shape.k * shape.k : 0;
    }
    [[nodiscard]] Index fitted_entries() const { return shape.fits * sum_blocks(shape); }
  };

  static Slices<Sum> cut(Sum* data, Index rows, Index most_slices, Index length) {
    const Index rows_each = std::max(divide_up(rows, most_slices), Index{1});
    return {data, divide_up(rows, rows_each), rows_each, length};
  }

  // The full slices are one batched product, and a shorter last one is another.
  static void multiply_slices(Blas& blas, const Sum* factor, Index rows, const FactorShape& shape,
                              const Slices<Sum>& gram) {
    const Index full = rows / gram.rows_each;
    const Index step = gram.rows_each * shape.width;
    for (int fit = 0; fit < shape.fits; ++fit) {
      const auto multiply = [&](Index slice, Index slice_rows, Index count) {
        const auto part =
            by_rows(factor + slice * step + fit * shape.stride, slice_rows, shape.k, shape.width);
        blas.multiply(by_rows(gram.of(fit, slice), shape.k, shape.k, shape.k), part.transposed(),
                      part, Into::replace, {count, gram.length, step, step});
      };
      multiply(0, gram.rows_each, full);
      if (full < gram.count) multiply(full, rows % gram.rows_each, 1);
    }
  }

  Context& context_;
  Plan plan_;
  Buffer<Sum> columns_;
  Buffer<Sum> gram_;
  Buffer<double> fitted_;
};

}  // namespace cunmf::gpu
