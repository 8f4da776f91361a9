// The simulated device's stand-in for the built-in functions of CUDA C++.
#pragma once

#include <cuda_runtime_api.h>
#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA has the float overloads globally
#include <vector_types.h>

#include <bit>
#include <concepts>
#include <cstdint>
#include <type_traits>

// One thread runs at a time, and the scheduler sets these for it under their other names. Being
// constant to a kernel, they stay in registers and reads of them are not reported.
extern const uint3 threadIdx asm("simulated_thread_index");
extern const uint3 blockIdx asm("simulated_block_index");
extern const uint3 blockDim asm("simulated_block_size");
extern const uint3 gridDim asm("simulated_grid_size");

namespace simulated {

// These wait for the rest of the warp or block, all of which must be at the same line.
const std::uint64_t* exchange(unsigned mask, std::uint64_t word, int line);
void sync_warp(unsigned mask, int line);
bool barrier(bool vote, int line);  // whether any thread voted true

template <class T>
SIMULATED_INSTRUCTION T shuffle(unsigned mask, T value, unsigned source, int line) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) >= 4 && sizeof(T) <= 8);
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  const std::uint64_t* words = exchange(mask, std::bit_cast<Bits>(value), line);
  return std::bit_cast<T>(static_cast<Bits>(words[source]));
}

// The first lane of this thread's group of `width` lanes.
SIMULATED_INSTRUCTION unsigned group_start(int width) {
  if (width < 1 || width > 32 || (width & (width - 1)) != 0) trap("a bad shuffle width");
  return threadIdx.x % 32 & ~(width - 1);
}

template <std::integral T, class Change>
SIMULATED_REPORTING T change_atomically(T* address, Change change) {
  static_assert(sizeof(T) >= 4);
  check_alignment(address, sizeof(T));
  report(address, sizeof(T), Operation::atomic);
  const T old = *address;
  *address = change(old);
  return old;
}

}  // namespace simulated

inline void __syncthreads(int line = __builtin_LINE()) {
  simulated::barrier(false, line);
}

inline int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
  return simulated::barrier(predicate != 0, line) ? 1 : 0;
}

inline void __syncwarp(unsigned mask = 0xffffffffU, int line = __builtin_LINE()) {
  simulated::sync_warp(mask, line);
}

SIMULATED_INSTRUCTION void __threadfence() {
  simulated::fence();
}

template <class T>
SIMULATED_INSTRUCTION T __shfl_sync(unsigned mask, T value, int source, int width = 32,
                                    int line = __builtin_LINE()) {
  const unsigned first = simulated::group_start(width);
  return simulated::shuffle(mask, value, first + (source & (width - 1)), line);
}

template <class T>
SIMULATED_INSTRUCTION T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32,
                                         int line = __builtin_LINE()) {
  const unsigned lane = threadIdx.x % 32;
  const bool within = lane + distance < simulated::group_start(width) + width;
  return simulated::shuffle(mask, value, within ? lane + distance : lane, line);
}

template <class T>
SIMULATED_INSTRUCTION T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32,
                                       int line = __builtin_LINE()) {
  const unsigned lane = threadIdx.x % 32;
  const bool within = lane >= simulated::group_start(width) + distance;
  return simulated::shuffle(mask, value, within ? lane - distance : lane, line);
}

template <class T>
SIMULATED_INSTRUCTION T __shfl_xor_sync(unsigned mask, T value, int flipped,
                                        int line = __builtin_LINE()) {
  return simulated::shuffle(mask, value, (threadIdx.x ^ flipped) % 32, line);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
  const std::uint64_t* votes = simulated::exchange(mask, predicate != 0 ? 1 : 0, line);
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < 32; ++lane) ballot |= votes[lane] << lane;
  return ballot;
}

inline int __any_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
  return __ballot_sync(mask, predicate, line) != 0 ? 1 : 0;
}

inline int __all_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
  return __ballot_sync(mask, predicate, line) == mask ? 1 : 0;
}

template <class T>
SIMULATED_INSTRUCTION T __ldg(const T* from) {
  return T(simulated::load<simulated::Plain<T>>(from, simulated::Operation::read_constant));
}

template <class T>
SIMULATED_INSTRUCTION T __ldcg(const T* from) {
  return T(simulated::load<simulated::Plain<T>>(from, simulated::Operation::read_past_l1));
}

template <class T>
SIMULATED_INSTRUCTION T __ldcs(const T* from) {
  return T(simulated::load<simulated::Plain<T>>(from, simulated::Operation::read_streaming));
}

// L1 is written through, so these two hints concern only L2, which has no model.
template <class T>
SIMULATED_INSTRUCTION void __stcg(T* to, const std::type_identity_t<T>& value) {
  simulated::store<simulated::Plain<T>>(to, value);
}

template <class T>
SIMULATED_INSTRUCTION void __stcs(T* to, const std::type_identity_t<T>& value) {
  simulated::store<simulated::Plain<T>>(to, value);
}

template <class T>
SIMULATED_INSTRUCTION T atomicAdd(T* address, std::type_identity_t<T> value) {
  using Wrapping = std::make_unsigned_t<T>;
  return simulated::change_atomically(address, [=](T old) { return Wrapping(old) + value; });
}

SIMULATED_INSTRUCTION unsigned atomicInc(unsigned* address, unsigned last) {
  return simulated::change_atomically(address,
                                      [=](unsigned old) { return old >= last ? 0 : old + 1; });
}

template <class T>
SIMULATED_INSTRUCTION T atomicMax(T* address, std::type_identity_t<T> value) {
  return simulated::change_atomically(address, [=](T old) { return value > old ? value : old; });
}

template <class T>
SIMULATED_INSTRUCTION T atomicMin(T* address, std::type_identity_t<T> value) {
  return simulated::change_atomically(address, [=](T old) { return value < old ? value : old; });
}

inline int __ffs(int bits) {
  return __builtin_ffs(bits);
}

inline int __popc(unsigned bits) {
  return std::popcount(bits);
}

inline unsigned __float_as_uint(float value) {
  return std::bit_cast<unsigned>(value);
}

inline float __uint_as_float(unsigned bits) {
  return std::bit_cast<float>(bits);
}

inline int __float_as_int(float value) {
  return std::bit_cast<int>(value);
}

inline float __int_as_float(int bits) {
  return std::bit_cast<float>(bits);
}

// Hardware multiplies by the reciprocal, which is taken for zero where it would be subnormal.
inline float __fdividef(float x, float y) {
  return fabsf(y) > 0x1p126F ? x * 0 : x / y;
}

// The C library declares this name, but does not define it.
#define __logf(x) (log2f(x) * 0.69314718F)
