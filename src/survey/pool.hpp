// Pooling the components of many restarts.
#pragma once

#include <vector>

#include <cunmf/survey.hpp>

#include "solver/run.hpp"

namespace cunmf {

// A survey's V is split and resampled on the host.
template <class T>
void check_survey(const MatrixView<T>& V, Index k, const Options& options);

// Gathers restarts as they finish, in any order.
class Pooler {
 public:
  Pooler(Index k, Index restarts, Index cols);

  // The host memory that the pool and its clustering take.
  static double room(Index k, Index restarts, Index cols);

  template <class T>
  void operator()(const Restart<T>& restart);
  // Those that have finished, in their order, and without distances.
  ComponentPool finish() &&;

 private:
  ComponentPool pool_;
  std::vector<bool> is_finished_;
};

}  // namespace cunmf
