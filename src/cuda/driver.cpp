#include "cuda/driver.hpp"

#include <dlfcn.h>

namespace cunmf::gpu {

// The runtime's own look-up differs between CUDA 12.0, 12.5 and 13, and the oldest kind asks for
// the toolkit's version, which the driver may be older than.
void* driver_function(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return driver != nullptr ? dlsym(driver, name) : nullptr;
}

}  // namespace cunmf::gpu
