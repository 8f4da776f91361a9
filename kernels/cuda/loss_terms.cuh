// The scalar loss rules, with the loss chosen at run time or by a kernel's own type.
#pragma once

#include "kernels/cuda/fits.cuh"

namespace cunmf::gpu {

template <class T>
struct LossTerms {
  Loss loss;
  const ValueSummary* summary = nullptr;  // V's
  bool needs_divergence = false;
  bool beyond_background = false;
  T beta = static_cast<T>(loss.beta());
  Floors<T> floors{};

  // A kernel calls this first, since only the device knows V's largest entry.
  [[nodiscard]] __device__ LossTerms with_floors() const {
    LossTerms ready = *this;
    ready.floors = loss.floors<T>(*summary);
    return ready;
  }

  [[nodiscard]] __device__ EntryTerms<T> terms(T v, T y) const {
    return loss.visit([&](auto type) { return terms_as<decltype(type)>(v, y); });
  }

  [[nodiscard]] __device__ T curvature(T v, T y) const {
    return loss.visit([&](auto type) {
      return entry_curvature<decltype(type)>(v, y, beta, floors, beyond_background);
    });
  }

  template <class Type>
  [[nodiscard]] __device__ EntryTerms<T> terms_as(T v, T y) const {
    return entry_terms<Type>(v, y, beta, floors, needs_divergence, beyond_background);
  }
};

}  // namespace cunmf::gpu
