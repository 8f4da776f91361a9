// Launching kernels, and the few shapes of grid that they use.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/context.hpp"
#include "kernels/cuda/warp.cuh"

namespace cunmf::gpu {

struct Grid {
  Index blocks = 1;
  int threads = warp_lanes;
  int layers = 1;  // gridDim.y
  std::size_t shared_bytes = 0;

  [[nodiscard]] Index warps() const { return blocks * threads / warp_lanes; }

  // For merge_block.
  template <class Value>
  [[nodiscard]] Grid sharing() const {
    return {blocks, threads, layers, bytes_for<Value>(threads)};
  }
};

// The least power of two that is at least `wanted`, within limits that are powers of two.
inline int power_of_two(Index wanted, int least, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::clamp<Index>(wanted, least, most))));
}

// A thread for each item.
inline Grid grid_for(Index items, int layers = 1) {
  const int threads = power_of_two(items, warp_lanes, block_threads);
  return {std::max<Index>(divide_up(items, threads), 1), threads, layers};
}

// For a grid-stride loop: no more threads in all than the GPU holds at once.
inline Grid stride_grid(const Context& context, Index items, int layers = 1) {
  constexpr Index threads_a_multiprocessor = 2048;
  const Index most = divide_up(threads_a_multiprocessor * context.multiprocessors(), layers);
  return grid_for(std::min(items, most), layers);
}

// Blocks that each add up a list of this length.
inline Grid list_grid(Index lists, Index length, int layers = 1) {
  return Grid{lists, power_of_two(length / 4, 1, 512), layers}.sharing<double>();
}

inline cudaLaunchConfig_t configure(const Context& context, const Grid& grid) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks), grid.layers);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = context.stream();
  return config;
}

template <class... Parameters, class... Arguments>
void launch(const Context& context, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  const cudaLaunchConfig_t config = configure(context, grid);
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

// For a kernel that begins with take_turn(). Its launch may overlap the kernel before it.
template <class... Parameters, class... Arguments>
void launch_early(const Context& context, void (*kernel)(Parameters...), const Grid& grid,
                  const Arguments&... arguments) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = configure(context, grid);
  config.attrs = &overlap;
  config.numAttrs = context.has_early_launches() ? 1 : 0;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

// CUDA loads a kernel on first use, which may wait. This is for the kernels that an enqueued call
// might be the first to use.
template <class Kernel>
cudaFuncAttributes load(Kernel* kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading cunmf's kernels");
  return attributes;
}

// Loads a kernel, and lets it have as much shared memory as the GPU gives. The setting is the whole
// process's, so it is never less.
template <class Kernel>
void allow_shared_bytes(const Context& context, Kernel* kernel) {
  load(kernel);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(context.shared_bytes())),
        "giving a kernel its shared memory");
}

}  // namespace cunmf::gpu
