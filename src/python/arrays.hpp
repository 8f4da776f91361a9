// Python's arrays as the library's views, and the library's results as NumPy arrays.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cunmf/dataset.hpp>
#include <cunmf/error.hpp>
#include <cunmf/matrix.hpp>

namespace cunmf::python {

namespace nb = nanobind;

// A matrix that Python lends us. Each array is a NumPy array or a DLPack capsule, never an object
// that nanobind would call __dlpack__ on, because it passes no stream.
class Matrix {
 public:
  explicit Matrix(nb::handle values);
  Matrix(Format format, Index rows, Index cols, nb::handle offsets, nb::handle indices,
         nb::handle values);

  [[nodiscard]] Index rows() const { return layout_.rows; }
  [[nodiscard]] Index cols() const { return layout_.cols; }
  [[nodiscard]] bool is_double() const { return values_.dtype() == nb::dtype<double>(); }

  template <class T>
  [[nodiscard]] MatrixView<T> view() const {
    if (values_.dtype() != nb::dtype<T>()) throw InvalidInput("the matrices differ in precision");
    MatrixView<T> view(DenseView<const T>{static_cast<const T*>(values_.data()), rows(), cols(),
                                          layout_.row_stride, layout_.col_stride, layout_.memory});
    view.format = layout_.format;
    view.stored = layout_.stored;
    view.offsets = layout_.offsets;
    view.indices = layout_.indices;
    return view;
  }

  template <class T>
  [[nodiscard]] DenseView<const T> dense() const {
    if (layout_.is_sparse()) throw InvalidInput("W and H must be dense");
    return view<T>().as_dense();
  }

  // Only for an array that the package has just made and that nobody else has seen.
  template <class T>
  [[nodiscard]] DenseView<T> output() const {
    const DenseView<const T> from = dense<T>();
    return {const_cast<T*>(from.data), from.rows,       from.cols,
            from.row_stride,           from.col_stride, from.memory};
  }

 private:
  nb::ndarray<nb::ro> values_;
  nb::ndarray<nb::ro> offsets_;
  nb::ndarray<nb::ro> indices_;
  MatrixView<char> layout_;  // everything but the values
};

// Calls `body` with a float or a double, as the matrix holds.
template <class Body>
auto in_precision_of(const Matrix& matrix, const Body& body) {
  return matrix.is_double() ? body(double{}) : body(float{});
}

// The array takes over the vector's memory.
template <class T>
nb::object to_numpy(std::vector<T> values, const std::vector<std::size_t>& shape) {
  auto held = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(
      held.get(), [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  T* data = held.release()->data();
  return nb::cast(nb::ndarray<nb::numpy, T>(data, shape.size(), shape.data(), owner));
}

template <class T>
nb::object to_numpy(std::vector<T> values) {
  const std::size_t size = values.size();
  return to_numpy(std::move(values), {size});
}

template <class T>
nb::object to_numpy(DenseMatrix<T> matrix) {
  return to_numpy(std::move(matrix.values),
                  {static_cast<std::size_t>(matrix.rows), static_cast<std::size_t>(matrix.cols)});
}

// An array, or for a sparse matrix (shape, offsets, indices, values).
template <class T>
nb::object take_matrix(Dataset<T>& data) {
  if (auto* dense = std::get_if<DenseMatrix<T>>(&data.matrix)) return to_numpy(std::move(*dense));
  auto& sparse = std::get<SparseMatrix<T>>(data.matrix);
  return nb::make_tuple(nb::make_tuple(sparse.rows, sparse.cols),
                        to_numpy(std::move(sparse.offsets)), to_numpy(std::move(sparse.indices)),
                        to_numpy(std::move(sparse.values)));
}

using Doubles = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;

inline std::vector<double> to_vector(const Doubles& array) {
  return {array.data(), array.data() + array.size()};
}

void bind_arrays(nb::module_& module);
void bind_fields(nb::module_& module);
void bind_fits(nb::module_& module);
void bind_files(nb::module_& module);
void bind_journal(nb::module_& module);
void bind_models(nb::module_& module);
void bind_processes(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_reading(nb::module_& module);
void bind_sklearn(nb::module_& module);
void bind_topics(nb::module_& module);

}  // namespace cunmf::python
