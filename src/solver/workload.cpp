#include "solver/workload.hpp"

#include <algorithm>

#include <cunmf/error.hpp>

#include "solver/starts.hpp"
#include "solver/svd.hpp"

namespace cunmf {

bool iterates_by_newton(const Options& options, const Workload& workload) {
  constexpr int most_rank_without_gaps = 64;  // beyond it, many cheap iterations are sooner
  const bool suits_loss = workload.loss.has_pole() && workload.shape.k <= most_rank_without_gaps;
  return extrapolates(options) && workload.by_newton &&
         (suits_loss || workload.missing != Missing::error);
}

bool learns_prior(const Options& options, const Workload& workload) {
  return iterates_by_newton(options, workload) && workload.missing != Missing::error &&
         workload.both_sides && options.alpha_w == 0 && options.alpha_h == 0;
}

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
                       fits == 1 && options.restarts == 1 && options.fixed_components == 0,
          .by_newton = extrapolates(options) && k <= most_newton_rank && (fits == 1 || !product)};
}

template <class T>
std::size_t batch_bytes(const Padding& padding, const Workload& workload, Index rows, Index cols,
                        const Options& options) {
  const FactorShape& shape = workload.shape;
  const Index factors = (padded_rows(padding, rows) + padded_rows(padding, cols)) * shape.width;
  const Index watched = extrapolates(options) ? padded_rows(padding, rows) * shape.width : 0;
  const Index per_fit = 5 * totals_length(shape) + history_length(options) + 7 * Index{shape.k} +
                        1 + most_watch_parts;
  return (factors * (extrapolates(options) ? 2 : 1) + watched + padded_rows(padding, rows) + 1) *
             sizeof(T) +
         shape.fits * (per_fit * sizeof(double) + sizeof(FitState)) +
         triangle(shape.k) * sizeof(double);
}

template <class T>
std::size_t single_fit_bytes(const Backend<T>& backend, const MatrixView<T>& V, int k,
                             const Options& options) {
  const Padding padding = backend.padding();
  const int warm_rank = extrapolates(options) ? std::max(k, warm_up_rank(V.rows, V.cols, k)) : k;
  const int widest = padded_width(padding, std::max(warm_rank, svd_width(V.rows, V.cols, k)));
  const auto bytes_for = [&](const Workload& work) {
    return batch_bytes<T>(padding, work, V.rows, V.cols, options) +
           backend.workspace_bytes(V, work, widest);
  };
  std::size_t most = bytes_for(workload_for(padding, options, options.missing, k, 1));
  if (extrapolates(options)) {
    // A warm-up may be by KL, whatever the loss.
    for (const double beta : {options.beta, kullback_leibler}) {
      Options warming = options;
      warming.beta = beta;
      most =
          std::max(most, bytes_for(workload_for(padding, warming, options.missing, warm_rank, 1)));
    }
  }
  return Problem<T>::workspace_bytes(V, backend.memory()) +
         Starter<T>::workspace_bytes(padding, V.rows, V.cols, k) + most;
}

#define CUNMF_INSTANTIATE(T)                                                          \
  template std::size_t batch_bytes<T>(const Padding&, const Workload&, Index, Index,  \
                                      const Options&);                                \
  template std::size_t single_fit_bytes(const Backend<T>&, const MatrixView<T>&, int, \
                                        const Options&)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
