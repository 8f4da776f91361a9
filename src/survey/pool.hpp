// Pooling the components of many restarts.
#pragma once

#include <vector>

#include <cunmf/survey.hpp>

#include "solver/run.hpp"

namespace cunmf {

// A survey's V is split and resampled on the host.
template <class T>
void check_survey(const MatrixView<T>& V, Index k, const Options& options);

// Fits with restarts, as solve() does, and fills `pool`, all but its distances.
template <class T>
Report solve_into_pool(Problem<T>& problem, int k, const Options& options, DenseView<T> W,
                       DenseView<T> H, Ticker& ticker, ComponentPool& pool);

// Between every two rows of a pool. A dead row's cosine to itself is zero.
DenseMatrix<double> pool_cosines(const ComponentPool& pool, int threads);

// Between two rows of unit length.
double distance_at(double cosine);

}  // namespace cunmf
