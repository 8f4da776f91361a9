#pragma once

#include <vector>

#include <cunmf/survey.hpp>

namespace cunmf {

struct Clusters {
  Index kept = 0;  // with fewer than k, nothing else is set
  std::vector<Index> of_row;
  DenseMatrix<double> medians;  // k × n, each row of unit length
  std::vector<double> stability;
  double silhouette = 0;
};

// Groups the pool's live rows that `keep` marks into k clusters.
Clusters cluster_pool(const ComponentPool& pool, const std::vector<bool>& keep, int threads);

}  // namespace cunmf
