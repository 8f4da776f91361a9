#pragma once

#include <vector>

#include <cunmf/survey.hpp>

#include "core/ticker.hpp"

namespace cunmf {

struct Clusters {
  Index kept = 0;  // with fewer than k, or after a cancellation, nothing else is set
  std::vector<Index> of_row;
  DenseMatrix<double> medians;  // k × n, each row of unit length
  std::vector<double> stability;
  double silhouette = 0;
};

// Groups the pool's live rows that `keep` marks into k clusters.
Clusters cluster_pool(const PoolView& pool, const std::vector<bool>& keep, int threads,
                      Ticker& ticker);

}  // namespace cunmf
