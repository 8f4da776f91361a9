// The device memory that back ends draw on when the caller gives no allocator.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>

namespace cunmf::gpu {

// CUDA's default pool unmaps freed memory at every wait, and its settings are the application's.
// This one keeps what is freed until it is told to let go.
class MemoryPool {
 public:
  // What stays mapped between calls, so that a small fit maps nothing.
  static constexpr std::size_t kept_bytes = std::size_t{128} << 20U;

  // The GPU's pool, which is made on first use and lasts as long as the process.
  static MemoryPool& of(int gpu);

  // Null if the GPU has no room.
  void* allocate(std::size_t bytes, cudaStream_t stream);
  void deallocate(void* pointer, std::size_t bytes, cudaStream_t stream) noexcept;

  // Mapped, and not in use.
  [[nodiscard]] std::size_t idle_bytes() const noexcept;
  // Gives idle memory beyond `kept` back to the system. If there is any, this waits for the stream,
  // since CUDA releases only what it has seen freed.
  void shrink(std::size_t kept, cudaStream_t stream) noexcept;

 private:
  explicit MemoryPool(int gpu);

  cudaMemPool_t pool_ = nullptr;
  std::atomic<std::size_t> used_bytes_ = 0;
};

}  // namespace cunmf::gpu
