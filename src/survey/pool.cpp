#include "survey/pool.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <type_traits>

#include <fmt/core.h>

#include "core/room.hpp"
#include "core/widen.hpp"
#include "solver/checks.hpp"
#include "solver/device.hpp"
#include "solver/first_use.hpp"
#include "solver/room.hpp"
#include "survey/cosines.hpp"

namespace cunmf {
namespace {

template <class T>
void put_unit_row(const T* row, Index cols, double* unit) {
  const double largest = *std::max_element(row, row + cols);
  if (largest == 0) return;
  double squares = 0;
  for (Index col = 0; col < cols; ++col) squares += std::pow(row[col] / largest, 2);
  const double norm = largest * std::sqrt(squares);
  for (Index col = 0; col < cols; ++col) unit[col] = row[col] / norm;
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
                 require_room(
                     fit_room(*backend, V, k, options) + Pooler::room(k, options.restarts, V.cols),
                     fmt::format("a consensus of {} components", k * options.restarts));
                 check_first_use(*backend, V, static_cast<int>(k), options);
                 Problem<T> problem(*backend, processes, V, options, true);
                 Pooler pooler(k, options.restarts, V.cols);
                 visit_restarts<T>(problem, static_cast<int>(k), options, ticker, std::ref(pooler));
                 pool = std::move(pooler).finish();
                 pool.gpu_failure = why.gpu_failure;
               });
  if (!ticker.cancelled()) pool.distances = neighbour_distances(pool, options.threads, ticker);
  pool.cancelled = ticker.cancelled();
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
}

Pooler::Pooler(Index k, Index restarts, Index cols)
    : pool_{.k = k, .losses = std::vector<double>(restarts)}, is_finished_(restarts) {
  // Reserved and not filled, since touching gigabytes would hold up a cancellation.
  pool_.components.cols = cols;
  pool_.components.values.reserve(restarts * k * cols);
}

double Pooler::room(Index k, Index restarts, Index cols) {
  const Index cosines = k * sampled_restarts(restarts, k, cols);
  return static_cast<double>(restarts * k) * static_cast<double>(cols + cosines + k) *
         sizeof(double);
}

template <class T>
void Pooler::operator()(const Restart<T>& restart) {
  DenseMatrix<double>& rows = pool_.components;
  rows.rows = std::max(rows.rows, (restart.number + 1) * pool_.k);
  rows.values.resize(rows.rows * rows.cols);
  for (Index j = 0; j < pool_.k; ++j) {
    put_unit_row(&restart.H[j * rows.cols], rows.cols, &rows(restart.number * pool_.k + j, 0));
  }
  pool_.losses[restart.number] = restart.report.loss;
  is_finished_[restart.number] = true;
}

ComponentPool Pooler::finish() && {
  DenseMatrix<double>& rows = pool_.components;
  const Index length = pool_.k * rows.cols;
  Index count = 0;
  for (Index restart = 0; restart < std::ssize(is_finished_); ++restart) {
    if (!is_finished_[restart]) continue;
    if (count < restart) {
      std::copy_n(&rows(restart * pool_.k, 0), length, &rows(count * pool_.k, 0));
      pool_.losses[count] = pool_.losses[restart];
    }
    ++count;
  }
  rows.rows = count * pool_.k;
  rows.values.resize(count * length);
  pool_.losses.resize(count);
  return std::move(pool_);
}

ComponentPool pool_components(const MatrixView<float>& V, Index k, const Options& options) {
  return make_pool(V, k, options);
}

ComponentPool pool_components(const MatrixView<double>& V, Index k, const Options& options) {
  return make_pool(V, k, options);
}

template void check_survey(const MatrixView<float>&, Index, const Options&);
template void check_survey(const MatrixView<double>&, Index, const Options&);
template void Pooler::operator()(const Restart<float>&);
template void Pooler::operator()(const Restart<double>&);

}  // namespace cunmf
