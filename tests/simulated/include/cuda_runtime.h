// The simulated device's stand-in for the CUDA C++ language: keywords and launches.
#pragma once

#include <cuda_runtime_api.h>
#include <device_functions.h>

#include <functional>
#include <initializer_list>
#include <tuple>
#include <type_traits>

#undef __host__  // Thrust may have defined these three
#undef __device__
#undef __forceinline__
#define __host__
#define __device__
#define __forceinline__ inline
#define __global__ __attribute__((unused))
#define __grid_constant__
#define __launch_bounds__(...)
// Only the extern array is simulated. A local would be each thread's own, and cannot be weak.
#define __shared__ __attribute__((weak))

namespace simulated {

int ptx_version();
void load_kernel(const void* kernel);
cudaError_t allow_shared_bytes(const void* kernel, int bytes);

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel,
                   std::initializer_list<const void*> pointers, std::function<void()> thread);

template <class Argument>
const void* address_in(const Argument& argument) {
  if constexpr (std::is_pointer_v<Argument>) {
    return argument;
  } else if constexpr (requires { static_cast<const void*>(argument.data); }) {
    return argument.data;
  } else {
    return nullptr;
  }
}

}  // namespace simulated

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* kernel) {
  attributes->ptxVersion = simulated::ptx_version();
  simulated::load_kernel(reinterpret_cast<const void*>(kernel));
  return cudaSuccess;
}

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute /*attribute*/, int bytes) {
  return simulated::allow_shared_bytes(reinterpret_cast<const void*>(kernel), bytes);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert(sizeof(std::tuple<Parameters...>) <= 4096);
  return [&](Parameters... copies) {
    // A kernel's arguments are not in global memory, so reading them is not reported.
    const auto thread = [=]() __attribute__((no_sanitize("thread"))) { kernel(copies...); };
    return simulated::launch(*config, reinterpret_cast<const void*>(kernel),
                             {simulated::address_in(copies)...}, thread);
  }(arguments...);
}
