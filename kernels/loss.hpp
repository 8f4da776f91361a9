// A loss chosen at run time, and the terms that any loss adds at one entry.
#pragma once

#include "kernels/losses.hpp"

namespace cunmf {

// Below these, y and v are taken as the floor.
template <class T>
struct Floors {
  T model;
  T data;
};

class Loss {
 public:
  Loss(double beta = 2) : beta_(beta) { choose(Losses{}); }

  [[nodiscard]] CUNMF_PORTABLE double beta() const { return beta_; }
  // Its place in Losses.
  [[nodiscard]] CUNMF_PORTABLE int kind() const { return kind_; }
  [[nodiscard]] CUNMF_PORTABLE Background background() const { return background_; }
  // Then the loss, and a step's denominator, follow from V·G and Gram matrices.
  [[nodiscard]] CUNMF_PORTABLE bool is_quadratic() const { return background_ == Background::gram; }
  [[nodiscard]] bool is_convex() const {
    return visit([](auto type) { return decltype(type)::is_convex; });
  }
  [[nodiscard]] CUNMF_PORTABLE bool has_pole() const { return has_pole_; }
  [[nodiscard]] double reported_multiple() const {
    return visit([](auto type) { return decltype(type)::reported_multiple; });
  }
  [[nodiscard]] CUNMF_PORTABLE double size_of(const ValueSummary& v) const {
    return visit([&](auto type) { return type.size_of(v, beta_); });
  }

  // 2^-40 of V's largest entry, or more where y^(beta - 2) would otherwise leave float32's range.
  // Only beta < 2 divides by y. Only beta <= 0 is infinite at v = 0, and counts a small entry as
  // much as a large one, so there the floor lies well below all of V.
  template <class T>
  [[nodiscard]] CUNMF_PORTABLE Floors<T> floors(const ValueSummary& v) const {
    if (beta_ >= 2) return {0, 0};
    const double largest = v.max > 0 ? v.max : 1.0;
    const double usual = ldexp(largest, -static_cast<int>(smaller(40.0, 80 / (2 - beta_))));
    if (beta_ > 0) return {static_cast<T>(usual), 0};
    const auto floor = static_cast<T>(
        smaller(usual, larger(v.least * 0x1p-10, ldexp(largest, -widest_span<T>() - 6))));
    return {floor, floor};
  }

  // For beta <= 0, how many powers of two V's positive entries may span.
  template <class T>
  [[nodiscard]] CUNMF_PORTABLE int widest_span() const {
    return static_cast<int>((sizeof(T) == 4 ? 90 : 450) / (1 - beta_));
  }

  // Févotte and Idier's exponent on the multiplicative ratio, which keeps the descent.
  [[nodiscard]] double descent_exponent() const {
    if (beta_ < 1) return 1 / (2 - beta_);
    return beta_ > 2 ? 1 / (beta_ - 1) : 1;
  }

  // Calls `use` with a value of the loss's own type.
  CUNMF_EITHER_SIDE
  template <class Use>
  CUNMF_PORTABLE auto visit(const Use& use) const -> decltype(use(Frobenius{})) {
    return visit_at(kind_, use, Losses{});
  }

 private:
  template <class First, class... Rest>
  void choose(LossList<First, Rest...> /*list*/) {
    background_ = First::background;
    has_pole_ = First::has_pole;
    if constexpr (sizeof...(Rest) > 0) {
      if (First::serves(beta_)) return;
      ++kind_;
      choose(LossList<Rest...>{});
    }
  }

  CUNMF_EITHER_SIDE
  template <class Use, class First, class... Rest>
  CUNMF_PORTABLE static auto visit_at(int place, const Use& use, LossList<First, Rest...> /*list*/)
      -> decltype(use(First{})) {
    if constexpr (sizeof...(Rest) > 0) {
      if (place > 0) return visit_at(place - 1, use, LossList<Rest...>{});
    }
    return use(First{});
  }

  double beta_;
  int kind_ = 0;
  Background background_ = Background::none;
  bool has_pole_ = false;
};

template <class T>
struct EntryTerms {
  T numerator;
  T denominator;
  T divergence;
};

template <class T>
CUNMF_PORTABLE T unless_missing(T v, T term) {
  return is_nan(v) ? 0 : term;
}

// A missing entry, which is NaN, adds nothing.
//
// With `beyond_background` the terms are those of a stored entry less those of a zero in its place.
// The rule adds the background to the denominator, and then <F, denominator> / beta to the
// divergence, which is the loss of a zero at every entry that is not missing.
template <class Type, class T, class Number>
CUNMF_PORTABLE EntryTerms<T> entry_terms(T raw_v, T raw_y, Number beta,
                                         const Floors<Number>& floors, bool needs_divergence,
                                         bool beyond_background) {
  T v = raw_v;
  if constexpr (Type::floors_data) v = larger(raw_v, T{floors.data});
  const T y = larger(raw_y, T{floors.model});
  const Slope<T> slope = Type::slope(v, y, beta);
  T divergence = needs_divergence ? Type::value(v, y, slope, beta) : T{0};
  T denominator = unless_missing(v, slope.denominator);
  if constexpr (Type::background != Background::none) {
    if (beyond_background) {
      denominator = denominator - slope.denominator;
      divergence = divergence - Type::value_at_zero(y);
    }
  }
  return {unless_missing(v, slope.numerator), denominator, unless_missing(v, divergence)};
}

// The entry's weight in a row's Hessian, on the same terms.
template <class Type, class T, class Number>
CUNMF_PORTABLE T entry_curvature(T v, T raw_y, Number beta, const Floors<Number>& floors,
                                 bool beyond_background) {
  const T y = larger(raw_y, T{floors.model});
  const T curvature = Type::curvature(v, y, Type::slope(v, y, beta), beta);
  const bool at_zero = beyond_background && Type::background == Background::gram;
  return unless_missing(v, curvature) - T{at_zero ? 1.0F : 0.0F};
}

}  // namespace cunmf
