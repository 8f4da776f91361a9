// Two formulas that only scikit-learn's conventions call for.
#include <cmath>

#include <cunmf/options.hpp>

#include "python/arrays.hpp"

namespace cunmf::python {

void bind_sklearn(nb::module_& module) {
  // The root of twice the divergence. The Frobenius loss is reported doubled already.
  module.def("reconstruction_error", [](double loss, const Options& options) {
    return std::sqrt(options.beta == frobenius ? loss : 2 * loss);
  });
  // The value of every entry of the W from which its transform starts.
  module.def("sklearn_start", [](double mean, Index k, const Options& options) {
    return options.solver == Solver::mu ? std::sqrt(std::abs(mean) / k) : 0;
  });
}

}  // namespace cunmf::python
