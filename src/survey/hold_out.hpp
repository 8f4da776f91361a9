// Two ways to hold data out of a fit, each at a cost linear in the stored entries. Holding out
// whole rows would not do: that error only falls with k.
// V is on the host, valid, and canonical if it is sparse. It is the caller's matrix times `scale`.
#pragma once

#include <vector>

#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>
#include <cunmf/result.hpp>

namespace cunmf {

// A matrix made from V, which keeps V's sparse orientation.
template <class T>
struct Derived {
  DenseMatrix<T> dense;
  SparseMatrix<T> sparse;
  Format format = Format::dense;

  [[nodiscard]] MatrixView<T> view() const {
    if (format == Format::dense) return dense.view();
    return format == Format::csr ? sparse.view() : sparse.view().transposed();
  }
};

struct Wholeness {
  bool whole_numbers = true;
  double zero_share = 0;
};

template <class T>
Wholeness wholeness_of(const MatrixView<T>& V, double scale);

// Each counted event goes to training with probability 0.8, and otherwise to the test. For Poisson
// counts the two parts are independent, with the same components.
template <class T>
class Thinning {
 public:
  Thinning(const MatrixView<T>& V, double scale, std::uint64_t seed);

  [[nodiscard]] MatrixView<T> training() const { return training_.view(); }
  // The KL divergence of the test counts from a fit to the training counts.
  [[nodiscard]] double held_out(const Result<T>& fit) const;
  // The same for the best rank-1 model, which has a closed form.
  [[nodiscard]] double rank_one() const { return divergence(nullptr); }

 private:
  [[nodiscard]] double divergence(const Result<T>* fit) const;

  Derived<T> training_;
  Derived<T> test_;
  std::vector<double> row_sums_;
  std::vector<double> col_sums_;
  double total_ = 0;
};

// Bi-cross-validation (Owen and Perry 2009). A third of the rows and a third of the columns are
// held out: the rest is fitted, the two blocks beside it give the held-out rows' and columns'
// factors, and those predict the corner that no fit saw. Each of three folds takes another third.
template <class T>
class BlockFolds {
 public:
  static constexpr int folds = 3;

  BlockFolds(const MatrixView<T>& V, double scale, std::uint64_t seed);

  // The relative error over the three corners.
  [[nodiscard]] double held_out(Index k, const Options& options) const;

 private:
  [[nodiscard]] Derived<T> block(int fold, bool held_rows, bool held_cols) const;

  MatrixView<T> V_;
  double scale_;
  std::vector<int> row_folds_;
  std::vector<int> col_folds_;
};

}  // namespace cunmf
