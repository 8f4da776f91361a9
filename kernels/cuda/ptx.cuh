// Instructions that CUDA C++ has no portable spelling for. The simulated device has a stand-in for
// this file.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace cunmf::gpu {

// Rows of 16 bytes in shared memory at negative places, and in device memory at the others.
template <int shared_pitch>
class SplitRows {
 public:
  // Row -1 - i is at `shared` plus i pitches. The empty statement keeps the compiler from working
  // these addresses out again for each load.
  __device__ SplitRows(const float* shared, const float* global, std::uint32_t global_pitch)
      : shared_(static_cast<std::uint32_t>(__cvta_generic_to_shared(shared)) - shared_pitch),
        pitch_(global_pitch),
        global_(global) {
    asm volatile("" : "+r"(shared_), "+l"(global_));
  }

  // With no branch, so that several loads can be in flight. Without the zeros, ptxas keeps each
  // result's registers through the whole kernel.
  [[nodiscard]] __device__ float4 load(int place) const {
    float4 words = make_float4(0, 0, 0, 0);
    asm volatile(
        "{ .reg .pred near; .reg .u32 s; .reg .u64 g;\n"
        "setp.lt.s32 near, %4, 0;\n"
        "mad.lo.s32 s, %4, %5, %6;\n"
        "mad.wide.u32 g, %4, %7, %8;\n"
        "@near ld.shared.v4.f32 {%0, %1, %2, %3}, [s];\n"
        "@!near ld.global.v4.f32 {%0, %1, %2, %3}, [g]; }"
        : "+f"(words.x), "+f"(words.y), "+f"(words.z), "+f"(words.w)
        : "r"(place), "n"(-shared_pitch), "r"(shared_), "r"(pitch_), "l"(global_));
    return words;
  }

 private:
  std::uint32_t shared_;
  std::uint32_t pitch_;
  const float* global_;
};

// A kernel launched by launch_early() must call this before it touches device memory.
__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Once every block has called this or ended, a kernel launched by launch_early() may take its place
// on the GPU, and wait there.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace cunmf::gpu
