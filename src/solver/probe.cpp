#include "solver/probe.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "reference/newton.hpp"
#include "solver/comparison.hpp"

namespace cunmf {
namespace {

// Beyond this, powers of the zeros around the sample leave float32's range. The kernels are the
// same.
constexpr double steepest_beta = 4;
// Relative to the planted values. Below it a difference may be underflow.
constexpr double negligible = 0x1p-10;

template <class T>
class Probe {
 public:
  Probe(Problem<T>& problem, Fitter<T>& fitter, const Crossing& crossing, const Options& options)
      : problem_(problem),
        backend_(problem.backend()),
        fitter_(fitter),
        crossing_(crossing),
        shape_(fitter.batch.shape()),
        tolerance_(gpu_tolerance<T>(shape_.k, options)),
        made_{make_rows(Side::w), make_rows(Side::h)} {}

  // The other factor is as plant() left it.
  void check(Side side) {
    std::visit([&](const auto& change) { check(side, change); }, fitter_.method().change(side));
  }

  template <class Change>
  void check(Side side, Change update) {
    Step<T> step = fitter_.batch.step(side);
    step.loss = std::clamp(step.loss.beta(), -steepest_beta, steepest_beta);
    take_step(step, update);
    const DenseMatrix<double> found =
        read_rows(backend_, fitter_.batch.tall(side).in(), crossing_.lines(side));
    const std::vector<double> totals = fitter_.batch.totals(side);
    fitter_.steps.sum_moments(fitter_.batch.step(side), Among::this_process);
    const std::vector<double> recounted = fitter_.batch.totals(side);

    for (const int fit : std::set{0, shape_.fits / 2, shape_.fits - 1}) {
      DenseMatrix<double> expected = made(side);
      const std::vector<double> expected_totals = by_reference(step, update, fit, expected);
      require(side, "rows", distance(side, subtracts(update), fit, found, expected));
      const auto part = [&](const std::vector<double>& all, Index first, Index end) {
        return std::span(all).subspan(fit * totals_length(shape_) + first, end - first);
      };
      const std::array bounds{sums_offset(), squares_offset(shape_), gram_offset(shape_),
                              totals_length(shape_)};
      for (std::size_t i = 1; i < bounds.size(); ++i) {
        require(side, "sums",
                relative_distance(part(totals, bounds[i - 1], bounds[i]),
                                  part(recounted, bounds[i - 1], bounds[i])));
      }
      if constexpr (std::is_same_v<Change, NewtonUpdate<T>>) {
        // Rows outside the sample gain too.
        const double* own = fitter_.batch.newton_step(side).totals + fit * totals_length(shape_);
        const double gain = download(backend_, own + total_gain, 1).front();
        const double expected_gain = expected_totals[total_gain];
        const double size = step.loss.size_of(problem_.summary()) / problem_.entries();
        require(side, "gain",
                gain < expected_gain / 2 - negligible * size ? 1 - gain / expected_gain : 0);
      }
      if (step.accumulation != Accumulation::product) continue;
      const double cross = expected_totals[total_cross_before];
      require(side, "product with V",
              std::abs(part(totals, 0, total_scalars)[total_cross_before] - cross) /
                  (cross + negligible * model_level() * model_level()));
    }
  }

  void plant(Side side) {
    fitter_.batch.clear(side);
    fitter_.batch.clear_states();
    write_rows(backend_, fitter_.batch.tall(side), crossing_.lines(side), made(side));
    fitter_.steps.sum_moments(fitter_.batch.step(side), Among::this_process);
  }

 private:
  [[nodiscard]] const DenseMatrix<double>& made(Side side) const {
    return made_[side == Side::w ? 0 : 1];
  }

  [[nodiscard]] double model_level() const {
    const double largest = problem_.summary().max;
    return largest > 0 ? std::max(problem_.mean(), largest * 0x1p-12) : 1;
  }

  // The fit's own values could be ill-conditioned, or lie at a threshold. These are positive, and
  // uneven enough that no two components are alike.
  [[nodiscard]] DenseMatrix<double> make_rows(Side side) const {
    DenseMatrix<double> rows(std::ssize(crossing_.lines(side)), shape_.width);
    const double level = std::sqrt(model_level() / shape_.k);
    for (Index i = 0; i < rows.rows; ++i) {
      for (int col = 0; col < used_columns(shape_); ++col) {
        if (col % shape_.stride >= shape_.k) continue;
        const double draw = uniform_at(static_cast<int>(side), i * rows.cols + col);
        rows(i, col) = static_cast<T>(level * (0.1 + std::pow(draw, 4)));
      }
    }
    return rows;
  }

  void take_step(const Step<T>& step, Update<T>& update) {
    update.constants.over_zero = 0;
    fitter_.steps.update(step, update, Among::this_process);
  }

  // The prior is the fit's, and has nothing to do with the planted values.
  void take_step(const Step<T>& step, NewtonUpdate<T>& update) {
    update.rule.priors = nullptr;
    Step<T> own = step;
    own.totals = fitter_.batch.newton_step(step.side).totals;
    fitter_.steps.update(own, update, Among::this_process);
    fitter_.steps.sum_moments(step, Among::this_process);
  }

  static bool subtracts(const Update<T>& update) { return update.rule == Rule::coordinate; }
  static bool subtracts(const NewtonUpdate<T>& /*update*/) { return true; }

  static Update<double> widened(const Update<T>& update) {
    const RuleConstants<T>& constants = update.constants;
    return {.rule = update.rule,
            .sweeps = update.sweeps,
            .first_free = update.first_free,
            .constants = {constants.l1, constants.l2, constants.epsilon, constants.exponent}};
  }

  static NewtonUpdate<double> widened(const NewtonUpdate<T>& update) {
    const NewtonRule<T>& rule = update.rule;
    return {{rule.l1, rule.l2, nullptr, rule.depth, rule.least_share, rule.first_free, rule.sweeps},
            update.reach};
  }

  // Takes one fit's step on `rows`, and returns its totals.
  template <class Change>
  std::vector<double> by_reference(const Step<T>& step, const Change& update, int fit,
                                   DenseMatrix<double>& rows) const {
    const Index first = Index{fit} * shape_.stride;
    FactorShape shape = shape_;
    shape.fits = 1;
    std::vector<double> totals(totals_length(shape));
    std::vector<double> previous(rows.values.size());
    const FitState running;
    auto wide = widened(update);
    wide.previous = update.previous != nullptr ? previous.data() : nullptr;
    wide.states = &running;
    reference::update(crossing_.entries(step.side),
                      {.side = step.side,
                       .shape = shape,
                       .factor = rows.values.data() + first,
                       .fixed = made(opposite(step.side)).values.data() + first,
                       .totals = totals.data(),
                       .summary = &problem_.summary(),
                       .loss = step.loss,
                       .missing = step.missing,
                       .accumulation = step.accumulation},
                      wide);
    return totals;
  }

  // The worst row's, with each component weighed by its other half. A multiplicative step only adds
  // positive terms. Any other subtracts, so its rounding goes by what went in.
  [[nodiscard]] double distance(Side side, bool has_subtraction, int fit,
                                const DenseMatrix<double>& found,
                                const DenseMatrix<double>& expected) const {
    const Index first = Index{fit} * shape_.stride;
    const DenseMatrix<double>& fixed = made(opposite(side));
    std::vector<double> weights(shape_.k);
    for (int j = 0; j < shape_.k; ++j) {
      for (Index i = 0; i < fixed.rows; ++i) weights[j] += std::pow(fixed(i, first + j), 2);
    }
    double worst = 0;
    for (Index i = 0; i < found.rows; ++i) {
      double apart = 0;
      double size = 0;
      double before = 0;
      for (int j = 0; j < shape_.k; ++j) {
        apart += weights[j] * std::pow(found(i, first + j) - expected(i, first + j), 2);
        size += weights[j] * std::pow(expected(i, first + j), 2);
        before += std::sqrt(weights[j]) * made(side)(i, first + j);
      }
      if (has_subtraction) {
        for (const auto& entry : crossing_.entries(side).entries[i]) {
          size += entry.value * entry.value;
        }
      } else {
        before *= negligible;
      }
      if (std::isnan(apart)) return NAN;
      worst = std::max(worst, std::sqrt(apart / (size + before * before)));
    }
    return worst;
  }

  void require(Side side, const char* what, double apart) const {
    if (apart <= tolerance_) return;
    throw DeviceError(fmt::format(
        "{} failed the check of its result: a half step on {} has its {} off by a share of {:.2g}",
        backend_.name(), side == Side::w ? "W" : "H", what, apart));
  }

  Problem<T>& problem_;
  Backend<T>& backend_;
  Fitter<T>& fitter_;
  const Crossing& crossing_;
  FactorShape shape_;
  double tolerance_;
  std::array<DenseMatrix<double>, 2> made_;
};

}  // namespace

template <class T>
void probe_half_steps(Problem<T>& problem, Fitter<T>& fitter, const Crossing& crossing,
                      const Options& options) {
  Probe<T> probe(problem, fitter, crossing, options);
  probe.plant(Side::h);
  probe.plant(Side::w);
  probe.check(Side::w);
  if (options.fixed_components == fitter.batch.k()) return;
  probe.plant(Side::w);
  probe.check(Side::h);
}

template void probe_half_steps(Problem<float>&, Fitter<float>&, const Crossing&, const Options&);
template void probe_half_steps(Problem<double>&, Fitter<double>&, const Crossing&, const Options&);

}  // namespace cunmf
