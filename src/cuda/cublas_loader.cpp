#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>
#include <string>
#include <vector>

#include <cunmf/error.hpp>

#include "core/platform.hpp"
#include "cuda/context.hpp"
#include "cuda/cublas_api.hpp"

namespace cunmf::gpu {
namespace {

using Path = std::filesystem::path;

// The functions that we call are the same in both releases, and each has a CUDA runtime of its own.
struct Release {
  int major;
  const char* pip_folder;  // under site-packages/nvidia

  [[nodiscard]] std::string name() const { return fmt::format("libcublas.so.{}", major); }
  [[nodiscard]] std::string lt_name() const { return fmt::format("libcublasLt.so.{}", major); }
};

// cuBLAS 13 needs a driver for CUDA 13, and has no code for Volta.
bool machine_runs_13() {
  int driver = 0;
  int gpus = 0;
  if (!succeeded(cudaGetDeviceCount(&gpus))) return true;  // nothing speaks against it
  if (!succeeded(cudaDriverGetVersion(&driver)) || driver < 13000) return false;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    if (compute_capability(gpu) < 75) return false;
  }
  return true;
}

// The newest first, since only that may know the newest GPUs.
std::vector<Release> usable_releases() {
  constexpr Release twelve{12, "cublas/lib"};
  constexpr Release thirteen{13, "cu13/lib"};
  if (!machine_runs_13() && CUDART_VERSION < 13000) return {twelve};
  return {thirteen, twelve};
}

Path folder_that_holds(const void* address) {
  return Path(library_that_holds(address)).parent_path();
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

void* already_loaded(const Release& release) {
  if (void* library = open_library(release.name(), RTLD_NOLOAD)) return library;
  void* lt = open_library(release.lt_name(), RTLD_NOLOAD);
  if (lt == nullptr) return nullptr;
  if (void* library = open_beside(lt, release.name())) return library;
  throw DeviceError(fmt::format("this process has loaded a {} with no usable {} beside it",
                                release.lt_name(), release.name()));
}

// cuBLAS calls into cuBLASLt's internals, so the two must be of one release, and left to itself the
// dynamic linker may take them from different installs. So cuBLASLt is chosen first, and cuBLAS is
// the file beside it. pip puts its pair beside our package, and a bare name finds the system's.
void* open_cublas() {
  const std::vector<Release> releases = usable_releases();
  for (const Release& release : releases) {
    if (void* library = already_loaded(release)) return library;
  }
  const auto open_in = [](const Path& folder, const Release& release) {
    return open_beside(open_library(folder / release.lt_name()), release.name());
  };
  const Path pip = folder_that_holds(reinterpret_cast<void*>(&open_cublas)) / "../nvidia";
  for (const Release& release : releases) {
    if (void* library = open_in(pip / release.pip_folder, release)) return library;
  }
  for (const char* folder : {"", "/usr/local/cuda/lib64"}) {
    for (const Release& release : releases) {
      if (void* library = open_in(folder, release)) return library;
    }
  }
  throw DeviceError(
      fmt::format("cuBLAS ({}) could not be loaded; install the CUDA toolkit or cunmf's extra "
                  "[cu{}], or add cuBLAS's folder to LD_LIBRARY_PATH",
                  releases.front().name(), releases.front().major));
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
