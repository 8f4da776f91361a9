// Whole iterations and whole fits, through the public API.
#include <fmt/core.h>

#include <cmath>
#include <vector>

#include "baseline.hpp"
#include "cases.hpp"
#include "harness.hpp"

namespace cunmf::gpu::bench {
namespace {

struct Row {
  std::string matrix_name;
  double beta;
  double ours;
  double libraries;
  double floor;
  Index k;
};

std::vector<Row> comparisons;
std::vector<std::string> fits;

const char* loss_name(double beta) {
  return beta == frobenius ? "frobenius" : "kl";
}

// KL forms WH at the stored entries as well.
Cost iteration_cost(const MatrixView<float>& V, Index k, double beta) {
  Cost pass = product_cost(V, k);
  if (beta != frobenius) pass.flops *= 2;
  return pass + pass + update_cost(V.rows + V.cols, k, beta == frobenius);
}

// Enough that one timing is long beside a launch.
int repeats_for(const Cost& cost) {
  return cost.floor_seconds() < 1e-4 ? 50 : 2;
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

}  // namespace

void add_comparison(const std::string& matrix_name, Index k, double beta) {
  add(fmt::format("mu/{}/{}/k={}", loss_name(beta), matrix_name, k), [=](benchmark::State& state) {
    const MatrixView<float>& V = matrix(matrix_name);
    Options options = endless_options();
    options.solver = Solver::mu;
    options.beta = beta;
    Plan<float> plan(V, k, options);
    Baseline baseline(V, k, beta != frobenius);
    plan.enqueue_write(baseline.W(), baseline.H());
    baseline.prepare();
    verify(plan, baseline);

    const Cost cost = iteration_cost(V, k, beta);
    const int repeats = repeats_for(cost);
    const double libraries = median_seconds([&] { baseline.enqueue(repeats); }) / repeats;
    const double ours = run(state, cost, repeats, [&] { plan.enqueue(repeats); });
    // A plan that had stopped would be quick for the wrong reason.
    if (plan.report().stop_reason != StopReason::running) throw Error("the plan stopped early");
    state.counters["libraries_ms"] = libraries * 1e3;
    comparisons.push_back({matrix_name, beta, ours, libraries, cost.floor_seconds(), k});
  });
}

void add_default_solver(const std::string& matrix_name, Index k) {
  add(fmt::format("auto/{}/k={}", matrix_name, k), [=](benchmark::State& state) {
    const MatrixView<float>& V = matrix(matrix_name);
    {
      Plan<float> plan(V, k, endless_options());
      const Cost cost = iteration_cost(V, k, frobenius);
      run(state, cost, repeats_for(cost), [&] { plan.enqueue(repeats_for(cost)); });
    }
    const auto W = make_buffer<float>(context(), V.rows * k);
    const auto H = make_buffer<float>(context(), k * V.cols);
    const Report report =
        fit_into(V, dense(W.get(), V.rows, k).on_device(), dense(H.get(), k, V.cols).on_device(),
                 {.stream = context().stream()});
    state.counters["fit_seconds"] = report.seconds;
    fits.push_back(fmt::format("default fit of {}, k = {}: {:.3f} s, {} iterations, error {:.5f}",
                               matrix_name, k, report.seconds, report.iterations,
                               report.relative_error));
  });
}

void print_summary() {
  fmt::print("\n{}: copy {:.0f} GB/s, L2 {:.0f} GB/s, float32 product {:.1f} TFLOP/s\n",
             system_info().gpus.at(0).name, ceilings().memory / 1e9, ceilings().cache / 1e9,
             ceilings().flops / 1e12);
  fmt::print("{:<22}{:<10}{:>4}{:>10}{:>14}{:>9}{:>10}\n", "one mu iteration", "loss", "k",
             "cunmf ms", "libraries ms", "speed-up", "floor ms");
  for (const Row& row : comparisons) {
    fmt::print("{:<22}{:<10}{:>4}{:>10.3f}{:>14.3f}{:>9.2f}{:>10.3f}\n", row.matrix_name,
               loss_name(row.beta), row.k, row.ours * 1e3, row.libraries * 1e3,
               row.libraries / row.ours, row.floor * 1e3);
  }
  for (const std::string& line : fits) fmt::print("{}\n", line);
}

}  // namespace cunmf::gpu::bench
