#pragma once

#include "solver/problem.hpp"

namespace cunmf {

// A loss that is infinite at zero takes a zero as a very small number. That suits rows and columns
// of silence, but scattered zeros would decide the whole fit, so a V with many is refused.
template <class T>
void check_zeros(Problem<T>& problem, const Options& options, int k);

}  // namespace cunmf
