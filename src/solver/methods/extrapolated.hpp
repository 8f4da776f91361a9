// Ang and Gillis (2019): after each update, go on in the direction that the factor has just moved.
#pragma once

#include "solver/methods/method.hpp"

namespace cunmf {

template <class T>
void end_extrapolated_iteration(FitBatch<T>& batch) {
  Backend<T>& backend = batch.problem().backend();
  const Control& control = batch.control();
  if (control.stop.tolerance > 0) {
    const RowWatch<T> watch = batch.watch();
    backend.compare_rows(watch);
    batch.problem().processes().exchange(ProcessGroup::Exchange::sum, backend, watch.moved,
                                         batch.fits());
  }
  backend.control(control);  // the loss, the stop rule and how far to go on next time
  if (control.balance != nullptr)
    backend.rebalance(control, batch.tall(Side::w), batch.tall(Side::h));
}

template <class T>
class Extrapolated final : public Method<T> {
 public:
  using Method<T>::Method;

  void iteration() override {
    for (const Side side : batch_.order()) steps_.update(batch_.step(side), update(side));
    end_extrapolated_iteration(batch_);
  }

  [[nodiscard]] Change<T> change(Side side) const override { return update(side); }

 private:
  using Method<T>::batch_, Method<T>::steps_;

  [[nodiscard]] Update<T> update(Side side) const {
    Update<T> made = batch_.update(side, this->rule());
    made.sweeps = sweeps(side);
    made.previous = batch_.previous(side);
    const FitState* state = made.states;
    made.rounding = {
        .of_factor = &state->rounds,
        .of_fixed = side == batch_.order().front() ? &state->is_rounded : &state->rounds};
    return made;
  }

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
