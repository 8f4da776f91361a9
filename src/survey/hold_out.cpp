#include "survey/hold_out.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <cunmf/fit.hpp>
#include <cunmf/survey.hpp>

#include "kernels/starts.hpp"

namespace cunmf {
namespace {

constexpr double test_share = 0.2;
// A fit gives some entries no probability at all; this much of the rank-1 model bounds their cost.
constexpr double smoothing = 0.01;

// Calls visit(row, col, value) for each stored entry, a row at a time, or for CSC a column.
template <class T, class Visit>
void for_each_entry(const MatrixView<T>& V, const Visit& visit) {
  const bool by_columns = V.format == Format::csc;
  for (Index line = 0; line < (by_columns ? V.cols : V.rows); ++line) {
    if (!V.is_sparse()) {
      for (Index col = 0; col < V.cols; ++col) visit(line, col, V.as_dense()(line, col));
      continue;
    }
    for (Index at = V.offsets[line], end = V.offsets[line + 1]; at < end; ++at) {
      visit(by_columns ? V.indices[at] : line, by_columns ? line : V.indices[at], V.values[at]);
    }
  }
}

// Takes entries in for_each_entry's order.
template <class T>
class Builder {
 public:
  Builder(Format format, Index rows, Index cols) : made_{.format = format} {
    if (format == Format::csc) std::swap(rows, cols);
    if (format == Format::dense) {
      made_.dense = {rows, cols};
    } else {
      made_.sparse = {rows, cols, std::vector<Index>(rows + 1)};
    }
  }

  void add(Index row, Index col, T value) {
    if (made_.format == Format::dense) {
      made_.dense(row, col) = value;
      return;
    }
    if (made_.format == Format::csc) std::swap(row, col);
    ++made_.sparse.offsets[row + 1];
    made_.sparse.indices.push_back(static_cast<std::int32_t>(col));
    made_.sparse.values.push_back(value);
  }

  Derived<T> finish() {
    std::vector<Index>& offsets = made_.sparse.offsets;
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    return std::move(made_);
  }

 private:
  Derived<T> made_;
};

// Depends only on the seed and the entry's place, so V's format does not change the split.
Index draw_test_count(Index count, std::uint64_t key) {
  if (count > 32) {
    std::minstd_rand engine(key);
    return std::binomial_distribution<Index>(count, test_share)(engine);
  }
  Index drawn = 0;
  for (Index event = 0; event < count; ++event) drawn += uniform(key, event) <= test_share;
  return drawn;
}

std::vector<int> deal_folds(Index count, int folds, std::uint64_t key) {
  std::vector<int> dealt(count);
  for (Index i = 0; i < count; ++i) {
    dealt[i] = static_cast<int>(i % folds);
    std::swap(dealt[i], dealt[mix_bits(key + i) % (i + 1)]);
  }
  return dealt;
}

// Each line's place in a block, or -1; and at the end, how many there are.
std::vector<Index> places_in_block(const std::vector<int>& line_folds, int fold, bool held) {
  std::vector<Index> places;
  places.reserve(line_folds.size() + 1);
  Index count = 0;
  for (const int own : line_folds) places.push_back((own == fold) == held ? count++ : -1);
  places.push_back(count);
  return places;
}

}  // namespace

template <class T>
Wholeness wholeness_of(const MatrixView<T>& V, double scale) {
  Wholeness found;
  double positive = 0;
  for_each_entry(V, [&](Index, Index, T value) {
    const double count = value / scale;
    found.whole_numbers = found.whole_numbers && count == std::floor(count) && count < 0x1p31;
    positive += count > 0;
  });
  found.zero_share = 1 - positive / (static_cast<double>(V.rows) * static_cast<double>(V.cols));
  return found;
}

template <class T>
Thinning<T>::Thinning(const MatrixView<T>& V, double scale, std::uint64_t seed)
    : row_sums_(V.rows), col_sums_(V.cols) {
  const Format format = V.format == Format::csc ? Format::csc : Format::csr;
  Builder<T> training(format, V.rows, V.cols);
  Builder<T> test(format, V.rows, V.cols);
  const std::uint64_t key = mix_bits(seed ^ 0x7468696eU);
  for_each_entry(V, [&](Index row, Index col, T value) {
    if (value == 0) return;
    const auto count = static_cast<Index>(value / scale);
    const Index tested = draw_test_count(count, mix_bits(key + row * V.cols + col));
    const auto kept = static_cast<T>(count - tested);
    if (tested > 0) test.add(row, col, static_cast<T>(tested));
    if (kept > 0) training.add(row, col, kept);
    row_sums_[row] += kept;
    col_sums_[col] += kept;
    total_ += kept;
  });
  training_ = training.finish();
  test_ = test.finish();
}

template <class T>
double Thinning<T>::held_out(const Result<T>& fit) const {
  return divergence(&fit);
}

// Rows and columns that training left empty are predicted by no model, and are left out.
template <class T>
double Thinning<T>::divergence(const Result<T>* fit) const {
  const double odds = test_share / (1 - test_share);
  const double fit_share = fit != nullptr ? 1 - smoothing : 0;
  const Index k = fit != nullptr ? fit->W.cols : 0;
  double predicted = (1 - fit_share) * total_;
  for (Index j = 0; j < k; ++j) {
    double w_sum = 0;
    for (Index row = 0; row < fit->W.rows; ++row) w_sum += fit->W(row, j);
    predicted +=
        fit_share * w_sum * std::accumulate(&fit->H(j, 0), &fit->H(j, 0) + fit->H.cols, 0.0);
  }
  double sum = odds * predicted;
  for_each_entry(test_.view(), [&](Index row, Index col, T count) {
    if (row_sums_[row] == 0 || col_sums_[col] == 0) return;
    double rate = (1 - fit_share) * row_sums_[row] * col_sums_[col] / total_;
    for (Index j = 0; j < k; ++j) rate += fit_share * fit->W(row, j) * fit->H(j, col);
    sum += count * (std::log(count / (odds * rate)) - 1);
  });
  return sum;
}

template <class T>
BlockFolds<T>::BlockFolds(const MatrixView<T>& V, double scale, std::uint64_t seed)
    : V_(V),
      scale_(scale),
      row_folds_(deal_folds(V.rows, folds, mix_bits(seed ^ 0x726f77U))),
      col_folds_(deal_folds(V.cols, folds, mix_bits(seed ^ 0x636f6cU))) {
  if (V.rows < folds || V.cols < folds) {
    throw InvalidInput("holding out blocks needs at least three rows and three columns");
  }
}

template <class T>
Derived<T> BlockFolds<T>::block(int fold, bool held_rows, bool held_cols) const {
  const std::vector<Index> rows = places_in_block(row_folds_, fold, held_rows);
  const std::vector<Index> cols = places_in_block(col_folds_, fold, held_cols);
  Builder<T> builder(V_.format, rows.back(), cols.back());
  for_each_entry(V_, [&](Index row, Index col, T value) {
    if (rows[row] >= 0 && cols[col] >= 0)
      builder.add(rows[row], cols[col], static_cast<T>(value / scale_));
  });
  return builder.finish();
}

template <class T>
double BlockFolds<T>::held_out(Index k, const Options& options) const {
  Options single = options;
  single.restarts = 1;
  single.svd_error = false;
  // A fit of no iterations reports the loss of its start.
  const Options measure{
      .solver = Solver::mu,
      .max_iterations = 0,
      .missing = options.missing,
      .device = options.device == Device::reference ? options.device : Device::cpu,
      .threads = options.threads};
  double residual = 0;
  double squares = 0;
  for (int fold = 0; fold < folds; ++fold) {
    const Result<T> rest = fit(block(fold, false, false).view(), k, single);
    if (rest.stop_reason == StopReason::cancelled) return NAN;
    const Result<T> rows = transform(block(fold, true, false).view(), rest.H.view(), single);
    const Result<T> cols = refit_components(block(fold, false, true).view(), rest.W.view(), single);
    const Derived<T> corner = block(fold, true, true);
    const double error =
        fit(corner.view(), k, measure, {rows.W.view(), cols.H.view()}).relative_error;
    double own_squares = 0;
    for_each_entry(corner.view(), [&](Index, Index, double value) {
      own_squares += std::isnan(value) ? 0 : std::pow(value * scale_, 2);
    });
    residual += error * error * own_squares;
    squares += own_squares;
  }
  return squares > 0 ? std::sqrt(residual / squares) : 0;
}

template Wholeness wholeness_of(const MatrixView<float>&, double);
template Wholeness wholeness_of(const MatrixView<double>&, double);
template class Thinning<float>;
template class Thinning<double>;
template class BlockFolds<float>;
template class BlockFolds<double>;

}  // namespace cunmf
