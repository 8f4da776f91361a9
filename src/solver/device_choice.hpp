// Whether Device::automatic takes a GPU for host data.
#pragma once

#include <string>

#include <cunmf/options.hpp>

#include "core/process_group.hpp"
#include "solver/cost.hpp"

namespace cunmf {

// All processes get the same answer, and none of them touches CUDA for it.
bool gpu_should_be_sooner(ProcessGroup& processes, const Job& job, const Options& options);

// Later jobs are not charged for starting this GPU.
void note_gpu_started(const std::string& name);

// ---- For tests.

// As in a process that has made no call yet.
void forget_device_history();

// While one lives every job goes to the GPU, so that small ones reach the ways back to the CPU.
class EagerForGpu {
 public:
  EagerForGpu();
  EagerForGpu(const EagerForGpu&) = delete;
  EagerForGpu& operator=(const EagerForGpu&) = delete;
  ~EagerForGpu();
};

}  // namespace cunmf
