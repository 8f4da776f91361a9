// A half step as the textbook has it, one row at a time in float64. It repeats the rules and the
// losses on purpose: it calls nothing in kernels/ but the layout of the totals.
#include "reference/half_step.hpp"

#include <algorithm>
#include <cmath>

namespace cunmf::reference {
namespace {

using Row = std::vector<double>;

double dot(const Row& a, const double* b) {
  double sum = 0;
  for (std::size_t j = 0; j < a.size(); ++j) sum += a[j] * b[j];
  return sum;
}

double divergence(double v, double y, double beta) {
  if (beta == 2) return (v - y) * (v - y) / 2;
  if (beta == 1) return (v > 0 ? v * std::log(v / y) : 0) - v + y;
  if (beta == 0) return v / y - std::log(v / y) - 1;
  return (std::pow(v, beta) + (beta - 1) * std::pow(y, beta) - beta * v * std::pow(y, beta - 1)) /
         (beta * (beta - 1));
}

class OneFit {
 public:
  OneFit(const Rows& V, const HalfStep<double>& step, int fit)
      : V_(V),
        step_(step),
        k_(step.shape.k),
        first_col_(Index{fit} * step.shape.stride),
        weight_(step.states != nullptr ? step.states[fit].weight : 0),
        totals_(totals_length(step.shape)),
        gram_(k_, Row(k_)) {
    const double largest = step.summary->max > 0 ? step.summary->max : 1;
    if (step.beta < 2)
      floor_ = largest / std::exp2(std::min(40.0, std::floor(80 / (2 - step.beta))));
    for (Index row = 0; row < V.cols; ++row) {
      for (int i = 0; i < k_; ++i) {
        for (int j = 0; step.shape.has_gram && j < k_; ++j)
          gram_[i][j] += fixed(row)[i] * fixed(row)[j];
      }
    }
  }

  // Returns the totals.
  Row run(TraceStep* trace) {
    const bool changes = step_.rule == Rule::multiplicative || step_.rule == Rule::coordinate;
    for (Index row = 0; row < std::ssize(V_.entries); ++row) {
      if (step_.row_states != nullptr && step_.row_states[row] < 0) continue;
      double* stored = step_.factor + row * step_.shape.width + first_col_;
      Row f(stored, stored + k_);
      numerator_.assign(k_, 0);
      denominator_.assign(k_, 0);
      if (step_.rule != Rule::moments) accumulate(row, f);
      totals_[total_cross_before] += dot(f, numerator_.data());
      if (changes) update(row, f);
      totals_[total_cross] += dot(f, numerator_.data());
      std::copy(f.begin(), f.end(), stored);
      add_moments(f);
      for (int j = 0; trace != nullptr && j < k_; ++j) {
        const auto put = [&](DenseMatrix<double>& to, double value) {
          (step_.side == Side::w ? to(row, j) : to(j, row)) = value;
        };
        put(trace->numerator, numerator_[j]);
        put(trace->denominator, denominator_[j]);
        put(trace->value, f[j]);
      }
    }
    return totals_;
  }

  // The loss of the factors as they stand, entry by entry.
  double loss() {
    totals_[total_divergence] = 0;
    for (Index row = 0; row < std::ssize(V_.entries); ++row) {
      const double* stored = step_.factor + row * step_.shape.width + first_col_;
      add_entries(row, Row(stored, stored + k_));
    }
    return totals_[total_divergence];
  }

 private:
  [[nodiscard]] const double* fixed(Index row) const {
    return step_.fixed + row * step_.shape.width + first_col_;
  }

  void accumulate(Index row, const Row& f) {
    if (step_.accumulation == Accumulation::entries) {
      add_entries(row, f);
      return;
    }
    for (const Entry& entry : V_.entries[row]) {
      for (int j = 0; j < k_; ++j) numerator_[j] += entry.value * fixed(entry.col)[j];
    }
  }

  // Visits every observed entry of the row, zeros included.
  void add_entries(Index row, const Row& f) {
    Row data(V_.cols, step_.missing == Missing::ignore_absent ? NAN : 0.0);
    for (const Entry& entry : V_.entries[row]) data[entry.col] = entry.value;
    const double beta = step_.beta;
    for (Index col = 0; col < V_.cols; ++col) {
      if (std::isnan(data[col])) continue;
      const double v = beta <= 0 ? std::max(data[col], floor_) : data[col];
      const double y = std::max(dot(f, fixed(col)), floor_);
      const double up = y > 0 || beta == 2 ? v * std::pow(y, beta - 2) : 0;
      const double down = std::pow(y, beta - 1);
      totals_[total_divergence] += divergence(v, y, beta);
      for (int j = 0; j < k_; ++j) {
        numerator_[j] += up * fixed(col)[j];
        denominator_[j] += down * fixed(col)[j];
      }
    }
  }

  void update(Index row, Row& f) {
    const Row before = f;
    for (int sweep = 0; sweep < step_.sweeps; ++sweep) {
      const double gain = step_.rule == Rule::coordinate ? sweep_coordinates(f) : multiply(f);
      totals_[total_gain] += gain;
      const double tolerance = step_.constants.row_tolerance;
      if (step_.row_states != nullptr && tolerance >= 0 &&
          !(gain > tolerance * dot(f, numerator_.data()))) {
        step_.row_states[row] = -1;
        return;
      }
    }
    totals_[total_active_rows] += 1;
    if (step_.previous == nullptr) return;
    double* previous = step_.previous + row * step_.shape.width + first_col_;
    if (step_.rule == Rule::coordinate) {
      extrapolate_linearly(before, f, previous);
    } else {
      extrapolate_geometrically(row, before, f, previous);
    }
  }

  // Leaves the penalties in the denominator.
  double multiply(Row& f) {
    const RuleConstants<double>& c = step_.constants;
    for (int j = 0; j < k_; ++j) {
      if (step_.accumulation == Accumulation::product) denominator_[j] = dot(f, gram_[j].data());
      denominator_[j] += c.l1 + c.l2 * f[j] + c.epsilon;
    }
    double gain = 0;
    for (int j = step_.first_free; j < k_; ++j) {
      double next = f[j] * c.over_zero;
      if (denominator_[j] > 0 && f[j] > 0)
        next = f[j] * std::pow(numerator_[j] / denominator_[j], c.exponent);
      if (denominator_[j] > 0 && f[j] == 0) next = 0;
      gain += (next - f[j]) * (numerator_[j] - denominator_[j]);
      f[j] = next < DBL_MIN ? 0 : next;
    }
    return gain;
  }

  double sweep_coordinates(Row& f) const {
    double gain = 0;
    for (int j = step_.first_free; j < k_; ++j) {
      const double curvature = gram_[j][j] + step_.constants.l2;
      if (curvature <= step_.summary->max * 0x1p-70 || curvature <= DBL_MIN) continue;
      const double old = f[j];
      f[j] = 0;
      f[j] =
          std::max(0.0, (numerator_[j] - step_.constants.l1 - dot(f, gram_[j].data())) / curvature);
      gain += curvature * (f[j] - old) * (f[j] - old);
    }
    return gain;
  }

  void extrapolate_linearly(const Row& before, Row& f, double* previous) {
    for (int j = step_.first_free; j < k_; ++j) {
      const double next = f[j];
      f[j] = std::max(0.0, next + weight_ * (next - previous[j]));
      previous[j] = next;
    }
    // A quadratic changes by the step times its gradient at the midpoint.
    Row midpoint(k_);
    for (int j = 0; j < k_; ++j) midpoint[j] = (before[j] + f[j]) / 2;
    for (int j = 0; j < k_; ++j) {
      const double gradient = dot(midpoint, gram_[j].data()) - numerator_[j] + step_.constants.l1 +
                              step_.constants.l2 * midpoint[j];
      totals_[total_change] += (f[j] - before[j]) * gradient;
    }
  }

  void extrapolate_geometrically(Index row, const Row& before, Row& f, double* previous) const {
    const double mass = dot(before, denominator_.data());
    double slope = 0;
    for (int j = step_.first_free; j < k_; ++j) {
      if (numerator_[j] > denominator_[j] && denominator_[j] > 0) {
        f[j] = std::max(f[j], 1e-5 * mass / numerator_[j]);
      }
      slope += (f[j] - previous[j]) * (denominator_[j] - numerator_[j]);
    }
    double weight = weight_;
    if (step_.row_states != nullptr) {
      double& state = step_.row_states[row];
      const bool uphill = state > 0 && slope > 0;
      weight = uphill ? 0 : state;
      state = uphill ? 0 : 1 / (2 - state);
    }
    for (int j = step_.first_free; j < k_; ++j) {
      const double next = f[j];
      const double change = next > 0 ? weight * (next - previous[j]) / (next + previous[j]) : 0;
      const double bounded = std::clamp(change, -0.5, 0.5);
      f[j] = next * (1 + bounded) / (1 - bounded);
      previous[j] = next;
    }
  }

  void add_moments(const Row& f) {
    for (int i = 0; i < k_; ++i) {
      totals_[sums_offset() + i] += f[i];
      totals_[squares_offset(step_.shape) + i] += f[i] * f[i];
      if (!step_.shape.has_gram) continue;
      totals_[total_fitted] += f[i] * dot(f, gram_[i].data());
      for (int j = 0; j < k_; ++j)
        totals_[gram_offset(step_.shape) + Index{i} * k_ + j] += f[i] * f[j];
    }
  }

  const Rows& V_;
  const HalfStep<double>& step_;
  int k_;
  Index first_col_;
  double weight_;
  double floor_ = 0;
  Row totals_;
  std::vector<Row> gram_;
  Row numerator_;
  Row denominator_;
};

}  // namespace

void half_step(const Rows& V, const HalfStep<double>& step,
               const std::function<void(const TraceStep&)>& trace) {
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    if (step.states != nullptr && step.states[fit].status != FitStatus::running) continue;
    const bool traced = trace && step.rule == Rule::multiplicative && step.row_states == nullptr;
    TraceStep record;
    if (traced) {
      const Index rows = std::ssize(V.entries);
      const DenseMatrix<double> shaped = step.side == Side::w
                                             ? DenseMatrix<double>(rows, step.shape.k)
                                             : DenseMatrix<double>(step.shape.k, rows);
      record = {step.states[fit].iterations + 1, step.side == Side::w ? 'W' : 'H', shaped, shaped,
                shaped};
    }
    OneFit one(V, step, fit);
    const Row totals = one.run(traced ? &record : nullptr);
    std::copy(totals.begin(), totals.end(), step.totals + fit * totals_length(step.shape));
    if (traced) {
      record.loss = one.loss() * (step.beta == 2 ? 2 : 1);
      trace(record);
    }
  }
}

}  // namespace cunmf::reference
