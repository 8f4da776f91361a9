// Newton steps, one row at a time in float64. It repeats the rules on purpose, and solves its
// systems by another method.
#include "reference/newton.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/prior.hpp"

namespace cunmf::reference {
namespace {

using Row = std::vector<double>;
using Square = std::vector<Row>;

double dot(const Row& a, const Row& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Index place_of(const Step<double>& step, int fit, Index row) {
  return row * step.shape.width + Index{fit} * step.shape.stride;
}

Row row_of(const double* tall, const Step<double>& step, int fit, Index row) {
  const double* first = tall + place_of(step, fit, row);
  return {first, first + step.shape.k};
}

// The loss, the numerator, the denominator and the Hessian, one after another.
Index model_length(int k) {
  return 2 + 2 * Index{k} + triangle(k);
}

void form_model(const Rows& V, const Step<double>& step, int fit, Index row, double* model) {
  const int k = step.shape.k;
  const Row f = row_of(step.factor, step, fit, row);
  std::fill_n(model, model_length(k), 0.0);
  for (const Entry& entry : observed_entries(V, row, step.missing)) {
    const Row g = row_of(step.fixed, step, fit, entry.col);
    const LossAt at = loss_at(entry.value, dot(f, g), step);
    model[0] += at.value;
    model[model_length(k) - 1] += at.curvature;
    double* hessian = model + 1 + 2 * Index{k};
    for (int i = 0; i < k; ++i) {
      model[1 + i] += at.numerator * g[i];
      model[1 + k + i] += at.denominator * g[i];
      for (int j = 0; j <= i; ++j) *hessian++ += at.curvature * g[i] * g[j];
    }
  }
}

// One row's objective about the point `f`, penalties and prior included.
struct Quadratic {
  Quadratic(const Step<double>& step, const NewtonRule<double>& rule, int fit, Row at,
            const double* model)
      : k(step.shape.k),
        first(rule.first_free),
        f(std::move(at)),
        x(f),
        hessian(k, Row(k)),
        falling(model + 1, model + 1 + k),
        rising(model + 1 + k, model + 1 + 2 * Index{k}),
        lower(k),
        blur(k),
        slack(k) {
    const double* given = model + 1 + 2 * Index{k};
    for (int j = 0; j < k; ++j) trace += given[triangle(j) + j];
    curvature = given[triangle(k)];
    Row ridge(k, rule.l2);
    Row stretch(k, 1);
    for (int j = 0; j < k; ++j) {
      if (rule.priors != nullptr) {
        const PriorView<const double> prior{rule.priors + fit * PriorView<double>::length(k), k};
        blur[j] = curvature * prior.blur(j);
        ridge[j] += prior.strength(j) + blur[j];
        falling[j] += prior.strength(j) * prior.mean(j);
        const double own = given[triangle(j) + j] + ridge[j];
        slack[j] = j >= first && is_curved(own) ? 1 / own : 0;
      }
      rising[j] += rule.l1 + ridge[j] * f[j];
      if (falling[j] > 0) lower[j] = rule.least_share * f[j];
      if (falling[j] > 0 && step.loss.beta() == 1) {
        stretch[j] = std::sqrt(std::min(rising[j] / falling[j], 1e6));
      }
      for (int i = 0; i <= j; ++i) {
        hessian[i][j] = hessian[j][i] = given[triangle(j) + i] * stretch[i] * stretch[j];
      }
      hessian[j][j] += ridge[j];
    }
  }

  [[nodiscard]] bool is_curved(double diagonal) const {
    return diagonal > trace * 0x1p-70 && diagonal > DBL_MIN;
  }
  [[nodiscard]] double noise(int j) const { return 4 * DBL_EPSILON * (rising[j] + falling[j]); }

  [[nodiscard]] double slope(int j) const {
    double sum = rising[j] - falling[j];
    for (int i = 0; i < k; ++i) sum += hessian[j][i] * (x[i] - f[i]);
    return sum;
  }

  // Returns whether an entry left its bound.
  bool sweep() {
    bool freed = false;
    for (int j = first; j < k; ++j) {
      const bool is_bound = x[j] <= lower[j];
      if (is_bound && slope(j) >= -noise(j)) continue;
      if (is_curved(hessian[j][j])) {
        x[j] = std::max(lower[j], x[j] - slope(j) / hessian[j][j]);
      } else if (slope(j) > 0) {
        x[j] = lower[j];
      }
      freed = freed || (is_bound && x[j] > lower[j]);
    }
    return freed;
  }

  // Newton's step in the free entries, by Gauss-Jordan elimination. Returns whether it met a bound.
  bool descend() {
    std::vector<int> free;
    for (int j = first; j < k; ++j) {
      if (x[j] > lower[j] && is_curved(hessian[j][j])) free.push_back(j);
    }
    Square system;
    for (const int i : free) {
      Row& line = system.emplace_back();
      for (const int j : free) line.push_back(hessian[i][j] * (i == j ? 1 + 1e-14 : 1));
      line.push_back(-slope(i));
    }
    for (std::size_t i = 0; i < free.size(); ++i) {
      for (Row& line : system) {
        const double times = &line == &system[i] ? 0 : line[i] / system[i][i];
        for (std::size_t j = 0; j < line.size(); ++j) line[j] -= times * system[i][j];
      }
    }
    double length = 1;
    int blocking = -1;
    Row change(k);
    for (std::size_t i = 0; i < free.size(); ++i) {
      const int j = free[i];
      change[j] = system[i].back() / system[i][i];
      if (x[j] + length * change[j] >= lower[j]) continue;
      length = (lower[j] - x[j]) / change[j];
      blocking = j;
    }
    for (const int j : free)
      x[j] = j == blocking ? lower[j] : std::max(lower[j], x[j] + length * change[j]);
    return blocking >= 0;
  }

  int k;
  int first;
  Row f;
  Row x;
  Square hessian;
  Row falling;
  Row rising;
  Row lower;
  Row blur;
  Row slack;
  double trace = 0;
  double curvature = 0;
};

void update_row(const Step<double>& step, const NewtonUpdate<double>& update, int fit, Index row,
                const double* model, double* totals) {
  Quadratic q(step, update.rule, fit, row_of(step.factor, step, fit, row), model);
  for (int sweep = 0; sweep < update.rule.sweeps; ++sweep) q.sweep();
  double* f = step.factor + place_of(step, fit, row);
  double* previous = update.previous + place_of(step, fit, row);
  totals[total_divergence] += model[0];
  totals[total_curvature] += q.curvature;
  for (int j = q.first; j < q.k; ++j) {
    const double next = f[j] + update.reach * (q.x[j] - f[j]);
    totals[total_gain] += (next - f[j]) * (q.falling[j] - q.rising[j]);
    totals[total_blurred] += q.blur[j] * next * next;
    const double noise = update.states[fit].noise;
    if (step.loss.beta() == 1 && noise > 0 && q.slack[j] > 0 && q.slope(j) > 0) {
      q.slack[j] = 1 / (1 / q.slack[j] + q.slope(j) * q.slope(j) / noise);
    }
    totals[sums_offset() + j] += q.slack[j];
    totals[squares_offset(step.shape) + j] += q.slack[j] * q.curvature;
    const double ahead = next + update.states[fit].weight * (next - previous[j]);
    f[j] = std::max(ahead, update.rule.least_share > 0 ? next / 2 : 0);
    previous[j] = next;
  }
}

// Returns the row's next state.
double solve_row(const Step<double>& step, const NewtonSolve<double>& solve, Index row,
                 const double* model) {
  Quadratic q(step, solve.rule, 0, row_of(step.factor, step, 0, row), model);
  double* f = step.factor + place_of(step, 0, row);
  double* previous = solve.previous + place_of(step, 0, row);
  const double state = solve.row_states[row];
  double uphill = 0;
  for (int j = 0; j < q.k; ++j) {
    uphill += (f[j] - previous[j]) * q.slope(j) - std::abs(f[j] - previous[j]) * q.noise(j);
  }
  if (step.loss.beta() != 2 && state > 0 && uphill > state) {
    for (int j = 0; j < q.k; ++j) f[j] = (f[j] + previous[j]) / 2;
    return state / 2;
  }
  for (int sweep = 0; sweep < solve.rule.sweeps; ++sweep) q.sweep();
  bool is_open = true;
  for (int round = 0; round < 2 * q.k + 4 && is_open; ++round) is_open = q.descend() || q.sweep();
  double gain = 0;
  double rounding = 0;
  double unsettled = 0;
  for (int j = 0; j < q.k; ++j) {
    const double change = q.x[j] - f[j];
    gain += change * (q.falling[j] - q.rising[j]);
    rounding += std::abs(change) * q.noise(j);
    unsettled += (std::abs(change) - solve.tolerance * q.x[j]) * (q.rising[j] + q.falling[j]);
    previous[j] = std::exchange(f[j], q.x[j]);
  }
  if (step.accumulation == Accumulation::entries) is_open = unsettled > 0 && gain > rounding;
  return is_open ? std::max(gain, 0.0) : row_solved;
}

double* cleared_totals(const Step<double>& step, int fit) {
  double* totals = step.totals + fit * totals_length(step.shape);
  std::fill_n(totals, gram_offset(step.shape), 0.0);
  return totals;
}

Index model_place(const Step<double>& step, int fit, Index row) {
  return row * models_length(step.shape) + fit * model_length(step.shape.k);
}

}  // namespace

void update(const Rows& V, const Step<double>& step, const NewtonUpdate<double>& update) {
  Row model(model_length(step.shape.k));
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    if (!is_running(update.states, fit)) continue;
    double* totals = cleared_totals(step, fit);
    for (Index row = 0; row < std::ssize(V.entries); ++row) {
      form_model(V, step, fit, row, model.data());
      update_row(step, update, fit, row, model.data(), totals);
    }
  }
}

void solve_rows(const Rows& V, const Step<double>& step, const NewtonSolve<double>& solve) {
  if (!is_running(solve.states, 0)) return;
  Row model(model_length(step.shape.k));
  double* totals = cleared_totals(step, 0);
  for (Index row = 0; row < std::ssize(V.entries); ++row) {
    if (!is_row_open(solve, solve.row_states[row])) continue;
    form_model(V, step, 0, row, model.data());
    solve.row_states[row] = solve_row(step, solve, row, model.data());
    totals[total_active_rows] += solve.row_states[row] >= 0 ? 1 : 0;
  }
}

void accumulate(const Rows& V, const Step<double>& step, double* models) {
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    for (Index row = 0; row < std::ssize(V.entries); ++row) {
      form_model(V, step, fit, row, models + model_place(step, fit, row));
    }
  }
}

void apply(const Step<double>& step, const NewtonUpdate<double>& update, const double* models,
           RowRange rows) {
  for (int fit = 0; fit < step.shape.fits; ++fit) {
    if (!is_running(update.states, fit)) continue;
    double* totals = cleared_totals(step, fit);
    for (Index row = rows.first; row < rows.first + rows.count; ++row) {
      update_row(step, update, fit, row, models + model_place(step, fit, row), totals);
    }
  }
}

}  // namespace cunmf::reference
