#pragma once

#include <vector>

#include <cunmf/error.hpp>
#include <cunmf/matrix.hpp>

#include "core/dense_views.hpp"

namespace cunmf {

// A float32 host matrix as float64.
class Widened {
 public:
  explicit Widened(const MatrixView<float>& narrow) {
    if (narrow.memory != Memory::host) {
      throw InvalidOption("an array is in device memory, which the reference device cannot read");
    }
    if (narrow.is_sparse()) {
      values_.assign(narrow.values, narrow.values + narrow.stored);
      view_.format = narrow.format;
      view_.rows = narrow.rows;
      view_.cols = narrow.cols;
      view_.stored = narrow.stored;
      view_.offsets = narrow.offsets;
      view_.indices = narrow.indices;
      view_.values = values_.data();
    } else if (narrow.values != nullptr) {
      values_.resize(narrow.rows * narrow.cols);
      view_ = dense(values_.data(), narrow.rows, narrow.cols);
      copy_on_host(dense(values_.data(), narrow.rows, narrow.cols), narrow.as_dense());
    }
  }
  Widened(const Widened&) = delete;
  Widened& operator=(const Widened&) = delete;

  [[nodiscard]] const MatrixView<double>& view() const { return view_; }

 private:
  std::vector<double> values_;
  MatrixView<double> view_;
};

}  // namespace cunmf
