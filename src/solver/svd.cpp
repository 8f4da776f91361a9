#include "solver/svd.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "solver/small_dense.hpp"
#include "solver/tall_algebra.hpp"

namespace cunmf {
namespace {

constexpr int start_iterations = 4;
constexpr int max_iterations = 100;

// An orthonormal basis on V's shorter side, and its image on the longer one. Only the basis is
// ever orthonormalised, which is the cheap side.
template <class T>
class Subspace {
 public:
  Subspace(Problem<T>& problem, int width, std::uint64_t seed)
      : problem_(problem),
        backend_(problem.backend()),
        size_(width),
        short_side_(problem.total_rows() <= problem.V().cols ? Side::w : Side::h),
        long_side_(short_side_ == Side::w ? Side::h : Side::w),
        basis_(backend_, short_side_ == Side::w ? problem.V().rows : problem.V().cols, size_),
        spare_(backend_, basis_.in().rows, size_),
        image_(backend_, long_side_ == Side::w ? problem.V().rows : problem.V().cols, size_) {
    std::vector<ColumnFill> fills(size_);
    for (int j = 0; j < size_; ++j) {
      fills[j] = {.offset = -1,
                  .spread = 2,
                  .key = key_from_row(mix_bits(mix_bits(~seed) + j),
                                      short_side_ == Side::w ? problem.first_row() : 0)};
    }
    backend_.fill(basis_.columns(0, size_), {}, fills.data());
    multiply(long_side_, basis_, image_);
  }

  // One pass of Cholesky QR is enough to iterate on, and two to measure with.
  void iterate(bool to_measure) {
    multiply(short_side_, image_, basis_);
    for (int pass = 0; pass < (to_measure ? 2 : 1); ++pass) {
      mix(basis_, orthonormalizer(gram_of(problem_, short_side_, basis_.in()).values, size_),
          spare_);
      std::swap(basis_, spare_);
    }
    multiply(long_side_, basis_, image_);
  }

  // The squares of the singular values, and the turn that gives their vectors.
  Eigenpairs spectrum() {
    return gram_eigenpairs(gram_of(problem_, long_side_, image_.in()).values, size_);
  }

  Svd<T> vectors(int k) {
    Eigenpairs pairs = spectrum();
    const int count = std::min(k, size_);
    spare_ = {};
    Svd<T> svd{std::vector<double>(count), TallBuffer<T>(backend_, basis_.in().rows, count),
               TallBuffer<T>(backend_, image_.in().rows, count)};
    mix(basis_, pairs.vectors, svd.left);
    for (int j = 0; j < count; ++j) {
      svd.values[j] = std::sqrt(pairs.values[j]);
      const bool is_rounding = svd.values[j] <= 1e-6 * svd.values[0];
      if (is_rounding) svd.values[j] = 0;
      for (Index i = 0; i < size_; ++i) {
        pairs.vectors[i * size_ + j] *= is_rounding ? 0 : 1 / svd.values[j];
      }
    }
    mix(image_, pairs.vectors, svd.right);
    if (short_side_ == Side::h) std::swap(svd.left, svd.right);
    return svd;
  }

 private:
  void multiply(Side side, const TallBuffer<T>& in, const TallBuffer<T>& out) {
    cunmf::multiply(problem_, side, in.in(), out.out());
  }

  // Takes as many of the square mixer's columns as `out` has.
  void mix(const TallBuffer<T>& in, const std::vector<double>& mixer, const TallBuffer<T>& out) {
    DenseMatrix<double> square(size_, size_);
    square.values = mixer;
    cunmf::mix(backend_, in.in(), square, out.out());
  }

  Problem<T>& problem_;
  Backend<T>& backend_;
  int size_;
  Side short_side_;
  Side long_side_;
  TallBuffer<T> basis_;
  TallBuffer<T> spare_;
  TallBuffer<T> image_;
};

}  // namespace

// At least six spare directions, and as many more as fill the last 16 lanes at no cost.
int svd_width(Index rows, Index cols, int k) {
  return static_cast<int>(std::min({round_up(k + 6, 16), rows, cols}));
}

template <class T>
Svd<T> rough_svd(Problem<T>& problem, int k, int width, std::uint64_t seed, Ticker& ticker) {
  const auto phase = problem.backend().mark("cunmf svd");
  Subspace<T> subspace(problem, width, seed);
  for (int done = 1; done < start_iterations && ticker.tick(); ++done) subspace.iterate(false);
  subspace.iterate(true);
  return subspace.vectors(k);
}

template <class T>
std::vector<double> svd_errors(Problem<T>& problem, int k, Ticker& ticker) {
  const auto phase = problem.backend().mark("cunmf svd");
  const double total = problem.summary().squares;
  Subspace<T> subspace(problem, svd_width(problem.total_rows(), problem.V().cols, k + 10), 0);
  std::vector<double> explained;
  double last = 0;
  for (int done = 0; done < max_iterations; done += 2) {
    subspace.iterate(false);
    subspace.iterate(true);
    explained = subspace.spectrum().values;
    explained.resize(k);
    std::partial_sum(explained.begin(), explained.end(), explained.begin());
    const double yardstick = std::min(explained.back(), total - explained.back());
    const double settled = std::max(1e-5 * yardstick, Precision<T>::epsilon * total);
    if (explained.back() - last <= settled || !ticker.tick()) break;
    last = explained.back();
  }
  for (double& error : explained) {
    error = total > 0 ? std::sqrt(std::max(0.0, 1 - error / total)) : 0;
  }
  return explained;
}

#define CUNMF_INSTANTIATE(T)                                                \
  template Svd<T> rough_svd(Problem<T>&, int, int, std::uint64_t, Ticker&); \
  template std::vector<double> svd_errors(Problem<T>&, int, Ticker&)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
