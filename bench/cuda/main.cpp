// Cases are grouped by matrix, smallest first, since only one is on the GPU at a time.
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "cases.hpp"
#include "harness.hpp"

namespace cunmf::gpu::bench {
namespace {

void add_real_matrices() {
  const char* folder = std::getenv("CUNMF_DATA");
  for (const char* name :
       {"orl/faces.npy", "jasper/pixels.npy", "20news/counts.mtx.gz", "pbmc/counts.npz"}) {
    if (folder != nullptr && std::filesystem::exists(std::filesystem::path(folder) / name)) {
      add_comparison(name, 32, frobenius);
    } else {
      fmt::print(stderr, "left out: {} is not under CUNMF_DATA\n", name);
    }
  }
}

void add_cases() {
  add_real_matrices();
  for (const std::string name : {"20news", "nytimes", "dense", "pubmed"}) {
    const bool sparse = name != "dense";
    for (const int k : {sparse ? 10 : 16, 32, 128}) add_comparison(name, k, frobenius);
    if (sparse) add_comparison(name, 32, kullback_leibler);
    if (sparse) add_default_solver(name, 32);
    add_kernels(name, 32);
    if (name == "nytimes") add_kernels(name, 128);
  }
}

}  // namespace
}  // namespace cunmf::gpu::bench

int main(int argc, char** argv) try {
  namespace bench = cunmf::gpu::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  bench::context();
  bench::add_cases();
  benchmark::RunSpecifiedBenchmarks();
  bench::release_matrix();
  bench::print_summary();
  return bench::failures() > 0 ? 1 : 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "cunmf_gpu_bench: {}\n", error.what());
  return 1;
}
