// The least point of a convex quadratic in k unknowns, each with a lower bound. V is a number on a
// GPU, and on the CPU a vector with a problem in each lane, so nothing here branches on one lane.
#pragma once

#include "kernels/newton_steps.hpp"

namespace cunmf {

template <class V>
CUNMF_PORTABLE V if_positive(V condition, V yes, V no) {
  return condition > 0 ? yes : no;
}

template <class V>
CUNMF_PORTABLE bool any_positive(V value) {
  return value > 0;
}

template <class V>
struct Strided {
  V* data = nullptr;
  Index pitch = 1;

  CUNMF_PORTABLE V& operator[](Index i) const { return data[i * pitch]; }
  [[nodiscard]] CUNMF_PORTABLE Strided from(Index i) const { return {data + i * pitch, pitch}; }
};

// The caller fills the public arrays. A mask is one in the lanes that take part, and otherwise
// zero.
template <class V>
class BoundedQuadratic {
 public:
  CUNMF_PORTABLE static Index work_length(int k) { return 7 * Index{k} + 2 * triangle(k); }

  CUNMF_PORTABLE BoundedQuadratic(Strided<V> work, int k, int first_free)
      : x(work),
        lower(work.from(k)),
        slope(work.from(2 * k)),
        noise(work.from(3 * k)),
        inverse(work.from(4 * k)),
        hessian(work.from(7 * k)),
        pivots_(work.from(5 * k)),
        step_(work.from(6 * k)),
        factor_(hessian.from(triangle(k))),
        k_(k),
        first_(first_free) {}

  // One pass of coordinate descent. Returns a mask of where an unknown has left its bound.
  CUNMF_PORTABLE V sweep(V mask) const {
    V freed = 0;
    for (int j = first_; j < k_; ++j) {
      const V is_free = x[j] - lower[j];
      // With no curvature the quadratic is a plane.
      const V least = if_positive(inverse[j], larger(x[j] - slope[j] * inverse[j], lower[j]),
                                  if_positive(slope[j], lower[j], x[j]));
      const V moves = mask * if_positive(is_free, V{1}, V{0} - slope[j] - noise[j]);
      const V next = if_positive(moves, least, x[j]);
      const V change = next - x[j];
      if (!any_positive(larger(change, V{0} - change))) continue;
      freed = larger(freed, if_positive(is_free, V{0}, change));
      x[j] = next;
      add_column(j, change);
    }
    return if_positive(freed, V{1}, V{0});
  }

  // Lawson and Hanson's active-set method, with a sweep to free unknowns. Sweeps alone need as many
  // turns as the Hessian's condition number. Returns a mask of where it ran out of rounds.
  CUNMF_PORTABLE V solve(V mask) const {
    for (int round = 0; round < 2 * k_ + 4 && any_positive(mask); ++round) {
      const V blocked = descend_on_free(mask);
      mask = blocked + sweep(mask - blocked);
    }
    return mask;
  }

  Strided<V> x;
  Strided<V> lower;
  Strided<V> slope;    // at x
  Strided<V> noise;    // a slope no steeper than this may be only rounding
  Strided<V> inverse;  // of the Hessian's diagonal, or zero where that is negligible
  Strided<V> hessian;  // its lower triangle, by rows

 private:
  CUNMF_PORTABLE void add_column(int j, V weight) const {
    const Strided<V> row = hessian.from(triangle(j));
    for (int i = 0; i < j; ++i) slope[i] = slope[i] + weight * row[i];
    Index at = triangle(j) + j;
    for (int i = j; i < k_; at += ++i) slope[i] = slope[i] + weight * hessian[at];
  }

  // L·D·Lᵀ of the free unknowns' part, damped by its own rounding. Others get no pivot.
  CUNMF_PORTABLE void factorize() const {
    for (int i = first_; i < k_; ++i) {
      const Strided<V> given = hessian.from(triangle(i));
      const Strided<V> own = factor_.from(triangle(i));
      const V damping = given[i] * V{4 * Precision<V>::epsilon};
      V pivot = given[i] + damping;
      for (int j = first_; j < i; ++j) {
        const Strided<V> other = factor_.from(triangle(j));
        V sum = given[j];
        for (int l = first_; l < j; ++l) sum = sum - step_[l] * other[l];
        step_[j] = sum;
        own[j] = sum * pivots_[j];
        pivot = pivot - sum * own[j];
      }
      const V is_free = if_positive(x[i] - lower[i], inverse[i], V{0});
      pivots_[i] = if_positive(is_free, if_positive(pivot - damping, 1 / pivot, V{0}), V{0});
    }
  }

  // A Newton step in the free unknowns, up to the first bound. Returns a mask of where it met one.
  CUNMF_PORTABLE V descend_on_free(V mask) const {
    factorize();
    for (int i = first_; i < k_; ++i) {
      const Strided<V> own = factor_.from(triangle(i));
      V sum = V{0} - slope[i];
      for (int j = first_; j < i; ++j) sum = sum - own[j] * step_[j];
      step_[i] = sum;
    }
    for (int i = first_; i < k_; ++i) step_[i] = step_[i] * pivots_[i];
    V length = 1;
    for (int i = k_ - 1; i >= first_; --i) {
      const Strided<V> own = factor_.from(triangle(i));
      for (int j = first_; j < i; ++j) step_[j] = step_[j] - own[j] * step_[i];
      length = smaller(length, room(i));
    }
    for (int j = first_; j < k_; ++j) {
      const V inside = larger(x[j] + length * step_[j], lower[j]);
      const V next = if_positive(mask, if_positive(room(j) - length, inside, lower[j]), x[j]);
      add_column(j, next - x[j]);
      x[j] = next;
    }
    return if_positive(1 - length, mask, V{0});
  }

  // The share of the step that takes an unknown to its bound.
  [[nodiscard]] CUNMF_PORTABLE V room(int j) const {
    return if_positive(V{0} - step_[j], (lower[j] - x[j]) / step_[j], V{2});
  }

  Strided<V> pivots_;  // inverted
  Strided<V> step_;
  Strided<V> factor_;
  int k_;
  int first_;
};

}  // namespace cunmf
