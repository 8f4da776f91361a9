// The textbook iteration: Lee and Seung's multiplicative updates, or Cichocki and Phan's HALS.
#pragma once

#include "solver/methods/method.hpp"

namespace cunmf {

template <class T>
class Alternating final : public Method<T> {
 public:
  using Method<T>::Method;

  void iteration() override {
    for (const Side side : batch_.order()) steps_.update(batch_.step(side), update(side));
    backend_.control(batch_.control());  // the loss and the stop rule
  }

  [[nodiscard]] Change<T> change(Side side) const override { return update(side); }

 private:
  using Method<T>::batch_, Method<T>::steps_, Method<T>::backend_;

  [[nodiscard]] Update<T> update(Side side) const { return batch_.update(side, this->rule()); }
};

}  // namespace cunmf
