// V with its hugest rows and columns scaled down. That leaves its rank as it was, and keeps one
// sample from deciding every fit and every score.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <cunmf/options.hpp>

#include "survey/derived.hpp"

namespace cunmf {

template <class T>
class Tempered {
 public:
  // V is on the host, valid, and canonical if it is sparse. It is the caller's matrix times
  // `scale`.
  Tempered(const MatrixView<T>& V, double scale, const Options& options)
      : V_(V),
        scale_(scale),
        has_implicit_zeros_(V.is_sparse() && options.missing != Missing::ignore_absent),
        by_kl_(options.beta == kullback_leibler),
        row_factors_(V.rows, 1),
        col_factors_(V.cols, 1) {
    temper(row_factors_, heaviest_row, [](Index row, Index) { return row; });
    temper(col_factors_, heaviest_column, [](Index, Index col) { return col; });
  }

  [[nodiscard]] const MatrixView<T>& V() const { return V_; }
  [[nodiscard]] double scale() const { return scale_; }
  [[nodiscard]] bool has_implicit_zeros() const { return has_implicit_zeros_; }
  [[nodiscard]] bool by_kl() const { return by_kl_; }
  [[nodiscard]] bool is_changed() const { return is_changed_; }
  [[nodiscard]] double factor(Index row, Index col) const {
    return row_factors_[row] * col_factors_[col];
  }

  // In the caller's units.
  [[nodiscard]] Derived<T> copy() const {
    Builder<T> builder(V_.format, V_.rows, V_.cols);
    for_each_entry(V_, [&](Index row, Index col, T value) {
      builder.add(row, col, static_cast<T>(value * factor(row, col) / scale_));
    });
    return builder.finish();
  }

 private:
  // As multiples of the weight at the 90th percentile. Terms differ far more than samples do.
  static constexpr double heaviest_row = 3;
  static constexpr double heaviest_column = 30;

  // A line's weight is its mean observed entry under KL, and otherwise its mean square.
  template <class LineOf>
  void temper(std::vector<double>& factors, double heaviest, const LineOf& line_of) {
    std::vector<double> weights(factors.size());
    std::vector<double> observed(factors.size());
    for_each_entry(V_, [&](Index row, Index col, T value) {
      if (std::isnan(value)) return;
      const double entry = value * factor(row, col);
      weights[line_of(row, col)] += by_kl_ ? entry : entry * entry;
      ++observed[line_of(row, col)];
    });
    std::vector<double> positive;
    for (std::size_t line = 0; line < weights.size(); ++line) {
      if (weights[line] == 0) continue;
      if (!has_implicit_zeros_) weights[line] /= observed[line];
      positive.push_back(weights[line]);
    }
    if (positive.empty()) return;
    const auto high = positive.begin() + (std::ssize(positive) - 1) * 9 / 10;
    std::nth_element(positive.begin(), high, positive.end());
    for (std::size_t line = 0; line < weights.size(); ++line) {
      if (weights[line] <= heaviest * *high) continue;
      const double share = heaviest * *high / weights[line];
      factors[line] = by_kl_ ? share : std::sqrt(share);
      is_changed_ = true;
    }
  }

  MatrixView<T> V_;
  double scale_;
  bool has_implicit_zeros_;
  bool by_kl_;
  bool is_changed_ = false;
  std::vector<double> row_factors_;
  std::vector<double> col_factors_;
};

}  // namespace cunmf
