#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <cunmf/export.hpp>

namespace cunmf {

struct GpuInfo {
  std::string name;
  int compute_capability = 0;  ///< 90 for sm_90
  std::size_t memory_bytes = 0;
};

struct SystemInfo {
  std::string version;
  std::string instruction_set;  ///< what the CPU kernels use here
  int threads = 0;
  std::vector<GpuInfo> gpus;
  std::string no_gpu_reason;  ///< empty where there is a usable GPU
};

CUNMF_API SystemInfo system_info();

}  // namespace cunmf
