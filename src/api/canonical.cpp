#include <cunmf/canonical.hpp>

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "api/factors.hpp"
#include "core/dense_views.hpp"
#include "kernels/values.hpp"
#include "solver/checks.hpp"

namespace cunmf {
namespace {

double share(double part, double whole) {
  return whole > 0 ? part / whole : 0;
}

template <class T>
void check_entries(const char* name, DenseView<const T> factor) {
  if (factor.memory != Memory::host || factor.data == nullptr) {
    throw InvalidInput(fmt::format("{} must be in host memory", name));
  }
  ValueSummary summary;
  for (Index position = 0; position < factor.rows * factor.cols; ++position) {
    const T value = factor(position / factor.cols, position % factor.cols);
    if (!is_valid(value)) summary = merge(summary, summarize_entry(value, position, false));
  }
  if (summary.invalid == 0) return;
  const Index row = summary.first_invalid / factor.cols;
  const Index col = summary.first_invalid % factor.cols;
  refuse_entry(name, factor(row, col), row, col, summary.invalid);
}

// `tall` is W or Hᵀ, here and below.
template <class T>
DenseMatrix<double> profiles_of(DenseView<const T> tall, const std::vector<double>& sums,
                                const std::vector<double>& weights) {
  DenseMatrix<double> profiles(tall.cols, tall.rows);
  for (Index row = 0; row < tall.rows; ++row) {
    for (Index j = 0; j < tall.cols; ++j) {
      profiles(j, row) = weights[j] > 0 ? share(tall(row, j), sums[j]) : 0;
    }
  }
  return profiles;
}

template <class T>
DenseMatrix<double> proportions_of(DenseView<const T> tall, const std::vector<double>& other_sums) {
  DenseMatrix<double> parts(tall.rows, tall.cols);
  for (Index row = 0; row < tall.rows; ++row) {
    double total = 0;
    for (Index j = 0; j < tall.cols; ++j) total += parts(row, j) = tall(row, j) * other_sums[j];
    for (Index j = 0; j < tall.cols; ++j) parts(row, j) = share(parts(row, j), total);
  }
  return parts;
}

template <class T>
Canonical make_canonical(DenseView<const T> W, DenseView<const T> H) {
  check_factors(W, H);
  const std::vector<double> w_sums = column_sums(W);
  const std::vector<double> h_sums = column_sums(H.transposed());

  Canonical form;
  for (Index j = 0; j < W.cols; ++j) form.weights.push_back(w_sums[j] * h_sums[j]);
  form.order.resize(W.cols);
  std::iota(form.order.begin(), form.order.end(), 0);
  std::stable_sort(form.order.begin(), form.order.end(),
                   [&](Index a, Index b) { return form.weights[a] > form.weights[b]; });
  form.row_profiles = profiles_of(W, w_sums, form.weights);
  form.column_profiles = profiles_of(H.transposed(), h_sums, form.weights);
  form.row_proportions = proportions_of(W, h_sums);
  form.column_proportions = proportions_of(H.transposed(), w_sums);
  return form;
}

template <class T>
DenseMatrix<double> make_proportions(DenseView<const T> W, DenseView<const T> H) {
  if (W.rows == 0) return {0, H.rows};  // a process may have no rows
  check_factors(W, H);
  return proportions_of(W, column_sums(H.transposed()));
}

}  // namespace

template <class T>
void check_factors(DenseView<const T> W, DenseView<const T> H) {
  check_extents("W", W.rows, W.cols);
  check_extents("H", H.rows, H.cols);
  if (W.cols != H.rows) {
    throw InvalidInput(
        fmt::format("mismatched shapes: W has {} columns, but H has {} rows", W.cols, H.rows));
  }
  check_entries("W", W);
  check_entries("H", H);
}

template void check_factors(DenseView<const float>, DenseView<const float>);
template void check_factors(DenseView<const double>, DenseView<const double>);

Canonical canonical(DenseView<const float> W, DenseView<const float> H) {
  return make_canonical(W, H);
}

Canonical canonical(DenseView<const double> W, DenseView<const double> H) {
  return make_canonical(W, H);
}

DenseMatrix<double> proportions(DenseView<const float> W, DenseView<const float> H) {
  return make_proportions(W, H);
}

DenseMatrix<double> proportions(DenseView<const double> W, DenseView<const double> H) {
  return make_proportions(W, H);
}

std::vector<Index> top_entries(const DenseMatrix<double>& profiles, Index component, Index count) {
  if (component < 0 || component >= profiles.rows || count < 0) {
    throw InvalidOption(fmt::format("cannot take {} entries of component {} out of {} components",
                                    count, component, profiles.rows));
  }
  std::vector<Index> positions;
  for (Index col = 0; col < profiles.cols; ++col) {
    if (profiles(component, col) > 0) positions.push_back(col);
  }
  const auto end = positions.begin() + std::min<Index>(count, std::ssize(positions));
  std::partial_sort(positions.begin(), end, positions.end(), [&](Index a, Index b) {
    return std::pair(-profiles(component, a), a) < std::pair(-profiles(component, b), b);
  });
  positions.erase(end, positions.end());
  return positions;
}

}  // namespace cunmf
