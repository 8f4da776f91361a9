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

  // Labels the sample, from k columns as the first centres. Returns the inertia.
  double run(std::span<const Index> seeds, std::vector<Index>& labels) const;
  // Gives each of the other points the label of its nearest centre.
  void extend(std::vector<Index>& labels) const;
  [[nodiscard]] double silhouette(const std::vector<Index>& labels) const;

 private:
  [[nodiscard]] std::vector<Index> sizes_of(const std::vector<Index>& labels) const;
  [[nodiscard]] std::vector<Index> assign(const DenseMatrix<double>& squared) const;
  [[nodiscard]] DenseMatrix<double> measure(const std::vector<Index>& labels, Index points) const;
  [[nodiscard]] bool goes_on(Index point) const { return point % 1024 != 0 || ticker_.tick(); }

  const DenseMatrix<double>& cosines_;
  std::span<const Index> points_;
  Index sampled_;
  Index k_;
  Ticker& ticker_;
};

}  // namespace cunmf
