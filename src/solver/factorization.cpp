#include "solver/factorization.hpp"

#include <algorithm>
#include <cmath>

#include <cunmf/error.hpp>

#include "solver/transfer.hpp"

namespace cunmf {
namespace {

// Later iterations are not recorded, so that a huge limit costs no memory.
constexpr Index max_history = Index{1} << 20;

Index history_length(const Options& options) {
  return std::min(options.max_iterations + 1, max_history);
}

bool extrapolates(const Options& options) {
  return options.solver == Solver::automatic;
}

// A penalty so large that it is clamped has killed the factor anyway.
template <class T>
T scaled_constant(double value, double scale) {
  return value == 0 ? 0 : static_cast<T>(std::min(value * scale, Precision<T>::most * 0x1p-40));
}

// Sweeping again over the same B pays where the product costs more than a sweep.
int inner_sweeps(double entries_per_row, bool sparse, int k) {
  const double product_over_sweep = entries_per_row * (sparse ? 4 : 1) / k;
  return product_over_sweep < 16 ? 2 : 3;
}

}  // namespace

template <class T>
void Factorization<T>::iteration() {
  const Side first = control_.w_is_first ? Side::w : Side::h;
  run_step(update(first));
  if (work_.both_sides) run_step(update(opposite(first)));
  backend_.control(control_);
  if (control_.balance != nullptr) {
    backend_.rebalance(control_, half(Side::w).factor.out(), half(Side::h).factor.out());
  }
}

// Across processes, each sums its own rows' totals, and those are added up. A fit that has stopped
// leaves its shares alone, so adding them again changes nothing.
template <class T>
void Factorization<T>::run_step(HalfStep<T> step) {
  ProcessGroup& processes = problem_.processes();
  if (!processes.are_several()) return backend_.half_step(step);
  const Index count = fits() * totals_length(work_.shape);
  double* whole = step.totals;
  Buffer<double>& own = half(step.side).own_totals;
  if (step.rule != Rule::measure) step.totals = own.data();
  if (step.side == Side::h && step.rule != Rule::moments) {
    run_h_in_phases(step);
  } else {
    backend_.half_step(step);
    if (step.side == Side::h && processes.index() > 0) own.clear();  // every process saw all of H
  }
  if (step.totals != whole) backend_.copy(whole, step.totals, count * sizeof(double));
  processes.exchange(ProcessGroup::Exchange::sum, backend_, whole, count);
}

// Leaves the step ready for its second phase.
template <class T>
void Factorization<T>::accumulate_apart(HalfStep<T>& step) {
  step.phase = Phase::accumulate;
  step.numerators = numerators_.data();
  step.denominators = denominators_.data();
  backend_.half_step(step);
  step.phase = Phase::apply;
}

template <class T>
void Factorization<T>::run_locally(HalfStep<T> step) {
  if (step.side == Side::h && work_.in_phases) {
    accumulate_apart(step);
    step.row_count = problem_.V().cols;
  }
  backend_.half_step(step);
}

// Each process accumulates over its rows of V for all of H, then updates its own part of H.
template <class T>
void Factorization<T>::run_h_in_phases(HalfStep<T> step) {
  ProcessGroup& processes = problem_.processes();
  const Index count = processes.size() * part_rows_ * work_.shape.width;
  accumulate_apart(step);
  for (T* sums : {step.numerators, step.denominators}) {
    if (sums != nullptr)
      processes.exchange(ProcessGroup::Exchange::sum_own_part, backend_, sums, count);
  }
  step.first_row = processes.index() * part_rows_;
  step.row_count = std::clamp<Index>(problem_.V().cols - step.first_row, 0, part_rows_);
  backend_.half_step(step);
  processes.exchange(ProcessGroup::Exchange::share_parts, backend_, step.factor, count);
}

template <class T>
Workload Factorization<T>::workload(const Padding& padding, const Options& options, Missing missing,
                                    int k, int fits) {
  const bool product = options.beta == frobenius && missing == Missing::error;
  if (!product && options.solver == Solver::cd) {
    throw InvalidOption("the cd solver cannot leave out missing entries; use auto or mu");
  }
  const int stride = product ? k : padded_width(padding, k);
  const bool by_coordinates = product && options.solver != Solver::mu;
  return {.shape = {.k = k,
                    .fits = fits,
                    .stride = stride,
                    .width = padded_width(padding, Index{stride} * fits),
                    .has_gram = options.beta == frobenius},
          .accumulation = product ? Accumulation::product : Accumulation::entries,
          .beta = options.beta,
          .missing = missing,
          .both_sides = options.fixed_components < k,
          .in_phases = options.communicator != nullptr,
          .by_coordinates = by_coordinates,
          .may_round = by_coordinates && extrapolates(options) && options.tolerance > 0 &&
                       fits == 1 && options.restarts == 1 && options.fixed_components == 0 &&
                       options.communicator == nullptr};
}

template <class T>
std::size_t Factorization<T>::workspace_bytes(const Padding& padding, const Workload& workload,
                                              Index rows, Index cols, const Options& options) {
  const FactorShape& shape = workload.shape;
  const Index factors = (padded_rows(padding, rows) + padded_rows(padding, cols)) * shape.width;
  const Index per_fit = 3 * totals_length(shape) + history_length(options) + shape.k;
  return (factors * (extrapolates(options) ? 2 : 1) + padded_rows(padding, rows) + 1) * sizeof(T) +
         shape.fits * (per_fit * sizeof(double) + sizeof(FitState));
}

template <class T>
Factorization<T>::Factorization(Problem<T>& problem, const Options& options, int k, int fits,
                                FactorScales scales)
    : problem_(problem),
      backend_(problem.backend()),
      options_(options),
      scales_(scales),
      work_(workload(backend_.padding(), options, problem.missing(), k, fits)),
      rule_(work_.by_coordinates ? Rule::coordinate : Rule::multiplicative),
      part_rows_(round_up(divide_up(problem.V().cols, problem.processes().size()),
                          backend_.padding().rows)),
      halves_{make_half(Side::w), make_half(Side::h)},
      spare_totals_(Buffer<double>::zeros(backend_, totals_length(work_.shape))),
      states_(Buffer<FitState>::zeros(backend_, fits)),
      history_(backend_, fits * history_length(options)),
      balance_(backend_, Index{fits} * k),
      row_states_(backend_, padded_rows(backend_.padding(), problem.V().rows)),
      control_(make_control()) {
  const T level = problem.mean() > 0 ? static_cast<T>(std::sqrt(problem.mean() / k)) : 1;
  row_level_ = Buffer<T>::copy_of(backend_, &level, 1);
  backend_.reserve(work_);
  control_.round_early = backend_.rounds_early();
  if (!work_.in_phases) {
    loop_ = backend_.make_loop([this] { iteration(); });
    return;
  }
  const auto sums = [&] {
    return TallBuffer<T>(backend_, problem.processes().size() * part_rows_, work_.shape.width);
  };
  const EntriesMethod method(problem.V().is_sparse(), work_.beta, work_.missing);
  if (work_.both_sides) numerators_ = sums();
  if (work_.both_sides && !by_product() && method.has_denominator) denominators_ = sums();
}

template <class T>
typename Factorization<T>::Half Factorization<T>::make_half(Side side) const {
  const MatrixView<T>& V = problem_.V();
  const Index rows = side == Side::w ? V.rows : V.cols;
  const auto depth = static_cast<double>(side == Side::w ? V.cols : problem_.total_rows());
  const int cols = used_columns(work_.shape);
  const Index totals = fits() * totals_length(work_.shape);
  Half made{.factor = TallBuffer<T>(backend_, rows, cols,
                                    side == Side::h ? problem_.processes().size() * part_rows_ : 0),
            .totals = Buffer<double>::zeros(backend_, totals),
            .own_totals = Buffer<double>::zeros(backend_, work_.in_phases ? totals : 0)};
  if (extrapolates(options_) && (side == Side::w || work_.both_sides)) {
    made.previous = TallBuffer<T>(backend_, rows, cols);
  }
  if (extrapolates(options_) && by_product()) {
    const Index all_rows = side == Side::w ? problem_.total_rows() : V.cols;
    const double per_row =
        V.is_sparse() ? static_cast<double>(problem_.total_stored()) / all_rows : depth;
    made.sweeps = inner_sweeps(per_row, V.is_sparse(), k());
  }

  // The scaled objective is the caller's times scale^beta, and the gradient that over the
  // factor's own scale.
  const double own = scales_.of(side);
  const double gradient_scale =
      std::exp2(options_.beta * std::log2(problem_.scale()) - std::log2(own));
  const double alpha = depth * (side == Side::w ? options_.alpha_w : options_.alpha_h);
  made.constants = {.l1 = scaled_constant<T>(alpha * options_.l1_ratio, gradient_scale),
                    .l2 = scaled_constant<T>(alpha * (1 - options_.l1_ratio), gradient_scale / own),
                    .epsilon = scaled_constant<T>(options_.epsilon, gradient_scale),
                    .exponent = static_cast<T>(descent_exponent(options_.beta)),
                    .over_zero = options_.strict ? static_cast<T>(NAN) : 0};
  return made;
}

template <class T>
Control Factorization<T>::make_control() const {
  const auto side_control = [this](Side side) {
    const Half& own = half(side);
    return SideControl{own.totals.data(), own.constants.l1, own.constants.l2};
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
          .w_is_first = options_.order == Order::w_first || !work_.both_sides,
          .w_is_last = options_.order == Order::h_first || !work_.both_sides,
          .history = history_.data(),
          .history_length = history_length(options_),
          .balance = rebalances ? balance_.data() : nullptr,
          .first_free = static_cast<int>(options_.fixed_components),
          .beta = options_.beta,
          .free_loss = by_product(),
          .extrapolate = extrapolates(options_),
          .max_iterations = options_.max_iterations,
          .tolerance = options_.tolerance,
          .epsilon = Precision<T>::epsilon,
          .least_max = 1 / problem_.reach(),
          .greatest_max = problem_.reach()};
}

template <class T>
HalfStep<T> Factorization<T>::step(Side side, Rule rule) const {
  const Half& own = half(side);
  const Half& other = half(opposite(side));
  const bool changes = rule == Rule::multiplicative || rule == Rule::coordinate;
  return {.side = side,
          .rule = rule,
          .accumulation = work_.accumulation,
          .shape = work_.shape,
          .factor = own.factor.data(),
          .fixed = other.factor.data(),
          .totals = own.totals.data(),
          .fixed_totals = other.totals.data(),
          .previous = changes ? own.previous.data() : nullptr,
          .states = changes ? states_.data() : nullptr,
          .summary = problem_.summaries() + summary_of_v,
          .beta = work_.beta,
          .missing = work_.missing,
          .sweeps = changes ? own.sweeps : 1,
          .first_free = side == Side::h ? static_cast<int>(options_.fixed_components) : 0,
          .constants = own.constants};
}

template <class T>
HalfStep<T> Factorization<T>::update(Side side) const {
  HalfStep<T> made = step(side, rule_);
  const bool is_first = (side == Side::w) == control_.w_is_first;
  made.needs_divergence = !by_product() && is_first;
  made.rounds = &states_.data()->rounds;
  made.fixed_is_rounded = is_first ? &states_.data()->is_rounded : made.rounds;
  return made;
}

template <class T>
void Factorization<T>::clear(Side side) {
  half(side).factor.clear();
  half(side).previous.clear();
  states_.clear();
}

template <class T>
std::vector<double> Factorization<T>::totals(Side side) {
  return download(backend_, half(side).totals.data(), fits() * totals_length(work_.shape));
}

template <class T>
DenseView<T> Factorization<T>::factor(Side side, int fit) const {
  return half(side).factor.columns(Index{fit} * work_.shape.stride, k());
}

template <class T>
void Factorization<T>::write(DenseView<T> W, DenseView<T> H, int fit) {
  if (W.data != nullptr) deliver<T>(backend_, W, factor(Side::w, fit), 1 / scales_.w);
  if (H.data != nullptr) deliver<T>(backend_, H, factor(Side::h, fit).transposed(), 1 / scales_.h);
}

template <class T>
void Factorization<T>::run_control(ControlAction action, int first_fit, int fit_count) {
  Control control = control_;
  control.action = action;
  control.first_fit = first_fit;
  control.fit_count = fit_count;
  if (row_passes_ > 0) control.max_iterations = row_passes_;
  backend_.control(control);
}

template <class T>
void Factorization<T>::sum_moments() {
  problem_.processes().checkpoint();
  run_step(step(Side::h, Rule::moments));
  run_step(step(Side::w, Rule::moments));
}

template <class T>
void Factorization<T>::begin() {
  sum_moments();
  run_control(ControlAction::begin, 0, fits());
}

template <class T>
void Factorization<T>::begin(std::span<const int> chosen_fits) {
  sum_moments();
  for (const int fit : chosen_fits) run_control(ControlAction::begin, fit, 1);
}

template <class T>
void Factorization<T>::iterate(Index iterations) {
  const auto phase = backend_.mark("cunmf iterate");
  if (loop_) return loop_(iterations);
  problem_.processes().checkpoint();
  for (Index done = 0; done < iterations; ++done) iteration();
}

template <class T>
Index Factorization<T>::begin_rows(Index limit, Index sweeps_per_pass) {
  problem_.processes().checkpoint();
  // With no tolerance the count of sweeps is exact, so a pass makes only one.
  const bool exact_count = options_.tolerance == 0 && !extrapolates(options_);
  row_sweeps_ =
      by_product() && !exact_count
          ? static_cast<int>(std::clamp<Index>(std::min(limit, sweeps_per_pass), 1, INT32_MAX))
          : 1;
  row_passes_ = std::max<Index>(1, divide_up(limit, row_sweeps_));
  row_states_.clear();
  half(Side::w).factor.clear();
  half(Side::w).previous.clear();
  run_control(ControlAction::begin, 0, 1);
  if (rule_ == Rule::coordinate) return row_passes_;

  const DenseView<T> W = factor(Side::w);
  backend_.copy_matrix(W, {row_level_.data(), W.rows, W.cols, 0, 0, W.memory}, 1);
  if (!by_product()) {
    // One plain KL step forgets the level, which came from the other rows too.
    HalfStep<T> first = step(Side::w, Rule::multiplicative);
    first.beta = kullback_leibler;
    first.previous = nullptr;
    first.constants = {};
    run_step(first);
  }
  return row_passes_;
}

// A sweep's gain is far less than what is left where components are alike, so a row's tolerance is
// far below the fit's. It is tighter where sweeps cost no pass over V.
template <class T>
double Factorization<T>::row_tolerance() const {
  if (options_.tolerance == 0 && !extrapolates(options_)) return -1;
  const double rounding = 16.0 * k() * Precision<T>::epsilon * Precision<T>::epsilon;
  return std::max(options_.tolerance * (by_product() ? 1e-7 : 1e-3), rounding);
}

template <class T>
void Factorization<T>::iterate_rows(Index passes) {
  const auto phase = backend_.mark("cunmf transform");
  HalfStep<T> pass = step(Side::w, rule_);
  pass.row_states = row_states_.data();
  pass.sweeps = row_sweeps_;
  if (by_product()) pass.previous = nullptr;
  pass.constants.row_tolerance = static_cast<T>(row_tolerance());
  for (Index done = 0; done < passes; ++done) {
    run_step(pass);
    run_control(ControlAction::advance_rows, 0, 1);
  }
}

template <class T>
void Factorization<T>::end_rows() {
  row_passes_ = 0;
}

template <class T>
std::vector<FitState> Factorization<T>::poll() {
  return download(backend_, states_.data(), fits());
}

template class Factorization<float>;
template class Factorization<double>;

}  // namespace cunmf
