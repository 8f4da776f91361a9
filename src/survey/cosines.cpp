#include "survey/cosines.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends.hpp"
#include "core/buffer.hpp"
#include "core/dense_views.hpp"

namespace cunmf {
namespace {

constexpr double neighbour_share = 0.3;
constexpr Index least_sampled_restarts = 32;
// In multiply-adds: about a third of a second.
constexpr double cheap_work = 1e10;

}  // namespace

Index sampled_restarts(Index restarts, Index k, Index cols) {
  constexpr Index sorting_work = 200;  // what a cosine costs once it has been formed
  const double each =
      static_cast<double>(restarts * k * k) * static_cast<double>(cols + sorting_work);
  return std::min(restarts,
                  std::max(least_sampled_restarts, static_cast<Index>(cheap_work / each)));
}

std::vector<Index> shuffled_restarts(Index restarts) {
  std::vector<Index> order(restarts);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [](Index restart) { return mix_bits(restart); });
  return order;
}

DenseMatrix<double> cosines_to(DenseView<const double> components, std::span<const Index> sample,
                               int threads, Ticker& ticker) {
  constexpr Index panel_cols = 96;
  const auto backend = make_cpu_backend<double>({.threads = threads});
  const auto entered = backend->enter();
  const Index n = components.cols;
  const Index tile_rows =
      std::max<Index>(256, static_cast<Index>(cheap_work / 4) / (panel_cols * n));
  DenseMatrix<double> cosines(components.rows, std::ssize(sample));
  for (Index first = 0; first < cosines.cols; first += panel_cols) {
    const int width = static_cast<int>(std::min(panel_cols, cosines.cols - first));
    const TallBuffer<double> panel(*backend, n, width);
    const DenseView<double> turned = panel.columns(0, width);
    for (Index col = 0; col < n; ++col) {
      for (int j = 0; j < width; ++j) turned(col, j) = components(sample[first + j], col);
    }
    for (Index row = 0; row < cosines.rows; row += tile_rows) {
      if (!ticker.tick()) return cosines;
      const Index rows = std::min(tile_rows, cosines.rows - row);
      const TallBuffer<double> product(*backend, rows, width);
      const DenseView<const double> tile{&components(row, 0), rows, n, components.row_stride, 1};
      backend->bind(tile, false)->multiply(Side::w, panel.in(), product.out());
      copy_on_host(DenseView<double>{&cosines(row, first), rows, width, cosines.cols, 1},
                   product.columns(0, width));
    }
  }
  return cosines;
}

double distance_at(double cosine) {
  return std::sqrt(std::max(0.0, 2 - 2 * cosine));
}

std::vector<double> neighbour_distances(const PoolView& pool, int threads, Ticker& ticker) {
  std::vector<Index> restarts = shuffled_restarts(pool.restarts());
  restarts.resize(sampled_restarts(pool.restarts(), pool.k, pool.components.cols));
  std::vector<Index> sample;
  for (const Index restart : restarts) {
    for (Index j = 0; j < pool.k; ++j) sample.push_back(restart * pool.k + j);
  }
  std::ranges::sort(sample);
  DenseMatrix<double> cosines = cosines_to(pool.components, sample, threads, ticker);
  const Index neighbours =
      std::min(cosines.cols - 1,
               std::max<Index>(1, static_cast<Index>(neighbour_share * std::ssize(restarts))));
  std::vector<double> distances(cosines.rows);
  for (Index row = 0; neighbours > 0 && row < cosines.rows; ++row) {
    if (row % 1024 == 0 && !ticker.tick()) return {};
    double* others = &cosines(row, 0);
    const auto self = std::ranges::lower_bound(sample, row);
    if (self != sample.end() && *self == row) others[self - sample.begin()] = -1;
    std::partial_sort(others, others + neighbours, others + cosines.cols, std::greater{});
    for (Index i = 0; i < neighbours; ++i) distances[row] += distance_at(others[i]) / neighbours;
  }
  return distances;
}

}  // namespace cunmf
