#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>
#include <string>

#include <cunmf/error.hpp>

#include "cuda/cublas_api.hpp"

namespace cunmf::gpu {
namespace {

std::filesystem::path own_folder() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_folder), &info);
  return std::filesystem::path(info.dli_fname != nullptr ? info.dli_fname : "").parent_path();
}

// The bare name finds a copy that the process already has, such as PyTorch's, and then the
// system's. pip puts its copy beside our package.
void* open_cublas() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  const std::filesystem::path from_pip =
      own_folder() / fmt::format("../nvidia/cu{}/lib", CUBLAS_VER_MAJOR);
  for (const std::filesystem::path& folder : {{}, from_pip, {"/usr/local/cuda/lib64"}}) {
    if (void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  throw DeviceError(fmt::format(
      "cuBLAS ({}) could not be loaded; install the CUDA toolkit or `pip install nvidia-cublas`, "
      "or add its folder to LD_LIBRARY_PATH",
      name));
}

CublasApi load() {
  void* library = open_cublas();
  const auto find = [library]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) throw DeviceError(fmt::format("cuBLAS has no function {}", name));
  };
  CublasApi api{};
  find(api.create, "cublasCreate_v2");
  find(api.set_stream, "cublasSetStream_v2");
  find(api.set_workspace, "cublasSetWorkspace_v2");
  find(api.set_math_mode, "cublasSetMathMode");
  find(api.status_string, "cublasGetStatusString");
  find(api.sgemm, "cublasSgemm_v2_64");
  find(api.dgemm, "cublasDgemm_v2_64");
  find(api.sgemm_batched, "cublasSgemmStridedBatched_64");
  find(api.dgemm_batched, "cublasDgemmStridedBatched_64");
  return api;
}

}  // namespace

const CublasApi& cublas_api() {
  static const CublasApi api = load();
  return api;
}

}  // namespace cunmf::gpu
