#include "solver/starts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "solver/checks.hpp"
#include "solver/nndsvd.hpp"
#include "solver/workload.hpp"

namespace cunmf {
namespace {

double power_of_two(double exponent) {
  return std::ldexp(1.0, static_cast<int>(std::lround(std::clamp(exponent, -1000.0, 1000.0))));
}

bool is_from_svd(Init init) {
  return init == Init::nndsvd || init == Init::nndsvda || init == Init::nndsvdar;
}

void check_prior(const Options& options, Index k, bool is_transform) {
  if (!is_transform || options.solver != Solver::automatic || k > most_newton_rank) {
    throw InvalidOption(fmt::format(
        "a prior is for a transform by the auto solver, with k at most {}", most_newton_rank));
  }
  for (const auto* list : {&options.prior.mean, &options.prior.strength, &options.prior.blur}) {
    if (std::ssize(*list) != k || !std::ranges::all_of(*list, is_valid<double>)) {
      throw InvalidOption(
          fmt::format("each of the prior's lists needs {} finite entries, none negative", k));
    }
  }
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
  if (!options.prior.empty()) check_prior(options, k, solves_rows_only(start, k, options));
  if (has_w) check_shape("the starting W", start.W.rows, start.W.cols, rows, k);
  if (has_h) {
    const bool only_fixed = !has_w && start.H.rows == options.fixed_components;
    check_shape("the given H", start.H.rows, start.H.cols, only_fixed ? start.H.rows : k, cols);
  }
}

template <class T>
Starter<T>::Starter(Problem<T>& problem, int k, const Options& options, const Start<T>& given,
                    Ticker& ticker)
    : problem_(problem), k_(k), options_(options) {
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
  const bool has_room = k > 1 && k <= std::min(problem.total_rows(), problem.V().cols);
  if (options.init == Init::automatic && extrapolates(options) && has_room && !is_given(given.H)) {
    warmed_ = warm_up(problem, k, options, scales_, ticker);
  }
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
  if (!complete || !has_room || given_h_.view.data != nullptr) {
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
    h_bits = std::log2(problem_.mean() > 0 ? even_entry(problem_, k_) : 1) - std::log2(mean);
  }
  scales_.h = power_of_two(h_bits);
  scales_.w = problem_.scale() / scales_.h;
}

// No step can move a component that is zero in both factors.
template <class T>
void Starter<T>::revive_dead(FitBatch<T>& batch) {
  const DenseMatrix<double> w = gram_of(problem_, Side::w, batch.tall(Side::w).in());
  const DenseMatrix<double> h = gram_of(problem_, Side::h, batch.tall(Side::h).in());
  for (const Side side : {Side::w, Side::h}) {
    const std::vector<ColumnFill> fills =
        random_fills(problem_, side, k_, options_.seed, even_entry(problem_, k_) / 100);
    for (auto j = static_cast<int>(options_.fixed_components); j < k_; ++j) {
      if (w(j, j) > 0 || h(j, j) > 0) continue;
      DenseView<T> column = batch.factor(side);
      column.data += j;
      column.cols = 1;
      problem_.backend().fill(column, {}, &fills[j]);
    }
  }
}

template <class T>
void Starter<T>::fill(FitBatch<T>& batch, int fit, Index restart, Ticker& ticker) {
  Backend<T>& backend = problem_.backend();
  const auto phase = backend.mark("cunmf start");
  if (are_made(warmed_)) return take_factors(batch, fit, std::exchange(warmed_, {}));
  if (is_from_svd(init_) && restart == 0) {
    const int width = svd_width(problem_.total_rows(), problem_.V().cols, k_);
    return fill_from_svd(batch, fit, rough_svd(problem_, k_, width, options_.seed, ticker), init_,
                         options_.seed);
  }
  const std::uint64_t seed = options_.seed + (static_cast<std::uint64_t>(restart) << 32U);
  for (const Side side : {Side::w, Side::h}) {
    const DenseView<const T> given = side == Side::w ? given_w_.view : given_h_.view.transposed();
    DenseView<T> factor = batch.factor(side, fit);
    if (given.data == nullptr || given.cols < k_) {
      backend.fill(factor, {},
                   random_fills(problem_, side, k_, seed, even_entry(problem_, k_)).data());
    }
    if (given.data != nullptr) {
      factor.cols = given.cols;
      backend.copy_matrix(factor, given, scales_.of(side));
    }
  }
  if (is_given(given_w_.view) && extrapolates(options_)) revive_dead(batch);
}

// The SVD's basis, its spare and its image, then its vectors, then their positive parts. A staged
// start or result is smaller.
template <class T>
std::size_t Starter<T>::workspace_bytes(const Padding& padding, Index rows, Index cols, int k) {
  const Index width =
      padded_width(padding, std::max({k, warm_up_rank(rows, cols, k), svd_width(rows, cols, k)}));
  return 2 * (padded_rows(padding, rows) + padded_rows(padding, cols)) * width * sizeof(T);
}

template void check_start(const Start<float>&, Index, Index, Index, const Options&);
template void check_start(const Start<double>&, Index, Index, Index, const Options&);
template class Starter<float>;
template class Starter<double>;

}  // namespace cunmf
