#include "solver/starts.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "solver/checks.hpp"
#include "solver/svd.hpp"

namespace cunmf {
namespace {

double power_of_two(double exponent) {
  return std::ldexp(1.0, static_cast<int>(std::lround(std::clamp(exponent, -1000.0, 1000.0))));
}

bool is_from_svd(Init init) {
  return init == Init::nndsvd || init == Init::nndsvda || init == Init::nndsvdar;
}

// The squared norm of each singular vector's positive part.
template <class T>
std::vector<double> positive_shares(Problem<T>& problem, Side side, const TallBuffer<T>& vectors) {
  Backend<T>& backend = problem.backend();
  const Tall<const T> all = vectors.in();
  const TallBuffer<T> positive(backend, all.rows, all.cols);
  const std::vector<ColumnFill> keep(all.cols, {.scale = 1});
  backend.fill(positive.columns(0, all.cols), vectors.columns(0, all.cols), keep.data());
  return column_squares(problem, side, positive.in());
}

}  // namespace

template <class T>
void check_start(const Start<T>& start, Index rows, Index cols, Index k, const Options& options) {
  const bool has_w = is_given(start.W);
  const bool has_h = start.H.data != nullptr;
  if (options.fixed_components > 0 && !has_h) {
    throw InvalidOption("fixed components need a starting H that holds them");
  }
  if (has_w != has_h && options.fixed_components == 0) {
    throw InvalidOption("give both starting factors, or H alone with fixed components");
  }
  if (has_h && is_from_svd(options.init)) {
    throw InvalidOption("a start from the SVD does not go with given factors");
  }
  if (has_w && options.restarts > 1) {
    throw InvalidOption("restarts need random starts, but the starting factors are given");
  }
  if (has_w) check_shape("the starting W", start.W.rows, start.W.cols, rows, k);
  if (has_h) {
    const bool only_fixed = !has_w && start.H.rows == options.fixed_components;
    check_shape("the given H", start.H.rows, start.H.cols, only_fixed ? start.H.rows : k, cols);
  }
}

template <class T>
Starter<T>::Starter(Problem<T>& problem, int k, const Options& options, const Start<T>& given)
    : problem_(problem), k_(k), options_(options), level_(std::sqrt(problem.mean() / k)) {
  ValueSummary w;
  ValueSummary h;
  problem.processes().require_same(
      "k, or in which starting factors are given",
      std::array<double, 3>{static_cast<double>(k), is_given(given.W) ? 1.0 : 0.0,
                            is_given(given.H) ? 1.0 : 0.0});
  if (is_given(given.W)) {
    given_w_ = stage(problem.backend(), given.W);
    w = problem.check_factor("the starting W", given_w_.view, summary_of_w);
  }
  if (given.H.data != nullptr) {
    given_h_ = stage(problem.backend(), given.H);
    h = problem.check_factor("the given H", given_h_.view, summary_of_h);
  }
  init_ = choose_init();
  if (!options.trace) choose_scales(w, h);
}

template <class T>
Init Starter<T>::choose_init() const {
  const Index shorter = std::min(problem_.total_rows(), problem_.V().cols);
  const bool complete = problem_.missing() == Missing::error;
  const bool has_room = k_ <= shorter;
  if (is_from_svd(options_.init) && !complete) {
    throw InvalidOption("a start from the SVD needs a V with no missing entries");
  }
  if (is_from_svd(options_.init) && !has_room) {
    throw InvalidOption(
        fmt::format("a start from the SVD needs k to be at most {}, V's shorter side", shorter));
  }
  if (options_.init != Init::automatic) return options_.init;
  if (!complete || !has_room || options_.restarts > 1 || given_h_.view.data != nullptr) {
    return Init::random;
  }
  // Multiplicative updates cannot leave NNDSVD's zeros.
  const bool by_coordinates = options_.beta == frobenius && options_.solver != Solver::mu;
  return by_coordinates ? Init::nndsvd : Init::nndsvda;
}

// Given factors may split V's scale in any way; the solver's halves are about even.
template <class T>
void Starter<T>::choose_scales(const ValueSummary& w, const ValueSummary& h) {
  const double bits = std::log2(problem_.scale());
  double h_bits = bits / 2;
  if (w.max > 0 && h.max > 0) {
    h_bits = (bits + std::log2(w.max) - std::log2(h.max)) / 2;
    const double product_bits = bits + std::log2(w.max) + std::log2(h.max);
    if (std::abs(product_bits) > (sizeof(T) == 4 ? 56 : 500)) {
      throw InvalidInput(fmt::format(
          "the starting factors, with entries up to {:g} and {:g}, are too far from V's scale for "
          "this precision; its largest entry is {:g}",
          w.max, h.max, problem_.summary().max / problem_.scale()));
    }
  } else if (h.max > 0) {
    const DenseView<const T> H = given_h_.view;
    const double mean = std::min(h.max, h.sum / static_cast<double>(H.rows * H.cols));
    h_bits = std::log2(level_ > 0 ? level_ : 1) - std::log2(mean);
  }
  scales_.h = power_of_two(h_bits);
  scales_.w = problem_.scale() / scales_.h;
}

template <class T>
std::vector<ColumnFill> Starter<T>::random_fills(Side side, std::uint64_t seed, double mean) const {
  std::vector<ColumnFill> fills(k_);
  for (int j = 0; j < k_; ++j) {
    const std::uint64_t column = 2 * static_cast<std::uint64_t>(j) + (side == Side::w ? 0 : 1);
    fills[j] = {.spread = 2 * mean,
                .key = key_from_row(mix_bits(mix_bits(seed) + column),
                                    side == Side::w ? problem_.first_row() : 0)};
  }
  return fills;
}

// Boutsidis and Gallopoulos (2008): each singular pair gives the heavier of its positive and its
// negative parts. A pair that is only rounding gives a small random component.
template <class T>
void Starter<T>::fill_from_svd(FitBatch<T>& batch, int fit, Ticker& ticker) {
  Backend<T>& backend = problem_.backend();
  const Svd<T> svd = rough_svd(problem_, k_, options_.seed, ticker);
  const std::vector<double> left = positive_shares(problem_, Side::w, svd.left);
  const std::vector<double> right = positive_shares(problem_, Side::h, svd.right);
  for (const Side side : {Side::w, Side::h}) {
    std::vector<ColumnFill> fills = random_fills(side, options_.seed, level_ / 100);
    for (int j = 0; j < k_; ++j) {
      const bool positive = left[j] * right[j] >= (1 - left[j]) * (1 - right[j]);
      const double left_share = positive ? left[j] : 1 - left[j];
      const double right_share = positive ? right[j] : 1 - right[j];
      const double weight = svd.values[j] * std::sqrt(left_share * right_share);
      if (!(weight > 0)) continue;
      const double own_share = side == Side::w ? left_share : right_share;
      fills[j].scale = (positive ? 1 : -1) * std::sqrt(weight / own_share);
      if (init_ != Init::nndsvdar) fills[j].spread = 0;
      if (init_ == Init::nndsvda) fills[j].offset = level_ / 2;
    }
    const TallBuffer<T>& vectors = side == Side::w ? svd.left : svd.right;
    backend.fill(batch.factor(side, fit), vectors.columns(0, k_), fills.data());
  }
}

template <class T>
void Starter<T>::fill(FitBatch<T>& batch, int fit, Index restart, Ticker& ticker) {
  Backend<T>& backend = problem_.backend();
  const auto phase = backend.mark("cunmf start");
  if (is_from_svd(init_)) {
    fill_from_svd(batch, fit, ticker);
    return;
  }
  const std::uint64_t seed = options_.seed + (static_cast<std::uint64_t>(restart) << 32U);
  for (const Side side : {Side::w, Side::h}) {
    const DenseView<const T> given = side == Side::w ? given_w_.view : given_h_.view.transposed();
    DenseView<T> factor = batch.factor(side, fit);
    if (given.data == nullptr || given.cols < k_) {
      backend.fill(factor, {}, random_fills(side, seed, level_).data());
    }
    if (given.data != nullptr) {
      factor.cols = given.cols;
      backend.copy_matrix(factor, given, scales_.of(side));
    }
  }
}

// The SVD's basis, its spare and its image, then its vectors, then their positive parts. A staged
// start or result is smaller.
template <class T>
std::size_t Starter<T>::workspace_bytes(const Padding& padding, Index rows, Index cols, int k) {
  const Index width = padded_width(padding, std::max(k, svd_width(rows, cols, k)));
  return 2 * (padded_rows(padding, rows) + padded_rows(padding, cols)) * width * sizeof(T);
}

template void check_start(const Start<float>&, Index, Index, Index, const Options&);
template void check_start(const Start<double>&, Index, Index, Index, const Options&);
template class Starter<float>;
template class Starter<double>;

}  // namespace cunmf
