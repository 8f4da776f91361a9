// The losses, one entry at a time, with v the data and y the model WH. On a GPU T is a number, and
// on the CPU it is a vector with its own logarithm and power.
#pragma once

#include "kernels/portable.hpp"
#include "kernels/values.hpp"

namespace cunmf {

template <class T>
CUNMF_PORTABLE T logarithm(T x) {
  return std::log(larger(x, Precision<T>::least));
}

template <class T>
CUNMF_PORTABLE T raised(T base, T exponent) {
  return std::pow(base, exponent);
}

// The derivative with respect to y is denominator - numerator, and neither is negative.
template <class T>
struct Slope {
  T numerator;
  T denominator;
};

// Where no component holds an entry, its weight must still be finite, to be multiplied by zero.
template <class T>
CUNMF_PORTABLE T capped(T weight) {
  return smaller(weight, T{Precision<T>::most * 0x1p-8F});
}

// Where a V of zeros has its denominator in closed form: G's column sums, or F·GᵀG. A pass then
// visits only a sparse V's stored entries.
enum class Background { none, sums, gram };

// What a loss has unless it says otherwise.
struct LossDefaults {
  static constexpr Background background = Background::none;
  static constexpr bool is_convex = false;
  static constexpr bool floors_data = true;
  static constexpr bool has_pole = false;  // its slope goes as -v / y; see NewtonRow::stretch
  static constexpr double reported_multiple = 1;

  // The second derivative with respect to y, as expected where v is y on average. The true one may
  // be negative.
  template <class T, class Beta>
  CUNMF_PORTABLE static T curvature(T /*v*/, T y, Slope<T> slope, Beta /*beta*/) {
    return slope.denominator / larger(y, T{Precision<T>::least});
  }

  // V's own size in the loss's units.
  CUNMF_PORTABLE static double size_of(const ValueSummary& v, double beta) {
    return v.sum == 0 ? 0 : v.sum * pow(v.squares / v.sum, beta - 1);
  }
};

struct Frobenius : LossDefaults {
  static constexpr Background background = Background::gram;
  static constexpr bool is_convex = true;
  static constexpr bool floors_data = false;
  static constexpr double reported_multiple = 2;  // users expect the plain sum of squares

  static bool serves(double beta) { return beta == 2; }
  CUNMF_PORTABLE static double size_of(const ValueSummary& v, double /*beta*/) {
    return v.squares / 2;
  }
  template <class T, class Beta>
  CUNMF_PORTABLE static Slope<T> slope(T v, T y, Beta /*beta*/) {
    return {v, y};
  }
  template <class T, class Beta>
  CUNMF_PORTABLE static T value(T v, T y, Slope<T> /*slope*/, Beta /*beta*/) {
    return T{0.5} * (v - y) * (v - y);
  }
  template <class T>
  CUNMF_PORTABLE static T value_at_zero(T y) {
    return T{0.5} * y * y;
  }
  template <class T, class Beta>
  CUNMF_PORTABLE static T curvature(T /*v*/, T /*y*/, Slope<T> /*slope*/, Beta /*beta*/) {
    return 1;
  }
};

struct KullbackLeibler : LossDefaults {
  static constexpr Background background = Background::sums;
  static constexpr bool is_convex = true;
  static constexpr bool floors_data = false;
  static constexpr bool has_pole = true;

  static bool serves(double beta) { return beta == 1; }
  template <class T, class Beta>
  CUNMF_PORTABLE static Slope<T> slope(T v, T y, Beta /*beta*/) {
    return {v / y, 1};
  }
  template <class T, class Beta>
  CUNMF_PORTABLE static T value(T v, T y, Slope<T> slope, Beta /*beta*/) {
    return v * logarithm(slope.numerator) + (y - v);
  }
  template <class T>
  CUNMF_PORTABLE static T value_at_zero(T y) {
    return y;
  }
  template <class T, class Beta>
  CUNMF_PORTABLE static T curvature(T /*v*/, T y, Slope<T> slope, Beta /*beta*/) {
    return slope.numerator / y;
  }
};

struct ItakuraSaito : LossDefaults {
  static bool serves(double beta) { return beta == 0; }
  template <class T, class Beta>
  CUNMF_PORTABLE static Slope<T> slope(T v, T y, Beta /*beta*/) {
    return {capped(v * (1 / y) * (1 / y)), 1 / y};
  }
  template <class T, class Beta>
  CUNMF_PORTABLE static T value(T v, T y, Slope<T> /*slope*/, Beta /*beta*/) {
    return (v / y - 1) - logarithm(v / y);
  }
};

struct BetaDivergence : LossDefaults {
  static bool serves(double /*beta*/) { return true; }
  template <class T, class Beta>
  CUNMF_PORTABLE static Slope<T> slope(T v, T y, Beta beta) {
    const T power = raised(y, beta - 1);
    return {capped(v * capped(power / larger(y, T{Precision<T>::least}))), power};
  }
  template <class T, class Beta>
  CUNMF_PORTABLE static T value(T v, T y, Slope<T> slope, Beta beta) {
    return (raised(v, beta) + slope.denominator * ((beta - 1) * y - beta * v)) *
           (1 / (beta * (beta - 1)));
  }
};

template <class... Types>
struct LossList {};

// The first that serves a beta is used.
using Losses = LossList<Frobenius, KullbackLeibler, ItakuraSaito, BetaDivergence>;

}  // namespace cunmf
