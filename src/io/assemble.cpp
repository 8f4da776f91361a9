#include "io/assemble.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "core/cores.hpp"
#include "io/interrupt.hpp"

namespace cunmf::io {
namespace {

constexpr Index rows_between_checks = 64;

struct RowRange {
  Index begin = std::numeric_limits<Index>::max();
  Index end = 0;

  static RowRange share(Index rows, int part, int parts) {
    return {rows * part / parts, rows * (part + 1) / parts};
  }
  [[nodiscard]] bool holds(Index row) const { return row >= begin && row < end; }
  [[nodiscard]] bool meets(RowRange other) const { return begin < other.end && other.begin < end; }
};

// Each thread owns a range of rows and visits its entries in the file's order, so the result does
// not depend on the number of threads. In a file sorted by rows it skips the others' blocks.
template <class T, class Visit>
void visit_by_rows(const EntryBlocks<T>& blocks, const std::vector<RowRange>& spans, Index rows,
                   int threads, Visit visit) {
  in_parallel(threads, [&](int thread) {
    const RowRange own = RowRange::share(rows, thread, threads);
    for (std::size_t block = 0; block < blocks.size(); ++block) {
      if (!own.meets(spans[block])) continue;
      check_interrupt();
      for (const Entry<T>& entry : blocks[block]) {
        if (own.holds(entry.row)) visit(entry);
      }
    }
  });
}

template <class T>
void sum_duplicates(SparseMatrix<T>& matrix) {
  Index kept = 0;
  Index next = 0;
  for (Index row = 0; row < matrix.rows; ++row) {
    if (row % rows_between_checks == 0) check_interrupt();
    const Index first = kept;
    for (; next < matrix.offsets[row + 1]; ++next) {
      if (kept > first && matrix.indices[kept - 1] == matrix.indices[next]) {
        matrix.values[kept - 1] += matrix.values[next];
      } else {
        matrix.indices[kept] = matrix.indices[next];
        matrix.values[kept++] = matrix.values[next];
      }
    }
    matrix.offsets[row + 1] = kept;
  }
  matrix.indices.resize(kept);
  matrix.values.resize(kept);
}

}  // namespace

int threads_for(double work, int wanted) {
  constexpr double work_per_thread = 1 << 18;
  const int most = wanted > 0 ? wanted : default_threads();
  return static_cast<int>(std::clamp<double>(work / work_per_thread, 1, most));
}

// Plain threads leave no OpenMP pool behind, which would hang a child process after fork.
void in_parallel(int count, const std::function<void(int)>& task) {
  std::atomic<bool> abandoned = false;
  const auto help = [&](int index) {
    unbind_thread();
    const Interruptible scope([&] {
      if (abandoned) throw std::runtime_error("another thread has failed");
    });
    task(index);
  };
  std::vector<std::future<void>> others;
  try {
    for (int index = 1; index < count; ++index) {
      others.push_back(std::async(std::launch::async, help, index));
    }
    task(0);
    for (auto& other : others) {
      while (other.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
        check_interrupt();
      }
      other.get();
    }
  } catch (...) {
    abandoned = true;
    throw;
  }
}

template <class T>
void sort_rows(SparseMatrix<T>& matrix, int threads) {
  threads = threads_for(static_cast<double>(matrix.values.size()), threads);
  std::atomic<bool> has_duplicates = false;
  in_parallel(threads, [&](int thread) {
    // A column above its place in the row: one sort of integers, which keeps duplicates in order.
    std::vector<std::uint64_t> keys;
    std::vector<T> unsorted;
    const RowRange own = RowRange::share(matrix.rows, thread, threads);
    for (Index row = own.begin; row < own.end; ++row) {
      if (row % rows_between_checks == 0) check_interrupt();
      const Index length = matrix.offsets[row + 1] - matrix.offsets[row];
      std::int32_t* cols = matrix.indices.data() + matrix.offsets[row];
      T* values = matrix.values.data() + matrix.offsets[row];
      if (std::adjacent_find(cols, cols + length, std::greater_equal()) == cols + length) continue;
      keys.resize(length);
      for (Index i = 0; i < length; ++i) keys[i] = static_cast<std::uint64_t>(cols[i]) << 33 | i;
      std::sort(keys.begin(), keys.end());
      unsorted.assign(values, values + length);
      for (Index i = 0; i < length; ++i) {
        cols[i] = static_cast<std::int32_t>(keys[i] >> 33);
        values[i] = unsorted[keys[i] & ((std::uint64_t{1} << 33) - 1)];
      }
      if (std::adjacent_find(cols, cols + length) != cols + length) has_duplicates = true;
    }
  });
  if (has_duplicates) sum_duplicates(matrix);
}

template <class T>
SparseMatrix<T> assemble(EntryBlocks<T> blocks, Index rows, Index cols, int threads) {
  std::size_t stored = 0;
  for (const auto& block : blocks) stored += block.size();
  threads = threads_for(static_cast<double>(stored), threads);

  SparseMatrix<T> matrix{rows, cols};
  std::vector<RowRange> spans(blocks.size());
  in_parallel(threads, [&](int thread) {
    // The first touch of fresh memory is slow enough to share out.
    if (thread == 0) grow(matrix.indices, stored);
    if (thread == threads - 1) grow(matrix.values, stored);
    for (std::size_t block = thread; block < blocks.size(); block += threads) {
      check_interrupt();
      RowRange span;
      for (const Entry<T>& entry : blocks[block]) {
        span = {std::min<Index>(span.begin, entry.row), std::max<Index>(span.end, entry.row + 1)};
      }
      spans[block] = span;
    }
  });

  // cursors[row] is the row's count, then its start, and after the scatter its end.
  matrix.offsets.resize(rows + 1);
  Index* cursors = matrix.offsets.data() + 1;
  visit_by_rows(blocks, spans, rows, threads, [=](const Entry<T>& entry) { ++cursors[entry.row]; });
  Index start = 0;
  for (Index row = 0; row < rows; ++row) start += std::exchange(cursors[row], start);
  visit_by_rows(blocks, spans, rows, threads, [&](const Entry<T>& entry) {
    const Index position = cursors[entry.row]++;
    matrix.indices[position] = entry.col;
    matrix.values[position] = entry.value;
  });
  blocks.clear();
  sort_rows(matrix, threads);
  return matrix;
}

template SparseMatrix<float> assemble(EntryBlocks<float>, Index, Index, int);
template SparseMatrix<double> assemble(EntryBlocks<double>, Index, Index, int);
template void sort_rows(SparseMatrix<float>&, int);
template void sort_rows(SparseMatrix<double>&, int);

}  // namespace cunmf::io
