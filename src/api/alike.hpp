#pragma once

#include <algorithm>
#include <vector>

#include "backends.hpp"
#include "core/buffer.hpp"
#include "kernels/conditioning.hpp"
#include "kernels/newton_steps.hpp"

namespace cunmf {

// Whether float32 would leave a W solved against this H, on the host, wrong by about 1e-3 or more.
// That error goes as the square of H's condition number.
inline bool too_alike_for_float32(DenseView<const float> H, const Options& options) {
  const auto k = static_cast<int>(H.rows);
  const auto host = make_cpu_backend<float>({.threads = options.threads});
  const auto are_alike = [&](Index step) {
    const DenseView<const float> columns{H.data, divide_up(H.cols, step), k, H.col_stride * step,
                                         H.row_stride};
    const TallBuffer<float> tall(*host, columns.rows, k);
    host->copy_matrix(tall.columns(0, k), columns, 1);
    std::vector<double> gram(Index{k} * k);
    std::vector<double> scratch(triangle(k));
    host->gram(tall.in(), gram.data());
    for (Index j = 0; j < k && step > 1; ++j) {
      if (gram[j * k + j] == 0) return true;
    }
    return has_eigenvalue_below(3e-4, gram.data(), k, 0, scratch.data());
  };
  // Most components can be told apart by a sample of their columns.
  const Index step = H.cols / (32 * Index{k});
  return (step < 2 || are_alike(step)) && are_alike(1);
}

}  // namespace cunmf
