// What this card can do at best, measured on random data.
#include "cuda/blas.hpp"
#include "cuda/launch.cuh"
#include "harness.hpp"
#include "kernels/starts.hpp"

namespace cunmf::gpu::bench {
namespace {

__global__ void draw(float* values, Index count) {
  for (Index i = thread_in_grid(); i < count; i += threads_in_grid()) values[i] = uniform(1, i);
}

// Each round starts elsewhere, and the loads pass L1 by. `count` is a power of two.
__global__ void read_cache(const float4* values, unsigned count, int rounds, float* out) {
  float sum = 0;
#pragma unroll 8
  for (int round = 0; round < rounds; ++round) {
    const unsigned position = static_cast<unsigned>(thread_in_grid()) + round * 40'960U;
    const float4 words = __ldcg(values + (position & (count - 1)));
    sum += words.x + words.y + words.z + words.w;
  }
  out[thread_in_grid()] = sum;
}

Ceilings measure() {
  constexpr Index side = 8192;
  constexpr Index count = 2 * side * side;
  const auto from = make_buffer<float>(context(), count);
  const auto to = make_buffer<float>(context(), count);
  launch(context(), draw, stride_grid(context(), count), from.get(), count);
  Ceilings found;

  const std::size_t bytes = bytes_for<float>(count);
  found.memory = 2.0 * bytes / median_seconds([&] { context().copy(to.get(), from.get(), bytes); });

  constexpr int rounds = 2048;
  constexpr unsigned cached = (2U << 20U) / sizeof(float4);  // fits any GPU's L2
  const Grid grid = stride_grid(context(), count);
  found.cache = static_cast<double>(sizeof(float4)) * rounds * grid.blocks * grid.threads /
                median_seconds([&] {
                  launch(context(), read_cache, grid, reinterpret_cast<const float4*>(from.get()),
                         cached, rounds, to.get());
                });

  Blas blas(context(), false);
  found.flops = 2.0 * side * side * side / median_seconds([&] {
                  blas.multiply<float>(dense(to.get(), side, side), dense(from.get(), side, side),
                                       dense(from.get() + side * side, side, side));
                });
  return found;
}

}  // namespace

const Ceilings& ceilings() {
  static const Ceilings measured = measure();
  return measured;
}

}  // namespace cunmf::gpu::bench
