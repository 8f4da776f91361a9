#pragma once

#include <string>

#include <cunmf/matrix.hpp>

namespace cunmf::gpu::bench {

// `matrix_name` is as matrix() takes it.

// One iteration of `mu` beside the baseline's, once both are seen to give the same loss.
void add_comparison(const std::string& matrix_name, Index k, double beta);
// One iteration of `auto`, and a whole default fit from device memory with its peak memory.
void add_default_solver(const std::string& matrix_name, Index k);
// A hundred default fits from random starts.
void add_restarts(const std::string& matrix_name, Index k);
// The parts of an iteration, one at a time.
void add_kernels();
// What 16-bit gathers do to default fits.
void add_rounding_trials();
// Settings on both sides of each of Tuning's thresholds.
void add_thresholds();

}  // namespace cunmf::gpu::bench
