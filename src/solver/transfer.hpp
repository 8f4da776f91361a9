// Moves dense matrices between the caller's memory and a back end's.
#pragma once

#include "backend.hpp"
#include "core/buffer.hpp"
#include "core/dense_views.hpp"

namespace cunmf {

// A view in back-end memory, with the upload behind it if one was needed.
template <class T>
struct Staged {
  DenseView<const T> view;
  Buffer<T> storage;
};

template <class T>
Staged<T> stage(Backend<T>& backend, DenseView<const T> view) {
  if (view.memory == backend.memory()) return {view, {}};
  DenseMatrix<T> packed;
  if (!is_contiguous(view)) {
    packed = DenseMatrix<T>(view.rows, view.cols);
    copy_on_host(packed.view(), view);
    view = packed.view();
  }
  auto storage = Buffer<T>::copy_of(backend, view.data, view.rows * view.cols);
  view.data = storage.data();
  view.memory = backend.memory();
  return {view, std::move(storage)};
}

// to = from · scale, where `to` is the caller's. This waits only if it has to leave the device.
template <class T>
void deliver(Backend<T>& backend, DenseView<T> to, DenseView<const T> from, double scale) {
  if (to.memory == backend.memory()) {
    backend.copy_matrix(to, from, scale);
    return;
  }
  const Buffer<T> packed(backend, to.rows * to.cols);
  if (is_contiguous(to)) {
    backend.copy_matrix(
        {packed.data(), to.rows, to.cols, to.row_stride, to.col_stride, backend.memory()}, from,
        scale);
    backend.copy(to.data, packed.data(), to.rows * to.cols * sizeof(T));
    backend.wait();
    return;
  }
  backend.copy_matrix(dense(packed.data(), to.rows, to.cols).on_device(), from, scale);
  const std::vector<T> host = download(backend, packed.data(), to.rows * to.cols);
  copy_on_host(to, dense(host.data(), to.rows, to.cols));
}

}  // namespace cunmf
