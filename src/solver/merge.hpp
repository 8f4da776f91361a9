// Merges components in pairs, each into the one that best replaces it (Guo and Holy 2024). Only the
// two factors' Gram matrices are needed.
#pragma once

#include <array>
#include <vector>

#include <cunmf/matrix.hpp>

#include "kernels/steps.hpp"

namespace cunmf {

class Merger {
 public:
  // Of W and of Hᵀ.
  explicit Merger(std::array<DenseMatrix<double>, 2> grams);

  [[nodiscard]] int count() const { return static_cast<int>(alive_.size()); }
  // The squared norm of what the next merge would take from WH. There are at least two components.
  [[nodiscard]] double next_cost() const { return cheapest().cost; }
  void merge_next();
  // The factor times this, which has a column for each of count() components, is the merged one.
  // The heaviest come first.
  [[nodiscard]] DenseMatrix<double> mixer(Side side) const;

 private:
  struct Pair {
    int first;
    int second;
    double cost;
  };

  [[nodiscard]] double weight(int j) const { return grams_[0](j, j) * grams_[1](j, j); }
  [[nodiscard]] Pair cheapest() const;
  void combine(int side, const Pair& pair, double of_first, double of_second);

  std::array<DenseMatrix<double>, 2> grams_;
  std::array<DenseMatrix<double>, 2> mixers_;
  std::vector<int> alive_;
};

}  // namespace cunmf
