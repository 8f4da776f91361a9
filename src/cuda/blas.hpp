// Matrix products by cuBLAS, on views in either layout.
#pragma once

#include <optional>

#include "cuda/context.hpp"

struct cublasContext;

namespace cunmf::gpu {

// A whole inner product may be summed in one float32 register. Cutting it here bounds that error
// however many rows V has.
inline constexpr Index longest_inner_product = Index{1} << 16;

// The same product `count` times, with each matrix moving on by its step.
struct Repeat {
  Index count = 1;
  Index out_step = 0;
  Index left_step = 0;
  Index right_step = 0;
};

enum class Into { replace, add };

class Blas {
 public:
  Blas(Context& context, bool allow_tf32) : context_(context), allow_tf32_(allow_tf32) {}
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  [[nodiscard]] std::size_t workspace_bytes() const;

  // Gets a handle and its workspace. After this, multiply() neither allocates nor waits.
  void reserve();

  // out = left · right, or out += that. Each view has a unit stride on one axis.
  template <class T>
  void multiply(DenseView<T> out, DenseView<const T> left, DenseView<const T> right,
                Into into = Into::replace, const Repeat& repeat = {});

 private:
  void check_status(int status, const char* doing) const;
  void follow_stream();

  Context& context_;
  bool allow_tf32_;
  cublasContext* handle_ = nullptr;
  std::uint64_t context_id_ = 0;  // the handle's
  Buffer<std::byte> workspace_;
  std::optional<cudaStream_t> handle_stream_;
};

// Rows [row, row + rows) and columns [col, col + cols) of a view.
template <class T>
DenseView<T> block_of(DenseView<T> view, Index row, Index rows, Index col, Index cols) {
  view.data += row * view.row_stride + col * view.col_stride;
  view.rows = rows;
  view.cols = cols;
  return view;
}

// The first `cols` columns of rows that are `pitch` apart.
template <class T>
DenseView<T> by_rows(T* data, Index rows, Index cols, Index pitch) {
  return {data, rows, cols, pitch, 1, Memory::device};
}

// Whether each row is contiguous and apart from the next.
template <class T>
bool is_row_major(const DenseView<T>& view) {
  return (view.cols == 1 || view.col_stride == 1) &&
         (view.rows == 1 || view.row_stride >= view.cols);
}

}  // namespace cunmf::gpu
