// The host memory that a fit needs.
#pragma once

#include "backend.hpp"

namespace cunmf {

// What fits of V are sure to hold of host memory at their peak, beside V. It errs low, so that no
// job that would have run is refused.
template <class T>
double fit_room(const Backend<T>& backend, const MatrixView<T>& V, Index k, const Options& options);

}  // namespace cunmf
