// Everything in a half step after the pass over V, in two launches, for ranks up to 64.
//
// A block converts Q for itself, and then takes tiles of rows through shared memory: it adds up B,
// applies the rule, and sums the new rows' moments while they are still there. So F crosses device
// memory once each way, where separate kernels would read it three times and write F·Q as well.
// Each block leaves a whole set of totals, and add_block_totals adds those in order.
#pragma once

#include "kernels/cuda/coordinate.cuh"
#include "kernels/cuda/moments.cuh"
#include "kernels/cuda/multiplicative.cuh"

namespace cunmf::gpu {

inline constexpr int fused_threads = 256;
inline constexpr int most_fused_rank = 64;   // a thread for each 4 × 4 tile of the Gram matrix
inline constexpr int most_fused_tiles = 32;  // a block sums their moments in the working precision

// The running moments of a block's rows. Each thread has one tile of the Gram matrix, or of its
// diagonal, and a share of the rows. They are kept in shared memory, since the rules need the
// registers.
template <class T>
class BlockMoments {
 public:
  CUNMF_PORTABLE static int length(const FactorShape& shape) {
    const int tiles = tiles_in(shape);
    return entries * tiles * groups_for(tiles);
  }

  __device__ BlockMoments(T* memory, const FactorShape& shape)
      : sums_(memory), shape_(shape), tiles_(tiles_in(shape)), groups_(groups_for(tiles_)) {
    if (static_cast<int>(threadIdx.x) >= tiles_ * groups_) return;
#pragma unroll
    for (int e = 0; e < entries; e += quad) store_quad(own_sums() + e, Quad<T>{});
  }

  __device__ void add(const TileRows<T>& tile) const {
    const int group = static_cast<int>(threadIdx.x) / tiles_;
    if (group >= groups_) return;
    const TilePlace own = place(static_cast<int>(threadIdx.x) % tiles_);
    TileSums<T> sums;
#pragma unroll
    for (int r = 0; r < quad; ++r) sums.products[r] = load_quad(own_sums() + quad * r);
    sums.first = load_quad(own_sums() + quad * quad);
    add_rows<T>(sums, (tile.held - group + groups_ - 1) / groups_, [&](int i) {
      const int r = group + i * groups_;
      return QuadPair<T>{tile.factor.load(r, quad * own.upper),
                         tile.factor.load(r, quad * own.right)};
    });
#pragma unroll
    for (int r = 0; r < quad; ++r) store_quad(own_sums() + quad * r, sums.products[r]);
    store_quad(own_sums() + quad * quad, sums.first);
  }

  // After a barrier. Writes all the totals but the scalars, and returns this thread's part of
  // total_fitted.
  __device__ double save(double* totals, const double* fixed_totals) const {
    double fitted = 0;
    for (int item = static_cast<int>(threadIdx.x); item < entries * tiles_; item += fused_threads) {
      const int e = item % entries;
      const TilePlace at = place(item / entries);
      const bool is_product = e < quad * quad;
      const int i = quad * at.upper + (is_product ? e / quad : e % quad);
      const int j = quad * at.right + e % quad;
      if (j >= shape_.k || i > j) continue;
      const bool in_gram = is_product && shape_.has_gram;
      const Index position = gram_offset(shape_) + i * shape_.k + j;
      const double fixed = in_gram && fixed_totals != nullptr ? fixed_totals[position] : 0;
      double sum = 0;
#pragma unroll 4
      for (int group = 0; group < groups_; ++group) sum += sums_[group * tiles_ * entries + item];
      if (i == j) totals[(is_product ? squares_offset(shape_) : sums_offset()) + j] = sum;
      if (!in_gram) continue;
      totals[position] = totals[gram_offset(shape_) + j * shape_.k + i] = sum;
      fitted += (i == j ? 1 : 2) * sum * fixed;
    }
    return fitted;
  }

 private:
  static constexpr int entries = quad * quad + quad;

  CUNMF_PORTABLE static int tiles_in(const FactorShape& shape) {
    const int quads = quads_in(shape.k);
    return shape.has_gram ? quads * (quads + 1) / 2 : quads;
  }

  // More would take longer to add up than they save.
  CUNMF_PORTABLE static int groups_for(int tiles) { return smaller(fused_threads / tiles, 16); }

  [[nodiscard]] __device__ TilePlace place(int index) const {
    TilePlace found(shape_.has_gram ? index : 0);
    if (!shape_.has_gram) found.upper = found.right = index;
    return found;
  }

  [[nodiscard]] __device__ T* own_sums() const { return sums_ + threadIdx.x * entries; }

  T* sums_;
  const FactorShape& shape_;
  int tiles_;
  int groups_;
};

// The rules. Each takes a tile through its step, and leaves F' in the factor's tile.

struct KeepRows {
  static constexpr bool needs_fixed = false;

  template <class T>
  __device__ void operator()(const FusedStep<T>& step, const Prepared<T>& /*prepared*/, int /*fit*/,
                             const TileRows<T>& tile, double (& /*sums*/)[total_scalars]) const {
    tile.load_factor(step.factor);
  }
};

template <class T>
struct SweepRows {
  static constexpr bool needs_fixed = true;
  const T* B;
  RoundedRows rounded;

  __device__ void operator()(const FusedStep<T>& step, const Prepared<T>& prepared, int fit,
                             const TileRows<T>& tile, double (&sums)[total_scalars]) const {
    tile.load(step.factor, B);
    sweep_tile(step, prepared, fit, tile, rounded, sums);
  }
};

// One plain multiplicative sweep, whose denominator is F·Q.
template <class T>
struct ScaleRowsByProduct {
  static constexpr bool needs_fixed = true;
  const T* B;

  __device__ void operator()(const FusedStep<T>& step, const Prepared<T>& prepared, int /*fit*/,
                             const TileRows<T>& tile, double (&sums)[total_scalars]) const {
    tile.load(step.factor, B);
    // Neighbouring lanes take neighbouring rows, so that they read the same entries of Q.
    const unsigned count = tile.held * tile.quads;
    for (unsigned item = threadIdx.x; item < count; item += fused_threads) {
      const int r = item % tile.held;
      const int j = item / tile.held * quad;
      const Quad<T> denominator = row_times_gram(tile.factor, r, prepared, j);
      const Quad<T> b = tile.numerator.load(r, j);
      const Quad<T> f = tile.factor.load(r, j);
      Quad<T> next = f;
      T gain = 0;
#pragma unroll
      for (int i = 0; i < quad; ++i) {
        if (j + i < step.first_free || j + i >= step.shape.k) continue;
        const T penalized = penalized_denominator(f[i], denominator[i], step.constants);
        next[i] = multiply_divide(f[i], b[i], penalized, step.constants, gain);
      }
      tile.numerator.store(r, j, next);
      sums[total_gain] += gain;
      sums[total_cross_before] += dot<T>(f, b);
      sums[total_cross] += dot<T>(next, b);
    }
    __syncthreads();
    tile.for_each_quad([&](int r, int j) {
      const Quad<T> next = tile.numerator.load(r, j);
      tile.factor.store(r, j, next);
      tile.columns.store(step.factor, tile.first + r, j, next);
    });
  }
};

// A multiplicative sweep whose numerator and denominator were both accumulated.
template <class T>
struct ScaleRowsByEntries {
  static constexpr bool needs_fixed = true;
  Accumulated<T> accumulated;

  __device__ void operator()(const FusedStep<T>& step, const Prepared<T>& prepared, int fit,
                             const TileRows<T>& tile, double (&sums)[total_scalars]) const {
    __syncthreads();  // for the column sums
    multiply_rows(step, accumulated, prepared, fit, tile.first, tile.first + tile.held, threadIdx.x,
                  fused_threads, sums);
    __syncthreads();
    tile.load_factor(step.factor);
  }
};

template <class T>
std::size_t fused_shared_bytes(const FactorShape& shape, int tile_rows) {
  const Index rules =
      Prepared<T>(nullptr, shape).length() + 2 * RowTile<T>(nullptr, tile_rows).length(shape.k);
  return BlockMoments<T>::length(shape) * sizeof(T) +
         larger(rules * sizeof(T), sizeof(double) * total_scalars * fused_threads);
}

// Adds up the threads' scalars, a warp for each, by way of `scratch`.
__device__ inline void add_scalars_of_block(const double (&sums)[total_scalars], double* scratch,
                                            double* totals) {
  static_assert(total_scalars * warp_lanes <= fused_threads);
#pragma unroll
  for (int total = 0; total < total_scalars; ++total) {
    scratch[total * fused_threads + threadIdx.x] = sums[total];
  }
  __syncthreads();
  const unsigned total = threadIdx.x / warp_lanes;
  if (total >= total_scalars) return;
  double sum = 0;
#pragma unroll
  for (int i = 0; i < fused_threads; i += warp_lanes) {
    sum += scratch[total * fused_threads + i + lane_in_warp()];
  }
  sum = sum_lanes(sum);
  if (lane_in_warp() == 0) totals[total] = sum;
}

// Grid: (any, fits). `block_totals` gets a set of totals from each block.
template <class T, class Update>
__global__ void __launch_bounds__(fused_threads, sizeof(T) == 4 ? 2 : 1)
    fused_update(FusedStep<T> step, Update update, Index rows, int tile_rows,
                 double* block_totals) {
  take_turn();
  const int fit = blockIdx.y;
  if (!is_running(step.states, fit)) return;
  T* memory = shared_array<T>();
  const BlockMoments<T> moments(memory, step.shape);
  const Prepared<T> prepared(memory + BlockMoments<T>::length(step.shape), step.shape);
  if constexpr (Update::needs_fixed) prepared.fill(step, fit, threadIdx.x, fused_threads);
  TileRows<T> tile(prepared.of(1).data, tile_rows, step.shape, fit);
  double sums[total_scalars] = {};
  tile.for_each_tile(rows, tile_rows, [&] {
    update(step, prepared, fit, tile, sums);
    __syncthreads();
    moments.add(tile);
  });
  if constexpr (requires { update.accumulated; }) {
    sums[total_divergence] += divergence_share(update.accumulated, fit);
  }

  if (rows == 0) __syncthreads();  // otherwise the last tile ended with one
  const Index length = totals_length(step.shape);
  double* totals = block_totals + (Index{fit} * gridDim.x + blockIdx.x) * length;
  sums[total_fitted] = moments.save(
      totals, step.fixed_totals != nullptr ? step.fixed_totals + fit * length : nullptr);
  add_scalars_of_block(sums, reinterpret_cast<double*>(prepared.data), totals);
}

// Grid: (length / 32, fits), as sum_across_warps asks.
static __global__ void __launch_bounds__(1024)
    add_block_totals(const double* block_totals, Index blocks, Index length, const FitState* states,
                     double* totals) {
  take_turn();
  const int fit = blockIdx.y;
  const Index entry = Index{blockIdx.x} * warp_lanes + lane_in_warp();
  if (!is_running(states, fit)) return;
  const double* parts = block_totals + fit * blocks * length;
  const double sum = sum_across_warps(entry < length ? blocks : 0,
                                      [&](Index block) { return parts[block * length + entry]; });
  if (threadIdx.x < warp_lanes && entry < length) totals[fit * length + entry] = sum;
}

}  // namespace cunmf::gpu
