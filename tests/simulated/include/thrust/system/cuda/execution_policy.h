// The simulated device's stand-in for Thrust's CUDA policy, which runs on Thrust's host system.
#pragma once

#include <cuda_runtime_api.h>
#include <thrust/detail/execute_with_allocator.h>
#include <thrust/system/cpp/execution_policy.h>

#include <memory>

namespace simulated {

// Finishes the stream's work, and lets the host act as the device while the result is held.
std::shared_ptr<void> act_as_device(cudaStream_t stream);

}  // namespace simulated

THRUST_NAMESPACE_BEGIN
namespace cuda {

template <class Allocator>
class par_nosync {
 public:
  explicit par_nosync(Allocator& allocator) : allocator_(allocator) {}

  auto on(cudaStream_t stream) {
    access_ = simulated::act_as_device(stream);
    return thrust::cpp::par(allocator_);
  }

 private:
  Allocator& allocator_;
  std::shared_ptr<void> access_;
};

}  // namespace cuda
THRUST_NAMESPACE_END
