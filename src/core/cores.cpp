#include "core/cores.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>

#include "core/platform.hpp"

namespace cunmf {
namespace {

// Empty where OpenMP binds no thread.
std::vector<int> cpus_of_places() {
  std::vector<int> cpus;
  const int binding = omp_get_proc_bind();
  if (binding == omp_proc_bind_false) return cpus;
  constexpr int on_callers_place = 2;  // omp_proc_bind_master, which newer runtimes have renamed
  for (int place = 0; place < omp_get_num_places(); ++place) {
    if (binding == on_callers_place && place != std::max(omp_get_place_num(), 0)) continue;
    const std::size_t before = cpus.size();
    cpus.resize(before + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data() + before);
  }
  std::sort(cpus.begin(), cpus.end());
  cpus.erase(std::unique(cpus.begin(), cpus.end()), cpus.end());
  return cpus;
}

}  // namespace

std::vector<int> usable_cpus() {
  std::vector<int> cpus = cpus_of_places();
  if (cpus.empty()) cpus = thread_affinity();
  return cpus;
}

int default_threads() {
  double threads = std::min<double>(omp_get_max_threads(), std::ceil(cpu_quota()));
  if (const std::vector<int> cpus = usable_cpus(); !cpus.empty()) {
    threads = std::min(threads, static_cast<double>(cpus.size()));
  }
  return std::max(static_cast<int>(threads), 1);
}

void unbind_thread() {
  if (const std::vector<int> cpus = cpus_of_places(); !cpus.empty()) set_thread_affinity(cpus);
}

}  // namespace cunmf
