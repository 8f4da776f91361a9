// Cosines between pooled components. Every component is compared with a sample of bounded size, so
// that the cost is linear in the restarts.
#pragma once

#include <span>
#include <vector>

#include <cunmf/survey.hpp>

#include "core/ticker.hpp"

namespace cunmf {

// How many restarts' worth of components the sample has: all of them, where that is cheap.
Index sampled_restarts(Index restarts, Index k, Index cols);

// The pool's restarts in a fixed order, any first part of which is a fair sample.
std::vector<Index> shuffled_restarts(Index restarts);

// A row for each of the pool's, and a column for each of `sample`. Unfinished if it is cancelled.
DenseMatrix<double> cosines_to(DenseView<const double> components, std::span<const Index> sample,
                               int threads, Ticker& ticker);

// Between two rows of unit length.
double distance_at(double cosine);

// As ComponentPool::distances. Empty if it is cancelled.
std::vector<double> neighbour_distances(const PoolView& pool, int threads, Ticker& ticker);

}  // namespace cunmf
