// Float32 factors on a 16-bit grid: eight bits of exponent and eight of mantissa. No entry is
// negative, so the sign is not kept, and no scale is needed.
#pragma once

#include "kernels/cuda/warp.cuh"

namespace cunmf::gpu {

// A copy of a factor, two entries a word, and whether it is in use. Its rows are whole quads of
// words, and its padding holds zeros.
struct RoundedRows {
  float* words = nullptr;
  int width = 0;  // in words
  const bool* in_use = nullptr;

  CUNMF_PORTABLE static int width_for(int k) { return quad * quads_in((k + 1) / 2); }

  [[nodiscard]] __device__ bool is_on() const { return in_use != nullptr && *in_use; }

  // Rounds entries [j, j + 4) of a row to the nearest on the grid, and keeps them. NaN stays NaN.
  __device__ void round_and_store(Index row, int j, Quad<float>& entries) const {
    std::uint32_t halves[quad];
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      halves[i] = smaller((__float_as_uint(entries[i]) & 0x7fffffffU) + 0x4000U, 0x7fffffffU) >> 15U;
      entries[i] = __uint_as_float(halves[i] << 15U);
    }
    *reinterpret_cast<uint2*>(words + row * width + j / 2) =
        make_uint2(halves[0] | halves[1] << 16U, halves[2] | halves[3] << 16U);
  }
};

// The eight entries in a quad of words.
__device__ inline QuadPair<float> widen(const Quad<float>& words) {
  QuadPair<float> entries;
#pragma unroll
  for (int i = 0; i < quad; ++i) {
    Quad<float>& half = i < 2 ? entries.first : entries.second;
    half[i % 2 * 2] = __uint_as_float(__float_as_uint(words[i]) << 15U & 0x7fff8000U);
    half[i % 2 * 2 + 1] = __uint_as_float(__float_as_uint(words[i]) >> 1U & 0x7fff8000U);
  }
  return entries;
}

}  // namespace cunmf::gpu
