#include "cpu/dispatch.hpp"

#include <cstdlib>

#include <cunmf/error.hpp>

#include "kernels/cpu/instruction_sets.hpp"

namespace cunmf::cpu {
namespace {

InstructionSet named(const std::string& name) {
  std::string choices;
  for (const InstructionSet& set : runnable_instruction_sets()) {
    if (name.empty() || name == set.name) return set;
    choices += (choices.empty() ? "" : ", ") + std::string(set.name);
  }
  throw InvalidOption("CUNMF_INSTRUCTION_SET is " + name + ", but this processor has " + choices);
}

InstructionSet& chosen() {
  static InstructionSet set = [] {
    const char* name = std::getenv("CUNMF_INSTRUCTION_SET");
    return named(name != nullptr ? name : "");
  }();
  return set;
}

}  // namespace

std::vector<std::string> instruction_set_names() {
  std::vector<std::string> names;
  for (const InstructionSet& set : runnable_instruction_sets()) names.emplace_back(set.name);
  return names;
}

void use_instruction_set(const std::string& name) {
  chosen() = named(name);
}

template <>
const Kernels<float>& kernels() {
  return *chosen().floats;
}

template <>
const Kernels<double>& kernels() {
  return *chosen().doubles;
}

const char* instruction_set() {
  return chosen().name;
}

}  // namespace cunmf::cpu
