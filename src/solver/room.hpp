// Refusing a job that will not fit in host memory, before it starts. Linux would let it allocate,
// and kill it later.
#pragma once

#include <string_view>

#include "backend.hpp"

namespace cunmf {

// Throws OutOfMemory unless this many more bytes are available.
void require_room(double bytes, std::string_view purpose);

// What fits of V are sure to hold of host memory at their peak, beside V. It errs low, so that no
// job that would have run is refused.
template <class T>
double fit_room(const Backend<T>& backend, const MatrixView<T>& V, Index k, const Options& options);

}  // namespace cunmf
