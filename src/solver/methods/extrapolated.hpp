// Ang and Gillis (2019): after each update, go on in the direction that the factor has just moved.
#pragma once

#include "solver/methods/method.hpp"

namespace cunmf {

template <class T>
class Extrapolated final : public Method<T> {
 public:
  using Method<T>::Method;

  void iteration() override {
    for (const Side side : batch_.order()) steps_.update(batch_.step(side), update(side));
    const Control& control = batch_.control();
    backend_.control(control);  // the loss, the stop rule and how far to go on next time
    if (control.balance != nullptr) {
      backend_.rebalance(control, batch_.tall(Side::w), batch_.tall(Side::h));
    }
  }

  [[nodiscard]] Update<T> update(Side side) const override {
    Update<T> made = batch_.update(side, this->rule());
    made.sweeps = sweeps(side);
    made.previous = batch_.previous(side);
    const FitState* state = made.states;
    made.rounding = {
        .of_factor = &state->rounds,
        .of_fixed = side == batch_.order().front() ? &state->is_rounded : &state->rounds};
    return made;
  }

 private:
  using Method<T>::batch_, Method<T>::steps_, Method<T>::backend_;

  // Sweeping again over the same V·G pays where that product costs more than a sweep.
  [[nodiscard]] int sweeps(Side side) const {
    if (!batch_.by_product()) return 1;
    const Problem<T>& problem = batch_.problem();
    const auto rows = static_cast<double>(problem.total_rows());
    const auto cols = static_cast<double>(problem.V().cols);
    const double work =
        problem.V().is_sparse() ? 4 * static_cast<double>(problem.total_stored()) : rows * cols;
    return work / (side == Side::w ? rows : cols) < 16 * batch_.k() ? 2 : 3;
  }
};

}  // namespace cunmf
