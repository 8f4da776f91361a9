// Whole iterations and whole fits, through the public API.
#include <fmt/core.h>

#include <cmath>

#include "baseline.hpp"
#include "cases.hpp"
#include "harness.hpp"

namespace cunmf::gpu::bench {
namespace {

// KL forms WH at the stored entries as well.
Cost iteration_cost(const MatrixView<float>& V, Index k, double beta) {
  Cost pass = product_cost(V, k);
  if (beta != frobenius) pass.flops *= 2;
  return pass + pass + update_cost(V.rows + V.cols, k, beta == frobenius);
}

// On text most of the loss is never explained, so two losses agree almost whatever was computed.
// They must also agree in what the last iterations gained.
void verify(Plan<float>& plan, Baseline& baseline) {
  constexpr int iterations = 10;
  plan.enqueue(iterations);
  const Report ours = plan.report();
  baseline.enqueue(iterations);
  plan.enqueue_start({baseline.W(), baseline.H()});
  const double theirs = plan.report().loss;
  const double allowed = std::min(1e-4 * ours.loss, 0.1 * (ours.history.at(1) - ours.loss));
  if (!(std::abs(theirs - ours.loss) <= allowed)) {
    throw Error(fmt::format("after {} iterations the loss is {}, and the baseline's is {}",
                            iterations, ours.loss, theirs));
  }
}

template <class Item>
std::vector<Item> to_host(const void* items, Index count) {
  std::vector<Item> host(count);
  context().copy(host.data(), items, bytes_for<Item>(count));
  context().wait();
  return host;
}

// The libraries have no HALS, so the CPU checks ours, on enough of V's rows to take the same paths.
void verify_hals(const MatrixView<float>& V, Index k) {
  SparseMatrix<float> top{std::min<Index>(V.rows, 100'000), V.cols};
  top.offsets = to_host<Index>(V.offsets.data, top.rows + 1);
  top.indices = to_host<std::int32_t>(V.indices.data, top.offsets.back());
  top.values = to_host<float>(V.values, top.offsets.back());
  Options options = endless_options();
  options.max_iterations = 5;
  const Report ours = fit(top.view(), k, options);
  options.device = Device::cpu;
  const Report theirs = fit(top.view(), k, options);
  if (!(std::abs(theirs.loss - ours.loss) <= 0.01 * (theirs.history.at(1) - theirs.loss))) {
    throw Error(fmt::format("HALS reached a loss of {}, and the CPU {}", ours.loss, theirs.loss));
  }
}

class PeakAllocator : public Allocator {
 public:
  void* allocate(std::size_t bytes, Stream /*stream*/) override {
    peak_ = std::max(peak_, held_ += bytes);
    return context().allocate(bytes);
  }

  void deallocate(void* pointer, std::size_t bytes, Stream /*stream*/) noexcept override {
    held_ -= bytes;
    context().deallocate(pointer, bytes);
  }

  [[nodiscard]] double peak() const { return static_cast<double>(peak_); }

 private:
  std::size_t held_ = 0;
  std::size_t peak_ = 0;
};

// Default fits, into factors in device memory.
class DefaultFit {
 public:
  DefaultFit(const MatrixView<float>& V, Index k)
      : V_(V), k_(k), factors_(make_buffer<float>(context(), (V.rows + V.cols) * k)) {}

  Report operator()(Options options = {}) const {
    options.stream = context().stream();
    return fit_into(V_, dense(factors_.get(), V_.rows, k_).on_device(),
                    dense(factors_.get() + V_.rows * k_, k_, V_.cols).on_device(), options);
  }

 private:
  MatrixView<float> V_;
  Index k_;
  Buffer<float> factors_;
};

}  // namespace

void add_comparison(const std::string& matrix_name, Index k, double beta) {
  const bool kl = beta != frobenius;
  add(fmt::format("{}/{}/k={}", matrix_name, kl ? "kl" : "mu", k), [=](benchmark::State& state) {
    const MatrixView<float>& V = matrix(matrix_name);
    Options options = endless_options();
    options.solver = Solver::mu;
    options.beta = beta;
    Plan<float> plan(V, k, options);
    Baseline baseline(V, k, kl);
    plan.enqueue_write(baseline.W(), baseline.H());
    baseline.prepare();
    verify(plan, baseline);

    const Cost cost = iteration_cost(V, k, beta);
    const int repeats = repeats_for(cost);
    state.counters["libraries_ms"] =
        median_seconds([&] { baseline.enqueue(repeats); }) / repeats * 1e3;
    state.counters["two_passes_ms"] = 2 * product_cost(V, 0).bytes / ceilings().memory * 1e3;
    run(state, cost, repeats, [&] { plan.enqueue(repeats); });
    // A plan that had stopped would be quick for the wrong reason.
    if (plan.report().stop_reason != StopReason::running) throw Error("the plan stopped early");
  });
}

void add_default_solver(const std::string& matrix_name, Index k) {
  add(fmt::format("{}/auto/k={}", matrix_name, k), [=](benchmark::State& state) {
    const MatrixView<float>& V = matrix(matrix_name);
    verify_hals(V, k);
    Plan<float> plan(V, k, endless_options());
    const Cost cost = iteration_cost(V, k, frobenius);
    run(state, cost, repeats_for(cost), [&] { plan.enqueue(repeats_for(cost)); });
  });
  const auto whole_fit = [=](benchmark::State& state) {
    const MatrixView<float>& V = matrix(matrix_name);
    const DefaultFit fit(V, k);
    PeakAllocator allocator;
    const Report report = fit({.allocator = &allocator});
    state.counters["iterations"] = static_cast<double>(report.iterations);
    state.counters["error"] = report.relative_error;
    state.counters["V_GB"] = 8e-9 * static_cast<double>(V.stored + V.rows + 1);
    state.counters["factors_GB"] = 4e-9 * static_cast<double>((V.rows + V.cols) * k);
    state.counters["peak_GB"] =
        allocator.peak() * 1e-9 + state.counters["V_GB"] + state.counters["factors_GB"];
    context().release_idle_memory();
    state.counters["seconds"] = median_seconds(std::cref(fit), 3);
    set_time(state, state.counters["seconds"]);
  };
  add(fmt::format("{}/fit/k={}", matrix_name, k), whole_fit, 1);
}

void add_restarts(const std::string& matrix_name, Index k) {
  const auto body = [=](benchmark::State& state) {
    const DefaultFit fit(matrix(matrix_name), k);
    context().release_idle_memory();
    state.counters["seconds"] = seconds_for([&] {
      state.counters["iterations"] = static_cast<double>(fit({.restarts = 100}).iterations);
    });
    set_time(state, state.counters["seconds"]);
  };
  add(fmt::format("{}/restarts/k={}", matrix_name, k), body, 1);
}

}  // namespace cunmf::gpu::bench
