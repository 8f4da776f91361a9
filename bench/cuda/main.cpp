// Cases are grouped by matrix, since only one is on the GPU at a time.
#include <fmt/core.h>

#include "cases.hpp"
#include "harness.hpp"

namespace cunmf::gpu::bench {
namespace {

void add_sparse(const std::string& name) {
  for (const int k : {10, 32, 128}) add_comparison(name, k, frobenius);
  add_comparison(name, 32, kullback_leibler);
  add_default_solver(name, 32);
}

void add_cases() {
  add_comparison("orl", 25, frobenius);
  add_comparison("jasper", 4, frobenius);
  for (const char* name : {"real-20news", "pbmc", "20news", "nytimes", "pubmed"}) add_sparse(name);
  for (const int k : {16, 32, 128}) add_comparison("dense", k, frobenius);
  for (int k = 5; k <= 13; ++k) add_restarts("cells", k);
  add_rounding_trials();
  add_kernels();
  add_thresholds();
}

}  // namespace
}  // namespace cunmf::gpu::bench

int main(int argc, char** argv) try {
  namespace bench = cunmf::gpu::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const bench::Ceilings& most = bench::ceilings();
  bench::print_figure("card", {{"copy_GB/s", most.memory / 1e9},
                               {"L2_GB/s", most.cache / 1e9},
                               {"float32_TFLOP/s", most.flops / 1e12}});
  bench::add_cases();
  benchmark::RunSpecifiedBenchmarks();
  bench::release_matrix();
  return bench::failures() > 0 ? 1 : 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "cunmf_gpu_bench: {}\n", error.what());
  return 1;
}
