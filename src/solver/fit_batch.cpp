#include "solver/fit_batch.hpp"

#include <algorithm>
#include <cmath>

#include "solver/steps.hpp"
#include "solver/workload.hpp"

namespace cunmf {
namespace {

// A penalty so large that it is clamped has killed the factor anyway.
template <class T>
T scaled_constant(double value, double scale) {
  return value == 0 ? 0 : static_cast<T>(std::min(value * scale, Precision<T>::most * 0x1p-40));
}

std::vector<Side> order_of(Order order, bool both_sides) {
  if (!both_sides) return {Side::w};
  return order == Order::w_first ? std::vector{Side::w, Side::h} : std::vector{Side::h, Side::w};
}

Settling settling_of(Solver solver) {
  if (solver == Solver::automatic) return Settling::rows;
  return solver == Solver::cd ? Settling::gradient : Settling::loss_root;
}

}  // namespace

template <class T>
FitBatch<T>::FitBatch(Problem<T>& problem, const Options& options, const Workload& workload,
                      FactorScales scales)
    : problem_(problem),
      backend_(problem.backend()),
      options_(options),
      scales_(scales),
      work_(workload),
      order_(order_of(options.order, work_.both_sides)),
      halves_{make_half(Side::w), make_half(Side::h)},
      states_(Buffer<FitState>::zeros(backend_, fits())),
      history_(backend_, fits() * history_length(options)),
      balance_(backend_, Index{fits()} * k()),
      proportions_(extrapolates(options)
                       ? TallBuffer<T>(backend_, problem.V().rows, used_columns(work_.shape))
                       : TallBuffer<T>()),
      moved_(Buffer<double>::zeros(backend_,
                                   extrapolates(options) ? fits() * (1 + most_watch_parts) : 0)),
      control_(make_control()) {
  set_prior(Side::w, options.prior);
}

template <class T>
typename FitBatch<T>::Half FitBatch<T>::make_half(Side side) const {
  const MatrixView<T>& V = problem_.V();
  const Index rows = side == Side::w ? V.rows : V.cols;
  const int cols = used_columns(work_.shape);
  Half made{.factor = TallBuffer<T>(backend_, rows, cols,
                                    side == Side::h ? Steps<T>::parted_rows(problem_) : 0),
            .totals = Buffer<double>::zeros(backend_, fits() * totals_length(work_.shape))};
  if (extrapolates(options_) && (side == Side::w || work_.both_sides)) {
    made.previous = TallBuffer<T>(backend_, rows, cols);
  }
  if (work_.by_newton)
    made.newton_totals = Buffer<double>::zeros(backend_, fits() * totals_length(work_.shape));
  if (learns_prior(options_, work_) || (side == Side::w && !options_.prior.empty()))
    made.priors = Buffer<double>::zeros(backend_, fits() * PriorView<double>::length(k()));

  const double own = scales_.of(side);
  const double gradient_scale = this->gradient_scale(side);
  const auto depth = static_cast<double>(side == Side::w ? V.cols : problem_.total_rows());
  const double alpha = depth * (side == Side::w ? options_.alpha_w : options_.alpha_h);
  made.constants = {.l1 = scaled_constant<T>(alpha * options_.l1_ratio, gradient_scale),
                    .l2 = scaled_constant<T>(alpha * (1 - options_.l1_ratio), gradient_scale / own),
                    .epsilon = scaled_constant<T>(options_.epsilon, gradient_scale),
                    .exponent = static_cast<T>(work_.loss.descent_exponent()),
                    .over_zero = options_.strict ? static_cast<T>(NAN) : 0};
  return made;
}

// The scaled objective is the caller's times scale^beta, and the gradient that over the factor's
// own scale.
template <class T>
double FitBatch<T>::gradient_scale(Side side) const {
  return std::exp2(options_.beta * std::log2(problem_.scale()) - std::log2(scales_.of(side)));
}

template <class T>
Prior FitBatch<T>::prior(Side side, int fit) {
  const Index length = PriorView<double>::length(k());
  std::vector<double> held = download(backend_, half(side).priors.data() + fit * length, length);
  const PriorView<double> view{held.data(), k()};
  Prior made;
  for (int j = 0; j < k(); ++j) {
    made.mean.push_back(view.mean(j) / scales_.of(side));
    made.strength.push_back(view.strength(j) / gradient_scale(side) * scales_.of(side));
    made.blur.push_back(view.blur(j) / std::pow(scales_.of(opposite(side)), 2));
  }
  return made;
}

template <class T>
void FitBatch<T>::set_prior(Side side, const Prior& prior) {
  if (prior.empty()) return;
  std::vector<double> held(PriorView<double>::length(k()));
  const PriorView<double> view{held.data(), k()};
  for (int j = 0; j < k(); ++j) {
    view.mean(j) = prior.mean[j] * scales_.of(side);
    view.strength(j) =
        scaled_constant<T>(prior.strength[j], gradient_scale(side) / scales_.of(side));
    view.blur(j) = scaled_constant<T>(prior.blur[j], std::pow(scales_.of(opposite(side)), 2));
  }
  backend_.copy(half(side).priors.data(), held.data(), held.size() * sizeof(double));
}

template <class T>
Control FitBatch<T>::make_control() const {
  const auto side_control = [this](Side side) {
    const Half& own = half(side);
    return SideControl{
        .totals = own.totals.data(),
        .l1 = own.constants.l1,
        .l2 = own.constants.l2,
        .step_totals =
            (iterates_by_newton(options_, work_) ? own.newton_totals : own.totals).data(),
        .priors = own.priors.data(),
        .rows = static_cast<double>(side == Side::w ? problem_.total_rows() : problem_.V().cols),
        .scale = scales_.of(side)};
  };
  // With a penalty the balance is part of the objective.
  const bool rebalances =
      extrapolates(options_) && work_.both_sides && options_.alpha_w == 0 && options_.alpha_h == 0;
  return {.shape = work_.shape,
          .fit_count = fits(),
          .states = states_.data(),
          .summaries = problem_.summaries(),
          .w = side_control(Side::w),
          .h = side_control(Side::h),
          .w_is_first = order_.front() == Side::w,
          .w_is_last = order_.back() == Side::w,
          .history = history_.data(),
          .history_length = history_length(options_),
          .balance = rebalances ? balance_.data() : nullptr,
          .first_free = static_cast<int>(options_.fixed_components),
          .loss = work_.loss,
          .free_loss = by_product(),
          .extrapolate = extrapolates(options_),
          .learns_prior = learns_prior(options_, work_),
          .entries = problem_.entries(),
          .has_absent = work_.missing == Missing::ignore_absent,
          .stop = {.settling = settling_of(options_.solver),
                   .is_quadratic = work_.loss.is_quadratic(),
                   .max_iterations = options_.max_iterations,
                   .tolerance = options_.tolerance,
                   .rounding = 16.0 * k() * Precision<T>::epsilon * Precision<T>::epsilon},
          .moved = moved_.data(),
          .epsilon = Precision<T>::epsilon,
          .least_max = 1 / problem_.reach(),
          .greatest_max = problem_.reach()};
}

template <class T>
Step<T> FitBatch<T>::step(Side side) const {
  const Half& own = half(side);
  const Half& other = half(opposite(side));
  return {.side = side,
          .shape = work_.shape,
          .factor = own.factor.data(),
          .fixed = other.factor.data(),
          .totals = own.totals.data(),
          .fixed_totals = other.totals.data(),
          .summary = problem_.summaries() + summary_of_v,
          .loss = work_.loss,
          .missing = work_.missing,
          .accumulation = work_.accumulation};
}

template <class T>
Update<T> FitBatch<T>::update(Side side, Rule rule) const {
  return {.rule = rule,
          .first_free = side == Side::h ? static_cast<int>(options_.fixed_components) : 0,
          .constants = half(side).constants,
          .states = states_.data(),
          .needs_divergence = !by_product() && side == order_.front()};
}

template <class T>
Step<T> FitBatch<T>::newton_step(Side side) const {
  Step<T> made = step(side);
  made.totals = half(side).newton_totals.data();
  return made;
}

template <class T>
NewtonRule<T> FitBatch<T>::newton_rule(Side side) const {
  const Update<T> plain = update(side, Rule::multiplicative);
  return {.l1 = plain.constants.l1,
          .l2 = plain.constants.l2,
          .priors = half(side).priors.data(),
          .depth = static_cast<T>(side == Side::w ? control_.h.rows : control_.w.rows),
          .first_free = plain.first_free};
}

template <class T>
RowWatch<T> FitBatch<T>::watch() const {
  return {.shape = work_.shape,
          .rows = problem_.V().rows,
          .W = tall(Side::w).data,
          .proportions = proportions_.data(),
          .h_totals = control_.h.totals,
          .states = states_.data(),
          .moved = moved_.data(),
          .parts = moved_.data() + fits()};
}

template <class T>
DenseView<T> FitBatch<T>::factor(Side side, int fit) const {
  return half(side).factor.columns(Index{fit} * work_.shape.stride, k());
}

template <class T>
void FitBatch<T>::write(DenseView<T> W, DenseView<T> H, int fit) {
  if (W.data != nullptr) deliver<T>(backend_, W, factor(Side::w, fit), 1 / scales_.w);
  if (H.data != nullptr) deliver<T>(backend_, H, factor(Side::h, fit).transposed(), 1 / scales_.h);
}

template <class T>
void FitBatch<T>::clear(Side side) {
  Half& own = halves_[static_cast<int>(side)];
  own.factor.clear();
  own.previous.clear();
  own.newton_totals.clear();
}

template <class T>
void FitBatch<T>::reset(int first_fit, int count) {
  Control control = control_;
  control.action = ControlAction::begin;
  control.first_fit = first_fit;
  control.fit_count = count;
  backend_.control(control);
}

template <class T>
std::vector<FitState> FitBatch<T>::poll() {
  return download(backend_, states_.data(), fits());
}

template <class T>
std::vector<double> FitBatch<T>::totals(Side side) {
  return download(backend_, half(side).totals.data(), fits() * totals_length(work_.shape));
}

template class FitBatch<float>;
template class FitBatch<double>;

}  // namespace cunmf
