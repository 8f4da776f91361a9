// Coordinate descent that takes the components in a new order in each iteration.
#pragma once

#include "solver/methods/method.hpp"

namespace cunmf {

template <class T>
class Shuffled final : public Method<T> {
 public:
  using Method<T>::Method;

  void iteration() override {
    shuffle(false);
    sum_moments();
    for (const Side side : batch_.order())
      steps_.update(batch_.step(side), batch_.update(side, Rule::coordinate));
    shuffle(true);
    backend_.control(batch_.control());  // the loss and the stop rule, which heed no order
    sum_moments();
  }

  [[nodiscard]] Change<T> change(Side side) const override {
    return batch_.update(side, Rule::coordinate);
  }

 private:
  using Method<T>::batch_, Method<T>::steps_, Method<T>::backend_;

  void shuffle(bool undoes) {
    const Control& control = batch_.control();
    const int first_free = batch_.workload().both_sides ? control.first_free : 0;
    for (const Side side : {Side::w, Side::h}) {
      backend_.shuffle({batch_.shape(), control.states, first_free, batch_.options().seed, undoes},
                       batch_.tall(side));
    }
  }

  void sum_moments() {
    for (const Side side : {Side::h, Side::w}) steps_.sum_moments(batch_.step(side));
  }
};

}  // namespace cunmf
