#include "survey/k_means.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "survey/cosines.hpp"

namespace cunmf {
namespace {

constexpr int max_rounds = 100;

Index nearest_centre(const DenseMatrix<double>& squared, Index point) {
  const double* first = &squared(point, 0);
  return std::min_element(first, first + squared.cols) - first;
}

}  // namespace

double KMeans::run(std::span<const Index> seeds, std::vector<Index>& labels) const {
  DenseMatrix<double> squared(sampled_, k_);  // from each point to each centre
  for (Index p = 0; p < sampled_; ++p) {
    for (Index c = 0; c < k_; ++c) squared(p, c) = 2 - 2 * cosines_(points_[p], seeds[c]);
  }
  labels.clear();
  for (int round = 0; round < max_rounds; ++round) {
    std::vector<Index> nearest = assign(squared);
    if (nearest == labels) break;
    labels = std::move(nearest);
    squared = measure(labels, sampled_);
    if (ticker_.cancelled()) break;
  }
  double inertia = 0;
  for (Index p = 0; p < sampled_; ++p) inertia += squared(p, labels[p]);
  return inertia;
}

void KMeans::extend(std::vector<Index>& labels) const {
  if (std::ssize(points_) == sampled_) return;
  const DenseMatrix<double> squared = measure(labels, std::ssize(points_));
  for (Index p = sampled_; p < squared.rows; ++p) labels.push_back(nearest_centre(squared, p));
}

double KMeans::silhouette(const std::vector<Index>& labels) const {
  const std::vector<Index> sizes = sizes_of(labels);
  double sum = 0;
  for (Index p = 0; k_ > 1 && p < std::ssize(points_) && goes_on(p); ++p) {
    const Index own_others = sizes[labels[p]] - (p < sampled_ ? 1 : 0);
    if (own_others == 0) continue;
    std::vector<double> mean(k_);
    for (Index q = 0; q < sampled_; ++q) {
      if (q != p) mean[labels[q]] += distance_at(cosines_(points_[p], q));
    }
    const double within = std::exchange(mean[labels[p]], HUGE_VAL) / own_others;
    for (Index c = 0; c < k_; ++c) mean[c] /= sizes[c];
    const double beyond = *std::min_element(mean.begin(), mean.end());
    if (std::max(within, beyond) > 0) sum += (beyond - within) / std::max(within, beyond);
  }
  return sum / std::ssize(points_);
}

// In the sample.
std::vector<Index> KMeans::sizes_of(const std::vector<Index>& labels) const {
  std::vector<Index> sizes(k_);
  for (Index p = 0; p < sampled_; ++p) ++sizes[labels[p]];
  return sizes;
}

// An empty cluster takes the point that lies farthest from its own centre.
std::vector<Index> KMeans::assign(const DenseMatrix<double>& squared) const {
  std::vector<Index> labels(sampled_);
  for (Index p = 0; p < sampled_; ++p) labels[p] = nearest_centre(squared, p);
  std::vector<Index> sizes = sizes_of(labels);
  for (Index c = 0; c < k_; ++c) {
    if (sizes[c] > 0) continue;
    Index farthest = -1;
    for (Index p = 0; p < sampled_; ++p) {
      if (sizes[labels[p]] < 2) continue;
      if (farthest < 0 || squared(p, labels[p]) > squared(farthest, labels[farthest])) farthest = p;
    }
    --sizes[std::exchange(labels[farthest], c)];
    ++sizes[c];
  }
  return labels;
}

// ‖x - centre‖² = 1 - 2 · (x's mean cosine to the members) + (the members' mean cosine).
DenseMatrix<double> KMeans::measure(const std::vector<Index>& labels, Index points) const {
  const std::vector<Index> sizes = sizes_of(labels);
  DenseMatrix<double> squared(points, k_);
  std::vector<double> cohesion(k_);
  for (Index p = 0; p < points && goes_on(p); ++p) {
    double* mean = &squared(p, 0);
    for (Index q = 0; q < sampled_; ++q) mean[labels[q]] += cosines_(points_[p], q);
    for (Index c = 0; c < k_; ++c) mean[c] /= sizes[c];
    if (p < sampled_) cohesion[labels[p]] += mean[labels[p]] / sizes[labels[p]];
  }
  for (Index p = 0; p < points; ++p) {
    for (Index c = 0; c < k_; ++c) squared(p, c) = 1 - 2 * squared(p, c) + cohesion[c];
  }
  return squared;
}

}  // namespace cunmf
