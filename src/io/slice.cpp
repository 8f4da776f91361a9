#include "io/slice.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace cunmf::io {
namespace {

template <class T>
Slice keep_own(DenseMatrix<T>& matrix, const Share& share) {
  const Slice own = even_slice(share, matrix.rows, matrix.cols);
  DenseMatrix<T> kept(own.rows(matrix.rows), own.cols(matrix.cols));
  for (Index row = 0; row < kept.rows; ++row) {
    for (Index col = 0; col < kept.cols; ++col) {
      kept(row, col) = matrix(own.first_row() + row, own.first_col() + col);
    }
  }
  matrix = std::move(kept);
  return own;
}

template <class T>
Slice keep_own(SparseMatrix<T>& matrix, const Share& share) {
  Census census(share, matrix.rows, matrix.cols);
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index at = matrix.offsets[row]; at < matrix.offsets[row + 1]; ++at) {
      census.count(row, matrix.indices[at]);
    }
  }
  const Slice own = census.slice();
  SparseMatrix<T> kept{own.rows(matrix.rows), own.cols(matrix.cols), {0}};
  for (Index row = own.first_row(); row < own.first_row() + kept.rows; ++row) {
    for (Index at = matrix.offsets[row]; at < matrix.offsets[row + 1]; ++at) {
      if (!own.holds(row, matrix.indices[at])) continue;
      kept.indices.push_back(static_cast<std::int32_t>(matrix.indices[at] - own.first_col()));
      kept.values.push_back(matrix.values[at]);
    }
    kept.offsets.push_back(std::ssize(kept.values));
  }
  matrix = std::move(kept);
  return own;
}

}  // namespace

Slice even_slice(const Share& share, Index rows, Index cols) {
  const Index whole = share.by_columns ? cols : rows;
  return {share.by_columns, whole * share.process / share.processes,
          whole * (share.process + 1) / share.processes, whole};
}

Census::Census(const Share& share, Index rows, Index cols)
    : share_(share), whole_(share.by_columns ? cols : rows) {
  constexpr Index most_counts = 1 << 20;
  while (whole_ >> shift_ >= most_counts) ++shift_;
  counts_.resize((whole_ >> shift_) + 1);
}

Slice Census::slice() const {
  const auto total = static_cast<double>(std::accumulate(counts_.begin(), counts_.end(), Index{0}));
  // A row goes to the process in whose share of the entries its middle falls.
  const auto start_of = [&](int process) {
    if (process == share_.processes) return whole_;
    const double wanted = total * process / share_.processes;
    Index before = 0;
    Index at = 0;
    while (at < std::ssize(counts_) && before + counts_[at] / 2.0 < wanted) before += counts_[at++];
    return std::min(at << shift_, whole_);
  };
  return {share_.by_columns, start_of(share_.process), start_of(share_.process + 1), whole_};
}

template <class T>
void cut(Dataset<T>& data, const Share& share) {
  data.slice = std::visit([&](auto& matrix) { return keep_own(matrix, share); }, data.matrix);
}

template void cut(Dataset<float>&, const Share&);
template void cut(Dataset<double>&, const Share&);

}  // namespace cunmf::io
