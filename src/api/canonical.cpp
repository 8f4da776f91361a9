#include <cunmf/canonical.hpp>

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include <cunmf/error.hpp>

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

template <class T>
std::vector<double> column_sums(DenseView<const T> tall) {
  std::vector<double> sums(tall.cols);
  for (Index row = 0; row < tall.rows; ++row) {
    for (Index j = 0; j < tall.cols; ++j) sums[j] += tall(row, j);
  }
  return sums;
}

// `tall` is W or Hᵀ.
template <class T>
void describe_side(DenseView<const T> tall, const std::vector<double>& sums, const Canonical& form,
                   DenseMatrix<double>& profiles, DenseMatrix<double>& proportions) {
  profiles = {tall.cols, tall.rows};
  proportions = {tall.rows, tall.cols};
  for (Index row = 0; row < tall.rows; ++row) {
    double total = 0;
    for (Index c = 0; c < tall.cols; ++c) {
      const Index j = form.order[c];
      profiles(c, row) = form.weights[c] > 0 ? share(tall(row, j), sums[j]) : 0;
      proportions(row, c) = profiles(c, row) * form.weights[c];
      total += proportions(row, c);
    }
    for (Index c = 0; c < tall.cols; ++c) proportions(row, c) = share(proportions(row, c), total);
  }
}

template <class T>
Canonical make_canonical(DenseView<const T> W, DenseView<const T> H) {
  check_extents("W", W.rows, W.cols);
  check_extents("H", H.rows, H.cols);
  if (W.cols != H.rows) {
    throw InvalidInput(
        fmt::format("mismatched shapes: W has {} columns, but H has {} rows", W.cols, H.rows));
  }
  check_entries("W", W);
  check_entries("H", H);
  const std::vector<double> w_sums = column_sums(W);
  const std::vector<double> h_sums = column_sums(H.transposed());
  const auto weight = [&](Index j) { return w_sums[j] * h_sums[j]; };

  Canonical form;
  form.order.resize(W.cols);
  std::iota(form.order.begin(), form.order.end(), 0);
  std::stable_sort(form.order.begin(), form.order.end(),
                   [&](Index a, Index b) { return weight(a) > weight(b); });
  for (const Index j : form.order) form.weights.push_back(weight(j));
  describe_side(W, w_sums, form, form.row_profiles, form.row_proportions);
  describe_side(H.transposed(), h_sums, form, form.column_profiles, form.column_proportions);
  return form;
}

}  // namespace

Canonical canonical(DenseView<const float> W, DenseView<const float> H) {
  return make_canonical(W, H);
}

Canonical canonical(DenseView<const double> W, DenseView<const double> H) {
  return make_canonical(W, H);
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
