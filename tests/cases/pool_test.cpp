// Clustering a large pool, and refusing one that is too large.
#include <numeric>

#include "support.hpp"

namespace cunmf::test {
namespace {

constexpr Index k = 6;
constexpr Index cols = 60;

// Every restart finds the same k blocks, in its own order, with noise. One in 50 also has a stray.
ComponentPool planted_pool(Index restarts) {
  ComponentPool pool{.k = k,
                     .components = random_matrix(restarts * k, cols, 1, 0, 0, 0.05),
                     .losses = std::vector<double>(restarts, 1)};
  for (Index row = 0; row < pool.components.rows; ++row) {
    double* first = &pool.components(row, 0);
    if (row % (50 * k) != 0) std::fill_n(first + (row + row / k) % k * 10, 10, 1.0);
    const double norm = std::sqrt(std::inner_product(first, first + cols, first, 0.0));
    for (Index col = 0; col < cols; ++col) first[col] /= norm;
  }
  return pool;
}

TEST(Pool, ASampleOfTheRestartsClustersAllOfThem) {
  const Matrix V = random_matrix(10, cols, 2);
  const Consensus<double> small = consensus(V.view(), planted_pool(50));
  const Consensus<double> large = consensus(V.view(), planted_pool(1000));
  EXPECT_NEAR(large.silhouette, small.silhouette, 0.005);
  std::vector<Index> cluster_of_block(k, -1);
  for (Index row = 0; row < 1000 * k; ++row) {
    if (row % (50 * k) == 0) {
      ASSERT_EQ(large.clusters[row], -1) << row;
      continue;
    }
    Index& cluster = cluster_of_block[(row + row / k) % k];
    if (cluster < 0) cluster = large.clusters[row];
    ASSERT_EQ(large.clusters[row], cluster) << row;
  }
  for (const double stability : large.stability) EXPECT_GT(stability, 0.98);
}

TEST(Pool, ClusteringCanBeCancelled) {
  const Consensus<double> found = consensus(random_matrix(10, cols, 2).view(), planted_pool(50),
                                            {.progress = [](const Progress&) { return false; }});
  EXPECT_EQ(found.stop_reason, StopReason::cancelled);
  EXPECT_TRUE(found.H.values.empty());
}

TEST(Pool, AJobTooLargeForMemoryIsRefusedBeforeAnyFit) {
  SparseMatrix<float> wide{2, 2'000'000, {0, 1, 2}, {0, 1}, {1, 1}};
  Options options{.restarts = 100'000, .device = Device::cpu};
  options.progress = [](const Progress&) {
    ADD_FAILURE() << "a fit began";
    return false;
  };
  EXPECT_REFUSED(OutOfMemory, pool_components(wide.view(), 2, options),
                 "a consensus of 200000 components: at least 3200");
  options.restarts = 1;
  wide.cols = 200'000'000;
  EXPECT_REFUSED(OutOfMemory, fit(wide.view(), 10'000, options), "bytes available");
}

}  // namespace
}  // namespace cunmf::test
