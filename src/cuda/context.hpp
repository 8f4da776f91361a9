// One back end's GPU, stream and memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include <cunmf/error.hpp>
#include <cunmf/options.hpp>

#include "cuda/staging.hpp"

struct CUctx_st;

namespace cunmf::gpu {

class MemoryPool;

// For a call whose failure can be borne. It clears the error, which Thrust would otherwise report
// as its own.
bool succeeded(cudaError_t status) noexcept;

// Throws DeviceError unless the call succeeded. `doing` completes "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

// 90 for sm_90.
int compute_capability(int gpu);

// Throws DeviceError, with the reason, unless there is a driver, a GPU and cuBLAS.
int usable_gpu_count();

// No other CUDA context has this number in the life of the process.
std::uint64_t current_context_id();

// Makes a GPU current while it lives, and then puts back the thread's context, even if that was
// none. Going back by cudaSetDevice would make a context on GPU 0 in every process of a node.
class CurrentGpu {
 public:
  explicit CurrentGpu(int gpu) noexcept;
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

  [[nodiscard]] cudaError_t status() const { return status_; }

 private:
  std::optional<CUctx_st*> before_;
  cudaError_t status_ = cudaSuccess;
};

class Context {
 public:
  Context(const Options& options, const void* device_data);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  [[nodiscard]] int gpu() const { return gpu_; }
  [[nodiscard]] int multiprocessors() const { return multiprocessors_; }
  [[nodiscard]] int major_version() const { return major_version_; }
  // The most shared memory that a block may ask for.
  [[nodiscard]] std::size_t shared_bytes() const { return shared_bytes_; }
  [[nodiscard]] std::size_t total_bytes() const;

  // Of launch_early(). A build for an older GPU lacks the instructions, whatever it runs on.
  [[nodiscard]] bool has_early_launches() const { return has_early_launches_; }
  void allow_early_launches(bool allowed) { has_early_launches_ = allowed; }

  // Where work goes: the caller's stream, except while a loop is being recorded.
  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  cudaStream_t exchange_stream(cudaStream_t stream) { return std::exchange(stream_, stream); }
  [[nodiscard]] bool is_capturing() const;

  // For a caller's array. A kernel that touched it in the wrong place would end the caller's whole
  // CUDA context.
  void check_reachable(const void* array) const;

  void* allocate(std::size_t bytes);
  void deallocate(void* pointer, std::size_t bytes) noexcept;
  // What allocate() could still give, rounded down by up to a sixteenth. Sizes that are chosen from
  // it then hold still while CUDA loads kernels and makes graphs.
  [[nodiscard]] std::size_t free_bytes() const;
  // Says how much this back end wanted in all, and how much it could have had.
  [[nodiscard]] OutOfDeviceMemory out_of_memory(std::size_t bytes) const;

  // As Executor's.
  void copy(void* to, const void* from, std::size_t bytes);
  void clear(void* pointer, std::size_t bytes);
  void wait();
  void release_idle_memory() noexcept;

  template <class Value>
  Value read(const Value* on_device) {
    Value value;
    copy(&value, on_device, sizeof value);
    wait();
    return value;
  }

 private:
  [[nodiscard]] std::size_t available_bytes() const;
  bool has_staging();

  int gpu_;
  cudaStream_t stream_;
  Allocator* allocator_;
  int multiprocessors_;
  int major_version_;
  std::size_t shared_bytes_;
  bool has_early_launches_ = false;
  int host_threads_;
  bool uses_pool_;
  MemoryPool* pool_ = nullptr;  // from the first allocation on
  Staging::Lease staging_;      // from a staged copy until the next wait
  std::size_t held_bytes_ = 0;
};

struct Release {
  Context* context = nullptr;
  std::size_t bytes = 0;

  void operator()(void* pointer) const { context->deallocate(pointer, bytes); }
};

// Device memory that is given back in stream order, so it may go while kernels still use it.
template <class T>
using Buffer = std::unique_ptr<T, Release>;

template <class T>
std::size_t bytes_for(Index count) {
  return static_cast<std::size_t>(count) * sizeof(T);
}

template <class T>
Buffer<T> make_buffer(Context& context, Index count) {
  const std::size_t bytes = bytes_for<T>(count);
  return Buffer<T>(static_cast<T*>(context.allocate(bytes)), Release{&context, bytes});
}

template <class T>
Buffer<T> upload(Context& context, const T* on_host, Index count) {
  Buffer<T> buffer = make_buffer<T>(context, count);
  context.copy(buffer.get(), on_host, bytes_for<T>(count));
  return buffer;
}

}  // namespace cunmf::gpu
