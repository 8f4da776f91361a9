#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <cunmf/options.hpp>

#include "core/dense_views.hpp"

namespace cunmf {

// The outputs may be the start's own arrays. If a GPU fails while it is writing them, the CPU still
// needs the start.
template <class T>
class KeptStart {
 public:
  explicit KeptStart(const Start<T>& given) : start_(given) {}
  KeptStart(const KeptStart&) = delete;
  KeptStart& operator=(const KeptStart&) = delete;

  [[nodiscard]] const Start<T>& start() const { return start_; }

  void protect_from(DenseView<const T> W, DenseView<const T> H) {
    for (auto [factor, copy] : {std::pair{&start_.W, &w_}, std::pair{&start_.H, &h_}}) {
      if (!overlap_on_host(*factor, W) && !overlap_on_host(*factor, H)) continue;
      *copy = {factor->rows, factor->cols};
      copy_on_host(copy->view(), *factor);
      *factor = copy->view();
    }
  }

 private:
  // The lowest and highest addresses of the entries.
  static std::pair<std::intptr_t, std::intptr_t> extent(DenseView<const T> view) {
    const Index down = (view.rows - 1) * view.row_stride * Index{sizeof(T)};
    const Index across = (view.cols - 1) * view.col_stride * Index{sizeof(T)};
    const auto first = reinterpret_cast<std::intptr_t>(view.data);
    const auto [low, high] = std::minmax({Index{0}, down, across, down + across});
    return {first + low, first + high};
  }

  static bool overlap_on_host(DenseView<const T> a, DenseView<const T> b) {
    const auto is_on_host = [](DenseView<const T> view) {
      return view.data != nullptr && view.memory == Memory::host;
    };
    return is_on_host(a) && is_on_host(b) && extent(a).first <= extent(b).second &&
           extent(b).first <= extent(a).second;
  }

  Start<T> start_;
  DenseMatrix<T> w_;
  DenseMatrix<T> h_;
};

}  // namespace cunmf
