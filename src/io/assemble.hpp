// From entries in any order to CSR.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <cunmf/matrix.hpp>

#include "io/interrupt.hpp"

namespace cunmf::io {

template <class T>
struct Entry {
  std::int32_t row;
  std::int32_t col;
  T value;
};

/// Entries in pieces, so that a reader never has to move what it has read to make room for more.
template <class T>
using EntryBlocks = std::vector<std::vector<Entry<T>>>;

/// Starts a new piece every so often, since an interrupt is seen only between pieces.
template <class T>
void append(EntryBlocks<T>& blocks, Entry<T> entry) {
  constexpr std::size_t piece = std::size_t{1} << 16;
  if (blocks.empty() || blocks.back().size() == piece) {
    check_interrupt();
    blocks.emplace_back().reserve(blocks.size() > 1 ? piece : 0);
  }
  blocks.back().push_back(entry);
}

/// The positions must be in range. Rows come out sorted, with duplicates summed.
template <class T>
SparseMatrix<T> assemble(EntryBlocks<T> blocks, Index rows, Index cols, int threads);

/// Sorts each row and sums its duplicates.
template <class T>
void sort_rows(SparseMatrix<T>& matrix, int threads);

/// How many threads are worth starting for so many bytes or entries. `wanted` may be 0.
int threads_for(double work, int wanted);

/// Runs task(0) to task(count - 1) at once, and passes on an exception.
void in_parallel(int count, const std::function<void(int)>& task);

}  // namespace cunmf::io
