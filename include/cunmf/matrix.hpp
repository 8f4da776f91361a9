// Non-owning views of the caller's matrices, and two plain owning types for results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

namespace cunmf {

using Index = std::int64_t;

enum class Memory { host, device };
enum class Layout { row_major, column_major };
enum class Format { dense, csr, csc };

/// Entry (i, j) is data[i * row_stride + j * col_stride]. T is const for an input.
template <class T>
struct DenseView {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;
  Index col_stride = 0;
  Memory memory = Memory::host;

  /// Host memory only.
  T& operator()(Index row, Index col) const { return data[row * row_stride + col * col_stride]; }

  [[nodiscard]] DenseView transposed() const {
    return {data, cols, rows, col_stride, row_stride, memory};
  }

  /// Says that a raw pointer is a device pointer.
  [[nodiscard]] DenseView on_device() const {
    return {data, rows, cols, row_stride, col_stride, Memory::device};
  }

  template <class U, class = std::enable_if_t<std::is_same_v<U, const T> && !std::is_const_v<T>>>
  operator DenseView<U>() const {
    return {data, rows, cols, row_stride, col_stride, memory};
  }
};

/// An array of 32-bit or of 64-bit indices.
struct IndexArray {
  const void* data = nullptr;
  bool wide = false;

  IndexArray() = default;
  template <class Integer, class = std::enable_if_t<std::is_integral_v<Integer> &&
                                                    (sizeof(Integer) == 4 || sizeof(Integer) == 8)>>
  IndexArray(const Integer* indices) : data(indices), wide(sizeof(Integer) == 8) {}

  /// Host memory only.
  Index operator[](Index position) const {
    return wide ? static_cast<const std::int64_t*>(data)[position]
                : static_cast<const std::int32_t*>(data)[position];
  }
};

/// Any matrix that can be factorized. Make one with dense(), csr() or csc().
/// A sparse row may be unsorted and may store zeros; duplicates are summed.
template <class T>
struct MatrixView {
  Format format = Format::dense;
  Memory memory = Memory::host;
  Index rows = 0;
  Index cols = 0;
  const T* values = nullptr;
  Index row_stride = 0;  ///< dense only
  Index col_stride = 0;  ///< dense only
  Index stored = 0;      ///< sparse only: the length of `values` and of `indices`
  IndexArray offsets;    ///< sparse only
  IndexArray indices;    ///< sparse only

  MatrixView() = default;
  template <class U, class = std::enable_if_t<std::is_same_v<std::remove_const_t<U>, T>>>
  MatrixView(const DenseView<U>& view)
      : memory(view.memory),
        rows(view.rows),
        cols(view.cols),
        values(view.data),
        row_stride(view.row_stride),
        col_stride(view.col_stride) {}

  [[nodiscard]] bool is_sparse() const { return format != Format::dense; }

  [[nodiscard]] DenseView<const T> as_dense() const {
    return {values, rows, cols, row_stride, col_stride, memory};
  }

  [[nodiscard]] MatrixView transposed() const {
    MatrixView view = *this;
    std::swap(view.rows, view.cols);
    std::swap(view.row_stride, view.col_stride);
    if (is_sparse()) view.format = format == Format::csr ? Format::csc : Format::csr;
    return view;
  }

  /// Says that raw pointers are device pointers.
  [[nodiscard]] MatrixView on_device() const {
    MatrixView view = *this;
    view.memory = Memory::device;
    return view;
  }
};

namespace detail {

// A raw pointer is taken as host memory, and thrust::device_ptr, which is what
// thrust::device_vector::data() returns, as device memory.
template <class Pointer>
constexpr Memory memory_of = std::is_pointer_v<Pointer> ? Memory::host : Memory::device;

template <class Pointer>
auto raw(Pointer pointer) {
  if constexpr (std::is_pointer_v<Pointer>) {
    return pointer;
  } else {
    static_assert(!std::is_void_v<typename Pointer::iterator_category>,
                  "pass a raw pointer or a thrust::device_ptr");
    return pointer.get();
  }
}

template <class Pointer>
using Pointee = std::remove_pointer_t<decltype(raw(std::declval<Pointer>()))>;

}  // namespace detail

template <class Pointer>
auto dense(Pointer values, Index rows, Index cols, Layout layout = Layout::row_major) {
  const bool by_rows = layout == Layout::row_major;
  return DenseView<detail::Pointee<Pointer>>{
      detail::raw(values),       rows, cols, by_rows ? cols : 1, by_rows ? 1 : rows,
      detail::memory_of<Pointer>};
}

template <class Offsets, class Indices, class Values>
auto csr(Index rows, Index cols, Index stored, Offsets row_offsets, Indices column_indices,
         Values values) {
  static_assert(detail::memory_of<Offsets> == detail::memory_of<Values> &&
                    detail::memory_of<Indices> == detail::memory_of<Values>,
                "the three arrays of a sparse matrix must live in the same memory");
  MatrixView<std::remove_const_t<detail::Pointee<Values>>> view;
  view.format = Format::csr;
  view.memory = detail::memory_of<Values>;
  view.rows = rows;
  view.cols = cols;
  view.stored = stored;
  view.offsets = detail::raw(row_offsets);
  view.indices = detail::raw(column_indices);
  view.values = detail::raw(values);
  return view;
}

template <class Offsets, class Indices, class Values>
auto csc(Index rows, Index cols, Index stored, Offsets column_offsets, Indices row_indices,
         Values values) {
  const Index major = cols;
  const Index minor = rows;
  return csr(major, minor, stored, column_offsets, row_indices, values).transposed();
}

/// A row-major matrix on the host.
template <class T>
struct DenseMatrix {
  Index rows = 0;
  Index cols = 0;
  std::vector<T> values;

  DenseMatrix() = default;
  DenseMatrix(Index row_count, Index col_count, T fill = T{})
      : rows(row_count),
        cols(col_count),
        values(static_cast<std::size_t>(row_count * col_count), fill) {}

  T& operator()(Index row, Index col) { return view()(row, col); }
  const T& operator()(Index row, Index col) const { return view()(row, col); }

  DenseView<T> view() { return dense(values.data(), rows, cols); }
  [[nodiscard]] DenseView<const T> view() const { return dense(values.data(), rows, cols); }
};

/// A CSR matrix on the host.
template <class T>
struct SparseMatrix {
  Index rows = 0;
  Index cols = 0;
  std::vector<Index> offsets;
  std::vector<std::int32_t> indices;
  std::vector<T> values;

  [[nodiscard]] MatrixView<T> view() const {
    return csr(rows, cols, static_cast<Index>(values.size()), offsets.data(), indices.data(),
               values.data());
  }
};

}  // namespace cunmf
