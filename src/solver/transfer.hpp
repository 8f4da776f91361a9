// Moves dense matrices between the caller's memory and a back end's.
#pragma once

#include "backend.hpp"
#include "solver/buffer.hpp"

namespace cunmf {

// A process with no rows has no array to point to.
template <class T>
bool is_given(DenseView<T> view) {
  return view.data != nullptr || (view.rows == 0 && view.cols > 0);
}

template <class T>
bool is_row_major(DenseView<T> view) {
  return view.col_stride == 1 && view.row_stride >= view.cols;
}

template <class T>
bool is_contiguous(DenseView<T> view) {
  return (view.col_stride == 1 && view.row_stride == view.cols) ||
         (view.row_stride == 1 && view.col_stride == view.rows);
}

template <class To, class From>
void copy_on_host(DenseView<To> to, DenseView<From> from) {
  for (Index row = 0; row < to.rows; ++row) {
    for (Index col = 0; col < to.cols; ++col) to(row, col) = static_cast<To>(from(row, col));
  }
}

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
