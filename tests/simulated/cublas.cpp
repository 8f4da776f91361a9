// cuBLAS as plain loops, behind the argument rules that NVIDIA documents.
#include <algorithm>
#include <bit>
#include <type_traits>
#include <vector>

#include "cuda/cublas_api.hpp"
#include "machine.hpp"

struct cublasContext {
  CUcontext context = nullptr;
  cudaStream_t stream = nullptr;
  const void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

namespace simulated {
namespace {

using std::int64_t;

// Its address stands for the kernels behind all the products.
const char products = 0;

cublasStatus_t refuse(const std::string& what) {
  fault("cuBLAS: " + what);
  return CUBLAS_STATUS_INVALID_VALUE;
}

// A batch of column-major matrices, each `rows` × `cols` after its operation.
template <class T>
struct Matrices {
  T* data;
  cublasOperation_t operation;
  int64_t rows, cols, leading, stride;

  [[nodiscard]] int64_t stored_rows() const { return operation == CUBLAS_OP_N ? rows : cols; }
  [[nodiscard]] int64_t stored_cols() const { return operation == CUBLAS_OP_N ? cols : rows; }
  [[nodiscard]] int64_t span() const { return (stored_cols() - 1) * leading + stored_rows(); }
  [[nodiscard]] T* end(int64_t count) const { return data + (count - 1) * stride + span(); }

  [[nodiscard]] bool is_on_device(int64_t count) const {
    return stride >= 0 && is_device_memory(data, (end(count) - data) * sizeof(T));
  }

  // One after another, or side by side within the leading dimension.
  [[nodiscard]] bool are_apart(int64_t count) const {
    return count == 1 || stride >= span() ||
           (stride >= rows && (count - 1) * stride + rows <= leading);
  }

  T& operator()(int64_t index, int64_t i, int64_t j) const {
    return data[index * stride + (operation == CUBLAS_OP_N ? i + j * leading : j + i * leading)];
  }
};

template <class T>
T to_tf32(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xffffe000U);
  } else {
    return value;
  }
}

// Only the host's own arrays pass through here, and sanitizing it would take most of a test's time.
template <class T>
__attribute__((no_sanitize("address", "undefined"))) void add_multiple(T* sums, const T* terms,
                                                                       T weight, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += weight * terms[i];
}

// Sums are in the working precision and in one chain, which is the worst that cuBLAS might do.
template <class T>
void multiply(T alpha, const Matrices<const T>& a, const Matrices<const T>& b, T beta,
              const Matrices<T>& c, int64_t index, bool tf32) {
  const auto operand = [tf32](T value) { return tf32 ? to_tf32(value) : value; };
  std::vector<T> packed(a.rows * a.cols);
  for (int64_t l = 0; l < a.cols; ++l) {
    for (int64_t i = 0; i < a.rows; ++i) packed[l * a.rows + i] = operand(a(index, i, l));
  }
  std::vector<T> sums(c.rows);
  for (int64_t j = 0; j < c.cols; ++j) {
    std::fill(sums.begin(), sums.end(), T{0});
    for (int64_t l = 0; l < a.cols; ++l) {
      add_multiple(sums.data(), packed.data() + l * a.rows, operand(b(index, l, j)), c.rows);
    }
    for (int64_t i = 0; i < c.rows; ++i) {
      T& out = c(index, i, j);
      out = alpha * sums[i] + (beta == 0 ? 0 : beta * out);  // C is not read where beta is zero
    }
  }
}

}  // namespace

template <class T>
cublasStatus_t gemm_batched(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int64_t m, int64_t n, int64_t k,
                            const T* alpha, const T* A, int64_t lda, long long stride_a, const T* B,
                            int64_t ldb, long long stride_b, const T* beta, T* C, int64_t ldc,
                            long long stride_c, int64_t count) {
  const auto held = lock();
  const Matrices<const T> a{A, transa, m, k, lda, stride_a};
  const Matrices<const T> b{B, transb, k, n, ldb, stride_b};
  const Matrices<T> c{C, CUBLAS_OP_N, m, n, ldc, stride_c};
  if (handle->context != current_context()) return refuse("the handle's context is not current");
  if (std::min({m, n, k, count}) < 1) return refuse("an empty or negative size");
  if (lda < a.stored_rows() || ldb < b.stored_rows() || ldc < m) {
    return refuse("a leading dimension is too small");
  }
  if (!a.is_on_device(count) || !b.is_on_device(count) || !c.is_on_device(count)) {
    return refuse("a matrix does not lie within device memory");
  }
  if (!c.are_apart(count)) return refuse("the outputs of a batch overlap");
  if ((C < a.end(count) && A < c.end(count)) || (C < b.end(count) && B < c.end(count))) {
    return refuse("the output overlaps an input");
  }
  if (handle->workspace == nullptr) {
    ++running_counts().allocations;
    if (is_capturing(handle->stream)) return refuse("a captured product has no workspace");
  } else if (!is_device_memory(handle->workspace, handle->workspace_bytes)) {
    return refuse("the workspace has been freed");
  }
  ++running_counts().launches;
  const bool tf32 = handle->mode == CUBLAS_TF32_TENSOR_OP_MATH;
  const cudaError_t status =
      enqueue_kernel(&products, handle->stream, [=, scale = *alpha, kept = *beta] {
        for (int64_t index = 0; index < count; ++index) multiply(scale, a, b, kept, c, index, tf32);
        return true;
      });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                    int64_t m, int64_t n, int64_t k, const T* alpha, const T* A, int64_t lda,
                    const T* B, int64_t ldb, const T* beta, T* C, int64_t ldc) {
  return gemm_batched(handle, transa, transb, m, n, k, alpha, A, lda, 0, B, ldb, 0, beta, C, ldc, 0,
                      1);
}

}  // namespace simulated

using namespace simulated;

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  if (admit_call() != cudaSuccess) return CUBLAS_STATUS_INVALID_VALUE;
  const auto held = lock();
  ++running_counts().allocations;
  *handle = new cublasContext{current_context()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  if (admit_call() != cudaSuccess) return CUBLAS_STATUS_INVALID_VALUE;
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  if (admit_call() != cudaSuccess) return CUBLAS_STATUS_INVALID_VALUE;
  if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) {
    return refuse("the workspace is not aligned to 256 bytes");
  }
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  if (admit_call() != cudaSuccess) return CUBLAS_STATUS_INVALID_VALUE;
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) {
  return cudaGetErrorString(cudaErrorInvalidValue);
}

const cunmf::gpu::CublasApi& cunmf::gpu::cublas_api() {
  static const CublasApi api{
      cublasCreate_v2,   cublasSetStream_v2,           cublasSetWorkspace_v2,
      cublasSetMathMode, cublasGetStatusString,        cublasSgemm_v2_64,
      cublasDgemm_v2_64, cublasSgemmStridedBatched_64, cublasDgemmStridedBatched_64};
  return api;
}
