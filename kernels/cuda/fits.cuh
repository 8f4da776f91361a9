// How kernels see fits that lie side by side, and what they need of each fit's fixed factor.
#pragma once

#include "kernels/cuda/warp.cuh"
#include "kernels/half_step.hpp"

namespace cunmf::gpu {

__device__ inline bool is_running(const FitState* states, Index fit) {
  return states == nullptr || states[fit].status == FitStatus::running;
}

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

// The fixed factor's totals in the working precision, padded with zeros to whole quads.
template <class T>
struct Prepared {
  T* data;
  int padded;
  bool has_gram;

  CUNMF_PORTABLE Prepared(T* memory, const FactorShape& shape)
      : data(memory), padded(quad * quads_in(shape.k)), has_gram(shape.has_gram) {}

  [[nodiscard]] CUNMF_PORTABLE Index fit_length() const {
    return quad + Index{padded} * (3 + (has_gram ? padded : 0));
  }
  [[nodiscard]] CUNMF_PORTABLE T* floors(int fit) const { return data + fit * fit_length(); }
  [[nodiscard]] CUNMF_PORTABLE T* sums(int fit) const { return floors(fit) + quad; }
  [[nodiscard]] CUNMF_PORTABLE T* diagonal(int fit) const { return sums(fit) + padded; }
  [[nodiscard]] CUNMF_PORTABLE T* inverses(int fit) const { return diagonal(fit) + padded; }
  // padded × padded. For Rule::coordinate its diagonal is zero.
  [[nodiscard]] CUNMF_PORTABLE T* gram(int fit) const { return inverses(fit) + padded; }
};

// Grid: (any, fits).
template <class T>
__global__ void prepare_fixed(HalfStep<T> step, Prepared<T> prepared) {
  const FactorShape& shape = step.shape;
  const int fit = blockIdx.y;
  const double* totals = step.fixed_totals + fit * totals_length(shape);
  const bool coordinate = step.rule == Rule::coordinate;
  if (thread_in_grid() == 0 && step.accumulation == Accumulation::entries) {
    const Floors<T> floors = floors_for<T>(step.beta, step.summary->max);
    prepared.floors(fit)[0] = floors.model;
    prepared.floors(fit)[1] = floors.data;
  }
  for_each_entry(shape.has_gram ? prepared.padded : 1, prepared.padded, [&](Index i, Index j) {
    const bool inside = i < shape.k && j < shape.k;
    if (i == 0) prepared.sums(fit)[j] = inside ? totals[sums_offset() + j] : 0;
    if (!shape.has_gram) return;
    const double entry = inside ? totals[gram_offset(shape) + i * shape.k + j] : 0;
    const bool set_apart = coordinate && i == j;
    prepared.gram(fit)[i * prepared.padded + j] = set_apart ? 0 : entry;
    if (set_apart) {
      prepared.diagonal(fit)[j] = entry;
      prepared.inverses(fit)[j] =
          inside ? inverse_curvature(entry, step.constants.l2, step.summary->max) : 0;
    }
  });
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
