#include "cuda/context.hpp"

#include <cuda.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <iterator>
#include <new>

#include "backends.hpp"
#include "cuda/cublas_api.hpp"
#include "cuda/driver.hpp"
#include "cuda/memory_pool.hpp"

namespace cunmf::gpu {
namespace {

constexpr int least_compute_capability = CUDART_VERSION < 13000 ? 70 : 75;
// The driver's own staging does as well for less.
constexpr std::size_t least_staged_download = std::size_t{1} << 20U;

int attribute(cudaDeviceAttr which, int gpu) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, gpu), "reading the GPU's properties");
  return value;
}

// The driver calls that the runtime has no equal of.
struct DriverApi {
  decltype(&cuCtxGetCurrent) get_current = nullptr;
  decltype(&cuCtxSetCurrent) set_current = nullptr;
  decltype(&cuCtxGetId) get_id = nullptr;
  decltype(&cuPointerGetAttributes) describe_pointer = nullptr;
};

template <class Function>
void find_in_driver(Function*& function, const char* name) {
  void* found = driver_function(name);
  if (found == nullptr) throw DeviceError(fmt::format("the NVIDIA driver has no {}", name));
  function = reinterpret_cast<Function*>(found);
}

// Only the first call can throw, and usable_gpu_count makes that.
const DriverApi& driver_api() {
  static const DriverApi api = [] {
    DriverApi found;
    find_in_driver(found.get_current, "cuCtxGetCurrent");
    find_in_driver(found.set_current, "cuCtxSetCurrent");
    find_in_driver(found.get_id, "cuCtxGetId");
    find_in_driver(found.describe_pointer, "cuPointerGetAttributes");
    return found;
  }();
  return api;
}

void check_driver(CUresult status, const char* doing) {
  if (status == CUDA_SUCCESS) return;
  throw DeviceError(
      fmt::format("CUDA failed while {}: driver error {}", doing, static_cast<int>(status)));
}

CUcontext current_context() {
  CUcontext context = nullptr;
  driver_api().get_current(&context);
  return context;
}

// A thread with no context has chosen no GPU, whichever this library's runtime last set there.
int current_gpu() {
  int gpu = 0;
  if (current_context() != nullptr) check(cudaGetDevice(&gpu), "finding the current GPU");
  return gpu;
}

cudaPointerAttributes locate(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "finding where an array lives");
  return attributes;
}

// None for host or managed memory. Unlike locate(), this makes no context on a thread without one.
std::optional<int> gpu_that_holds(const void* pointer) {
  if (pointer == nullptr) return {};
  unsigned type = 0;
  unsigned managed = 0;
  int gpu = 0;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* answers[] = {&type, &managed, &gpu};
  check_driver(driver_api().describe_pointer(std::size(asked), asked, answers,
                                             reinterpret_cast<CUdeviceptr>(pointer)),
               "finding where an array lives");
  if (type != CU_MEMORYTYPE_DEVICE || managed != 0) return {};
  return gpu;
}

int choose_gpu(const Options& options, const void* device_data) {
  const int count = usable_gpu_count();
  if (options.gpu >= count) {
    throw DeviceError(
        fmt::format("there is no GPU {}: {} visible, numbered from 0", options.gpu, count));
  }
  const int gpu =
      gpu_that_holds(device_data).value_or(options.gpu >= 0 ? options.gpu : current_gpu());
  if (options.gpu >= 0 && gpu != options.gpu) {
    throw InvalidOption(
        fmt::format("GPU {} was asked for, but the data is on GPU {}", options.gpu, gpu));
  }
  if (const int found = compute_capability(gpu); found < least_compute_capability) {
    throw DeviceError(fmt::format(
        "GPU {} has compute capability {:.1f}, and a cunmf built with CUDA {} needs {:.1f}", gpu,
        found / 10.0, CUDART_VERSION / 1000, least_compute_capability / 10.0));
  }
  return gpu;
}

}  // namespace

bool succeeded(cudaError_t status) noexcept {
  if (status != cudaSuccess) cudaGetLastError();
  return status == cudaSuccess;
}

void check(cudaError_t status, const char* doing) {
  if (succeeded(status)) return;
  throw DeviceError(fmt::format("CUDA failed while {}: {}", doing, cudaGetErrorString(status)));
}

int compute_capability(int gpu) {
  return 10 * attribute(cudaDevAttrComputeCapabilityMajor, gpu) +
         attribute(cudaDevAttrComputeCapabilityMinor, gpu);
}

int usable_gpu_count() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    throw DeviceError("no NVIDIA driver is installed");
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw DeviceError(
        fmt::format("the NVIDIA driver supports CUDA {}.{}, and this cunmf was built with CUDA {}",
                    driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000));
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw DeviceError("no NVIDIA GPU is visible");
  }
  check(status, "looking for GPUs");
  driver_api();
  cublas_api();
  return count;
}

std::uint64_t current_context_id() {
  unsigned long long id = 0;
  check_driver(driver_api().get_id(nullptr, &id), "finding the current context");
  return id;
}

// NOLINTNEXTLINE(bugprone-exception-escape): see driver_api
CurrentGpu::CurrentGpu(int gpu) noexcept {
  CUcontext context = current_context();
  int current = -1;
  if (context != nullptr) status_ = cudaGetDevice(&current);
  if (status_ != cudaSuccess || current == gpu) return;
  status_ = cudaSetDevice(gpu);
  // GPU 0's context is what any CUDA call would leave on a thread that had none.
  if (context != nullptr || gpu != 0) before_ = context;
}

// NOLINTNEXTLINE(bugprone-exception-escape): see driver_api
CurrentGpu::~CurrentGpu() {
  if (before_) driver_api().set_current(*before_);
}

Context::Context(const Options& options, const void* device_data)
    : gpu_(choose_gpu(options, device_data)),
      stream_(options.stream),
      allocator_(options.allocator),
      multiprocessors_(attribute(cudaDevAttrMultiProcessorCount, gpu_)),
      major_version_(attribute(cudaDevAttrComputeCapabilityMajor, gpu_)),
      shared_bytes_(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu_)),
      host_threads_(options.threads),
      uses_pool_(allocator_ == nullptr && attribute(cudaDevAttrMemoryPoolsSupported, gpu_) != 0) {}

Context::~Context() {
  if (!staging_ && pool_ == nullptr) return;
  const CurrentGpu current(gpu_);
  if (staging_) succeeded(cudaStreamSynchronize(stream_));
  release_idle_memory();
}

bool Context::is_capturing() const {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream_, &status), "looking at the stream");
  return status != cudaStreamCaptureStatusNone;
}

void Context::check_reachable(const void* array) const {
  if (array == nullptr) return;
  const cudaPointerAttributes place = locate(array);
  if (place.type == cudaMemoryTypeUnregistered) {
    throw InvalidInput("an array is marked as device memory, but it points to host memory");
  }
  if (place.type == cudaMemoryTypeDevice && place.device != gpu_) {
    throw InvalidInput(fmt::format("an array is on GPU {}, but the fit is on GPU {}; copy it there",
                                   place.device, gpu_));
  }
}

void* Context::allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* pointer = nullptr;
  if (allocator_ != nullptr) {
    try {
      pointer = allocator_->allocate(bytes, stream_);
    } catch (const std::bad_alloc&) {
      pointer = nullptr;
    }
  } else if (uses_pool_) {
    if (pool_ == nullptr) pool_ = &MemoryPool::of(gpu_);
    pointer = pool_->allocate(bytes, stream_);
  } else {
    const cudaError_t status = cudaMalloc(&pointer, bytes);
    if (status == cudaErrorMemoryAllocation) throw out_of_memory(bytes);
    check(status, "allocating memory");
  }
  if (pointer == nullptr) throw out_of_memory(bytes);
  held_bytes_ += bytes;
  return pointer;
}

void Context::deallocate(void* pointer, std::size_t bytes) noexcept {
  if (pointer == nullptr) return;
  const CurrentGpu current(gpu_);
  held_bytes_ -= bytes;
  if (allocator_ != nullptr) {
    allocator_->deallocate(pointer, bytes, stream_);
  } else if (uses_pool_) {
    pool_->deallocate(pointer, bytes, stream_);
  } else {
    cudaStreamSynchronize(stream_);
    cudaFree(pointer);
  }
}

void Context::release_idle_memory() noexcept {
  if (pool_ != nullptr) pool_->shrink(MemoryPool::kept_bytes, stream_);
}

std::size_t Context::available_bytes() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking how much memory is free");
  if (allocator_ != nullptr) return free + allocator_->idle_bytes();
  return free + (uses_pool_ ? MemoryPool::of(gpu_).idle_bytes() : 0);
}

std::size_t Context::total_bytes() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking how much memory there is");
  return total;
}

std::size_t Context::free_bytes() const {
  const std::size_t bytes = available_bytes();
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 16, 1);
  return bytes / step * step;
}

OutOfDeviceMemory Context::out_of_memory(std::size_t bytes) const {
  cudaGetLastError();
  return {held_bytes_ + bytes, held_bytes_ + available_bytes()};
}

bool Context::has_staging() {
  // A replay would find other contents in the buffers.
  if (is_capturing()) throw DeviceError("a copy to or from host memory cannot be captured");
  if (!staging_) staging_ = Staging::lease();
  return staging_ != nullptr;
}

void Context::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const cudaMemoryType source = locate(from).type;
  if (source == cudaMemoryTypeUnregistered && locate(to).type == cudaMemoryTypeDevice &&
      has_staging()) {
    return staging_->upload(to, from, bytes, stream_, host_threads_);
  }
  if (source == cudaMemoryTypeDevice && bytes >= least_staged_download &&
      locate(to).type == cudaMemoryTypeUnregistered && has_staging()) {
    return staging_->download(to, from, bytes, stream_, host_threads_);
  }
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "copying memory");
  // Only a wait promises that a host source has been read.
  if (source == cudaMemoryTypeUnregistered || source == cudaMemoryTypeHost) wait();
}

void Context::clear(void* pointer, std::size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(pointer, 0, bytes, stream_), "clearing memory");
}

void Context::wait() {
  check(cudaStreamSynchronize(stream_), "running queued work");
  staging_.reset();
}

}  // namespace cunmf::gpu

namespace cunmf {

void describe_gpus(SystemInfo& info) {
  try {
    const int count = gpu::usable_gpu_count();
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp properties{};
      gpu::check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
      info.gpus.push_back(
          {properties.name, gpu::compute_capability(index), properties.totalGlobalMem});
    }
    gpu::choose_gpu({}, nullptr);
  } catch (const DeviceError& error) {
    info.gpus.clear();
    info.no_gpu_reason = error.what();
  }
}

}  // namespace cunmf
