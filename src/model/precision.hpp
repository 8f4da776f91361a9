// A model in the precision of the data that it is applied to.
#pragma once

#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>
#include <variant>

#include <cunmf/model.hpp>
#include <cunmf/read.hpp>

#include "core/dense_views.hpp"

namespace cunmf {

template <class T, class From>
DenseMatrix<T> in_precision(const DenseMatrix<From>& factor) {
  // Small entries beside large ones may round to zero, but the largest must survive.
  const double largest = *std::max_element(factor.values.begin(), factor.values.end());
  if (largest > std::numeric_limits<T>::max() ||
      (largest > 0 && largest < std::numeric_limits<T>::min())) {
    throw NeedsDouble("the model's factors are outside the range of float32; use float64");
  }
  DenseMatrix<T> copy(factor.rows, factor.cols);
  copy_on_host(copy.view(), factor.view());
  return copy;
}

template <class T>
Model<T> in_precision(std::variant<Model<float>, Model<double>> model) {
  if (auto* same = std::get_if<Model<T>>(&model)) return std::move(*same);
  const auto& other = std::get<std::is_same_v<T, float> ? 1 : 0>(model);
  return {{other, in_precision<T>(other.W), in_precision<T>(other.H)}, other};
}

}  // namespace cunmf
