// What the starts do with tall matrices that have the rows of one side's factor.
#pragma once

#include <algorithm>
#include <vector>

#include "solver/problem.hpp"

namespace cunmf {

// V·G or Vᵀ·G, over all blocks and processes.
template <class T>
void multiply(Problem<T>& problem, Side side, Tall<const T> G, Tall<T> product) {
  Backend<T>& backend = problem.backend();
  TallBuffer<T> part;
  for (const Block<T>& block : problem.blocks()) {
    if (side == Side::w) {
      block->multiply(side, G, product.slice(block.first_row, block.rows));
    } else if (block.first_row == 0) {
      block->multiply(side, G.slice(0, block.rows), product);
    } else {
      if (part.data() == nullptr) part = TallBuffer<T>(backend, product.rows, product.cols);
      block->multiply(side, G.slice(block.first_row, block.rows), part.out());
      backend.add(product.data, part.data(), product.rows * product.width);
    }
  }
  if (side == Side::w) return;
  problem.processes().checkpoint();
  problem.processes().exchange(ProcessGroup::Exchange::sum, backend, product.data,
                               product.rows * product.width);
}

// FᵀF, over all processes' rows.
template <class T>
DenseMatrix<double> gram_of(Problem<T>& problem, Side side, Tall<const T> F) {
  DenseMatrix<double> gram(F.cols, F.cols);
  problem.backend().gram(F, gram.values.data());
  // Processes branch on it, and on different GPUs would sum H's in different orders.
  if (side == Side::h && problem.processes().index() > 0) std::ranges::fill(gram.values, 0);
  problem.processes().sum(gram.values);
  return gram;
}

// out = F · mixer, with as many of the mixer's columns as `out` has room for, and then zeros.
template <class T>
void mix(Backend<T>& backend, Tall<const T> F, const DenseMatrix<double>& mixer, Tall<T> out) {
  DenseMatrix<T> padded(F.cols, out.width);
  for (Index i = 0; i < F.cols; ++i) {
    for (Index j = 0; j < smaller<Index>(out.cols, mixer.cols); ++j)
      padded(i, j) = static_cast<T>(mixer(i, j));
  }
  backend.mix(F, padded.values.data(), out);
}

// The entry of W and of H at which WH equals V's mean.
template <class T>
double even_entry(const Problem<T>& problem, int k) {
  return std::sqrt(problem.mean() / k);
}

// Uniform between zero and twice the mean.
template <class T>
std::vector<ColumnFill> random_fills(const Problem<T>& problem, Side side, int k,
                                     std::uint64_t seed, double mean) {
  std::vector<ColumnFill> fills(k);
  for (int j = 0; j < k; ++j) {
    const std::uint64_t column = 2 * static_cast<std::uint64_t>(j) + (side == Side::w ? 0 : 1);
    fills[j] = {.spread = 2 * mean,
                .key = key_from_row(mix_bits(mix_bits(seed) + column),
                                    side == Side::w ? problem.first_row() : 0)};
  }
  return fills;
}

}  // namespace cunmf
