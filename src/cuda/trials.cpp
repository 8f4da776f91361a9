// The back ends on which a GPU's first use is checked.
#include "backends.hpp"
#include "cuda/tuning.hpp"

namespace cunmf {
namespace {

// The check fits a matrix of some dozens of rows, a third of it non-zero if sparse, once with each
// of these. Between them they must lead it down every path that a large matrix takes.
std::vector<gpu::Tuning> trial_tunings() {
  return {gpu::with_dense_copy,
          {.piece_length = 8, .tile_entries = 1024},
          gpu::with_small_ranges,
          gpu::with_few_commonest};
}

}  // namespace

template <class T>
std::vector<std::unique_ptr<Backend<T>>> make_trial_backends(const Options& options) {
  std::vector<std::unique_ptr<Backend<T>>> backends;
  for (const gpu::Tuning& tuning : trial_tunings()) {
    backends.push_back(gpu::make_backend<T>(options, nullptr, tuning));
  }
  return backends;
}

template std::vector<std::unique_ptr<Backend<float>>> make_trial_backends(const Options&);
template std::vector<std::unique_ptr<Backend<double>>> make_trial_backends(const Options&);

}  // namespace cunmf
