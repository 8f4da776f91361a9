// Clustering a large pool, and refusing one that is too large.
#include <algorithm>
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
  const Consensus<double> large = consensus(V.view(), planted_pool(1100));
  EXPECT_NEAR(large.silhouette, small.silhouette, 0.005);
  std::vector<Index> cluster_of_block(k, -1);
  for (Index row = 0; row < 1100 * k; ++row) {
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

// Blocks 0 and 1 are common, but each restart has one of them twice, and Lloyd's rounds from there
// would split it and leave the other with block 2.
TEST(Pool, ClustersAreFoundThatNoRestartHasTogether) {
  ComponentPool pool{.k = 3, .components = {60, 30}, .losses = std::vector<double>(20, 1)};
  for (Index row = 0; row < 60; ++row) {
    const Index first = row % 3 == 2 ? 20 : row / 3 % 2 * 10;
    pool.components(row, first) = 0.96;
    pool.components(row, first + 1 + row % 3) = 0.28;
  }
  const Consensus<double> found = consensus(random_matrix(5, 30, 1).view(), pool, {}, 2);
  for (Index cluster = 0; cluster < 3; ++cluster)
    EXPECT_EQ(std::ranges::count(found.clusters, cluster), 20);
  EXPECT_EQ(found.clusters[0], found.clusters[1]);
  EXPECT_EQ(found.clusters[3], found.clusters[4]);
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
