// What every kernel is built from: 16-byte accesses, sums in a fixed order, and grid-stride loops.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/ptx.cuh"
#include "kernels/portable.hpp"

namespace cunmf::gpu {

inline constexpr int warp_lanes = 32;
inline constexpr int block_threads = 128;
inline constexpr unsigned all_lanes = 0xffffffffU;

// Four neighbouring entries of a row. Tall matrices are padded to whole quads.
inline constexpr int quad = 4;

template <class T>
struct Quad {
  T at[quad];

  __device__ T& operator[](int i) { return at[i]; }
  const __device__ T& operator[](int i) const { return at[i]; }
};

template <class T>
struct QuadPair {
  Quad<T> first;
  Quad<T> second;
};

CUNMF_PORTABLE int quads_in(int columns) {
  return (columns + quad - 1) / quad;
}

__device__ inline Quad<float> load_quad(const float* from) {
  const float4 words = *reinterpret_cast<const float4*>(from);
  return {{words.x, words.y, words.z, words.w}};
}

__device__ inline Quad<double> load_quad(const double* from) {
  const double2 low = *reinterpret_cast<const double2*>(from);
  const double2 high = *reinterpret_cast<const double2*>(from + 2);
  return {{low.x, low.y, high.x, high.y}};
}

__device__ inline void store_quad(float* to, const Quad<float>& value) {
  *reinterpret_cast<float4*>(to) = make_float4(value[0], value[1], value[2], value[3]);
}

__device__ inline void store_quad(double* to, const Quad<double>& value) {
  *reinterpret_cast<double2*>(to) = make_double2(value[0], value[1]);
  *reinterpret_cast<double2*>(to + 2) = make_double2(value[2], value[3]);
}

template <class T>
__device__ void add_scaled(Quad<T>& sum, T weight, const Quad<T>& term) {
#pragma unroll
  for (int i = 0; i < quad; ++i) sum[i] += weight * term[i];
}

template <class Sum, class T>
__device__ Sum dot(const Quad<T>& a, const Quad<T>& b) {
  Sum sum = 0;
#pragma unroll
  for (int i = 0; i < quad; ++i) sum += Sum{a[i]} * Sum{b[i]};
  return sum;
}

// The first line of every kernel that launch_early() is given.
__device__ inline void take_turn() {
  wait_for_earlier_kernels();
  let_next_kernel_start();
}

__device__ inline Index thread_in_grid() {
  return Index{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ inline Index threads_in_grid() {
  return Index{gridDim.x} * blockDim.x;
}

__device__ inline int lane_in_warp() {
  return static_cast<int>(threadIdx.x % warp_lanes);
}

// For a value that is. Without this, the compiler guards each shuffle in a loop over it.
__device__ inline int same_in_warp(int value) {
  return __shfl_sync(all_lanes, value, 0);
}

// The largest of values that are alike within each aligned group of `lanes` lanes.
__device__ inline int most_in_warp(int value, int lanes) {
  for (int distance = lanes; distance < warp_lanes; distance *= 2) {
    value = larger(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return same_in_warp(value);
}

// The sum over each aligned group of `lanes` lanes, a power of two. Every lane gets the same bits.
template <class T>
__device__ T sum_lanes(T value, int lanes = warp_lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(all_lanes, value, distance);
  }
  return value;
}

// NOLINTNEXTLINE(misc-definitions-in-headers)
extern __shared__ double2 block_memory[];

// The block's dynamic shared memory.
template <class T>
__device__ T* shared_array() {
  return reinterpret_cast<T*>(block_memory);
}

// Merges the block's values in a fixed order, and gives thread 0 the result. The block's size is a
// power of two, and it has shared memory for one value a thread.
template <class Value, class Merge>
__device__ Value merge_block(Value value, Merge merge_pair) {
  Value* held = shared_array<Value>();
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) held[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x < half) value = merge_pair(value, held[threadIdx.x + half]);
  }
  return value;
}

// The same for the sum of a list in device memory.
template <class Number>
__device__ double sum_list(const Number* list, Index length) {
  double sum = 0;
#pragma unroll 4
  for (Index i = threadIdx.x; i < length; i += blockDim.x) sum += list[i];
  return merge_block(sum, [](double a, double b) { return a + b; });
}

// visit(row, col) for each entry, with neighbouring threads on neighbouring columns. It divides
// once a thread, since a 64-bit division costs more than most of what is done to an entry.
template <class Visit>
__device__ void for_each_entry(Index rows, Index cols, Visit visit) {
  const Index row_step = threads_in_grid() / cols;
  const Index col_step = threads_in_grid() % cols;
  Index col = thread_in_grid() % cols;
  for (Index row = thread_in_grid() / cols; row < rows; row += row_step) {
    visit(row, col);
    col += col_step;
    if (col >= cols) {
      col -= cols;
      ++row;
    }
  }
}

// The first position in [low, high) of a sorted array whose entry is at least `value`, or `high`.
template <class Entry>
__device__ Index first_at_least(const Entry* sorted, Index low, Index high, Index value) {
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (sorted[middle] < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace cunmf::gpu
