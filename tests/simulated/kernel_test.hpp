// A fixture for tests that run small kernels of their own on the simulated device.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "card.hpp"
#include "cuda/context.hpp"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"
#include "simulated.hpp"

namespace cunmf::gpu {

using Kernel = void (*)(float*);

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 64;
  std::size_t shared_bytes = 4096;
  bool starts_early = false;
};

class KernelTest : public testing::Test {
 protected:
  // What the kernel leaves of these values in device memory.
  std::vector<float> run(Kernel kernel, const Shape& shape = {},
                         std::vector<float> values = std::vector<float>(1024)) {
    const Buffer<float> data = upload(context, values.data(), std::ssize(values));
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization, {1}};
    const cudaLaunchConfig_t config{shape.blocks,     shape.threads, shape.shared_bytes,
                                    context.stream(), &early,        shape.starts_early ? 1U : 0U};
    check(cudaLaunchKernelEx(&config, kernel, data.get()), "launching a test's kernel");
    context.copy(values.data(), data.get(), bytes_for<float>(std::ssize(values)));
    context.wait();
    return values;
  }

  // What the device objects to in the kernel, or "nothing".
  std::string objection(Kernel kernel, const Shape& shape = {}) {
    try {
      run(kernel, shape);
    } catch (const DeviceError&) {
      return simulated::take_faults().at(0);
    }
    return "nothing";
  }

  Context context{{}, nullptr};
};

inline bool mentions(const std::string& text, const char* words) {
  return text.find(words) != std::string::npos;
}

template <class T>
T* as(float* data) {
  return reinterpret_cast<T*>(data);
}

}  // namespace cunmf::gpu
