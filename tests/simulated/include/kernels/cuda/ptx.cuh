// The simulated device's stand-in for the kernels' inline PTX.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace simulated {

void start_copy(void* shared, const void* global, unsigned bytes, unsigned read);
void finish_copies(unsigned pending_groups);

}  // namespace simulated

namespace cunmf::gpu {

// mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
void multiply_tf32(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2],
                   int line = __builtin_LINE());

// cp.async. The destination holds poison until this thread has waited for the copy's group.
template <int bytes>
SIMULATED_INSTRUCTION void copy_async(void* shared, const void* global, unsigned read) {
  static_assert(bytes == 4 || bytes == 16);
  simulated::start_copy(shared, global, bytes, read);
}

void commit_copies();

template <int pending>
void wait_for_copies() {
  simulated::finish_copies(pending);
}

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
