// What the GPU benchmarks share: a stream, a clock, the card's ceilings, and the matrices.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>

#include <cunmf/cunmf.hpp>

#include "cuda/context.hpp"

namespace cunmf::gpu::bench {

// Everything runs on this context's stream.
Context& context();

// Device::cuda on that stream, with no stop rule.
Options endless_options();

// By device events.
double seconds_for(const std::function<void()>& work);

// The median time of `work`, after a warm-up.
double median_seconds(const std::function<void()>& work, int rounds = 5);

struct Ceilings {
  double memory = 0;  // bytes a second, read plus written, in a large copy
  double cache = 0;   // bytes a second read from L2
  double flops = 0;   // in a large float32 product by cuBLAS, without TF32
};

// Measured on first use.
const Ceilings& ceilings();

// The least that a piece of work must do.
struct Cost {
  double bytes = 0;     // each input read once and each output written once
  double gathered = 0;  // bytes of factor rows fetched for stored entries
  double flops = 0;

  Cost operator+(const Cost& other) const {
    return {bytes + other.bytes, gathered + other.gathered, flops + other.flops};
  }

  // Gathers are left out, since reuse on the chip can beat L2's rate.
  [[nodiscard]] double floor_seconds() const;
};

// Enough that one timing is long beside a launch.
inline int repeats_for(const Cost& cost) {
  return cost.floor_seconds() < 1e-4 ? 50 : 2;
}

// Times `work` for Google Benchmark, and adds its median as "ms", with rates and shares of the
// ceilings. `work` does the costed work `repeats` times.
void run(benchmark::State& state, const Cost& cost, int repeats, const std::function<void()>& work);

// Gives Google Benchmark a time that the body took by itself. The benchmark has one round.
void set_time(benchmark::State& state, double seconds);

// Registers a benchmark whose exceptions are reported as its error. Its counters are printed at
// once as a figure, so that a later crash loses nothing.
void add(const std::string& name, std::function<void(benchmark::State&)> body, int rounds = 7);
int failures();

// The line that report.py reads: "figure NAME KEY=VALUE ...".
void print_figure(const std::string& name, const benchmark::UserCounters& values);

// Real: "orl", "jasper", "pbmc" and "real-20news". Generated: corpus_shape's names, "dense"
// (65,536 × 16,384) and "dense-cells". It is in device memory, and lasts until another is asked
// for.
const MatrixView<float>& matrix(const std::string& name);
void release_matrix();

// Of V·G or Vᵀ·G.
Cost product_cost(const MatrixView<float>& V, Index k);
// Of everything else in a half step on a factor with this many rows.
Cost update_cost(Index rows, Index k, bool has_gram);

}  // namespace cunmf::gpu::bench
