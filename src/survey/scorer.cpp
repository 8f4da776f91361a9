#include "survey/scorer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dense_views.hpp"

namespace cunmf {
namespace {

constexpr Index most_groups = 64;
constexpr double most_hedge = 0.01;
// Of the mean entry, or the least positive one. It bounds the cost of a line that training left
// empty.
constexpr double least_rate_share = 1e-3;

}  // namespace

template <class T>
Scorer<T>::Scorer(const Tempered<T>& data)
    : by_kl_(data.by_kl()),
      skips_absent_(data.V().is_sparse() && !data.has_implicit_zeros()),
      scale_(data.scale()),
      groups_(std::min(data.V().rows, most_groups)) {
  const MatrixView<T>& V = data.V();
  double sum = 0;
  double least = HUGE_VAL;
  for_each_entry(V, [&](Index row, Index col, T value) {
    const double entry = std::isnan(value) ? 0 : value * data.factor(row, col);
    if (entry > 0) least = std::min(least, entry);
    sum += entry;
    squares_ += entry * entry;
  });
  const double mean = sum / (static_cast<double>(V.rows) * static_cast<double>(V.cols));
  least_rate_ = least_rate_share * std::clamp(least, 1e-9 * mean, mean);
}

template <class T>
DenseMatrix<double> Scorer<T>::hedged(const DenseMatrix<T>& W, const Result<T>& fit) const {
  DenseMatrix<double> mixed(W.rows, W.cols);
  copy_on_host(mixed.view(), W.view());
  if (!by_kl_) return mixed;
  const std::vector<double> whole = column_sums(fit.W.view());
  const std::vector<double> h_sums = column_sums(fit.H.view().transposed());
  const double total = std::inner_product(whole.begin(), whole.end(), h_sums.begin(), 0.0);
  if (total == 0) return mixed;
  // A close fit needs little hedging, which would otherwise be most of its loss.
  const double hedge = most_hedge * std::clamp(fit.loss / total, 0.0, 1.0);
  for (Index row = 0; row < W.rows; ++row) {
    const double share = std::inner_product(h_sums.begin(), h_sums.end(), &W(row, 0), 0.0) / total;
    for (Index j = 0; j < W.cols; ++j) mixed(row, j) += hedge * (share * whole[j] - W(row, j));
  }
  return mixed;
}

template <class T>
double Scorer<T>::loss(double value, double predicted) const {
  if (!by_kl_) return (value - predicted) * (value - predicted);
  if (value == 0) return predicted;
  return value * std::log(value / std::max(predicted, least_rate_)) - value + predicted;
}

// Each row's, were all its entries zero, without visiting them.
template <class T>
std::vector<double> Scorer<T>::losses_of_zeros(const DenseMatrix<double>& W,
                                               const DenseMatrix<T>& H) const {
  std::vector<double> losses(W.rows);
  const std::vector<double> h_sums = column_sums(H.view().transposed());
  const double root = std::sqrt(scale_);  // each factor takes half of the scale
  for (Index a = 0; a < H.rows; ++a) {
    for (Index row = 0; by_kl_ && row < W.rows; ++row)
      losses[row] += W(row, a) * h_sums[a] * scale_;
    for (Index b = 0; !by_kl_ && b < H.rows; ++b) {
      double cross = 0;
      for (Index col = 0; col < H.cols; ++col) cross += (root * H(a, col)) * (root * H(b, col));
      for (Index row = 0; row < W.rows; ++row) {
        losses[row] += (root * W(row, a)) * (root * W(row, b)) * cross;
      }
    }
  }
  return losses;
}

template <class T>
void Scorer<T>::add(const MatrixView<T>& target, const DenseMatrix<double>& W,
                    const DenseMatrix<T>& H, const std::vector<Index>& rows,
                    GroupLosses& losses) const {
  const bool has_zeros = target.is_sparse() && !skips_absent_;
  std::vector<double> own = has_zeros ? losses_of_zeros(W, H) : std::vector<double>(W.rows);
  for_each_entry(target, [&](Index row, Index col, T value) {
    double predicted = 0;
    for (Index j = 0; j < H.rows; ++j) predicted += W(row, j) * H(j, col);
    predicted *= scale_;
    if (has_zeros) own[row] -= loss(0, predicted);
    if (!std::isnan(value)) own[row] += loss(value * scale_, predicted);
  });
  for (Index row = 0; row < W.rows; ++row) losses[rows[row] % groups_] += std::max(own[row], 0.0);
}

template <class T>
double Scorer<T>::shown(const GroupLosses& losses) const {
  const double total = std::accumulate(losses.begin(), losses.end(), 0.0);
  if (by_kl_) return total / scale_;
  return squares_ > 0 ? std::sqrt(total / squares_) : 0;
}

template class Scorer<float>;
template class Scorer<double>;

}  // namespace cunmf
