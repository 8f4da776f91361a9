#include "survey/pool.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <type_traits>

#include "backends.hpp"
#include "core/widen.hpp"
#include "solver/checks.hpp"
#include "solver/device.hpp"
#include "solver/first_use.hpp"

namespace cunmf {
namespace {

constexpr double neighbour_share = 0.3;
// The cosines between this many components take 3.2 GB.
constexpr Index max_pooled = 20'000;

template <class T>
DenseMatrix<double> unit_rows(const DenseMatrix<T>& H) {
  DenseMatrix<double> unit(H.rows, H.cols);
  for (Index row = 0; row < H.rows; ++row) {
    const T* first = &H(row, 0);
    const double largest = *std::max_element(first, first + H.cols);
    if (largest == 0) continue;
    double squares = 0;
    for (Index col = 0; col < H.cols; ++col) squares += std::pow(first[col] / largest, 2);
    const double norm = largest * std::sqrt(squares);
    for (Index col = 0; col < H.cols; ++col) unit(row, col) = first[col] / norm;
  }
  return unit;
}

std::vector<double> neighbour_distances(const DenseMatrix<double>& cosines, Index restarts) {
  const Index neighbours = std::min(
      cosines.rows - 1, std::max<Index>(1, static_cast<Index>(neighbour_share * restarts)));
  std::vector<double> distances(cosines.rows);
  for (Index row = 0; neighbours > 0 && row < cosines.rows; ++row) {
    std::vector<double> others(&cosines(row, 0), &cosines(row, 0) + cosines.cols);
    others.erase(others.begin() + row);
    std::partial_sort(others.begin(), others.begin() + neighbours, others.end(), std::greater{});
    for (Index i = 0; i < neighbours; ++i) distances[row] += distance_at(others[i]) / neighbours;
  }
  return distances;
}

template <class T>
ComponentPool make_pool(const MatrixView<T>& V, Index k, const Options& options) {
  ProcessGroup processes(options);
  processes.guard([&] {
    check_survey(V, k, options);
    if (options.restarts < 2) throw InvalidOption("a consensus needs at least two restarts");
  });
  if constexpr (std::is_same_v<T, float>) {
    if (options.device == Device::reference) return make_pool(Widened(V).view(), k, options);
  }
  ComponentPool pool;
  Ticker ticker(options, &processes);
  on_device<T>(processes, V, Job(V, k, options), options, {},
               [&](std::unique_ptr<Backend<T>> backend, const WhyCpu& why) {
                 const auto entered = backend->enter();
                 check_first_use(*backend, V, static_cast<int>(k), options);
                 Problem<T> problem(*backend, processes, V, options, true);
                 solve_into_pool<T>(problem, static_cast<int>(k), options, {}, {}, ticker, pool);
                 pool.gpu_failure = why.gpu_failure;
               });
  pool.distances =
      neighbour_distances(pool_cosines(pool, options.threads), std::ssize(pool.losses));
  return pool;
}

}  // namespace

template <class T>
void check_survey(const MatrixView<T>& V, Index k, const Options& options) {
  check_view(V, options);
  check_options(options, k);
  if (V.memory != Memory::host) {
    throw InvalidOption("a consensus or a choice of k needs V in host memory; it is uploaded once");
  }
  if (options.fixed_components > 0) {
    throw InvalidOption("a consensus or a choice of k does not take fixed components");
  }
  if (k * options.restarts > max_pooled) {
    throw InvalidOption("k times the restarts is " + std::to_string(k * options.restarts) +
                        ", but at most " + std::to_string(max_pooled) + " components are pooled");
  }
}

template <class T>
Report solve_into_pool(Problem<T>& problem, int k, const Options& options, DenseView<T> W,
                       DenseView<T> H, Ticker& ticker, ComponentPool& pool) {
  // Restarts finish in any order, and the pool has them in theirs.
  std::map<Index, std::pair<DenseMatrix<T>, double>> finished;
  const Index cols = problem.V().cols;
  Report report = solve<T>(problem, k, options, {}, W, H, ticker,
                           [&](Index restart, Fitter<T>& fitter, int fit, const FitState& at) {
                             if (at.status == FitStatus::running) return;
                             auto& [rows, loss] = finished[restart];
                             rows = {k, cols};
                             loss = fitter.reporter.loss(at.loss);
                             fitter.batch.write({}, rows.view(), fit);
                           });
  pool = {.k = k, .components = {std::ssize(finished) * k, cols}, .cancelled = ticker.cancelled()};
  auto next = pool.components.values.begin();
  for (const auto& [restart, found] : finished) {
    const DenseMatrix<double> unit = unit_rows(found.first);
    next = std::copy(unit.values.begin(), unit.values.end(), next);
    pool.losses.push_back(found.second);
  }
  return report;
}

DenseMatrix<double> pool_cosines(const ComponentPool& pool, int threads) {
  const DenseMatrix<double>& rows = pool.components;
  DenseMatrix<double> cosines(rows.rows, rows.rows);
  if (rows.rows == 0) return cosines;
  const auto backend = make_cpu_backend<double>({.threads = threads});
  const TallBuffer<double> tall(*backend, rows.cols, static_cast<int>(rows.rows));
  backend->copy_matrix(tall.columns(0, rows.rows), rows.view().transposed(), 1);
  backend->gram(tall.in(), cosines.values.data());
  return cosines;
}

double distance_at(double cosine) {
  return std::sqrt(std::max(0.0, 2 - 2 * cosine));
}

ComponentPool pool_components(const MatrixView<float>& V, Index k, const Options& options) {
  return make_pool(V, k, options);
}

ComponentPool pool_components(const MatrixView<double>& V, Index k, const Options& options) {
  return make_pool(V, k, options);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_INSTANTIATE(T)                                                                    \
  template void check_survey(const MatrixView<T>&, Index, const Options&);                      \
  template Report solve_into_pool(Problem<T>&, int, const Options&, DenseView<T>, DenseView<T>, \
                                  Ticker&, ComponentPool&)
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
