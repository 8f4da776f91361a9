// Alternating Newton steps, extrapolated. Where entries are missing, the control estimates the
// prior again after each pair.
#pragma once

#include "solver/methods/extrapolated.hpp"

namespace cunmf {

template <class T>
class Newton final : public Method<T> {
 public:
  using Method<T>::Method;

  void iteration() override {
    for (const Side side : batch_.order()) {
      steps_.update(batch_.newton_step(side), update(side));
      steps_.sum_moments(batch_.step(side));
    }
    end_extrapolated_iteration(batch_);
  }

  [[nodiscard]] Change<T> change(Side side) const override { return update(side); }

 private:
  using Method<T>::batch_, Method<T>::steps_;

  [[nodiscard]] NewtonUpdate<T> update(Side side) const {
    const Update<T> plain = batch_.update(side, Rule::multiplicative);
    NewtonRule<T> rule = batch_.newton_rule(side);
    rule.least_share = batch_.workload().loss.is_quadratic() ? 0 : T{0.3};
    rule.sweeps = 3;
    return {.rule = rule,
            .reach = plain.constants.exponent,
            .previous = batch_.previous(side),
            .states = plain.states,
            .needs_divergence = plain.needs_divergence};
  }
};

}  // namespace cunmf
