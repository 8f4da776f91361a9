// A few rows and columns of a problem and of its factors, brought to the host in float64.
#pragma once

#include <span>
#include <vector>

#include "reference/half_step.hpp"
#include "solver/problem.hpp"

namespace cunmf {

// Up to `count` evenly spaced numbers below `extent`, rising to the last of all.
std::vector<Index> spread_over(Index extent, Index count);

// Where some of V's rows cross some of its columns, in the solver's scale.
struct Crossing {
  std::vector<Index> rows;
  std::vector<Index> cols;
  reference::Rows by_rows;  // numbered within the two lists
  reference::Rows by_cols;

  [[nodiscard]] const std::vector<Index>& lines(Side side) const {
    return side == Side::w ? rows : cols;
  }
  [[nodiscard]] const reference::Rows& entries(Side side) const {
    return side == Side::w ? by_rows : by_cols;
  }
};

// About `count` rows by four times as many columns, or the reverse for CSC. A sparse V's are chosen
// to cross at stored entries. The caller's own V is read, and not the back end's copy.
template <class T>
Crossing sample_crossing(const Problem<T>& problem, Index count);

// One row, and every column in which it stores an entry. V is dense or CSR.
template <class T>
Crossing sample_row(const Problem<T>& problem, Index row);

// These rows of a tall matrix, with its padding. No kernel has a part in either call.
template <class T>
DenseMatrix<double> read_rows(Executor& executor, Tall<const T> F, std::span<const Index> rows);
template <class T>
void write_rows(Executor& executor, Tall<T> F, std::span<const Index> rows,
                const DenseMatrix<double>& values);

}  // namespace cunmf
