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
  OneFit(const Rows& V, const Step<double>& step, int fit, const Update<double>& update = {})
      : V_(V),
        step_(step),
        update_(update),
        k_(step.shape.k),
        fit_(fit),
        first_col_(Index{fit} * step.shape.stride),
        weight_(update.states != nullptr ? update.states[fit].weight : 0),
        totals_(totals_length(step.shape)),
        gram_(k_, Row(k_)) {
    for (Index row = 0; row < V.cols; ++row) {
      for (int i = 0; i < k_; ++i) {
        for (int j = 0; step.shape.has_gram && j < k_; ++j)
          gram_[i][j] += fixed(row)[i] * fixed(row)[j];
      }
    }
  }

  [[nodiscard]] double divergence_so_far() const { return totals_[total_divergence]; }

  void accumulate(Index row) {
    numerator_.assign(k_, 0);
    denominator_.assign(k_, 0);
    if (step_.accumulation == Accumulation::entries) return add_entries(row, own(row));
    for (const Entry& entry : V_.entries[row]) {
      for (int j = 0; j < k_; ++j) numerator_[j] += entry.value * fixed(entry.col)[j];
    }
  }

  void save_sums(Index row, Sums<double> sums) const {
    std::ranges::copy(numerator_, sums.numerators + at(row));
    if (sums.denominators != nullptr) std::ranges::copy(denominator_, sums.denominators + at(row));
  }

  // Other blocks hold the rest of G, so its column sums and Gram matrix come from its totals.
  void load_sums(Index row, Sums<double> sums) {
    const double* totals = step_.fixed_totals + fit_ * totals_length(step_.shape);
    const double* denominator =
        sums.denominators != nullptr ? sums.denominators + at(row) : totals + sums_offset();
    numerator_.assign(sums.numerators + at(row), sums.numerators + at(row) + k_);
    denominator_.assign(denominator, denominator + k_);
    for (Index i = 0; step_.shape.has_gram && i < k_; ++i) {
      std::copy_n(totals + gram_offset(step_.shape) + i * k_, k_, gram_[i].begin());
    }
  }

  // The row's sums are in hand. `state` is null unless it stops by its own test.
  void change(Index row, double* state = nullptr) {
    Row f = own(row);
    totals_[total_cross_before] += dot(f, numerator_.data());
    update(row, f, state);
    std::ranges::copy(f, step_.factor + at(row));
  }

  void add_cross(Index row) { totals_[total_cross] += dot(own(row), numerator_.data()); }

  void add_moments(Index row) {
    const Row f = own(row);
    for (int i = 0; i < k_; ++i) {
      totals_[sums_offset() + i] += f[i];
      totals_[squares_offset(step_.shape) + i] += f[i] * f[i];
      if (!step_.shape.has_gram) continue;
      totals_[total_fitted] += f[i] * dot(f, gram_[i].data());
      for (int j = 0; j < k_; ++j)
        totals_[gram_offset(step_.shape) + Index{i} * k_ + j] += f[i] * f[j];
    }
  }

  void write_totals(double other_divergence = 0) {
    totals_[total_divergence] += other_divergence;
    std::ranges::copy(totals_, step_.totals + fit_ * totals_length(step_.shape));
  }

  void record(Index row, TraceStep& trace) const {
    for (int j = 0; j < k_; ++j) {
      const auto put = [&](DenseMatrix<double>& to, double value) {
        (step_.side == Side::w ? to(row, j) : to(j, row)) = value;
      };
      put(trace.numerator, numerator_[j]);
      put(trace.denominator, denominator_[j]);
      put(trace.value, step_.factor[at(row) + j]);
    }
  }

  // The loss of the factors as they stand, entry by entry.
  double loss() {
    totals_[total_divergence] = 0;
    for (Index row = 0; row < std::ssize(V_.entries); ++row) add_entries(row, own(row));
    return totals_[total_divergence];
  }

 private:
  [[nodiscard]] Index at(Index row) const { return row * step_.shape.width + first_col_; }
  [[nodiscard]] const double* fixed(Index row) const { return step_.fixed + at(row); }
  [[nodiscard]] Row own(Index row) const {
    return {step_.factor + at(row), step_.factor + at(row) + k_};
  }

  void add_entries(Index row, const Row& f) {
    for (const auto& [col, value] : observed_entries(V_, row, step_.missing)) {
      const LossAt at = loss_at(value, dot(f, fixed(col)), step_);
      totals_[total_divergence] += at.value;
      for (int j = 0; j < k_; ++j) {
        numerator_[j] += at.numerator * fixed(col)[j];
        denominator_[j] += at.denominator * fixed(col)[j];
      }
    }
  }

  void update(Index row, Row& f, double* state) {
    const Row before = f;
    for (int sweep = 0; sweep < update_.sweeps; ++sweep) {
      const double gain = update_.rule == Rule::coordinate ? sweep_coordinates(f) : multiply(f);
      totals_[total_gain] += gain;
      const double tolerance = update_.constants.row_tolerance;
      if (state != nullptr && tolerance >= 0 && !(gain > tolerance * dot(f, numerator_.data()))) {
        *state = -1;
        return;
      }
    }
    totals_[total_active_rows] += 1;
    if (update_.previous == nullptr) return;
    double* previous = update_.previous + at(row);
    if (update_.rule == Rule::coordinate) {
      extrapolate_linearly(before, f, previous);
    } else {
      extrapolate_geometrically(before, f, previous, state);
    }
  }

  // Leaves the penalties in the denominator.
  double multiply(Row& f) {
    const RuleConstants<double>& c = update_.constants;
    for (int j = 0; j < k_; ++j) {
      if (step_.accumulation == Accumulation::product) denominator_[j] = dot(f, gram_[j].data());
      denominator_[j] += c.l1 + c.l2 * f[j] + c.epsilon;
    }
    double gain = 0;
    for (int j = update_.first_free; j < k_; ++j) {
      double next = f[j] * c.over_zero;
      if (denominator_[j] > 0 && f[j] > 0)
        next = f[j] * std::pow(numerator_[j] / denominator_[j], c.exponent);
      if (denominator_[j] > 0 && f[j] == 0) next = 0;
      gain += (next - f[j]) * (numerator_[j] - denominator_[j]);
      f[j] = next < DBL_MIN ? 0 : next;
    }
    return gain;
  }

  double sweep_coordinates(Row& f) {
    double gain = 0;
    for (int j = update_.first_free; j < k_; ++j) {
      const double curvature = gram_[j][j] + update_.constants.l2;
      const double slope = dot(f, gram_[j].data()) - numerator_[j] + update_.constants.l1 +
                           update_.constants.l2 * f[j];
      if (update_.previous == nullptr && (f[j] > 0 || slope < 0))
        totals_[total_gradient] += std::abs(slope);
      if (curvature <= step_.summary->max * 0x1p-70 || curvature <= DBL_MIN) continue;
      const double old = f[j];
      f[j] = 0;
      f[j] = std::max(0.0,
                      (numerator_[j] - update_.constants.l1 - dot(f, gram_[j].data())) / curvature);
      gain += curvature * (f[j] - old) * (f[j] - old);
    }
    return gain;
  }

  void extrapolate_linearly(const Row& before, Row& f, double* previous) {
    for (int j = update_.first_free; j < k_; ++j) {
      const double next = f[j];
      f[j] = std::max(0.0, next + weight_ * (next - previous[j]));
      previous[j] = next;
    }
    // A quadratic changes by the step times its gradient at the midpoint.
    Row midpoint(k_);
    for (int j = 0; j < k_; ++j) midpoint[j] = (before[j] + f[j]) / 2;
    for (int j = 0; j < k_; ++j) {
      const double gradient = dot(midpoint, gram_[j].data()) - numerator_[j] +
                              update_.constants.l1 + update_.constants.l2 * midpoint[j];
      totals_[total_change] += (f[j] - before[j]) * gradient;
    }
  }

  void extrapolate_geometrically(const Row& before, Row& f, double* previous, double* state) const {
    const double mass = dot(before, denominator_.data());
    double slope = 0;
    for (int j = update_.first_free; j < k_; ++j) {
      if (numerator_[j] > denominator_[j]) {
        f[j] = std::max(f[j], mass > 0 ? 1e-5 * mass / numerator_[j] : 0x1p-40);
      }
      slope += (f[j] - previous[j]) * (denominator_[j] - numerator_[j]);
    }
    double weight = weight_;
    if (state != nullptr) {
      const bool uphill = *state > 0 && slope > 0;
      weight = uphill ? 0 : *state;
      *state = uphill ? 0 : 1 / (2 - *state);
    }
    for (int j = update_.first_free; j < k_; ++j) {
      const double next = f[j];
      const double change = next > 0 ? weight * (next - previous[j]) / (next + previous[j]) : 0;
      const double bounded = std::clamp(change, -0.5, 0.5);
      f[j] = next * (1 + bounded) / (1 - bounded);
      previous[j] = next;
    }
  }

  const Rows& V_;
  const Step<double>& step_;
  Update<double> update_;
  int k_;
  int fit_;
  Index first_col_;
  double weight_;
  Row totals_;
  std::vector<Row> gram_;
  Row numerator_;
  Row denominator_;
};

}  // namespace

std::vector<Entry> observed_entries(const Rows& V, Index row, Missing missing) {
  Row data(V.cols, missing == Missing::ignore_absent ? NAN : 0.0);
  for (const Entry& entry : V.entries[row]) data[entry.col] = entry.value;
  std::vector<Entry> observed;
  for (Index col = 0; col < V.cols; ++col) {
    if (!std::isnan(data[col])) observed.push_back({col, data[col]});
  }
  return observed;
}

LossAt loss_at(double v, double y, const Step<double>& step) {
  const double beta = step.loss.beta();
  if (beta < 2) {
    const double largest = step.summary->max > 0 ? step.summary->max : 1;
    double floor = largest / std::exp2(std::min(40.0, std::floor(80 / (2 - beta))));
    if (beta <= 0) floor = std::min(floor, step.summary->least / 1024);
    y = std::max(y, floor);
    if (beta <= 0) v = std::max(v, floor);
  }
  const double weight = y > 0 || beta == 2 ? std::pow(y, beta - 2) : 0;
  return {divergence(v, y, beta), v * weight, std::pow(y, beta - 1),
          beta == 1 ? v / (y * y) : weight};
}

void sum_moments(const Rows& V, const Step<double>& step) {
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    OneFit one(V, step, fit);
    for (Index row = 0; row < std::ssize(V.entries); ++row) one.add_moments(row);
    one.write_totals();
  }
}

void measure(const Rows& V, const Step<double>& step) {
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    OneFit one(V, step, fit);
    for (Index row = 0; row < std::ssize(V.entries); ++row) {
      one.accumulate(row);
      one.add_cross(row);
      one.add_moments(row);
    }
    one.write_totals();
  }
}

void update(const Rows& V, const Step<double>& step, const Update<double>& update,
            const Trace& trace) {
  const Index rows = std::ssize(V.entries);
  const bool traced = trace && update.rule == Rule::multiplicative;
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    if (!is_running(update.states, fit)) continue;
    TraceStep record;
    if (traced) {
      const DenseMatrix<double> shaped = step.side == Side::w
                                             ? DenseMatrix<double>(rows, step.shape.k)
                                             : DenseMatrix<double>(step.shape.k, rows);
      record = {update.states[fit].iterations + 1, step.side == Side::w ? 'W' : 'H', shaped, shaped,
                shaped};
    }
    OneFit one(V, step, fit, update);
    for (Index row = 0; row < rows; ++row) {
      one.accumulate(row);
      one.change(row);
      one.add_cross(row);
      one.add_moments(row);
      if (traced) one.record(row, record);
    }
    one.write_totals();
    if (!traced) continue;
    record.loss = one.loss() * (step.loss.beta() == 2 ? 2 : 1);
    trace(record);
  }
}

void solve_rows(const Rows& V, const Step<double>& step, const RowSolve<double>& solve) {
  if (!is_running(solve.states, 0)) return;
  OneFit one(V, step, 0, {solve.rule, solve.sweeps, 0, solve.constants, solve.previous});
  for (Index row = 0; row < std::ssize(V.entries); ++row) {
    if (solve.row_states[row] < 0) continue;
    one.accumulate(row);
    one.change(row, solve.row_states + row);
  }
  one.write_totals();
}

std::vector<double> accumulate(const Rows& V, const Step<double>& step, Sums<double> sums) {
  std::vector<double> divergences;
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    OneFit one(V, step, fit);
    for (Index row = 0; row < std::ssize(V.entries); ++row) {
      one.accumulate(row);
      one.save_sums(row, sums);
    }
    divergences.push_back(one.divergence_so_far());
  }
  return divergences;
}

void apply(const Rows& V, const Step<double>& step, const Update<double>& update, Sums<double> sums,
           RowRange rows, const std::vector<double>& divergences) {
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    if (!is_running(update.states, fit)) continue;
    OneFit one(V, step, fit, update);
    for (Index row = rows.first; row < rows.first + rows.count; ++row) {
      one.load_sums(row, sums);
      one.change(row);
      one.add_cross(row);
      one.add_moments(row);
    }
    one.write_totals(divergences[fit]);
  }
}

}  // namespace cunmf::reference
