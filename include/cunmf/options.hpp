#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>

struct CUstream_st;  // what cudaStream_t points to, so that no CUDA header is needed

namespace cunmf {

using Stream = CUstream_st*;
class Communicator;
class Journal;

enum class Solver {
  automatic,  ///< whatever gets the best answer soonest
  mu,         ///< Lee and Seung's multiplicative updates
  cd,         ///< one HALS sweep a half step; Frobenius only
};

enum class Init {
  automatic,  ///< the best start for the solver; with restarts, for the first of them
  random,
  nndsvd,
  nndsvda,
  nndsvdar,
};

enum class Device { automatic, cpu, cuda, reference };
enum class Order { h_first, w_first };

enum class Missing {
  error,          ///< NaN is refused
  ignore,         ///< NaN entries are left out of the loss
  ignore_absent,  ///< so are the entries that a sparse matrix does not store
};

/// Values of Options::beta that have a name.
inline constexpr double frobenius = 2;
inline constexpr double kullback_leibler = 1;
inline constexpr double itakura_saito = 0;

/// A stream-ordered source of device memory, aligned to 256 bytes.
class CUNMF_API Allocator {
 public:
  virtual ~Allocator() = default;
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;
  virtual void deallocate(void* pointer, std::size_t bytes, Stream stream) noexcept = 0;
  /// Memory that the allocator holds but has not given out, which CUDA does not count as free.
  /// Restarts are batched by what is free.
  [[nodiscard]] virtual std::size_t idle_bytes() const { return 0; }
};

struct Progress {
  Index iteration = 0;  ///< of the fit in hand
  Index max_iterations = 0;
  double loss = 0;
  Index fits_done = 0;  ///< of `fits`, which is 1 unless there are restarts or several ranks
  Index fits = 1;
  double fraction = 0;  ///< an estimate of how much of the whole call is done, from 0 to 1
  double seconds = 0;   ///< since the call began
};

/// One half step of `mu` on the reference back end. The matrices have the factor's shape.
struct TraceStep {
  Index iteration = 0;  ///< from 1
  char factor = 'H';
  DenseMatrix<double> numerator;
  DenseMatrix<double> denominator;
  DenseMatrix<double> value;
  double loss = 0;
};

/// What a fit with missing entries has learnt of one factor's rows. Each list has an entry for each
/// component, or all are empty. With c the sum of the loss's curvatures at its entries, a row f
/// pays, for each component, strength · (f - mean)² / 2 + c · blur · f² / 2.
struct Prior {
  std::vector<double> mean;
  std::vector<double> strength;
  std::vector<double> blur;  ///< the other factor's uncertainty

  [[nodiscard]] bool empty() const { return mean.empty(); }
};

struct Options {
  Solver solver = Solver::automatic;
  double beta = frobenius;  ///< the loss is the beta-divergence
  Init init = Init::automatic;
  Order order = Order::h_first;
  Index max_iterations = 2000;
  double tolerance = 1e-5;  ///< 0 runs exactly max_iterations
  std::uint64_t seed = 0;
  Index restarts = 1;  ///< fits from this many starts, and returns the best

  /// Penalties, scaled as scikit-learn's alpha_W, alpha_H and l1_ratio.
  double alpha_w = 0;
  double alpha_h = 0;
  double l1_ratio = 0;

  double epsilon = 0;   ///< `mu`: added to every denominator
  bool strict = false;  ///< `mu`: refuse a zero denominator, which otherwise gives a zero entry
  Missing missing = Missing::error;

  /// The first rows of the starting H that are held as given.
  Index fixed_components = 0;
  /// Also estimate the rank-k SVD's relative error, which no rank-k fit can beat.
  bool svd_error = false;

  Device device = Device::automatic;
  int gpu = -1;     ///< -1: the GPU that holds V, or else the current one
  int threads = 0;  ///< 0: as many as OpenMP offers
  Stream stream = nullptr;
  Allocator* allocator = nullptr;
  Communicator* communicator = nullptr;  ///< for a fit across processes
  bool allow_tf32 = false;  ///< let cuBLAS round float32 operands to 10 bits of mantissa

  /// Called on the calling thread, several times a second. Return false to cancel.
  std::function<bool(const Progress&)> progress;
  /// Device::reference with Solver::mu only.
  std::function<void(const TraceStep&)> trace;

  /// For a transform by Solver::automatic: the fit's Report::prior_w, so that new rows are held as
  /// its own were.
  Prior prior;

  /// `cd`: take the components in a new order, from the seed, in each iteration.
  bool shuffle = false;

  /// Hears of each finished restart and rank, and may keep them for a later call to resume from.
  Journal* journal = nullptr;
};

/// Starting factors. Give both, or neither, or H alone with Options::fixed_components; that H
/// may then have only the fixed rows.
template <class T>
struct Start {
  DenseView<const T> W;
  DenseView<const T> H;
};

}  // namespace cunmf
