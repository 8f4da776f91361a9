// Device memory: poisoned when fresh and when freed, with a guard band on each side.
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <new>
#include <set>
#include <utility>

#include "machine.hpp"

// Only its sizes are simulated, so that every allocation still has its own guard bands.
struct CUmemPoolHandle_st {
  int device;
  std::size_t mapped = 0;
  std::size_t used = 0;
  std::size_t outstanding = 0;  // used, or freed in a stream that has not got that far
};

namespace simulated {
namespace {

constexpr std::size_t guard_bytes = 1024;
constexpr std::align_val_t alignment{256};

struct Allocation {
  std::size_t bytes;
  int device;
  bool managed;
  bool live = true;  // false once its free has been asked for
  cudaMemPool_t pool = nullptr;
};

using Allocations = std::map<const char*, Allocation>;

Allocations& allocations() {
  static auto* const all = new Allocations;  // some are freed by work that never runs
  return *all;
}

std::set<cudaMemPool_t>& pools() {
  static auto* const all = new std::set<cudaMemPool_t>;
  return *all;
}

std::map<const char*, std::size_t>& pinned_blocks() {
  static auto* const all = new std::map<const char*, std::size_t>;
  return *all;
}

bool is_pinned(const void* pointer) {
  const auto* address = static_cast<const char*>(pointer);
  auto after = pinned_blocks().upper_bound(address);
  if (after == pinned_blocks().begin()) return false;
  const auto& [start, bytes] = *--after;
  return address < start + bytes;
}

std::size_t memory_bytes = std::size_t{4} << 30U;
int open_accesses = 0;

void set_reachable(const Allocations::value_type& entry, bool reachable) {
  // NOLINTNEXTLINE(bugprone-branch-clone): both macros are empty without AddressSanitizer
  if (reachable || entry.second.managed) {
    ASAN_UNPOISON_MEMORY_REGION(entry.first, entry.second.bytes);
  } else {
    ASAN_POISON_MEMORY_REGION(entry.first, entry.second.bytes);
  }
}

// The live allocation that holds this address, or ends at it.
const Allocations::value_type* find(const void* pointer) {
  const auto* address = static_cast<const char*>(pointer);
  auto after = allocations().upper_bound(address);
  if (after == allocations().begin()) return nullptr;
  const auto& entry = *--after;
  return entry.second.live && address <= entry.first + entry.second.bytes ? &entry : nullptr;
}

cudaError_t allocate(void** pointer, std::size_t bytes, bool managed) {
  const auto held = lock();
  if (bytes > memory_bytes || running_counts().bytes_in_use > memory_bytes - bytes) {
    return cudaErrorMemoryAllocation;
  }
  const std::size_t whole = bytes + 2 * guard_bytes;
  auto* start = static_cast<char*>(operator new(whole, alignment));
  std::memset(start, poison, whole);
  ASAN_POISON_MEMORY_REGION(start, whole);
  *pointer = start + guard_bytes;
  const auto added =
      allocations().emplace(start + guard_bytes, Allocation{bytes, current_device(), managed});
  set_reachable(*added.first, open_accesses > 0);
  ++running_counts().allocations;
  running_counts().bytes_in_use += bytes;
  return cudaSuccess;
}

cudaError_t retire(void* pointer) {
  const auto found = allocations().find(static_cast<char*>(pointer));
  if (found == allocations().end() || !found->second.live) {
    return fault("a free of something that is not an allocation");
  }
  found->second.live = false;
  if (found->second.pool != nullptr) found->second.pool->used -= found->second.bytes;
  running_counts().bytes_in_use -= found->second.bytes;
  return cudaSuccess;
}

bool release(void* pointer) {
  const Allocation freed = allocations().extract(static_cast<char*>(pointer)).mapped();
  const std::size_t bytes = freed.bytes;
  if (freed.pool != nullptr) freed.pool->outstanding -= bytes;
  char* start = static_cast<char*>(pointer) - guard_bytes;
  ASAN_UNPOISON_MEMORY_REGION(start, bytes + 2 * guard_bytes);
  const auto is_untouched = [](const char* band) {
    return std::all_of(band, band + guard_bytes, [](char byte) { return byte == char(poison); });
  };
  const bool intact = is_untouched(start) && is_untouched(start + guard_bytes + bytes);
  if (!intact) fault("a write just outside an allocation of " + std::to_string(bytes) + " bytes");
  std::memset(pointer, poison, std::min<std::size_t>(bytes, 1U << 16U));
  operator delete(start, alignment);
  return intact;
}

// Host memory, or all within one allocation.
bool is_sound_range(const void* pointer, std::size_t bytes) {
  return find(pointer) == nullptr || is_device_memory(pointer, bytes);
}

}  // namespace

bool is_device_memory(const void* pointer, std::size_t bytes) {
  const auto held = lock();
  const auto* entry = find(pointer);
  return entry != nullptr && (entry->second.managed || entry->second.device == current_device()) &&
         static_cast<const char*>(pointer) + bytes <= entry->first + entry->second.bytes;
}

std::vector<std::span<char>> small_allocations() {
  std::vector<std::span<char>> blocks;
  for (const auto& [start, allocation] : allocations()) {
    if (allocation.bytes < 1U << 20U)
      blocks.emplace_back(const_cast<char*>(start), allocation.bytes);
  }
  return blocks;
}

std::size_t set_memory_bytes(std::size_t bytes) {
  const auto held = lock();
  return std::exchange(memory_bytes, bytes);
}

DeviceAccess::DeviceAccess() : lock_(lock()) {
  if (open_accesses++ > 0) return;
  for (const auto& entry : allocations()) set_reachable(entry, true);
}

DeviceAccess::~DeviceAccess() {
  if (--open_accesses > 0) return;
  for (const auto& entry : allocations()) set_reachable(entry, false);
}

}  // namespace simulated

using namespace simulated;

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  return allocate(pointer, bytes, false);
}

cudaError_t cudaMallocManaged(void** pointer, std::size_t bytes) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  return allocate(pointer, bytes, true);
}

cudaError_t cudaFree(void* pointer) {
  if (pointer == nullptr) return cudaSuccess;
  const auto held = lock();
  finish_all_streams();
  if (const cudaError_t status = retire(pointer); status != cudaSuccess) return status;
  return release(pointer) ? admit_call() : cudaErrorLaunchFailure;
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t stream) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  if (is_capturing(stream)) return fault("an allocation in a captured stream");
  return allocate(pointer, bytes, false);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  const auto held = lock();
  if (is_capturing(stream)) return fault("a free in a captured stream");
  if (const cudaError_t status = retire(pointer); status != cudaSuccess) return status;
  const cudaError_t status = enqueue_always(stream, [=] { return release(pointer); });
  return status != cudaSuccess ? status : admit_call();
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  *total = memory_bytes;
  std::size_t taken = running_counts().bytes_in_use;
  for (cudaMemPool_t pool : pools()) taken += pool->mapped - pool->used;
  *free = memory_bytes - std::min(memory_bytes, taken);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  *pointer = operator new(bytes);
  pinned_blocks()[static_cast<char*>(*pointer)] = bytes;
  ++running_counts().mappings;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* pointer) {
  const auto held = lock();
  finish_all_streams();
  if (pinned_blocks().erase(static_cast<char*>(pointer)) == 0) {
    return fault("a free of something that is not pinned memory");
  }
  operator delete(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  if (properties->allocType != cudaMemAllocationTypePinned ||
      properties->location.type != cudaMemLocationTypeDevice) {
    return fault("a pool of something other than device memory");
  }
  *pool = new CUmemPoolHandle_st{properties->location.id};
  pools().insert(*pool);
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  const auto held = lock();
  if (pool->outstanding > 0) return fault("the end of a pool that is in use");
  pools().erase(pool);
  delete pool;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr attribute,
                                    void* value) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  if (attribute == cudaMemPoolAttrReleaseThreshold &&
      *static_cast<std::uint64_t*>(value) == UINT64_MAX) {
    return cudaSuccess;
  }
  return fault("only pools that keep their memory are simulated");
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  if (attribute != cudaMemPoolAttrReservedMemCurrent) return fault("an unknown pool attribute");
  *static_cast<std::uint64_t*>(value) = pool->mapped;
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t kept) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  pool->mapped = std::min(pool->mapped, std::max(kept, pool->outstanding));
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  const auto held = lock();
  if (pool->device != current_device()) return fault("an allocation from another GPU's pool");
  if (const cudaError_t status = cudaMallocAsync(pointer, bytes, stream); status != cudaSuccess) {
    return status;
  }
  allocations().at(static_cast<char*>(*pointer)).pool = pool;
  pool->outstanding += bytes;
  pool->used += bytes;
  running_counts().mappings += pool->used > pool->mapped ? 1 : 0;
  pool->mapped = std::max(pool->mapped, pool->used);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  current_device();
  const auto* entry = find(pointer);
  *attributes = {is_pinned(pointer) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered, -2};
  if (entry == nullptr) return cudaSuccess;
  *attributes = {entry->second.managed ? cudaMemoryTypeManaged : cudaMemoryTypeDevice,
                 entry->second.device};
  return cudaSuccess;
}

// Unlike the runtime's call, this neither needs a context nor makes one.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr pointer) {
  const auto held = lock();
  const auto* entry = find(std::bit_cast<const void*>(pointer));
  const int known[] = {CU_MEMORYTYPE_DEVICE, entry != nullptr && entry->second.managed ? 1 : 0,
                       entry != nullptr ? entry->second.device : 0};
  for (unsigned i = 0; i < count; ++i) {
    *static_cast<int*>(values[i]) = entry != nullptr ? known[attributes[i]] : 0;
  }
  return CUDA_SUCCESS;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const auto held = lock();
  if (!is_sound_range(to, bytes) || !is_sound_range(from, bytes)) {
    return fault("a copy that runs past its allocation, or is on another GPU");
  }
  if (is_capturing(stream) && (find(to) == nullptr || find(from) == nullptr)) {
    return fault("a copy with pageable host memory in a captured stream");
  }
  return enqueue(stream, [=] {
    std::memcpy(to, from, bytes);
    return true;
  });
}

cudaError_t cudaMemsetAsync(void* pointer, int value, std::size_t bytes, cudaStream_t stream) {
  if (!is_device_memory(pointer, bytes)) return fault("a memset outside device memory");
  return enqueue(stream, [=] {
    std::memset(pointer, value, bytes);
    return true;
  });
}
