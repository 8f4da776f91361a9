// Devices, errors and counters.
#include "machine.hpp"

#include <nvtx3/nvToolsExt.h>

#include <cstring>
#include <utility>

namespace simulated {
namespace {

std::vector<std::string> faults;
int contexts[device_count] = {0, 1};
thread_local int* context_of_thread = nullptr;
thread_local int device_last_set = 0;
thread_local std::string last_fault;

bool exists(int device) {
  return device >= 0 && device < device_count;
}

int get_context(void** context) {
  *context = context_of_thread;
  return 0;
}

int set_context(void* context) {
  context_of_thread = static_cast<int*>(context);
  return 0;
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

int current_device() {
  const auto held = lock();
  if (context_of_thread == nullptr) context_of_thread = &contexts[device_last_set];
  if (*context_of_thread == 0) ++running_counts().calls_on_first_gpu;
  return *context_of_thread;
}

cudaError_t fault(const std::string& what) {
  const auto held = lock();
  faults.push_back(last_fault = what);
  return cudaErrorInvalidValue;
}

std::vector<std::string> take_faults() {
  const auto held = lock();
  return std::exchange(faults, {});
}

}  // namespace simulated

using namespace simulated;

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaSuccess) return "no error";
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorInvalidDevice ? "invalid device ordinal" : last_fault.c_str();
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             void* /*status*/) {
  *function = nullptr;
  if (std::strcmp(name, "cuCtxGetCurrent") == 0) *function = reinterpret_cast<void*>(get_context);
  if (std::strcmp(name, "cuCtxSetCurrent") == 0) *function = reinterpret_cast<void*>(set_context);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = context_of_thread != nullptr ? *context_of_thread : device_last_set;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (!exists(device)) return cudaErrorInvalidDevice;
  device_last_set = device;
  context_of_thread = nullptr;
  current_device();
  return cudaSuccess;
}

// One multiprocessor, so that small inputs already go round the grid-stride loops. The second GPU
// has no memory pools, so that both ways of allocating are run.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (!exists(device)) return cudaErrorInvalidDevice;
  if (attribute == cudaDevAttrComputeCapabilityMajor) *value = 7;
  if (attribute == cudaDevAttrComputeCapabilityMinor) *value = 5;
  if (attribute == cudaDevAttrMultiProcessorCount) *value = 1;
  if (attribute == cudaDevAttrMemoryPoolsSupported) *value = device == 0 ? 1 : 0;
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
