// A truncated SVD by randomized subspace iteration (Halko, Martinsson and Tropp 2011), from the
// same two products as the solver.
#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "core/ticker.hpp"
#include "solver/problem.hpp"

namespace cunmf {

template <class T>
struct Svd {
  std::vector<double> values;  // min(k, m, n) of them, falling
  TallBuffer<T> left;          // m × values.size()
  TallBuffer<T> right;         // n × values.size()
};

// How many directions are iterated for rank k.
int svd_width(Index rows, Index cols, int k);

// A few iterations of `width` directions: enough for a start.
template <class T>
Svd<T> rough_svd(Problem<T>& problem, int k, int width, std::uint64_t seed, Ticker& ticker);

// The relative errors of the SVD at ranks 1 to k, iterated until they settle.
template <class T>
std::vector<double> svd_errors(Problem<T>& problem, int k, Ticker& ticker);

}  // namespace cunmf
