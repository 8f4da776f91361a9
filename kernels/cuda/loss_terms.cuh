// The scalar loss rules, with the loss chosen at run time or by a kernel's own type.
#pragma once

#include "kernels/cuda/fits.cuh"

namespace cunmf::gpu {

template <class T>
struct Loss {
  LossKind kind = LossKind::frobenius;
  T beta = 2;
  const ValueSummary* summary = nullptr;  // V's
  bool needs_divergence = false;
  // Gives terms beyond the background. The rule adds <F, denominator> / beta to the divergence,
  // which is the background's part plus something for each stored entry; that is taken off here.
  bool has_background = false;
  Floors<T> floors{};

  // A kernel calls this first, since only the device knows V's largest entry.
  [[nodiscard]] __device__ Loss with_floors() const {
    Loss ready = *this;
    ready.floors = floors_for<T>(beta, summary->max);
    return ready;
  }

  [[nodiscard]] __device__ EntryTerms<T> terms(T v, T y) const {
    if (kind == LossKind::frobenius) return terms_as<LossKind::frobenius>(v, y);
    if (kind == LossKind::kullback_leibler) return terms_as<LossKind::kullback_leibler>(v, y);
    if (kind == LossKind::itakura_saito) return terms_as<LossKind::itakura_saito>(v, y);
    return terms_as<LossKind::general>(v, y);
  }

  template <LossKind as>
  [[nodiscard]] __device__ EntryTerms<T> terms_as(T raw_v, T raw_y) const {
    const T y = larger(raw_y, floors.model);
    const T v = larger(raw_v, floors.data);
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
