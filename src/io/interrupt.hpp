// Letting the caller stop a long read. The check is kept with the thread, so that any loop can ask.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include <cunmf/matrix.hpp>

namespace cunmf::io {

/// While this lives, check_interrupt() on this thread calls `check`, which may be empty.
class Interruptible {
 public:
  explicit Interruptible(std::function<void()> check)
      : check_(std::move(check)), outer_(std::exchange(innermost_, this)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { innermost_ = outer_; }

  static void check() {
    if (innermost_ != nullptr && innermost_->check_) innermost_->check_();
  }

 private:
  static inline thread_local Interruptible* innermost_ = nullptr;
  std::function<void()> check_;
  Interruptible* outer_;
};

/// Throws what the caller's check throws.
inline void check_interrupt() {
  Interruptible::check();
}

inline constexpr std::size_t values_between_checks = std::size_t{1} << 22;

/// resize(), in steps: the first touch of gigabytes takes seconds.
template <class T>
void grow(std::vector<T>& values, std::size_t size) {
  values.reserve(size);
  while (values.size() < size) {
    check_interrupt();
    values.resize(std::min(size, values.size() + values_between_checks));
  }
}

/// Makes room for `more` values, and moves those that are there in steps.
template <class T>
void make_room(std::vector<T>& values, std::size_t more) {
  const std::size_t needed = values.size() + more;
  if (needed <= values.capacity()) return;
  // Room that is never touched costs nothing, until it is more than the system will promise.
  std::vector<T> larger;
  larger.reserve(needed * (needed < (std::size_t{1} << 25) ? 8 : 2));
  while (larger.size() < values.size()) {
    check_interrupt();
    const auto next = values.begin() + larger.size();
    larger.insert(larger.end(), next,
                  next + std::min(values_between_checks, values.size() - larger.size()));
  }
  values.swap(larger);
}

template <class T>
DenseMatrix<T> zeros(Index rows, Index cols) {
  DenseMatrix<T> matrix;
  matrix.rows = rows;
  matrix.cols = cols;
  grow(matrix.values, rows * cols);
  return matrix;
}

}  // namespace cunmf::io
