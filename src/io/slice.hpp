// Dividing a matrix's rows, or its columns, among processes.
#pragma once

#include <vector>

#include <cunmf/read.hpp>

namespace cunmf::io {

/// As many rows for each process, as suits a dense matrix.
Slice even_slice(const Share& share, Index rows, Index cols);

/// Counts entries along the divided axis, to give each process about as many.
class Census {
 public:
  Census(const Share& share, Index rows, Index cols);

  void count(Index row, Index col) { ++counts_[(share_.by_columns ? col : row) >> shift_]; }
  [[nodiscard]] Slice slice() const;

 private:
  Share share_;
  Index whole_;
  int shift_ = 0;  // neighbours are counted together, so that a header's claim costs no memory
  std::vector<Index> counts_;
};

/// Drops all but this process's slice of a matrix that was read whole.
template <class T>
void cut(Dataset<T>& data, const Share& share);

}  // namespace cunmf::io
