// The scalar loss rules with the loss chosen at run time. Every thread takes the same branch, and
// the kernels that use this wait on memory, so one kernel serves all losses.
#pragma once

#include "kernels/cuda/fits.cuh"

namespace cunmf::gpu {

template <class T>
struct Loss {
  LossKind kind = LossKind::frobenius;
  T beta = 2;
  const T* floors = nullptr;  // see Prepared
  bool needs_divergence = false;
  // Gives terms beyond the background. The rule adds <F, denominator> / beta to the divergence,
  // which is the background's part plus something for each stored entry; that is taken off here.
  bool has_background = false;

  [[nodiscard]] __device__ EntryTerms<T> terms(T v, T y) const {
    if (kind == LossKind::frobenius) return terms_as<LossKind::frobenius>(v, y);
    if (kind == LossKind::kullback_leibler) return terms_as<LossKind::kullback_leibler>(v, y);
    if (kind == LossKind::itakura_saito) return terms_as<LossKind::itakura_saito>(v, y);
    return terms_as<LossKind::general>(v, y);
  }

 private:
  template <LossKind as>
  [[nodiscard]] __device__ EntryTerms<T> terms_as(T raw_v, T raw_y) const {
    const T y = larger(raw_y, floors[0]);
    const T v = larger(raw_v, floors[1]);
    T power = 0;
    T special = 0;
    if constexpr (as == LossKind::general) {
      power = pow(y, beta - 1);
      if (needs_divergence) special = pow(v, beta);
    } else if constexpr (as != LossKind::frobenius) {
      if (needs_divergence) special = log(logarithm_argument(v, y));
    }
    EntryTerms<T> result = entry_terms<as>(v, y, power, special, beta);
    if constexpr (as == LossKind::frobenius || as == LossKind::kullback_leibler) {
      if (has_background) {
        result = beyond_background<as>(result, y);
        result.divergence -= result.denominator * y * (as == LossKind::frobenius ? T{0.5} : T{1});
      }
    }
    return result;
  }
};

}  // namespace cunmf::gpu
