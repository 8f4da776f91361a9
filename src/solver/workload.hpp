// What a call's options ask of a back end, in steps and in memory.
#pragma once

#include "backend.hpp"

namespace cunmf {

inline bool extrapolates(const Options& options) {
  return options.solver == Solver::automatic;
}

// Whether the iterations, and not only the last solve for W, are Newton's.
bool iterates_by_newton(const Options& options, const Workload& workload);
// Whether missing entries get a prior of the fit's own finding.
bool learns_prior(const Options& options, const Workload& workload);

// How many losses a fit records.
Index history_length(const Options& options);

Workload workload_for(const Padding& padding, const Options& options, Missing missing, int k,
                      int fits);

// What the solver holds of back-end memory for the workload's fits.
template <class T>
std::size_t batch_bytes(const Padding& padding, const Workload& workload, Index rows, Index cols,
                        const Options& options);

// The most back-end memory that a fit without restarts holds at once. V's arrays are not read.
template <class T>
std::size_t single_fit_bytes(const Backend<T>& backend, const MatrixView<T>& V, int k,
                             const Options& options);

}  // namespace cunmf
