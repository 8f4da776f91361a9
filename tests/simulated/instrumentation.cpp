// What code compiled with -fsanitize=thread calls before each load and store. These take the place
// of ThreadSanitizer's runtime, so the kernels are watched with no change to their source.
#include <memory_access.h>

#include <bit>
#include <cstddef>

namespace {

using simulated::Operation;

// A structure moves in the widest pieces that its size and place allow.
SIMULATED_INSTRUCTION void report_range(const char* first, std::size_t bytes, Operation operation) {
  if (!simulated::watching) return;
  const unsigned piece = 1U << std::countr_zero(reinterpret_cast<std::size_t>(first) | bytes | 16U);
  for (std::size_t done = 0; done < bytes; done += piece) {
    simulated::report(first + done, piece, operation);
  }
}

}  // namespace

#define ACCESS_HOOKS(bytes)                              \
  void __tsan_read##bytes(void* address) {               \
    simulated::report(address, bytes, Operation::read);  \
  }                                                      \
  void __tsan_write##bytes(void* address) {              \
    simulated::report(address, bytes, Operation::write); \
  }

// The host code beside the kernels has its atomics replaced by calls too, so these must do them.
#define ATOMIC_HOOK(bits, name, builtin)                                                       \
  std::uint##bits##_t __tsan_atomic##bits##_##name(std::uint##bits##_t* address,               \
                                                   std::uint##bits##_t value, int /*order*/) { \
    return builtin(address, value, __ATOMIC_SEQ_CST);                                          \
  }

#define ATOMIC_HOOKS(bits)                                                                      \
  std::uint##bits##_t __tsan_atomic##bits##_load(std::uint##bits##_t* address, int /*order*/) { \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                          \
  }                                                                                             \
  ATOMIC_HOOK(bits, store, __atomic_exchange_n)                                                 \
  ATOMIC_HOOK(bits, exchange, __atomic_exchange_n)                                              \
  ATOMIC_HOOK(bits, fetch_add, __atomic_fetch_add)                                              \
  ATOMIC_HOOK(bits, fetch_sub, __atomic_fetch_sub)

extern "C" {

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

ATOMIC_HOOKS(8)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)

void __tsan_read_range(void* first, std::size_t bytes) {
  report_range(static_cast<char*>(first), bytes, Operation::read);
}

void __tsan_write_range(void* first, std::size_t bytes) {
  report_range(static_cast<char*>(first), bytes, Operation::write);
}

// Only the host's objects have virtual functions, and there is nothing to set up.
void __tsan_vptr_update(void* /*address*/, void* /*table*/) {}
void __tsan_init() {}

}  // extern "C"
