#include "solver/cost.hpp"

#include <algorithm>
#include <cmath>

#include "backends.hpp"

namespace cunmf {
namespace {

// Seconds, in float32 with the Frobenius loss.
struct Rates {
  double sparse_entry;   // an iteration, for a non-zero and a column of the factors
  double dense_entry;    // the same for an entry of a dense V
  double factor_entry;   // an iteration, for an entry of the factors and a component
  double latency;        // an iteration, whatever its size
  double batch_columns;  // how many columns of restarts share a pass over V
};

// One core's, from the iterations in docs/performance.md.
constexpr Rates cpu_core{.sparse_entry = 85e-12,
                         .dense_entry = 15e-12,
                         .factor_entry = 30e-12,
                         .latency = 5e-6,
                         .batch_columns = 64};
// Threads share the memory's bandwidth, so their speed grows as this power of their number.
constexpr double thread_scaling = 0.8;

// Estimates for an H100.
constexpr Rates gpu{.sparse_entry = 0.75e-12,
                    .dense_entry = 0.1e-12,
                    .factor_entry = 0.3e-12,
                    .latency = 25e-6,
                    .batch_columns = 512};
constexpr double gpu_call_seconds = 3e-3;  // set-up, the start, the graph and the checks
constexpr double gpu_fit_seconds = 1e-4;   // starting and collecting each restart
constexpr double transfer_bytes_a_second = 20e9;

// Reading V costs as much as this many more columns would.
constexpr double pass_columns = 16;
// Forming WH on the way, over the plain products.
constexpr double entrywise_cost = 2;

// Passes that a call typically takes, as iterations.
constexpr double set_up_iterations = 8;
constexpr double coordinate_iterations = 60;
constexpr double multiplicative_iterations = 200;
constexpr double entrywise_transform_iterations = 25;

bool is_entrywise(const Options& options) {
  return options.beta != frobenius || options.missing != Missing::error;
}

double iterations(const Job& job, const Options& options) {
  const auto limit = static_cast<double>(options.max_iterations);
  if (static_cast<double>(options.fixed_components) >= job.k) {
    return is_entrywise(options) ? std::min(limit, entrywise_transform_iterations) : 1;
  }
  const bool by_coordinates = !is_entrywise(options) && options.solver != Solver::mu;
  const double usual = by_coordinates ? coordinate_iterations : multiplicative_iterations;
  return set_up_iterations / job.fits + (options.tolerance > 0 ? std::min(limit, usual) : limit);
}

double batches(const Job& job, const Rates& rates) {
  return std::min(job.fits, std::ceil(job.k * job.fits / rates.batch_columns));
}

// Without the latency.
double iteration_work(const Job& job, const Options& options, const Rates& rates) {
  const bool forms_all = EntriesMethod(job.is_sparse, options.beta, options.missing).tiled;
  const double column =
      forms_all ? job.rows * job.cols * rates.dense_entry : job.entries * rates.sparse_entry;
  const double columns = job.k * job.fits;
  const double passes = column * (columns + pass_columns * batches(job, rates)) *
                        (is_entrywise(options) ? entrywise_cost : 1);
  const double rules = (job.rows + job.cols) * columns * job.k * rates.factor_entry;
  return (passes + rules) * job.value_bytes / 4;
}

}  // namespace

double cpu_seconds(const Job& job, const Options& options) {
  const double speed = std::pow(cpu_threads(options), thread_scaling);
  return iterations(job, options) * (iteration_work(job, options, cpu_core) / speed +
                                     cpu_core.latency * batches(job, cpu_core));
}

double gpu_iteration_seconds(const Job& job, const Options& options) {
  return iteration_work(job, options, gpu) + gpu.latency * batches(job, gpu);
}

double gpu_seconds(const Job& job, const Options& options) {
  const double bytes = job.entries * (job.value_bytes + (job.is_sparse ? 4 : 0)) +
                       (job.rows + job.cols) * job.k * job.value_bytes;
  return gpu_call_seconds + gpu_fit_seconds * job.fits + bytes / transfer_bytes_a_second +
         iterations(job, options) * gpu_iteration_seconds(job, options);
}

}  // namespace cunmf
