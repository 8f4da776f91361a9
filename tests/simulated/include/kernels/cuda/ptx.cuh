// The simulated device's stand-in for the kernels' inline PTX.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace cunmf::gpu {

template <int shared_pitch>
struct SplitRows {
  const float* shared;
  const float* global;
  std::uint32_t global_pitch;

  // Two loads, as on a GPU, so that each is counted with its own kind.
  [[nodiscard]] float4 load(int place) const {
    const auto at = [](const float* first, std::int64_t bytes) {
      return reinterpret_cast<const float4*>(reinterpret_cast<const char*>(first) + bytes);
    };
    float4 words = make_float4(0, 0, 0, 0);
    if (place < 0) words = *at(shared, std::int64_t{~place} * shared_pitch);
    asm volatile("" ::: "memory");
    if (place >= 0) words = *at(global, std::int64_t{place} * global_pitch);
    return words;
  }
};

// griddepcontrol. Kernels never overlap here, but one that may start early is held to its wait.
void wait_for_earlier_kernels();
inline void let_next_kernel_start() {}

}  // namespace cunmf::gpu
