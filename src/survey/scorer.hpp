// How far a fit's predictions lie from entries that it did not see.
#pragma once

#include <vector>

#include <cunmf/result.hpp>

#include "survey/tempered.hpp"

namespace cunmf {

// The loss in each of a few groups of rows. Their spread says how sure a difference between two
// ranks is.
using GroupLosses = std::vector<double>;

// By KL divergence where the fits minimise that, and otherwise by squared error.
template <class T>
class Scorer {
 public:
  explicit Scorer(const Tempered<T>& data);

  [[nodiscard]] GroupLosses no_losses() const { return GroupLosses(groups_); }

  // The rows of W as they predict. A fit under KL gives some entries no probability at all, so a
  // little of each row goes to the mixture of components that the fit's rows have on the whole.
  [[nodiscard]] DenseMatrix<double> hedged(const DenseMatrix<T>& W, const Result<T>& fit) const;

  // Adds the loss of predicting `target` by WH. `rows` has the place in V of each of its rows.
  void add(const MatrixView<T>& target, const DenseMatrix<double>& W, const DenseMatrix<T>& H,
           const std::vector<Index>& rows, GroupLosses& losses) const;

  // What the caller is shown of a loss over all of V: the divergence, or the relative error.
  [[nodiscard]] double shown(const GroupLosses& losses) const;

 private:
  [[nodiscard]] double loss(double value, double predicted) const;
  [[nodiscard]] std::vector<double> losses_of_zeros(const DenseMatrix<double>& W,
                                                    const DenseMatrix<T>& H) const;

  bool by_kl_;
  bool skips_absent_;
  double scale_;  // losses are of the scaled V, so that they do not overflow
  Index groups_;
  double squares_ = 0;
  double least_rate_ = 0;
};

}  // namespace cunmf
