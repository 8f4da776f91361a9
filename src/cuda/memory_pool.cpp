#include "cuda/memory_pool.hpp"

#include <cstdint>
#include <map>
#include <mutex>

#include "cuda/context.hpp"

namespace cunmf::gpu {

MemoryPool& MemoryPool::of(int gpu) {
  static std::mutex mutex;
  static auto* const pools = new std::map<int, MemoryPool*>;  // outlives plans that are static
  const std::scoped_lock lock(mutex);
  MemoryPool*& pool = (*pools)[gpu];
  if (pool == nullptr) pool = new MemoryPool(gpu);
  return *pool;
}

MemoryPool::MemoryPool(int gpu) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = gpu;
  check(cudaMemPoolCreate(&pool_, &properties), "making a memory pool");
  std::uint64_t never = UINT64_MAX;
  const cudaError_t status =
      cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &never);
  if (status != cudaSuccess) cudaMemPoolDestroy(pool_);
  check(status, "making a memory pool");
}

void* MemoryPool::allocate(std::size_t bytes, cudaStream_t stream) {
  void* pointer = nullptr;
  cudaError_t status = cudaMallocFromPoolAsync(&pointer, bytes, pool_, stream);
  if (status ==
      cudaErrorMemoryAllocation) {  // the idle memory may lie in pieces that are too small
    cudaGetLastError();
    shrink(0, stream);
    status = cudaMallocFromPoolAsync(&pointer, bytes, pool_, stream);
  }
  if (status == cudaErrorMemoryAllocation) return nullptr;
  check(status, "allocating memory");
  used_bytes_ += bytes;
  return pointer;
}

void MemoryPool::deallocate(void* pointer, std::size_t bytes, cudaStream_t stream) noexcept {
  cudaFreeAsync(pointer, stream);
  used_bytes_ -= bytes;
}

std::size_t MemoryPool::idle_bytes() const noexcept {
  std::uint64_t mapped = 0;
  if (!succeeded(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemCurrent, &mapped))) {
    return 0;
  }
  const std::size_t used = used_bytes_;
  return mapped > used ? mapped - used : 0;
}

void MemoryPool::shrink(std::size_t kept, cudaStream_t stream) noexcept {
  if (idle_bytes() > kept && succeeded(cudaStreamSynchronize(stream))) {
    succeeded(cudaMemPoolTrimTo(pool_, used_bytes_ + kept));
  }
}

}  // namespace cunmf::gpu
