// How the simulated device comes to see a kernel's loads and stores.
#pragma once

#include <cstdint>

// So that each use has its own return address, which tells one instruction from another.
#define SIMULATED_INSTRUCTION __attribute__((always_inline)) inline
// For code that reports its own access, which the compiler must not report again.
#define SIMULATED_REPORTING __attribute__((noinline, no_sanitize("thread", "alignment")))

namespace simulated {

// Ends the running kernel with a fault.
[[noreturn]] void trap(const char* what);

enum class Operation : std::uint8_t {
  read,
  read_constant,   // of data that the kernel promises not to write
  read_streaming,  // first to leave L1
  read_past_l1,
  write,
  atomic,
  fence,
};

// Whether this host thread is in a kernel that is being watched.
extern constinit thread_local bool watching __attribute__((tls_model("initial-exec")));

void observe(const void* address, unsigned bytes, Operation operation, const void* instruction);

SIMULATED_INSTRUCTION void report(const void* address, unsigned bytes, Operation operation) {
  if (watching) observe(address, bytes, operation, __builtin_return_address(0));
}

void fence();

SIMULATED_INSTRUCTION void check_alignment(const void* pointer, unsigned bytes) {
  if (reinterpret_cast<std::uintptr_t>(pointer) % bytes != 0) trap("a misaligned access");
}

// One instruction each, however wide the type.
template <class T>
SIMULATED_REPORTING T load(const T* from, Operation operation) {
  check_alignment(from, sizeof(T));
  report(from, sizeof(T), operation);
  return *from;
}

template <class T>
SIMULATED_REPORTING void store(T* to, T value) {
  check_alignment(to, sizeof(T));
  report(to, sizeof(T), Operation::write);
  *to = value;
}

}  // namespace simulated
