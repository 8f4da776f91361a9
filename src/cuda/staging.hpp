// Copies between pageable host memory and a GPU, through pinned memory.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace cunmf::gpu {

// Two pinned buffers: the host fills or empties one while the GPU's copy engine has the other.
// Small uploads share a buffer, so they return without waiting for the stream.
class Staging {
 public:
  static constexpr std::size_t buffer_bytes = std::size_t{8} << 20U;

  // Pinning is slow, so a lease ends by keeping the buffers for the next one in the same CUDA
  // context. The stream must have finished with them by then.
  struct GiveBack {
    void operator()(Staging* staging) const noexcept;
  };
  using Lease = std::unique_ptr<Staging, GiveBack>;

  // Empty if the system will pin no more memory.
  static Lease lease();

  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // `from` has been read when this returns. `threads` is as Options::threads.
  void upload(void* to, const void* from, std::size_t bytes, cudaStream_t stream, int threads);
  // `to` has been written when this returns.
  void download(void* to, const void* from, std::size_t bytes, cudaStream_t stream, int threads);

 private:
  explicit Staging(std::uint64_t context_id) : context_id_(context_id) {}

  [[nodiscard]] std::byte* buffer() const { return pinned_ + current_ * buffer_bytes; }
  void swap_buffers(cudaStream_t stream);

  std::uint64_t context_id_;
  std::byte* pinned_ = nullptr;
  std::array<cudaEvent_t, 2> finished_{};  // the stream's last use of each buffer
  std::size_t current_ = 0;
  std::size_t filled_ = 0;  // of the current buffer
};

}  // namespace cunmf::gpu
