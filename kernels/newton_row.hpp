// The steps of kernels/newton_steps.hpp for one row of one fit, or on the CPU for a row in each
// lane.
#pragma once

#include "kernels/bounded_quadratic.hpp"
#include "kernels/prior.hpp"

namespace cunmf {

template <class V>
CUNMF_PORTABLE V square_root(V value) {
  return std::sqrt(value);
}

// What a pass over V left for a row. The background's part is still to be added. The other two
// are null if the pass did not form them.
template <class V>
struct RowModel {
  Strided<const V> numerator;
  Strided<const V> denominator;
  Strided<const V> hessian;
  Background background = Background::none;
};

// Whose closed form completes the model.
inline Background newton_background(bool sparse, const Loss& loss, Missing missing) {
  if (accumulation_for(loss, missing) == Accumulation::product) return Background::gram;
  const EntriesMethod method(sparse, loss, missing);
  return method.has_background || !method.has_denominator ? loss.background() : Background::none;
}

template <class V, class T>
class NewtonRow {
 public:
  CUNMF_PORTABLE static Index work_length(int k) {
    return 4 * Index{k} + BoundedQuadratic<V>::work_length(k);
  }

  CUNMF_PORTABLE NewtonRow(const Step<T>& step, const NewtonRule<T>& rule, int fit,
                           Strided<V> factor, Strided<V> work)
      : slack(work),
        step_(step),
        rule_(rule),
        k_(step.shape.k),
        fit_(fit),
        f_(factor),
        rising_(work.from(k_)),
        falling_(work.from(2 * k_)),
        stretch_(work.from(3 * k_)),
        model_(work.from(4 * k_), k_, rule.first_free) {}

  CUNMF_PORTABLE void load(const RowModel<V>& sums) {
    const V trace = load_loss(sums);
    // Where WH spans most of the precision's range the Hessian may overflow, and the row then takes
    // a multiplicative step.
    is_sound_ = if_positive(V{Precision<T>::most * 0x1p-16F} - trace - curvature, V{1}, V{0});
    curvature = if_positive(is_sound_, curvature, V{0});
    const PriorView<const double> prior = own_prior();
    const V negligible = larger(trace * V{0x1p-70}, V{Precision<T>::least});
    for (int j = 0; j < k_; ++j) {
      const T strength = prior.data != nullptr ? static_cast<T>(prior.strength(j)) : 0;
      const T mean = prior.data != nullptr ? static_cast<T>(prior.mean(j)) : 0;
      const V ridge = blur(j) + (rule_.l2 + strength);
      const Strided<V> row = model_.hessian.from(triangle(j));
      if (prior.data != nullptr) {
        slack[j] = j < rule_.first_free ? V{0} : inverse_of(row[j] + ridge, negligible);
      }
      rising_[j] = rising_[j] + rule_.l1 + ridge * f_[j];
      falling_[j] = falling_[j] + strength * mean;
      if (step_.loss.has_pole()) stretch(j, row);
      row[j] = row[j] + ridge;
      model_.inverse[j] = inverse_of(row[j], negligible);
      model_.x[j] = f_[j];
      if (j >= rule_.first_free && any_positive(1 - is_sound_)) {
        const V ratio = if_positive(rising_[j], smaller(falling_[j] / rising_[j], V{1e6}), V{1});
        model_.x[j] = if_positive(is_sound_, f_[j], f_[j] * square_root(ratio));
      }
      // Where no data asks for a component, its zero leaves no entry of V unexplained.
      model_.lower[j] = if_positive(falling_[j], rule_.least_share * f_[j], V{0});
      model_.slope[j] = rising_[j] - falling_[j];
      model_.noise[j] = (rising_[j] + falling_[j]) * V{4 * Precision<T>::epsilon};
    }
  }

  // Rows outside the mask are left alone.
  CUNMF_PORTABLE void update(const NewtonUpdate<T>& update, Strided<V> previous, V mask) {
    for (int sweep = 0; sweep < rule_.sweeps; ++sweep) model_.sweep(mask * is_sound_);
    const auto weight = static_cast<T>(update.states[fit_].weight);
    const auto noise = static_cast<T>(rule_.priors != nullptr ? update.states[fit_].noise : 0);
    const T least = rule_.least_share > 0 ? least_extrapolated_share : 0;
    for (int j = rule_.first_free; j < k_; ++j) {
      const V next = update.reach * model_.x[j] + (1 - update.reach) * f_[j];
      gain = gain + (next - f_[j]) * (falling_[j] - rising_[j]);
      f_[j] = larger(next + weight * (next - previous[j]), least * next);
      previous[j] = next;
      // Zeros have no curvature here, but their slope holds an entry at its bound all the same.
      if (noise > 0 && step_.loss.has_pole()) {
        const V push = larger(model_.slope[j], V{0});
        slack[j] = slack[j] / (1 + slack[j] * push * (push / noise));
      }
      blurred = blurred + blur(j) * next * next;
    }
  }

  // Returns the rows' next states.
  CUNMF_PORTABLE V solve(const NewtonSolve<T>& solve, Strided<V> previous, V state, V mask) {
    // If the last step ends steeper uphill than it began downhill, it has gone too far.
    V uphill = 0;
    V rounding = 0;
    for (int j = 0; j < k_; ++j) {
      uphill = uphill + (f_[j] - previous[j]) * model_.slope[j];
      rounding = rounding + magnitude(f_[j] - previous[j]) * model_.noise[j];
    }
    const bool is_exact = step_.loss.is_quadratic();
    const V retreats =
        is_exact ? V{0}
                 : if_positive(state, if_positive(uphill - rounding - state, mask, V{0}), V{0});
    const V advances = mask - retreats;
    for (int sweep = 0; sweep < rule_.sweeps; ++sweep) model_.sweep(advances * is_sound_);
    const V unsolved = model_.solve(advances * is_sound_);

    V moved = 0;
    V mass = 0;
    rounding = 0;
    for (int j = 0; j < k_; ++j) {
      const V change = model_.x[j] - f_[j];
      gain = gain + change * (falling_[j] - rising_[j]);
      rounding = rounding + magnitude(change) * model_.noise[j];
      moved = moved + magnitude(change) * (rising_[j] + falling_[j]);
      mass = mass + model_.x[j] * (rising_[j] + falling_[j]);
      const V next = if_positive(retreats, V{0.5} * (f_[j] + previous[j]),
                                 if_positive(mask, model_.x[j], f_[j]));
      previous[j] = if_positive(advances, f_[j], previous[j]);
      f_[j] = next;
    }
    // With the model from V·G alone, a second pass would only repeat the first one's rounding.
    const V is_open = step_.accumulation == Accumulation::product
                          ? unsolved
                          : smaller(moved - solve.tolerance * mass, gain - rounding);
    const V advanced = if_positive(is_open, larger(gain, V{0}), V{row_solved});
    return if_positive(retreats, V{0.5} * state, if_positive(advances, advanced, state));
  }

  V at_zero = 0;    // the loss of a row of zeros, where there is a background
  V curvature = 0;  // summed over the row
  V gain = 0;
  V blurred = 0;
  Strided<V> slack;  // only where there is a prior

 private:
  CUNMF_PORTABLE static V magnitude(V value) { return larger(value, V{0} - value); }
  CUNMF_PORTABLE static V inverse_of(V value, V negligible) {
    return if_positive(value - negligible, 1 / value, V{0});
  }

  [[nodiscard]] CUNMF_PORTABLE PriorView<const double> own_prior() const {
    if (rule_.priors == nullptr) return {};
    return {rule_.priors + fit_ * PriorView<double>::length(k_), k_};
  }

  [[nodiscard]] CUNMF_PORTABLE V blur(int j) const {
    return rule_.priors != nullptr ? curvature * static_cast<T>(own_prior().blur(j)) : V{0};
  }

  // Returns the Hessian's trace.
  CUNMF_PORTABLE V load_loss(const RowModel<V>& sums) {
    V trace = 0;
    if (sums.hessian.data != nullptr) curvature = sums.hessian[triangle(k_)];
    if (sums.background == Background::gram) curvature = curvature + rule_.depth;
    const double* fixed = step_.fixed_totals + fit_ * totals_length(step_.shape);
    for (int j = 0; j < k_; ++j) {
      const Strided<V> row = model_.hessian.from(triangle(j));
      V rising = sums.denominator.data != nullptr ? sums.denominator[j] : V{0};
      for (int i = 0; i <= j; ++i) {
        row[i] = sums.hessian.data != nullptr ? sums.hessian[triangle(j) + i] : V{0};
      }
      if (sums.background == Background::sums) {
        rising = rising + static_cast<T>(fixed[sums_offset() + j]);
      } else if (sums.background == Background::gram) {
        const double* gram = fixed + gram_offset(step_.shape) + Index{j} * k_;
        for (int i = 0; i < k_; ++i) rising = rising + static_cast<T>(gram[i]) * f_[i];
        for (int i = 0; i <= j; ++i) row[i] = row[i] + static_cast<T>(gram[i]);
        // What is left where most of a row is missing may be only the subtraction's rounding.
        const auto rounding = static_cast<T>(8 * Precision<T>::epsilon * gram[j]);
        if (sums.hessian.data != nullptr) row[j] = larger(row[j], V{rounding});
      }
      rising_[j] = larger(rising, V{0});
      falling_[j] = sums.numerator[j];
      trace = trace + row[j];
      at_zero = at_zero + f_[j] * rising;
    }
    at_zero = at_zero * static_cast<T>(1 / step_.loss.beta());
    return trace;
  }

  // Near a pole a plain Newton step only doubles an entry that is too small, and overshoots with
  // one that is too large. This is Newton's step for the reciprocal of the slope's falling part,
  // which is exact for one component and for the row's scale, and the plain step at a minimum.
  CUNMF_PORTABLE void stretch(int j, Strided<V> row) const {
    const V ratio = smaller(rising_[j] / falling_[j], V{1e6});
    stretch_[j] = square_root(if_positive(falling_[j], ratio, V{1}));
    for (int i = 0; i <= j; ++i) row[i] = row[i] * stretch_[i] * stretch_[j];
  }

  const Step<T>& step_;
  const NewtonRule<T>& rule_;
  int k_;
  int fit_;
  V is_sound_ = 1;
  Strided<V> f_;
  Strided<V> rising_;  // the slope is this less `falling_`, and neither is negative
  Strided<V> falling_;
  Strided<V> stretch_;
  BoundedQuadratic<V> model_;
};

}  // namespace cunmf
