#pragma once

#include <cunmf/matrix.hpp>

namespace cunmf {

// Refuses factors that are not on the host, do not go together, or have an entry that no fit gives.
template <class T>
void check_factors(DenseView<const T> W, DenseView<const T> H);

}  // namespace cunmf
