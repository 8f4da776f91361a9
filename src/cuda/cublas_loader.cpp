#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>
#include <string>

#include <cunmf/error.hpp>

#include "cuda/cublas_api.hpp"

namespace cunmf::gpu {
namespace {

using Path = std::filesystem::path;

Path folder_that_holds(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return Path(info.dli_fname != nullptr ? info.dli_fname : "").parent_path();
}

void* open_library(const Path& path, int flags = 0) {
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
}

// Takes over `lt`, an open cuBLASLt or null.
void* open_beside(void* lt, const std::string& name) {
  if (lt == nullptr) return nullptr;
  const void* function = dlsym(lt, "cublasLtGetVersion");
  void* library = function != nullptr ? open_library(folder_that_holds(function) / name) : nullptr;
  dlclose(lt);  // cuBLAS holds it from here on
  return library;
}

// cuBLAS calls into cuBLASLt's internals, so the two must be of one release, and left to itself the
// dynamic linker may take them from different installs. So cuBLASLt is chosen first, and cuBLAS is
// the file beside it. pip puts its pair beside our package, and a bare name finds the system's.
void* open_cublas() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  const std::string lt_name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  if (void* library = open_library(name, RTLD_NOLOAD)) return library;
  if (void* lt = open_library(lt_name, RTLD_NOLOAD)) {
    if (void* library = open_beside(lt, name)) return library;
    throw DeviceError(
        fmt::format("this process has loaded a {} with no usable {} beside it", lt_name, name));
  }
  const Path from_pip = folder_that_holds(reinterpret_cast<void*>(&open_cublas)) /
                        fmt::format("../nvidia/cu{}/lib", CUBLAS_VER_MAJOR);
  for (const Path& folder : {from_pip, {}, {"/usr/local/cuda/lib64"}}) {
    if (void* library = open_beside(open_library(folder / lt_name), name)) return library;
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
