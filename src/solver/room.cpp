#include "solver/room.hpp"

#include "solver/warm_up.hpp"
#include "solver/workload.hpp"

namespace cunmf {

template <class T>
double fit_room(const Backend<T>& backend, const MatrixView<T>& V, Index k,
                const Options& options) {
  if (backend.memory() != Memory::host) return 0;
  const bool is_fit = options.fixed_components < k;
  const bool warms_up = extrapolates(options) && options.init == Init::automatic &&
                        options.fixed_components == 0 && k <= std::min(V.rows, V.cols);
  const int rank =
      warms_up ? warm_up_rank(V.rows, V.cols, static_cast<int>(k)) : static_cast<int>(k);
  const Padding padding = backend.padding();
  const Workload work = workload_for(padding, options, Missing::error, rank, 1);
  const bool is_transposed = V.is_sparse() && (is_fit || V.format == Format::csc);
  const Index turned = is_transposed ? V.stored * Index{sizeof(T) + sizeof(std::int32_t)} : 0;
  const Index start = is_fit ? (V.rows + V.cols) * k * Index{sizeof(T)} : 0;
  return static_cast<double>(batch_bytes<T>(padding, work, V.rows, V.cols, options)) +
         static_cast<double>(turned + start);
}

template double fit_room(const Backend<float>&, const MatrixView<float>&, Index, const Options&);
template double fit_room(const Backend<double>&, const MatrixView<double>&, Index, const Options&);

}  // namespace cunmf
