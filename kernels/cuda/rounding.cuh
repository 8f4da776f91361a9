// Float32 factors on a 16-bit grid: six bits of exponent and ten of mantissa, and no sign.
//
// Its normal numbers run from 2^-37 to 2^26, and the solver's scaling and rebalancing keep factors
// well inside that. An entry beyond it is clamped, which the exact iterations that follow make
// good.
#pragma once

#include "kernels/cuda/warp.cuh"

namespace cunmf::gpu {

// An entry's 16 bits are bits 13 to 28 of the float that is this much smaller.
inline constexpr float grid_scale = 0x1p89F;
inline constexpr std::uint32_t grid_bits = 0x1fffe000U;

// A copy of a factor, two entries a word, and whether it is in use. Its rows are whole quads of
// words, and its padding holds zeros.
struct RoundedRows {
  float* words = nullptr;
  int width = 0;  // in words
  const bool* in_use = nullptr;

  CUNMF_PORTABLE static int width_for(int k) { return quad * quads_in((k + 1) / 2); }

  [[nodiscard]] __device__ bool is_on() const { return in_use != nullptr && *in_use; }

  // Rounds entries [j, j + 4) of a row to the nearest on the grid, and keeps them.
  __device__ void round_and_store(Index row, int j, Quad<float>& entries) const {
    std::uint32_t halves[quad];
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      const std::uint32_t bits = __float_as_uint(fabs(entries[i]) * (1 / grid_scale));
      halves[i] = smaller(bits + 0x1000U, grid_bits) >> 13U;
      entries[i] = __uint_as_float(halves[i] << 13U) * grid_scale;
    }
    *reinterpret_cast<uint2*>(words + row * width + j / 2) =
        make_uint2(halves[0] | halves[1] << 16U, halves[2] | halves[3] << 16U);
  }
};

// The eight entries in a quad of words, over grid_scale.
__device__ inline QuadPair<float> widen(const Quad<float>& words) {
  QuadPair<float> entries;
#pragma unroll
  for (int i = 0; i < quad; ++i) {
    Quad<float>& half = i < 2 ? entries.first : entries.second;
    half[i % 2 * 2] = __uint_as_float(__float_as_uint(words[i]) << 13U & grid_bits);
    half[i % 2 * 2 + 1] = __uint_as_float(__float_as_uint(words[i]) >> 3U & grid_bits);
  }
  return entries;
}

}  // namespace cunmf::gpu
