#include "survey/hold_out.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <cunmf/error.hpp>
#include <cunmf/fit.hpp>

#include "kernels/starts.hpp"

namespace cunmf {
namespace {

constexpr double test_share = 0.2;

constexpr int row_folds = 3;
constexpr int column_folds = 5;
// A small table's score depends on the deal, so it is dealt again until about this many entries
// have been predicted.
constexpr Index enough_entries = 5000;
constexpr Index most_deals = 4;

// Depends only on the seed and the entry's place, so V's format does not change the split.
Index draw_events(Index count, double share, std::uint64_t key) {
  if (share == 1) return count;
  if (count > 32) {
    std::minstd_rand engine(key);
    return std::binomial_distribution<Index>(count, share)(engine);
  }
  Index drawn = 0;
  for (Index event = 0; event < count; ++event) drawn += uniform(key, event) <= share;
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

// Some of a matrix's rows or columns.
struct Lines {
  std::vector<Index> taken;
  std::vector<Index> places;  // of every line among those, or -1

  Lines(const std::vector<int>& folds, int fold, bool held) {
    for (Index line = 0; line < std::ssize(folds); ++line) {
      const bool is_taken = (folds[line] == fold) == held;
      places.push_back(is_taken ? std::ssize(taken) : -1);
      if (is_taken) taken.push_back(line);
    }
  }
};

template <class T>
Derived<T> rows_of(const Tempered<T>& data, const Lines& rows) {
  Builder<T> builder(data.V().format, std::ssize(rows.taken), data.V().cols);
  for_each_entry(data.V(), [&](Index row, Index col, T value) {
    if (rows.places[row] < 0) return;
    builder.add(rows.places[row], col,
                static_cast<T>(value * data.factor(row, col) / data.scale()));
  });
  return builder.finish();
}

template <class T>
Derived<T> columns_of(const MatrixView<T>& V, const Lines& cols) {
  Builder<T> builder(V.format, V.rows, std::ssize(cols.taken));
  for_each_entry(V, [&](Index row, Index col, T value) {
    if (cols.places[col] >= 0) builder.add(row, cols.places[col], value);
  });
  return builder.finish();
}

}  // namespace

template <class T>
Wholeness wholeness_of(const MatrixView<T>& V, double scale) {
  Wholeness found;
  double positive = 0;
  double ones = 0;
  for_each_entry(V, [&](Index, Index, T value) {
    const double count = value / scale;
    found.whole_numbers = found.whole_numbers && count == std::floor(count) && count < 0x1p31;
    positive += count > 0;
    ones += count == 1;
  });
  found.one_share = ones / std::max(positive, 1.0);
  found.zero_share = 1 - positive / (static_cast<double>(V.rows) * static_cast<double>(V.cols));
  return found;
}

template <class T>
Thinning<T>::Thinning(const Tempered<T>& data, const Scorer<T>& scorer, std::uint64_t seed)
    : scorer_(scorer) {
  const MatrixView<T>& V = data.V();
  const Format format = V.format == Format::csc ? Format::csc : Format::csr;
  Builder<T> training(format, V.rows, V.cols);
  Builder<T> test(format, V.rows, V.cols);
  const std::uint64_t key = mix_bits(seed ^ 0x7468696eU);
  for_each_entry(V, [&](Index row, Index col, T value) {
    if (value == 0) return;
    const std::uint64_t own = mix_bits(key + row * V.cols + col);
    // A huge line is tempered by dropping events, which leaves it Poisson.
    const Index count = draw_events(static_cast<Index>(value / data.scale()), data.factor(row, col),
                                    mix_bits(~own));
    const Index tested = draw_events(count, test_share, own);
    if (tested > 0) test.add(row, col, static_cast<T>(tested));
    if (tested < count) training.add(row, col, static_cast<T>(count - tested));
  });
  training_ = training.finish();
  test_ = test.finish();
}

template <class T>
GroupLosses Thinning<T>::held_out(const Result<T>& fit) const {
  DenseMatrix<double> W = scorer_.hedged(fit.W, fit);
  for (double& amount : W.values) amount *= test_share / (1 - test_share);
  std::vector<Index> rows(W.rows);
  std::iota(rows.begin(), rows.end(), 0);
  GroupLosses losses = scorer_.no_losses();
  scorer_.add(test_.view(), W, fit.H, rows, losses);
  return losses;
}

template <class T>
GroupLosses Thinning<T>::rank_one() const {
  const MatrixView<T> V = training();
  std::vector<double> row_sums(V.rows);
  std::vector<double> col_sums(V.cols);
  for_each_entry(V, [&](Index row, Index col, T count) {
    row_sums[row] += count;
    col_sums[col] += count;
  });
  const double total = std::max(1.0, std::accumulate(row_sums.begin(), row_sums.end(), 0.0));
  Result<T> fit{{}, {V.rows, 1}, {1, V.cols}};
  for (Index row = 0; row < V.rows; ++row) fit.W(row, 0) = static_cast<T>(row_sums[row]);
  for (Index col = 0; col < V.cols; ++col) fit.H(0, col) = static_cast<T>(col_sums[col] / total);
  return held_out(fit);
}

template <class T>
BlockFolds<T>::BlockFolds(const Tempered<T>& data, const Scorer<T>& scorer, std::uint64_t seed)
    : data_(data), scorer_(scorer) {
  const MatrixView<T>& V = data.V();
  if (V.rows < 2 || V.cols < 2) {
    throw InvalidInput("holding out blocks needs at least two rows and two columns");
  }
  const Index deals = std::clamp(enough_entries / V.rows / V.cols, Index{1}, most_deals);
  for (Index deal = 0; deal < deals; ++deal) {
    const std::uint64_t key = mix_bits(seed) + deal;
    deals_.push_back({deal_folds(V.rows, row_folds, mix_bits(key ^ 0x726f77U)),
                      deal_folds(V.cols, column_folds, mix_bits(key ^ 0x636f6cU))});
  }
}

template <class T>
bool BlockFolds<T>::add_fold(const Deal& deal, int fold, Index k, Options options,
                             GroupLosses& losses) const {
  const Result<T> rest = fit(rows_of(data_, {deal.rows, fold, false}).view(), k, options);
  if (rest.stop_reason == StopReason::cancelled) return false;
  options.prior = rest.prior_w;
  const Lines rows(deal.rows, fold, true);
  const Derived<T> held = rows_of(data_, rows);
  for (int part = 0; part < std::min<Index>(column_folds, rest.H.cols); ++part) {
    const Lines given(deal.cols, part, false);
    const Lines hidden(deal.cols, part, true);
    const DenseMatrix<T> H = columns_of<T>(rest.H.view(), given).dense;
    const Result<T> placed = transform(columns_of(held.view(), given).view(), H.view(), options);
    if (placed.stop_reason == StopReason::cancelled) return false;
    scorer_.add(columns_of(held.view(), hidden).view(), scorer_.hedged(placed.W, rest),
                columns_of<T>(rest.H.view(), hidden).dense, rows.taken, losses);
  }
  return true;
}

template <class T>
GroupLosses BlockFolds<T>::held_out(Index k, const Options& options) const {
  Options single = options;
  single.restarts = 1;
  GroupLosses losses = scorer_.no_losses();
  for (const Deal& deal : deals_) {
    for (int fold = 0; fold < std::min<Index>(row_folds, data_.V().rows); ++fold) {
      if (!add_fold(deal, fold, k, single, losses)) return losses;
    }
  }
  for (double& loss : losses) loss /= static_cast<double>(deals_.size());
  return losses;
}

template Wholeness wholeness_of(const MatrixView<float>&, double);
template Wholeness wholeness_of(const MatrixView<double>&, double);
template class Thinning<float>;
template class Thinning<double>;
template class BlockFolds<float>;
template class BlockFolds<double>;

}  // namespace cunmf
