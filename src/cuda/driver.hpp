// The library does not link to NVIDIA's driver, so that it loads on a machine without one.
#pragma once

namespace cunmf::gpu {

// Null where there is no driver, or it has no such function.
void* driver_function(const char* name);

}  // namespace cunmf::gpu
