// Rough times for a call on the CPU and on a GPU. They depend on its sizes and options alone, never
// on a clock, so whatever is decided from them is decided alike on every run.
#pragma once

#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>

namespace cunmf {

// What a call asks of one process.
struct Job {
  template <class T>
  Job(const MatrixView<T>& V, Index rank, const Options& options)
      : rows(static_cast<double>(V.rows)),
        cols(static_cast<double>(V.cols)),
        entries(V.is_sparse() ? static_cast<double>(V.stored) : rows * cols),
        is_sparse(V.is_sparse()),
        value_bytes(sizeof(T)),
        k(static_cast<double>(rank)),
        fits(static_cast<double>(options.restarts)) {}

  double rows;
  double cols;
  double entries;
  bool is_sparse;
  double value_bytes;
  double k;
  double fits;
};

// Making a CUDA context, loading cuBLAS and the kernels, and the first-use check.
inline constexpr double gpu_start_seconds = 0.5;

double cpu_seconds(const Job& job, const Options& options);
// From host memory and back to it, on a GPU that has started.
double gpu_seconds(const Job& job, const Options& options);
// Of all the job's fits together.
double gpu_iteration_seconds(const Job& job, const Options& options);

}  // namespace cunmf
