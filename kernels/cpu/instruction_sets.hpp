// The kernels as they are compiled for each instruction set.
#pragma once

#include <vector>

#include "kernels/cpu/kernels.hpp"

namespace cunmf::cpu {

struct InstructionSet {
  const char* name;
  const Kernels<float>* floats;
  const Kernels<double>* doubles;
};

// Those that this processor runs, the fastest first. The last is the build's baseline.
std::vector<InstructionSet> runnable_instruction_sets();

}  // namespace cunmf::cpu
