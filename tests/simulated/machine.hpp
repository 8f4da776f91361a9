// What the simulated device's own files share.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <span>
#include <string>

#include "simulated.hpp"

namespace simulated {

inline constexpr int device_count = 2;

// NaN as a float or double, and -1 as an integer.
inline constexpr int poison = 0xff;

// Every call into the device holds this.
std::unique_lock<std::recursive_mutex> lock();

Counts& running_counts();
// As in CUDA, a call that needs a device gives the thread a context if it has none.
CUcontext current_context();
int current_device();

// Records a broken rule, and returns the error for the call that broke it.
cudaError_t fault(const std::string& what);

// Returns false if it faulted.
using Work = std::function<bool()>;

// Each call of the runtime or of cuBLAS asks this once, and fails with it unless it is success.
cudaError_t admit_call();
// Work that ends the context if it faults, and is dropped if the context has ended.
Work in_current_context(Work work);

// Work runs only when something waits for its stream, so a missing wait or a wrong stream shows.
cudaError_t enqueue(cudaStream_t stream, Work work);
// The same for work that a test can break.
cudaError_t enqueue_kernel(const void* kernel, cudaStream_t stream, Work work);
// For the machine's own bookkeeping, which is no call and runs whatever has failed.
cudaError_t enqueue_always(cudaStream_t stream, Work work);
bool is_capturing(cudaStream_t stream);
void finish_all_streams();

// Whether all these bytes lie in one live allocation that the current device can reach.
bool is_device_memory(const void* pointer, std::size_t bytes);

// Those that queued work may still touch, without large workspaces.
std::vector<std::span<char>> small_allocations();

// Under AddressSanitizer, device memory can be touched only while one of these lives.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

}  // namespace simulated
