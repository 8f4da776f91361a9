#include "solver/audit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "solver/comparison.hpp"
#include "solver/cost.hpp"
#include "solver/probe.hpp"

namespace cunmf {
namespace {

// Each of the two samples may take this share of the call's estimated time.
constexpr double time_share = 0.01;
constexpr double copy_seconds = 5e-6;
constexpr double host_term_seconds = 4e-9;

template <class T>
double affordable_seconds(const Problem<T>& problem, int k, const Options& options) {
  return time_share * gpu_seconds(Job(problem.V(), k, options), options);
}

template <class T>
Crossing choose_crossing(const Problem<T>& problem, int k, const Options& options) {
  constexpr double copies_a_row = 24;
  const double rows = affordable_seconds(problem, k, options) / (copies_a_row * copy_seconds);
  return sample_crossing(problem, std::lround(std::clamp(rows, 6.0, 64.0)));
}

// Claims about a single fit that hold however far it got.
template <class T>
class ResultCheck {
 public:
  ResultCheck(Problem<T>& problem, Fitter<T>& fitter, const Options& options)
      : problem_(problem),
        backend_(problem.backend()),
        fitter_(fitter),
        options_(options),
        k_(fitter.batch.k()),
        tolerance_(gpu_tolerance<T>(k_, options)) {}

  // The entries are valid, and their error is no more than was reported for all of V.
  void check_crossing(const Crossing& crossing, const Report& report) const {
    const DenseMatrix<double> W = rows_of(Side::w, crossing);
    const DenseMatrix<double> Ht = rows_of(Side::h, crossing);
    double squares = 0;
    for (Index i = 0; i < W.rows; ++i) {
      for (const auto& [col, value] : crossing.by_rows.entries[i]) {
        if (!std::isnan(value)) squares += std::pow(value - dot(&W(i, 0), &Ht(col, 0)), 2);
      }
    }
    const double whole = problem_.summary().squares;
    const double allowed = (1.1 * std::pow(report.relative_error, 2) + tolerance_) * whole;
    if (whole > 0 && !(squares <= allowed))
      fail("a sample has more error than was reported for all");
  }

  // A row of W that has been solved has no slope left in any component that it uses.
  void check_solved_rows() const {
    const MatrixView<T>& V = problem_.given();
    const bool is_convex = Loss(options_.beta).is_convex();
    // With NaN in a sparse V the solver itself subtracts nearly equal sums.
    const bool cancels = V.is_sparse() && problem_.missing() == Missing::ignore;
    const bool has_prior = fitter_.batch.newton_rule(Side::w).priors != nullptr;
    if (!is_convex || has_prior || cancels || V.format == Format::csc) return;
    const double entries = Job(V, k_, options_).entries / static_cast<double>(V.rows);
    const double row_seconds =
        8 * copy_seconds + entries * (k_ * host_term_seconds + (V.is_sparse() ? copy_seconds : 0));
    constexpr double always_affordable = 4e-4;
    const double seconds = std::max(always_affordable, affordable_seconds(problem_, k_, options_));
    const auto count = static_cast<Index>(std::min(8.0, seconds / row_seconds));
    if (count == 0) return;
    fitter_.steps.sum_moments(fitter_.batch.step(Side::h), Among::this_process);
    const std::vector<double> h_totals = fitter_.batch.totals(Side::h);
    for (const Index row : spread_over(V.rows, count)) {
      const Crossing line = sample_row(problem_, row);
      if (static_cast<double>(line.cols.size()) <= 4 * entries + 64) check_slope(line, h_totals);
    }
  }

 private:
  [[nodiscard]] double dot(const double* a, const double* b) const {
    return std::inner_product(a, a + k_, b, 0.0);
  }

  [[nodiscard]] DenseMatrix<double> rows_of(Side side, const Crossing& crossing) const {
    DenseMatrix<double> rows =
        read_rows(backend_, fitter_.batch.tall(side).in(), crossing.lines(side));
    if (!std::ranges::all_of(rows.values, is_valid<double>)) {
      fail("a factor has a negative, NaN or infinite entry");
    }
    return rows;
  }

  // The slope is `down` less `up`. What absent zeros add to it comes from H's totals.
  void check_slope(const Crossing& line, const std::vector<double>& h_totals) const {
    const DenseMatrix<double> W = rows_of(Side::w, line);
    const DenseMatrix<double> Ht = rows_of(Side::h, line);
    const double* w = W.values.data();
    const RuleConstants<T> constants =
        fitter_.batch.update(Side::w, Rule::multiplicative).constants;
    const Loss loss(options_.beta);
    const bool from_totals =
        problem_.missing() == Missing::error && loss.background() != Background::none;
    const double largest = problem_.summary().max;
    const double floor = loss.floors<T>(problem_.summary()).model;
    std::vector<double> up(k_);
    std::vector<double> down(k_);
    for (const auto& [col, value] : line.by_rows.entries[0]) {
      if (std::isnan(value)) continue;
      const double* h = &Ht(col, 0);
      const double y = std::max(dot(w, h), floor);
      const Slope<double> slope =
          loss.visit([&, v = value](auto type) { return type.slope(v, y, loss.beta()); });
      for (int j = 0; j < k_; ++j) {
        up[j] += slope.numerator * h[j];
        down[j] += slope.denominator * h[j];
      }
    }
    double slope = 0;
    double size = 0;
    for (int j = 0; j < k_; ++j) {
      if (from_totals) {
        down[j] = loss.background() == Background::sums
                      ? h_totals[sums_offset() + j]
                      : dot(w, &h_totals[gram_offset(fitter_.batch.shape()) + Index{j} * k_]);
      }
      down[j] += constants.l1 + constants.l2 * w[j] + constants.epsilon;
      slope += w[j] * std::abs(down[j] - up[j]);
      size += w[j] * (down[j] + up[j]);
    }
    // A sweep's gain is about the square of the slope, and each component may have been lifted.
    const double unsolved = 10 * std::sqrt(k_ * std::abs(fitter_.rows.row_tolerance())) + 2e-5 * k_;
    const double underflow = 1e-6 * std::pow(largest > 0 ? largest : 1, options_.beta);
    if (!(slope <= (tolerance_ + unsolved) * size + underflow)) {
      fail(fmt::format("row {} of W does not solve its row of V",
                       problem_.first_row() + line.rows[0]));
    }
  }

  [[noreturn]] void fail(const std::string& how) const {
    throw DeviceError(fmt::format("{} failed the check of its result: {}", backend_.name(), how));
  }

  Problem<T>& problem_;
  Backend<T>& backend_;
  Fitter<T>& fitter_;
  const Options& options_;
  int k_;
  double tolerance_;
};

// The factors are copied out and back without a kernel.
template <class T>
void probe_and_restore(Problem<T>& problem, Fitter<T>& fitter, const Crossing& crossing,
                       const Options& options) {
  Backend<T>& backend = problem.backend();
  const Tall<T> W = fitter.batch.tall(Side::w);
  const Tall<T> Ht = fitter.batch.tall(Side::h);
  const auto kept_w = Buffer<T>::copy_of(backend, W.data, W.rows * W.width);
  const auto kept_h = Buffer<T>::copy_of(backend, Ht.data, Ht.rows * Ht.width);
  probe_half_steps(problem, fitter, crossing, options);
  backend.copy(W.data, kept_w.data(), W.rows * W.width * sizeof(T));
  backend.copy(Ht.data, kept_h.data(), Ht.rows * Ht.width * sizeof(T));
}

}  // namespace

template <class T>
void audit_half_steps(Problem<T>& problem, Fitter<T>& fitter, const Options& options) {
  if (problem.backend().memory() == Memory::host || problem.V().rows == 0) return;
  const auto phase = problem.backend().mark("cunmf check");
  probe_half_steps(problem, fitter, choose_crossing(problem, fitter.batch.k(), options), options);
}

template <class T>
void audit_result(Problem<T>& problem, Fitter<T>& fitter, const Options& options,
                  const Report& report, Ending ending) {
  if (problem.backend().memory() == Memory::host) return;
  const auto phase = problem.backend().mark("cunmf check");
  if (problem.V().rows > 0) {
    const Crossing crossing = choose_crossing(problem, fitter.batch.k(), options);
    probe_and_restore(problem, fitter, crossing, options);
    const ResultCheck<T> result(problem, fitter, options);
    result.check_crossing(crossing, report);
    if (ending == Ending::rows_converged) result.check_solved_rows();
  }
  problem.processes().checkpoint();
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_INSTANTIATE(T)                                               \
  template void audit_half_steps(Problem<T>&, Fitter<T>&, const Options&); \
  template void audit_result(Problem<T>&, Fitter<T>&, const Options&, const Report&, Ending)
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
