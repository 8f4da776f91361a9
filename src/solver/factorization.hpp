#pragma once

#include <array>
#include <span>
#include <vector>

#include <cunmf/result.hpp>

#include "backend.hpp"
#include "core/buffer.hpp"
#include "solver/problem.hpp"

namespace cunmf {

// The solver's W and H are the caller's times these powers of two, whose product is V's scale.
struct FactorScales {
  double w = 1;
  double h = 1;

  [[nodiscard]] double of(Side side) const { return side == Side::w ? w : h; }
};

// One or more fits of a problem, side by side, and the iteration that improves them.
// Only poll(), history(), measure() and totals() wait.
template <class T>
class Factorization {
 public:
  Factorization(Problem<T>& problem, const Options& options, int k, int fits, FactorScales scales);
  Factorization(const Factorization&) = delete;
  Factorization& operator=(const Factorization&) = delete;

  static Workload workload(const Padding& padding, const Options& options, Missing missing, int k,
                           int fits);
  static std::size_t workspace_bytes(const Padding& padding, const Workload& workload, Index rows,
                                     Index cols, const Options& options);

  [[nodiscard]] int k() const { return work_.shape.k; }
  [[nodiscard]] int fits() const { return work_.shape.fits; }
  // One fit's W, or its H transposed, in the solver's scale.
  [[nodiscard]] DenseView<T> factor(Side side, int fit = 0) const;
  // Copies one fit out in the caller's scale. Either view may be empty.
  void write(DenseView<T> W, DenseView<T> H, int fit = 0);

  // Starts fits from whatever their factors now hold.
  void begin();
  void begin(std::span<const int> chosen_fits);
  void iterate(Index iterations);

  // Solving W row by row against H, from a start that depends only on the row. One fit only.
  // `limit` caps a row's sweeps, and a pass over V makes at most `sweeps_per_pass` of them.
  // Returns the most passes that it can take.
  Index begin_rows(Index limit, Index sweeps_per_pass);
  void iterate_rows(Index passes);
  void end_rows();

  std::vector<FitState> poll();
  // Throws if the state is a failure.
  void check(const FitState& state, int fit = 0);
  // Losses in the caller's scale, as Report::history has them.
  std::vector<double> history(const FitState& state, int fit = 0);
  [[nodiscard]] double reported_loss(double divergence) const;
  [[nodiscard]] double reported_objective(double objective) const {
    return reported_loss(objective) / (options_.beta == frobenius ? 2 : 1);
  }
  // Sets the report's loss, objective, relative error and dead components. One fit only.
  void measure(const FitState& state, Report& report);

  // ---- For the checks that end a call. These involve no other process.

  [[nodiscard]] const FactorShape& shape() const { return work_.shape; }
  [[nodiscard]] Tall<T> tall(Side side) const { return half(side).factor.out(); }
  // An iteration's half step on this side.
  [[nodiscard]] HalfStep<T> update(Side side) const;
  // As in RuleConstants, for iterate_rows().
  [[nodiscard]] double row_tolerance() const;
  // Zeroes a factor, and sets every fit running with nothing to extrapolate from.
  void clear(Side side);
  void run_locally(HalfStep<T> step);
  void sum_moments_locally(Side side) { backend_.half_step(step(side, Rule::moments)); }
  std::vector<double> totals(Side side);

 private:
  struct Half {
    TallBuffer<T> factor;
    TallBuffer<T> previous;
    Buffer<double> totals;
    Buffer<double> own_totals;  // this process's share, where there are several
    RuleConstants<T> constants;
    int sweeps = 1;
  };

  Half& half(Side side) { return halves_[side == Side::w ? 0 : 1]; }
  [[nodiscard]] const Half& half(Side side) const { return halves_[side == Side::w ? 0 : 1]; }
  [[nodiscard]] bool by_product() const { return work_.accumulation == Accumulation::product; }
  Half make_half(Side side) const;
  [[nodiscard]] Control make_control() const;
  [[nodiscard]] HalfStep<T> step(Side side, Rule rule) const;
  void run_control(ControlAction action, int first_fit, int fit_count);
  void run_step(HalfStep<T> step);
  void accumulate_apart(HalfStep<T>& step);
  void run_h_in_phases(HalfStep<T> step);
  void sum_moments();
  void iteration();
  std::vector<double> measure_totals(Accumulation accumulation, double beta);
  double squared_residual();

  Problem<T>& problem_;
  Backend<T>& backend_;
  Options options_;
  FactorScales scales_;
  Workload work_;
  Rule rule_;
  Index part_rows_;  // of Hᵀ, that each process updates
  std::array<Half, 2> halves_;
  TallBuffer<T> numerators_;
  TallBuffer<T> denominators_;
  Buffer<double> spare_totals_;
  Buffer<FitState> states_;
  Buffer<double> history_;
  Buffer<double> balance_;
  Buffer<T> row_states_;
  Buffer<T> row_level_;
  Control control_;
  Index row_passes_ = 0;
  int row_sweeps_ = 1;
  Loop loop_;
};

}  // namespace cunmf
