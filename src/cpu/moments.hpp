// Between a factor's float64 totals and the working precision: what the rules read of the fixed
// factor, and the Gram matrix of the one that changes.
#pragma once

#include "core/buffer.hpp"
#include "kernels/cpu/kernels.hpp"

namespace cunmf::cpu {

template <class T>
class Moments {
 public:
  Moments(Executor& memory, const Kernels<T>& kernels, const FactorShape& shape);

  void convert_fixed(const FusedStep<T>& step, int fit);
  [[nodiscard]] FixedMoments<T> fixed(int fit) const;

  // Entries in one thread's running Gram matrices, which hold only their lower triangles.
  [[nodiscard]] Index gram_size() const;
  // `tile` is `rows` rows of the factor.
  void add_gram(const T* tile, int rows, int fit, T* grams) const;
  // Adds to every fit's totals, and clears `grams`.
  void flush_grams(T* grams, double* totals) const;
  // From one fit's whole lower triangle: the rest of it, the squares and total_fitted.
  void complete(double* totals, const double* fixed_totals) const;

 private:
  const Kernels<T>& kernels_;
  FactorShape shape_;
  Index pitch_;
  Index fit_size_;  // the sums, the inverse curvatures and two Gram matrices
  Buffer<T> fixed_;
};

}  // namespace cunmf::cpu
