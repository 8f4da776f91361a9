// The cuBLAS functions that the back end calls. They are looked up at run time, so that the library
// loads on a machine without cuBLAS.
#pragma once

#include <cublas_v2.h>

namespace cunmf::gpu {

struct CublasApi {
  decltype(&cublasCreate_v2) create;
  decltype(&cublasSetStream_v2) set_stream;
  decltype(&cublasSetWorkspace_v2) set_workspace;
  decltype(&cublasSetMathMode) set_math_mode;
  decltype(&cublasGetStatusString) status_string;
  decltype(&cublasSgemm_v2_64) sgemm;
  decltype(&cublasDgemm_v2_64) dgemm;
  decltype(&cublasSgemmStridedBatched_64) sgemm_batched;
  decltype(&cublasDgemmStridedBatched_64) dgemm_batched;
};

// Loads cuBLAS on the first call. Throws DeviceError where it cannot be found.
const CublasApi& cublas_api();

}  // namespace cunmf::gpu
