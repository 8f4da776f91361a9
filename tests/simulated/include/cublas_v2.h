// The simulated device's stand-in for the part of cuBLAS that cunmf calls.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

enum cublasStatus_t {
  CUBLAS_STATUS_SUCCESS,
  CUBLAS_STATUS_ALLOC_FAILED,
  CUBLAS_STATUS_INVALID_VALUE,
};

enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TF32_TENSOR_OP_MATH };

using cublasHandle_t = struct cublasContext*;

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle);
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, std::size_t bytes);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
const char* cublasGetStatusString(cublasStatus_t status);

namespace simulated {

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                    std::int64_t m, std::int64_t n, std::int64_t k, const T* alpha, const T* A,
                    std::int64_t lda, const T* B, std::int64_t ldb, const T* beta, T* C,
                    std::int64_t ldc);

template <class T>
cublasStatus_t gemm_batched(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, std::int64_t m, std::int64_t n,
                            std::int64_t k, const T* alpha, const T* A, std::int64_t lda,
                            long long stride_a, const T* B, std::int64_t ldb, long long stride_b,
                            const T* beta, T* C, std::int64_t ldc, long long stride_c,
                            std::int64_t count);

}  // namespace simulated

#define cublasSgemm_v2_64 simulated::gemm<float>
#define cublasDgemm_v2_64 simulated::gemm<double>
#define cublasSgemmStridedBatched_64 simulated::gemm_batched<float>
#define cublasDgemmStridedBatched_64 simulated::gemm_batched<double>
