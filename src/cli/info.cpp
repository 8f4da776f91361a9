#include <fmt/core.h>

#include <cunmf/system.hpp>

#include "cli/commands.hpp"

namespace cunmf::cli {

void run_info() {
  const SystemInfo info = system_info();
  fmt::print("cunmf {}\ncpu     {}, {} thread{}\n", info.version, info.instruction_set,
             info.threads, info.threads == 1 ? "" : "s");
  for (std::size_t index = 0; index < info.gpus.size(); ++index) {
    const GpuInfo& gpu = info.gpus[index];
    fmt::print("cuda:{}  {}, sm_{}, {:.1f} GiB\n", index, gpu.name, gpu.compute_capability,
               static_cast<double>(gpu.memory_bytes) / (1 << 30));
  }
  if (!info.no_gpu_reason.empty()) fmt::print("no GPU  {}\n", info.no_gpu_reason);
}

}  // namespace cunmf::cli
