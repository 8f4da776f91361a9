// How kernels see fits that lie side by side, and what they need of each fit's fixed factor.
#pragma once

#include "kernels/cuda/warp.cuh"
#include "kernels/fused_step.hpp"

namespace cunmf::gpu {

// Whether each fit starts on a quad and has its last quad to itself.
CUNMF_PORTABLE bool has_whole_quads(const FactorShape& shape) {
  return shape.fits == 1 || shape.stride % quad == 0;
}

// Reads and writes one fit's components [j, j + 4) of a tall matrix. Those past k read as zeros,
// and must be written as zeros.
class FitColumns {
 public:
  __device__ FitColumns(const FactorShape& shape, int fit)
      : first_(fit * shape.stride),
        k_(shape.k),
        width_(shape.width),
        whole_(has_whole_quads(shape)) {}

  template <class T>
  __device__ Quad<T> load(const T* matrix, Index row, int j) const {
    const T* from = matrix + row * width_ + (first_ + j);
    if (whole_) return load_quad(from);
    Quad<T> value;
#pragma unroll
    for (int i = 0; i < quad; ++i) value[i] = j + i < k_ ? from[i] : 0;
    return value;
  }

  template <class T>
  __device__ void store(T* matrix, Index row, int j, const Quad<T>& value) const {
    T* to = matrix + row * width_ + (first_ + j);
    if (whole_) return store_quad(to, value);
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      if (j + i < k_) to[i] = value[i];
    }
  }

 private:
  int first_;
  int k_;
  int width_;
  bool whole_;
};

// One fit's totals of the fixed factor, in the working precision and padded with zeros to whole
// quads. In device memory, the fits' follow one another.
template <class T>
struct Prepared {
  T* data;
  int padded;
  bool has_gram;

  CUNMF_PORTABLE Prepared(T* memory, const FactorShape& shape)
      : data(memory), padded(quad * quads_in(shape.k)), has_gram(shape.has_gram) {}

  [[nodiscard]] CUNMF_PORTABLE Index length() const {
    return Index{padded} * (3 + (has_gram ? padded : 0));
  }
  [[nodiscard]] CUNMF_PORTABLE Prepared of(int fit) const {
    Prepared moved = *this;
    moved.data += fit * length();
    return moved;
  }
  [[nodiscard]] CUNMF_PORTABLE T* sums() const { return data; }
  [[nodiscard]] CUNMF_PORTABLE T* diagonal() const { return sums() + padded; }
  [[nodiscard]] CUNMF_PORTABLE T* inverses() const { return diagonal() + padded; }
  // padded × padded. For Action::coordinate its diagonal is zero.
  [[nodiscard]] CUNMF_PORTABLE T* gram() const { return inverses() + padded; }

  // This thread's share, as number `thread` of `threads`.
  __device__ void fill(const FusedStep<T>& step, int fit, unsigned thread, unsigned threads) const {
    const FactorShape& shape = step.shape;
    const unsigned k = shape.k;
    const double* totals = step.fixed_totals + fit * totals_length(shape);
    const double* whole = totals + gram_offset(shape);
    const bool coordinate = step.action == Action::coordinate;
    for (unsigned j = thread; j < static_cast<unsigned>(padded); j += threads) {
      sums()[j] = j < k ? totals[sums_offset() + j] : 0;
      if (!coordinate) continue;
      const double entry = j < k ? whole[Index{j} * k + j] : 0;
      diagonal()[j] = entry;
      inverses()[j] = j < k ? inverse_curvature(entry, step.constants.l2, step.summary->max) : 0;
    }
    const unsigned entries = has_gram ? static_cast<unsigned>(padded) * padded : 0;
#pragma unroll 4
    for (unsigned entry = thread; entry < entries; entry += threads) {
      const unsigned i = entry / padded;
      const unsigned j = entry % padded;
      gram()[entry] = i < k && j < k && !(coordinate && i == j) ? whole[Index{i} * k + j] : 0;
    }
  }
};

// Grid: (any, fits).
template <class T>
__global__ void prepare_fixed(FusedStep<T> step, Prepared<T> prepared) {
  const int fit = blockIdx.y;
  prepared.of(fit).fill(step, fit, thread_in_grid(), threads_in_grid());
}

using TotalSet = unsigned;

CUNMF_PORTABLE constexpr TotalSet set_of(Total total) {
  return 1U << static_cast<unsigned>(total);
}

// Each warp of a rule kernel leaves its own float64 sum of each scalar total, and a later kernel
// adds those in order. That is what makes every run give the same bits.
struct WarpTotals {
  double* data = nullptr;
  Index warps = 0;
  TotalSet written = 0;
  TotalSet added = 0;  // those of `written` that an earlier launch began

  [[nodiscard]] __device__ double* list(int fit, int total) const {
    return data + (Index{fit} * total_scalars + total) * warps;
  }

  __device__ void save(int fit, const double (&sums)[total_scalars]) const {
#pragma unroll
    for (int total = 0; total < total_scalars; ++total) {
      const TotalSet member = set_of(static_cast<Total>(total));
      if ((written & member) == 0) continue;
      const double sum = sum_lanes(sums[total]);
      double* slot = list(fit, total) + thread_in_grid() / warp_lanes;
      if (lane_in_warp() == 0) *slot = (added & member) != 0 ? *slot + sum : sum;
    }
  }
};

}  // namespace cunmf::gpu
