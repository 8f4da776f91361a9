// k-means on the pooled components. It needs only their cosines, so after one Gram matrix its
// cost does not depend on the number of columns.
#include "survey/clusters.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "survey/pool.hpp"

namespace cunmf {
namespace {

constexpr Index max_seedings = 10;
constexpr int max_rounds = 100;

class KMeans {
 public:
  KMeans(const DenseMatrix<double>& cosines, const std::vector<Index>& points, Index k)
      : cosines_(cosines), points_(points), k_(k), squared_(std::ssize(points), k) {}

  // A restart's own k components are a natural set of first centres. Returns the inertia.
  double run(Index restart, std::vector<Index>& labels) {
    for (Index p = 0; p < squared_.rows; ++p) {
      for (Index c = 0; c < k_; ++c)
        squared_(p, c) = 2 - 2 * cosines_(points_[p], restart * k_ + c);
    }
    labels.clear();
    for (int round = 0; round < max_rounds; ++round) {
      std::vector<Index> nearest = assign();
      if (nearest == labels) break;
      labels = std::move(nearest);
      measure(labels);
    }
    double inertia = 0;
    for (Index p = 0; p < squared_.rows; ++p) inertia += squared_(p, labels[p]);
    return inertia;
  }

  double silhouette(const std::vector<Index>& labels) const {
    const std::vector<Index> sizes = sizes_of(labels);
    double sum = 0;
    for (Index p = 0; k_ > 1 && p < squared_.rows; ++p) {
      if (sizes[labels[p]] == 1) continue;
      std::vector<double> mean(k_);
      for (Index q = 0; q < squared_.rows; ++q) {
        const Index others = sizes[labels[q]] - (labels[q] == labels[p] ? 1 : 0);
        if (q != p) mean[labels[q]] += distance_at(cosines_(points_[p], points_[q])) / others;
      }
      const double within = std::exchange(mean[labels[p]], HUGE_VAL);
      const double beyond = *std::min_element(mean.begin(), mean.end());
      if (std::max(within, beyond) > 0) sum += (beyond - within) / std::max(within, beyond);
    }
    return sum / squared_.rows;
  }

 private:
  [[nodiscard]] std::vector<Index> sizes_of(const std::vector<Index>& labels) const {
    std::vector<Index> sizes(k_);
    for (const Index label : labels) ++sizes[label];
    return sizes;
  }

  // An empty cluster takes the point that lies farthest from its own centre.
  [[nodiscard]] std::vector<Index> assign() const {
    std::vector<Index> labels(squared_.rows);
    for (Index p = 0; p < squared_.rows; ++p) {
      labels[p] = std::min_element(&squared_(p, 0), &squared_(p, 0) + k_) - &squared_(p, 0);
    }
    std::vector<Index> sizes = sizes_of(labels);
    for (Index c = 0; c < k_; ++c) {
      if (sizes[c] > 0) continue;
      Index farthest = -1;
      for (Index p = 0; p < squared_.rows; ++p) {
        if (sizes[labels[p]] < 2) continue;
        if (farthest < 0 || squared_(p, labels[p]) > squared_(farthest, labels[farthest]))
          farthest = p;
      }
      --sizes[std::exchange(labels[farthest], c)];
      ++sizes[c];
    }
    return labels;
  }

  // ‖x - centre‖² = 1 - 2 · (x's mean cosine to the members) + (the members' mean cosine).
  void measure(const std::vector<Index>& labels) {
    const std::vector<Index> sizes = sizes_of(labels);
    std::fill(squared_.values.begin(), squared_.values.end(), 0.0);
    std::vector<double> cohesion(k_);
    for (Index p = 0; p < squared_.rows; ++p) {
      double* mean = &squared_(p, 0);
      for (Index q = 0; q < squared_.rows; ++q) mean[labels[q]] += cosines_(points_[p], points_[q]);
      for (Index c = 0; c < k_; ++c) mean[c] /= sizes[c];
      cohesion[labels[p]] += mean[labels[p]] / sizes[labels[p]];
    }
    for (Index p = 0; p < squared_.rows; ++p) {
      for (Index c = 0; c < k_; ++c) squared_(p, c) = 1 - 2 * squared_(p, c) + cohesion[c];
    }
  }

  const DenseMatrix<double>& cosines_;
  const std::vector<Index>& points_;
  Index k_;
  DenseMatrix<double> squared_;  // from each point to each centre
};

void put_unit_median(const DenseMatrix<double>& rows, const std::vector<Index>& members,
                     double* median) {
  std::vector<double> column(members.size());
  const auto middle = column.begin() + std::ssize(column) / 2;
  for (Index col = 0; col < rows.cols; ++col) {
    for (std::size_t i = 0; i < members.size(); ++i) column[i] = rows(members[i], col);
    std::nth_element(column.begin(), middle, column.end());
    const double below =
        column.size() % 2 == 0 ? *std::max_element(column.begin(), middle) : *middle;
    median[col] = (below + *middle) / 2;
  }
  const double norm = std::sqrt(std::inner_product(median, median + rows.cols, median, 0.0));
  for (Index col = 0; norm > 0 && col < rows.cols; ++col) median[col] /= norm;
}

// A restart counts once, by its member nearest to the median, and as zero if it has none.
double stability_of(const ComponentPool& pool, const std::vector<Index>& members,
                    const double* median) {
  std::vector<double> nearest(pool.losses.size());
  for (const Index row : members) {
    const double* member = &pool.components(row, 0);
    const double cosine = std::inner_product(member, member + pool.components.cols, median, 0.0);
    nearest[row / pool.k] = std::clamp(cosine, nearest[row / pool.k], 1.0);
  }
  return std::accumulate(nearest.begin(), nearest.end(), 0.0) / std::ssize(nearest);
}

}  // namespace

Clusters cluster_pool(const ComponentPool& pool, const std::vector<bool>& keep, int threads) {
  const DenseMatrix<double> cosines = pool_cosines(pool, threads);
  std::vector<Index> points;
  for (Index row = 0; row < cosines.rows; ++row) {
    if (keep[row] && cosines(row, row) > 0) points.push_back(row);
  }
  Clusters clusters{.kept = std::ssize(points)};
  if (clusters.kept < pool.k) return clusters;

  std::vector<Index> by_loss(pool.losses.size());
  std::iota(by_loss.begin(), by_loss.end(), 0);
  std::stable_sort(by_loss.begin(), by_loss.end(),
                   [&](Index a, Index b) { return pool.losses[a] < pool.losses[b]; });
  KMeans means(cosines, points, pool.k);
  std::vector<Index> labels;
  double least = HUGE_VAL;
  // Spread over the losses, since the best few restarts are often the same minimum.
  const Index seedings = std::min(max_seedings, std::ssize(by_loss));
  for (Index seeding = 0; seeding < seedings; ++seeding) {
    std::vector<Index> tried;
    const double inertia = means.run(by_loss[seeding * std::ssize(by_loss) / seedings], tried);
    if (inertia < least - 1e-9) {
      least = inertia;
      labels = std::move(tried);
    }
  }

  clusters.silhouette = means.silhouette(labels);
  clusters.of_row.assign(cosines.rows, -1);
  clusters.medians = {pool.k, pool.components.cols};
  std::vector<std::vector<Index>> members(pool.k);
  for (std::size_t p = 0; p < points.size(); ++p) {
    clusters.of_row[points[p]] = labels[p];
    members[labels[p]].push_back(points[p]);
  }
  for (Index c = 0; c < pool.k; ++c) {
    put_unit_median(pool.components, members[c], &clusters.medians(c, 0));
    clusters.stability.push_back(stability_of(pool, members[c], &clusters.medians(c, 0)));
  }
  return clusters;
}

}  // namespace cunmf
