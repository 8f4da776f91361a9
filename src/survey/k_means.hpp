// k-means on rows of unit length. It needs only their cosines to a sample, whose members define the
// centres, so its cost does not depend on the number of columns.
#pragma once

#include <span>
#include <vector>

#include "core/ticker.hpp"

namespace cunmf {

class KMeans {
 public:
  // `points` are rows of `cosines`. The first `sampled` of them are its first columns too.
  KMeans(const DenseMatrix<double>& cosines, std::span<const Index> points, Index sampled, Index k,
         Ticker& ticker)
      : cosines_(cosines), points_(points), sampled_(sampled), k_(k), ticker_(ticker) {}

  // A label for each point. Every k of the columns `seeds` are tried as the first centres.
  [[nodiscard]] std::vector<Index> cluster(std::span<const Index> seeds) const;
  [[nodiscard]] double silhouette(const std::vector<Index>& labels) const;

 private:
  // Of the sample.
  struct Partition {
    std::vector<Index> labels;
    DenseMatrix<double> sums;     // k × points: of each point's cosines to a cluster's members
    DenseMatrix<double> squared;  // points × k: from each point to each centre
    double inertia = 0;
  };

  // Lloyd's rounds, from the centres that `squared` describes.
  void settle(Partition& partition) const;
  void relabel(Partition& partition, std::vector<Index> labels) const;
  [[nodiscard]] std::vector<Index> assign(const DenseMatrix<double>& squared) const;
  [[nodiscard]] Partition with_centre_moved(Partition partition, Index attempt) const;
  [[nodiscard]] std::vector<double> cohesions(const Partition& partition) const;
  [[nodiscard]] std::vector<Index> sizes_of(const std::vector<Index>& labels) const;
  [[nodiscard]] bool goes_on(Index point) const { return point % 1024 != 0 || ticker_.tick(); }

  const DenseMatrix<double>& cosines_;
  std::span<const Index> points_;
  Index sampled_;
  Index k_;
  Ticker& ticker_;
};

}  // namespace cunmf
