#pragma once

#include <variant>

#include "solver/fit_batch.hpp"
#include "solver/steps.hpp"

namespace cunmf {

template <class T>
using Change = std::variant<Update<T>, NewtonUpdate<T>>;

// A way to improve a batch of fits.
template <class T>
class Method {
 public:
  Method(FitBatch<T>& batch, Steps<T>& steps)
      : batch_(batch), steps_(steps), backend_(batch.problem().backend()) {}
  virtual ~Method() = default;

  // Only enqueues, with the same arguments every time.
  virtual void iteration() = 0;
  // What an iteration does to this side, for a GPU's checks to repeat.
  [[nodiscard]] virtual Change<T> change(Side side) const = 0;

 protected:
  [[nodiscard]] Rule rule() const {
    return batch_.workload().by_coordinates ? Rule::coordinate : Rule::multiplicative;
  }

  FitBatch<T>& batch_;
  Steps<T>& steps_;
  Backend<T>& backend_;
};

}  // namespace cunmf
