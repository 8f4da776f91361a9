#include "cuda/blas.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <type_traits>

#include "cuda/cublas_api.hpp"

namespace cunmf::gpu {
namespace {

// Handles are kept for the next fit, because destroying one waits for the whole GPU. Each works
// only in the CUDA context that made it.
class IdleHandles {
 public:
  static IdleHandles& instance() {
    static auto* const handles = new IdleHandles;  // outlives plans that are static
    return *handles;
  }

  cublasHandle_t take(std::uint64_t context_id) {
    const std::scoped_lock lock(mutex_);
    const auto node = handles_.extract(context_id);
    return node ? node.mapped() : nullptr;
  }

  void give(std::uint64_t context_id, cublasHandle_t handle) {
    const std::scoped_lock lock(mutex_);
    handles_.emplace(context_id, handle);
  }

 private:
  std::mutex mutex_;
  std::multimap<std::uint64_t, cublasHandle_t> handles_;
};

// cuBLAS is column-major, so it sees a row-major matrix as its transpose. It is asked for
// outᵀ = rightᵀ · leftᵀ, and a row-major operand then needs no operation.
struct Operand {
  cublasOperation_t operation;
  Index leading;
};

template <class T>
Operand describe(const DenseView<T>& view) {
  const bool plain = is_row_major(view);
  const DenseView<T> stored = plain ? view : view.transposed();
  if (!is_row_major(stored)) throw InvalidInput("cuBLAS needs a row-major or column-major matrix");
  return {plain ? CUBLAS_OP_N : CUBLAS_OP_T, stored.rows == 1 ? stored.cols : stored.row_stride};
}

template <class T, class Single, class Double>
auto for_precision(Single single, Double wide) {
  if constexpr (std::is_same_v<T, float>) {
    return single;
  } else {
    return wide;
  }
}

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, DenseView<T> out, DenseView<const T> left,
                    DenseView<const T> right, T kept, const Repeat& repeat) {
  const CublasApi& api = cublas_api();
  const Operand a = describe(right);
  const Operand b = describe(left);
  const Index leading = describe(out).leading;
  const T one = 1;
  if (repeat.count == 1) {
    return for_precision<T>(api.sgemm, api.dgemm)(handle, a.operation, b.operation, out.cols,
                                                  out.rows, left.cols, &one, right.data, a.leading,
                                                  left.data, b.leading, &kept, out.data, leading);
  }
  return for_precision<T>(api.sgemm_batched, api.dgemm_batched)(
      handle, a.operation, b.operation, out.cols, out.rows, left.cols, &one, right.data, a.leading,
      repeat.right_step, left.data, b.leading, repeat.left_step, &kept, out.data, leading,
      repeat.out_step, repeat.count);
}

}  // namespace

Blas::~Blas() {
  if (handle_ != nullptr) IdleHandles::instance().give(context_id_, handle_);
}

// NVIDIA's recommended sizes.
std::size_t Blas::workspace_bytes() const {
  return std::size_t{context_.major_version() >= 9 ? 32U : 4U} << 20U;
}

void Blas::reserve() {
  if (workspace_) return;
  auto workspace = make_buffer<std::byte>(context_, static_cast<Index>(workspace_bytes()));
  if (handle_ == nullptr) {
    context_id_ = current_context_id();
    handle_ = IdleHandles::instance().take(context_id_);
  }
  if (handle_ == nullptr) {
    cublasHandle_t created = nullptr;
    check_status(cublas_api().create(&created), "starting");
    handle_ = created;
  }
  check_status(cublas_api().set_math_mode(
                   handle_, allow_tf32_ ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
               "setting its precision");
  workspace_ = std::move(workspace);
}

void Blas::check_status(int status, const char* doing) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw context_.out_of_memory(workspace_bytes());
  throw DeviceError(fmt::format("cuBLAS failed while {}: {}", doing,
                                cublas_api().status_string(static_cast<cublasStatus_t>(status))));
}

// Setting the stream drops the workspace, and without ours a captured product would allocate.
void Blas::follow_stream() {
  if (handle_stream_ == context_.stream()) return;
  handle_stream_.reset();  // in case only the first call succeeds
  check_status(cublas_api().set_stream(handle_, context_.stream()), "taking the stream");
  check_status(cublas_api().set_workspace(handle_, workspace_.get(), workspace_bytes()),
               "taking its workspace");
  handle_stream_ = context_.stream();
}

template <class T>
void Blas::multiply(DenseView<T> out, DenseView<const T> left, DenseView<const T> right, Into into,
                    const Repeat& repeat) {
  if (out.rows == 0 || out.cols == 0 || repeat.count == 0) return;
  reserve();
  follow_stream();
  Repeat steps = repeat;
  if (!is_row_major(out)) {
    out = out.transposed();
    left = std::exchange(right, left.transposed()).transposed();
    std::swap(steps.left_step, steps.right_step);
  }
  for (Index done = 0; done < left.cols; done += longest_inner_product) {
    const Index inner = std::min(longest_inner_product, left.cols - done);
    const T kept = into == Into::add || done > 0 ? 1 : 0;
    check_status(gemm(handle_, out, block_of(left, 0, left.rows, done, inner),
                      block_of(right, done, inner, 0, right.cols), kept, steps),
                 "multiplying matrices");
  }
}

template void Blas::multiply(DenseView<float>, DenseView<const float>, DenseView<const float>, Into,
                             const Repeat&);
template void Blas::multiply(DenseView<double>, DenseView<const double>, DenseView<const double>,
                             Into, const Repeat&);

}  // namespace cunmf::gpu
