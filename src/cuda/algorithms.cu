// The only file that includes Thrust, which is slow to compile.
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/system/cuda/execution_policy.h>
#include <thrust/system_error.h>

#include <string>

#include "cuda/algorithms.hpp"

namespace cunmf::gpu {
namespace {

struct ThrustAllocator {
  using value_type = char;
  Context* context;

  [[nodiscard]] char* allocate(std::size_t bytes) const {
    return static_cast<char*>(context->allocate(bytes));
  }
  void deallocate(char* pointer, std::size_t bytes) const { context->deallocate(pointer, bytes); }
};

// Calls `run` with a policy that uses the caller's stream and allocator.
template <class Run>
void with_thrust(Context& context, Run run) {
  ThrustAllocator allocator{&context};
  try {
    run(thrust::cuda::par_nosync(allocator).on(context.stream()));
  } catch (const thrust::system_error& error) {
    throw DeviceError(std::string("CUDA failed while preparing a sparse matrix: ") + error.what());
  }
}

}  // namespace

Index sum_in_place(Context& context, Index* numbers, Index count) {
  with_thrust(context, [&](const auto& policy) {
    thrust::exclusive_scan(policy, numbers, numbers + count + 1, numbers, Index{0});
  });
  return context.read(numbers + count);
}

void sort_by_key(Context& context, std::uint32_t* keys, std::uint32_t* values, Index count) {
  if (count == 0) return;
  with_thrust(context, [&](const auto& policy) {
    thrust::stable_sort_by_key(policy, keys, keys + count, values);
  });
}

// A radix sort copies keys and values, and keeps 1 KiB of counters for each few thousand of them.
std::size_t sort_bytes(Index count) {
  return bytes_for<std::uint32_t>(2 * count) + static_cast<std::size_t>(count) + (64U << 10U);
}

}  // namespace cunmf::gpu
