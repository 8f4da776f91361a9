#include "solver/device_choice.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <set>

namespace cunmf {
namespace {

// On the CPU, and on a GPU that has started. The same call always has the same pair.
using Estimate = std::array<double, 2>;

// A GPU that has started wins smaller jobs. But the two devices round differently, and a call that
// is repeated must give the same bits, so a job that has lost by the start-up is always charged it.
struct History {
  std::mutex mutex;
  std::set<std::string> started_gpus;
  std::set<Estimate> lost_by_start_up;

  [[nodiscard]] bool has_started(const Options& options) const {
    if (options.stream != nullptr) return true;  // the caller has made a context
    if (options.gpu < 0) return !started_gpus.empty();
    return started_gpus.contains("cuda:" + std::to_string(options.gpu));
  }
};

History& history() {
  static History kept;
  return kept;
}

std::atomic<int> eager_scopes = 0;

double start_up_seconds(const Estimate& estimate, const Options& options) {
  const std::scoped_lock lock(history().mutex);
  const bool is_free =
      history().has_started(options) && !history().lost_by_start_up.contains(estimate);
  return is_free ? 0 : gpu_start_seconds;
}

}  // namespace

bool gpu_should_be_sooner(ProcessGroup& processes, const Job& job, const Options& options) {
  const Estimate own{cpu_seconds(job, options), gpu_seconds(job, options)};
  const std::vector<double> all =
      processes.gather(std::array{own[0], own[1], start_up_seconds(own, options)});
  // A call takes as long as its slowest process.
  std::array<double, 3> slowest{};
  for (std::size_t i = 0; i < all.size(); ++i) slowest[i % 3] = std::max(slowest[i % 3], all[i]);
  const auto [cpu, gpu, start_up] = slowest;
  if (gpu + start_up < cpu || eager_scopes > 0) return true;
  if (gpu < cpu) {
    const std::scoped_lock lock(history().mutex);
    history().lost_by_start_up.insert(own);
  }
  return false;
}

void note_gpu_started(const std::string& name) {
  const std::scoped_lock lock(history().mutex);
  history().started_gpus.insert(name);
}

void forget_device_history() {
  const std::scoped_lock lock(history().mutex);
  history().started_gpus.clear();
  history().lost_by_start_up.clear();
}

EagerForGpu::EagerForGpu() {
  ++eager_scopes;
}

EagerForGpu::~EagerForGpu() {
  --eager_scopes;
}

}  // namespace cunmf
