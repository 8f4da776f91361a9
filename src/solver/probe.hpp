// Checks a fit's half steps on the whole of its V, at the cost of a sample.
//
// With W zero outside a few rows and H zero outside a few columns, a half step gives those rows or
// columns what it would on the small matrix where they cross. The back end takes the step at full
// size, by the fit's own kernels and buffers, and the reference takes it on the crossing.
#pragma once

#include "solver/fitter.hpp"
#include "solver/sample.hpp"

namespace cunmf {

// Throws DeviceError on a mismatch. The factors and their states are lost. No other process has a
// part in it.
template <class T>
void probe_half_steps(Problem<T>& problem, Fitter<T>& fitter, const Crossing& crossing,
                      const Options& options);

}  // namespace cunmf
