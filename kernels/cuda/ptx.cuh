// Instructions that CUDA C++ has no portable spelling for. The simulated device has a stand-in for
// this file. Launch code keeps the first four away from GPUs below compute capability 8.0.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace cunmf::gpu {

// c += a · b on tensor cores, for a warp's 16 × 8 and 8 × 8 matrices. It reads only 10 bits of each
// operand's mantissa, and rounds the sum toward zero.
__device__ inline void multiply_tf32(float (&c)[4], const std::uint32_t (&a)[4],
                                     const std::uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  __trap();
#endif
}

// Starts a copy of 4 or 16 bytes that passes through no register. It reads only the first `read`
// of them, and writes zeros for the rest.
template <int bytes>
__device__ void copy_async(void* shared, const void* global, int read) {
#if __CUDA_ARCH__ >= 800
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  if constexpr (bytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(global),
                 "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(global), "r"(read)
                 : "memory");
  }
#else
  __trap();
#endif
}

// Closes this thread's group of copies.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until no more than this thread's last `pending` groups are under way.
template <int pending>
__device__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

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
