// Devices, errors and counters.
#include "machine.hpp"

#include <nvtx3/nvToolsExt.h>

#include <map>
#include <set>
#include <utility>

#include "cuda/driver.hpp"
#include "failures.hpp"

struct CUctx_st {
  int device;
};

namespace simulated {
namespace {

std::vector<std::string> faults;
std::set<const void*> loaded_kernels;
// Each GPU's primary context, and then another on GPU 0.
CUctx_st contexts[device_count + 1] = {{0}, {1}, {0}};
thread_local CUcontext context_of_thread = nullptr;
thread_local int device_last_set = 0;
thread_local std::string last_fault;

bool exists(int device) {
  return device >= 0 && device < device_count;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

Counts& running_counts() {
  static Counts counts;
  return counts;
}

Counts counts() {
  const auto held = lock();
  return running_counts();
}

CUcontext current_context() {
  const auto held = lock();
  if (context_of_thread == nullptr) context_of_thread = &contexts[device_last_set];
  if (context_of_thread->device == 0) ++running_counts().calls_on_first_gpu;
  return context_of_thread;
}

int current_device() {
  return current_context()->device;
}

void use_own_context() {
  context_of_thread = &contexts[device_count];
}

void load_kernel(const void* kernel) {
  const auto held = lock();
  if (loaded_kernels.insert(kernel).second) ++running_counts().waits;
}

void unload_kernels() {
  const auto held = lock();
  loaded_kernels.clear();
}

cudaError_t fault(const std::string& what) {
  const auto held = lock();
  faults.push_back(last_fault = what);
  return cudaErrorInvalidValue;
}

std::vector<std::string> take_faults() {
  const auto held = lock();
  reset_contexts();
  return std::exchange(faults, {});
}

}  // namespace simulated

using namespace simulated;

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = context_of_thread;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  context_of_thread = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  if (context == nullptr) context = context_of_thread;
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *id = context - contexts;
  return CUDA_SUCCESS;
}

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaSuccess) return "no error";
  if (error == cudaErrorUnknown) return "a failure that a test has asked for";
  if (error == cudaErrorLaunchFailure) return "an earlier fault has ended the context";
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorInvalidDevice ? "invalid device ordinal" : last_fault.c_str();
}

cudaError_t cudaDriverGetVersion(int* version) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  *version = CUDART_VERSION;
  return cudaSuccess;
}

void* cunmf::gpu::driver_function(const char* name) {
  std::map<std::string, void*> functions{
      {"cuCtxGetCurrent", reinterpret_cast<void*>(cuCtxGetCurrent)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(cuCtxSetCurrent)},
      {"cuCtxGetId", reinterpret_cast<void*>(cuCtxGetId)},
      {"cuPointerGetAttributes", reinterpret_cast<void*>(cuPointerGetAttributes)}};
  return functions[name];
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  *count = device_count;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  *device = context_of_thread != nullptr ? context_of_thread->device : device_last_set;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  if (!exists(device)) return cudaErrorInvalidDevice;
  device_last_set = device;
  context_of_thread = nullptr;
  current_device();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (!exists(device)) return cudaErrorInvalidDevice;
  *properties = {"simulated device (not a GPU)"};
  std::size_t free = 0;
  return cudaMemGetInfo(&free, &properties->totalGlobalMem);
}

int nvtxRangePushA(const char* /*name*/) {
  const auto held = lock();
  ++running_counts().ranges;
  return static_cast<int>(running_counts().open_ranges++);
}

int nvtxRangePop() {
  const auto held = lock();
  return static_cast<int>(--running_counts().open_ranges);
}
