#include "survey/k_means.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/starts.hpp"
#include "survey/cosines.hpp"

namespace cunmf {
namespace {

constexpr int max_rounds = 100;
constexpr int most_vain_moves = 40;
constexpr double least_gain = 1e-9;

Index nearest_centre(const DenseMatrix<double>& squared, Index point) {
  const double* first = &squared(point, 0);
  return std::min_element(first, first + squared.cols) - first;
}

}  // namespace

std::vector<Index> KMeans::cluster(std::span<const Index> seeds) const {
  Partition best{.sums = {k_, sampled_}, .squared = {sampled_, k_}, .inertia = HUGE_VAL};
  const auto keep_if_better = [&](Partition tried) {
    settle(tried);
    const bool is_better = tried.inertia < best.inertia - least_gain;
    if (is_better) best = std::move(tried);
    return is_better;
  };
  for (Index first = 0; first < std::ssize(seeds) && ticker_.tick(); first += k_) {
    Partition seeded = best;
    for (Index p = 0; p < sampled_; ++p) {
      for (Index c = 0; c < k_; ++c) {
        seeded.squared(p, c) = 2 - 2 * cosines_(points_[p], seeds[first + c]);
      }
    }
    keep_if_better(std::move(seeded));
  }
  // Where restarts disagree, no one of them may have the k commonest components.
  for (Index attempt = 0, vain = 0; k_ > 1 && vain < most_vain_moves && ticker_.tick(); ++attempt) {
    vain = keep_if_better(with_centre_moved(best, attempt)) ? 0 : vain + 1;
  }
  if (ticker_.cancelled()) return {};

  const std::vector<Index> sizes = sizes_of(best.labels);
  const std::vector<double> cohesion = cohesions(best);
  DenseMatrix<double> squared(1, k_);
  for (Index p = sampled_; p < std::ssize(points_) && goes_on(p); ++p) {
    std::ranges::fill(squared.values, 0);
    for (Index q = 0; q < sampled_; ++q) squared(0, best.labels[q]) += cosines_(points_[p], q);
    for (Index c = 0; c < k_; ++c) squared(0, c) = cohesion[c] - 2 * squared(0, c) / sizes[c];
    best.labels.push_back(nearest_centre(squared, 0));
  }
  return std::move(best.labels);
}

void KMeans::settle(Partition& partition) const {
  for (int round = 0; round < max_rounds; ++round) {
    std::vector<Index> nearest = assign(partition.squared);
    if (round > 0 && nearest == partition.labels) break;
    relabel(partition, std::move(nearest));
  }
}

// ‖x - centre‖² = 1 - 2 · (x's mean cosine to the members) + (the members' mean cosine).
void KMeans::relabel(Partition& partition, std::vector<Index> labels) const {
  const auto add = [&](Index member, Index cluster, double sign) {
    const double* cosines = &cosines_(points_[member], 0);
    double* sums = &partition.sums(cluster, 0);
    for (Index p = 0; p < sampled_; ++p) sums[p] += sign * cosines[p];
  };
  for (Index member = 0; member < sampled_; ++member) {
    if (!partition.labels.empty()) {
      if (partition.labels[member] == labels[member]) continue;
      add(member, partition.labels[member], -1);
    }
    add(member, labels[member], 1);
  }
  partition.labels = std::move(labels);
  const std::vector<Index> sizes = sizes_of(partition.labels);
  const std::vector<double> cohesion = cohesions(partition);
  partition.inertia = 0;
  for (Index p = 0; p < sampled_; ++p) {
    for (Index c = 0; c < k_; ++c) {
      partition.squared(p, c) = 1 - 2 * partition.sums(c, p) / sizes[c] + cohesion[c];
    }
    partition.inertia += partition.squared(p, partition.labels[p]);
  }
}

std::vector<double> KMeans::cohesions(const Partition& partition) const {
  const std::vector<Index> sizes = sizes_of(partition.labels);
  std::vector<double> cohesion(k_);
  for (Index p = 0; p < sampled_; ++p) {
    const Index c = partition.labels[p];
    cohesion[c] += partition.sums(c, p) / static_cast<double>(sizes[c] * sizes[c]);
  }
  return cohesion;
}

// The local search of Lattanzi and Sohler (2019): a point drawn by its squared distance replaces
// the centre that is then missed least.
KMeans::Partition KMeans::with_centre_moved(Partition partition, Index attempt) const {
  DenseMatrix<double>& squared = partition.squared;
  Index drawn = 0;
  for (double left = uniform(0, attempt) * partition.inertia; drawn + 1 < sampled_; ++drawn) {
    left -= squared(drawn, partition.labels[drawn]);
    if (left <= 0) break;
  }
  const auto to_drawn = [&](Index p) { return 2 - 2 * cosines_(points_[drawn], p); };
  DenseMatrix<double> missed(1, k_);
  for (Index p = 0; p < sampled_; ++p) {
    const Index own = partition.labels[p];
    double next = to_drawn(p);
    for (Index c = 0; c < k_; ++c) next = c == own ? next : std::min(next, squared(p, c));
    missed(0, own) += next - std::min(squared(p, own), to_drawn(p));
  }
  const Index replaced = nearest_centre(missed, 0);
  for (Index p = 0; p < sampled_; ++p) squared(p, replaced) = to_drawn(p);
  return partition;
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

}  // namespace cunmf
