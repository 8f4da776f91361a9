// From a pool of components to the clusters' medians.
#include "survey/clusters.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/threads.hpp"
#include "survey/cosines.hpp"
#include "survey/k_means.hpp"

namespace cunmf {
namespace {

constexpr Index max_seedings = 10;

// The rows that are clustered, with those of whole restarts first as the sample.
struct Points {
  std::vector<Index> rows;
  Index sampled = 0;
  std::vector<Index> sampled_restarts;
};

Points points_of(const PoolView& pool, const std::vector<bool>& keep) {
  const Index n = pool.components.cols;
  const Index wanted = sampled_restarts(pool.restarts(), pool.k, n) * pool.k;
  Points points;
  for (const Index restart : shuffled_restarts(pool.restarts())) {
    for (Index row = restart * pool.k; row < (restart + 1) * pool.k; ++row) {
      const double* first = &pool.components(row, 0);
      const auto is_alive = [](double entry) { return entry > 0; };
      if (keep[row] && std::any_of(first, first + n, is_alive)) points.rows.push_back(row);
    }
    if (points.sampled >= wanted) continue;
    points.sampled = std::ssize(points.rows);
    points.sampled_restarts.push_back(restart);
  }
  std::sort(points.rows.begin(), points.rows.begin() + points.sampled);
  return points;
}

// A restart's own k components are a natural set of first centres. Returns their places in
// `columns`, to which those that are not in it are added.
std::vector<Index> choose_seeds(const PoolView& pool, std::vector<Index> restarts,
                                std::vector<Index>& columns) {
  std::ranges::sort(restarts, {}, [&](Index r) { return std::pair(pool.losses[r], r); });
  // Spread over the losses, since the best few restarts are often the same minimum.
  const Index seedings = std::min(max_seedings, std::ssize(restarts));
  std::vector<Index> seeds;
  for (Index seeding = 0; seeding < seedings; ++seeding) {
    const Index first = restarts[seeding * std::ssize(restarts) / seedings] * pool.k;
    for (Index row = first; row < first + pool.k; ++row) {
      seeds.push_back(std::ranges::find(columns, row) - columns.begin());
      if (seeds.back() == std::ssize(columns)) columns.push_back(row);
    }
  }
  return seeds;
}

void put_unit_median(DenseView<const double> rows, const std::vector<Index>& members,
                     const cpu::Team& team, double* median) {
  constexpr Index task_cols = 64;
  DenseMatrix<double> columns(team.max_threads(), std::ssize(members));
  team.run_unflushed(divide_up(rows.cols, task_cols), [&](Index task, int thread) {
    double* column = &columns(thread, 0);
    for (Index col = task * task_cols; col < std::min(rows.cols, (task + 1) * task_cols); ++col) {
      for (Index i = 0; i < columns.cols; ++i) column[i] = rows(members[i], col);
      double* middle = column + columns.cols / 2;
      std::nth_element(column, middle, column + columns.cols);
      const double below = columns.cols % 2 == 0 ? *std::max_element(column, middle) : *middle;
      median[col] = (below + *middle) / 2;
    }
  });
  const double norm = std::sqrt(std::inner_product(median, median + rows.cols, median, 0.0));
  for (Index col = 0; norm > 0 && col < rows.cols; ++col) median[col] /= norm;
}

// A restart counts once, by its member nearest to the median, and as zero if it has none.
double stability_of(const PoolView& pool, const std::vector<Index>& members, const double* median) {
  std::vector<double> nearest(pool.restarts());
  for (const Index row : members) {
    const double* member = &pool.components(row, 0);
    const double cosine = std::inner_product(member, member + pool.components.cols, median, 0.0);
    nearest[row / pool.k] = std::clamp(cosine, nearest[row / pool.k], 1.0);
  }
  return std::accumulate(nearest.begin(), nearest.end(), 0.0) / std::ssize(nearest);
}

}  // namespace

Clusters cluster_pool(const PoolView& pool, const std::vector<bool>& keep, int threads,
                      Ticker& ticker) {
  const Points points = points_of(pool, keep);
  const Index kept = std::ssize(points.rows);
  if (kept < pool.k) return {kept};

  std::vector<Index> columns(points.rows.begin(), points.rows.begin() + points.sampled);
  const std::vector<Index> seeds = choose_seeds(pool, points.sampled_restarts, columns);
  const DenseMatrix<double> cosines = cosines_to(pool.components, columns, threads, ticker);
  const KMeans means(cosines, points.rows, points.sampled, pool.k, ticker);
  const std::vector<Index> labels = means.cluster(seeds);
  if (ticker.cancelled()) return {kept};

  Clusters clusters{.kept = kept,
                    .of_row = std::vector<Index>(pool.components.rows, -1),
                    .medians = {pool.k, pool.components.cols},
                    .silhouette = means.silhouette(labels)};
  std::vector<std::vector<Index>> members(pool.k);
  for (Index p = 0; p < kept; ++p) {
    clusters.of_row[points.rows[p]] = labels[p];
    members[labels[p]].push_back(points.rows[p]);
  }
  const cpu::Team team(threads);
  for (Index c = 0; c < pool.k; ++c) {
    if (!ticker.tick()) return {kept};
    put_unit_median(pool.components, members[c], team, &clusters.medians(c, 0));
    clusters.stability.push_back(stability_of(pool, members[c], &clusters.medians(c, 0)));
  }
  return clusters;
}

}  // namespace cunmf
