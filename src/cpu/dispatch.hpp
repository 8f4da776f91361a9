// Which instruction set kernels<T>() gives: the one that CUNMF_INSTRUCTION_SET names, or the
// fastest.
#pragma once

#include <string>
#include <vector>

namespace cunmf::cpu {

// Those that this processor runs, the fastest first. The last is the build's baseline.
std::vector<std::string> instruction_set_names();

// For tests, while no fit runs. An empty name takes the fastest.
void use_instruction_set(const std::string& name);

}  // namespace cunmf::cpu
