// The checks with which a blocking call on a GPU ends. Each throws DeviceError on a mismatch, and
// does nothing on a host back end.
#pragma once

#include <cunmf/result.hpp>

#include "solver/fitter.hpp"

namespace cunmf {

// How a fit's W came about.
enum class Ending { iterated, rows_converged };

// For factors that are no longer needed, since this overwrites them.
template <class T>
void audit_half_steps(Problem<T>& problem, Fitter<T>& fitter, const Options& options);

// The half steps, and then a sample of a single fit's result against `report`. The factors are
// kept. No process returns from it unless all have passed.
template <class T>
void audit_result(Problem<T>& problem, Fitter<T>& fitter, const Options& options,
                  const Report& report, Ending ending);

}  // namespace cunmf
