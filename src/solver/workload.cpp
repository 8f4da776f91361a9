#include "solver/workload.hpp"

#include <algorithm>

#include <cunmf/error.hpp>

#include "solver/starts.hpp"
#include "solver/svd.hpp"

namespace cunmf {

// Later iterations are not recorded, so that a huge limit costs no memory.
Index history_length(const Options& options) {
  return std::min(options.max_iterations + 1, Index{1} << 20);
}

Workload workload_for(const Padding& padding, const Options& options, Missing missing, int k,
                      int fits) {
  const Loss loss(options.beta);
  const Accumulation accumulation = accumulation_for(loss, missing);
  const bool product = accumulation == Accumulation::product;
  if (!product && options.solver == Solver::cd) {
    throw InvalidOption("the cd solver cannot leave out missing entries; use auto or mu");
  }
  const int stride = product ? k : padded_width(padding, k);
  const bool by_coordinates = product && options.solver != Solver::mu;
  return {.shape = {.k = k,
                    .fits = fits,
                    .stride = stride,
                    .width = padded_width(padding, Index{stride} * fits),
                    .has_gram = loss.is_quadratic()},
          .accumulation = accumulation,
          .loss = loss,
          .missing = missing,
          .both_sides = options.fixed_components < k,
          .in_blocks = options.communicator != nullptr,
          .by_coordinates = by_coordinates,
          .may_round = by_coordinates && extrapolates(options) && options.tolerance > 0 &&
                       fits == 1 && options.restarts == 1 && options.fixed_components == 0};
}

template <class T>
std::size_t batch_bytes(const Padding& padding, const Workload& workload, Index rows, Index cols,
                        const Options& options) {
  const FactorShape& shape = workload.shape;
  const Index factors = (padded_rows(padding, rows) + padded_rows(padding, cols)) * shape.width;
  const Index per_fit = 3 * totals_length(shape) + history_length(options) + shape.k;
  return (factors * (extrapolates(options) ? 2 : 1) + padded_rows(padding, rows) + 1) * sizeof(T) +
         shape.fits * (per_fit * sizeof(double) + sizeof(FitState));
}

template <class T>
std::size_t single_fit_bytes(const Backend<T>& backend, const MatrixView<T>& V, int k,
                             const Options& options) {
  const Padding padding = backend.padding();
  const Workload work = workload_for(padding, options, options.missing, k, 1);
  const int widest = padded_width(padding, std::max(k, svd_width(V.rows, V.cols, k)));
  return Problem<T>::workspace_bytes(V, backend.memory()) +
         batch_bytes<T>(padding, work, V.rows, V.cols, options) +
         Starter<T>::workspace_bytes(padding, V.rows, V.cols, k) +
         backend.workspace_bytes(V, work, widest);
}

#define CUNMF_INSTANTIATE(T)                                                          \
  template std::size_t batch_bytes<T>(const Padding&, const Workload&, Index, Index,  \
                                      const Options&);                                \
  template std::size_t single_fit_bytes(const Backend<T>&, const MatrixView<T>&, int, \
                                        const Options&)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
