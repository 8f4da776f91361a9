#include "cpu/moments.hpp"

#include <algorithm>
#include <numeric>

namespace cunmf::cpu {

template <class T>
Moments<T>::Moments(Executor& memory, const Kernels<T>& kernels, const FactorShape& shape)
    : kernels_(kernels),
      shape_(shape),
      pitch_(round_up(shape.k, kernels.lanes)),
      fit_size_((2 + (shape.has_gram ? 2 * shape.k : 0)) * pitch_),
      fixed_(Buffer<T>::zeros(memory, shape.fits * fit_size_)) {}

template <class T>
void Moments<T>::convert_fixed(const FusedStep<T>& step, int fit) {
  const Index k = shape_.k;
  const double* totals = step.fixed_totals + fit * totals_length(shape_);
  T* sums = fixed_.data() + fit * fit_size_;
  std::copy_n(totals + sums_offset(), k, sums);
  if (!shape_.has_gram) return;
  const double* wide_gram = totals + gram_offset(shape_);
  T* gram = sums + 2 * pitch_;
  for (Index j = 0; j < k; ++j) std::copy_n(wide_gram + j * k, k, gram + j * pitch_);
  if (step.action != Action::coordinate) return;
  T* ahead = gram + k * pitch_;
  std::copy_n(gram, k * pitch_, ahead);
  for (Index j = step.first_free; j < k; ++j) {
    sums[pitch_ + j] =
        inverse_curvature(wide_gram[j * k + j], step.constants.l2, step.summary->max);
    const Index place = (j - step.first_free) % coordinate_block;
    std::fill_n(ahead + j * pitch_ + j - place, place + 1, T{0});
  }
}

template <class T>
FixedMoments<T> Moments<T>::fixed(int fit) const {
  const T* sums = fixed_.data() + fit * fit_size_;
  if (!shape_.has_gram) return {.sums = sums};
  const T* gram = sums + 2 * pitch_;
  return {gram, gram + shape_.k * pitch_, sums + pitch_, sums, pitch_};
}

template <class T>
Index Moments<T>::gram_size() const {
  return shape_.has_gram ? round_up(shape_.fits * pitch_ * shape_.k, 64) : 0;
}

// A fit's last vector may run on into columns that are not its own; those sums are never read.
template <class T>
void Moments<T>::add_gram(const T* tile, int rows, int fit, T* grams) const {
  const int band = std::max(kernels_.lanes, 4);
  const T* own = tile + fit * shape_.stride;
  for (int top = 0; top < shape_.k; top += band) {
    kernels_.gemm({own + top, 1, shape_.width, own, shape_.width,
                   grams + (Index{fit} * shape_.k + top) * pitch_, pitch_,
                   std::min(band, shape_.k - top), std::min(top + band, static_cast<int>(pitch_)),
                   rows, true});
  }
}

template <class T>
void Moments<T>::flush_grams(T* grams, double* totals) const {
  const Index k = shape_.k;
  for (int fit = 0; fit < shape_.fits; ++fit) {
    double* wide = totals + fit * totals_length(shape_) + gram_offset(shape_);
    const T* narrow = grams + fit * k * pitch_;
    for (Index i = 0; i < k; ++i) {
      for (Index j = 0; j <= i; ++j) wide[i * k + j] += narrow[i * pitch_ + j];
    }
  }
  std::fill_n(grams, gram_size(), T{0});
}

template <class T>
void Moments<T>::complete(double* totals, const double* fixed_totals) const {
  const Index k = shape_.k;
  double* gram = totals + gram_offset(shape_);
  for (Index i = 0; i < k; ++i) {
    totals[squares_offset(shape_) + i] = gram[i * k + i];
    for (Index j = 0; j < i; ++j) gram[j * k + i] = gram[i * k + j];
  }
  totals[total_fitted] =
      std::inner_product(gram, gram + k * k, fixed_totals + gram_offset(shape_), 0.0);
}

template class Moments<float>;
template class Moments<double>;

}  // namespace cunmf::cpu
