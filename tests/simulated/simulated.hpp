// What tests can ask of the simulated device, beyond the CUDA runtime's own calls.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace simulated {

// Since the process began.
struct Counts {
  long allocations = 0;
  long waits = 0;     // a kernel's first use is one, since CUDA loads it then
  long launches = 0;  // of kernels and cuBLAS products, one by one
  long graph_launches = 0;
  long ranges = 0;  // NVTX
  long open_ranges = 0;
  long calls_on_first_gpu = 0;  // each would make a context there if the process had none
  std::size_t bytes_in_use = 0;
  long handles = 0;   // streams and graphs that exist
  long mappings = 0;  // times that a pool took memory from the system, or host memory was pinned
};

Counts counts();

// Every rule that has been broken since the last call. Any left at the end of a test fail it.
// This also resets the contexts that a fault has ended.
std::vector<std::string> take_faults();

// Gives the thread a context on GPU 0 that is not the primary one, as cuCtxCreate does.
void use_own_context();

// As in a process that has launched nothing yet.
void unload_kernels();

// The size of each GPU's memory. Returns the size before.
std::size_t set_memory_bytes(std::size_t bytes);

}  // namespace simulated
