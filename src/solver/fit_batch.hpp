#pragma once

#include <array>
#include <vector>

#include "solver/problem.hpp"

namespace cunmf {

// The solver's W and H are the caller's times these powers of two, whose product is V's scale.
struct FactorScales {
  double w = 1;
  double h = 1;

  [[nodiscard]] double of(Side side) const { return side == Side::w ? w : h; }
};

// One or more fits of a problem, side by side: their factors, totals and states. Only prior(),
// poll() and totals() wait.
template <class T>
class FitBatch {
 public:
  FitBatch(Problem<T>& problem, const Options& options, const Workload& workload,
           FactorScales scales);
  FitBatch(const FitBatch&) = delete;
  FitBatch& operator=(const FitBatch&) = delete;

  [[nodiscard]] Problem<T>& problem() const { return problem_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const Workload& workload() const { return work_; }
  [[nodiscard]] const FactorShape& shape() const { return work_.shape; }
  [[nodiscard]] int k() const { return work_.shape.k; }
  [[nodiscard]] int fits() const { return work_.shape.fits; }
  [[nodiscard]] bool by_product() const { return work_.accumulation == Accumulation::product; }

  [[nodiscard]] Tall<T> tall(Side side) const { return half(side).factor.out(); }
  // One fit's W, or its H transposed, in the solver's scale.
  [[nodiscard]] DenseView<T> factor(Side side, int fit = 0) const;
  // Copies one fit out in the caller's scale. Either view may be empty.
  void write(DenseView<T> W, DenseView<T> H, int fit = 0);
  // A fit that has overflowed leaves NaN there, which even a weight of zero would pass on.
  void forget_previous() {
    for (Half& own : halves_) own.previous.clear();
  }
  // Zeroes a factor, what it would be extrapolated from, and its last Newton step's totals.
  void clear(Side side);

  [[nodiscard]] Step<T> step(Side side) const;
  // One plain use of the rule, with the side's penalties.
  [[nodiscard]] Update<T> update(Side side, Rule rule) const;
  // The same step with the totals of a Newton step, which do not replace the moments.
  [[nodiscard]] Step<T> newton_step(Side side) const;
  [[nodiscard]] NewtonRule<T> newton_rule(Side side) const;
  [[nodiscard]] RowWatch<T> watch() const;
  // Null unless the fits are extrapolated.
  [[nodiscard]] T* previous(Side side) const { return half(side).previous.data(); }

  // The sides that an iteration updates, in turn.
  [[nodiscard]] const std::vector<Side>& order() const { return order_; }
  [[nodiscard]] const Control& control() const { return control_; }
  void round_early(bool rounds) { control_.round_early = rounds; }
  // Sets fits running from their first iteration. Their totals are in place.
  void reset(int first_fit, int count);
  // Sets every fit running with no look at its totals or its input.
  void clear_states() { states_.clear(); }

  // In the caller's scale.
  Prior prior(Side side, int fit);
  void set_prior(Side side, const Prior& prior);

  std::vector<FitState> poll();
  std::vector<double> totals(Side side);

 private:
  struct Half {
    TallBuffer<T> factor;
    TallBuffer<T> previous;
    Buffer<double> totals;
    Buffer<double> newton_totals;
    Buffer<double> priors;
    RuleConstants<T> constants;
  };

  [[nodiscard]] const Half& half(Side side) const { return halves_[static_cast<int>(side)]; }
  [[nodiscard]] Half make_half(Side side) const;
  [[nodiscard]] double gradient_scale(Side side) const;
  [[nodiscard]] Control make_control() const;

  Problem<T>& problem_;
  Backend<T>& backend_;
  Options options_;
  FactorScales scales_;
  Workload work_;
  std::vector<Side> order_;
  std::array<Half, 2> halves_;
  Buffer<FitState> states_;
  Buffer<double> history_;
  Buffer<double> balance_;
  TallBuffer<T> proportions_;
  Buffer<double> moved_;
  Control control_;
};

}  // namespace cunmf
