// What the scalar code shared by the CPU and the GPU needs from either compiler.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include <cunmf/matrix.hpp>

#ifdef __CUDACC__
#define CUNMF_PORTABLE __host__ __device__ __forceinline__
// For a template that calls what it is given, which may exist only on the host or on the device.
#define CUNMF_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define CUNMF_EITHER_SIDE
#define CUNMF_PORTABLE inline __attribute__((always_inline))
#endif

#define CUNMF_PRAGMA(text) _Pragma(#text)
#if defined(_OPENMP) && !defined(__CUDACC__)
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CUNMF_SIMD_SUM(sum) CUNMF_PRAGMA(omp simd reduction(+ : sum))
#else
#define CUNMF_SIMD_SUM(sum)
#endif

namespace cunmf {

// Plain selects, which both compilers turn into one instruction. A NaN in `a` is kept.
template <class T>
CUNMF_PORTABLE T larger(T a, T b) {
  return a < b ? b : a;
}

template <class T>
CUNMF_PORTABLE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
CUNMF_PORTABLE bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

CUNMF_PORTABLE Index divide_up(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

CUNMF_PORTABLE Index round_up(Index value, Index multiple) {
  return divide_up(value, multiple) * multiple;
}

// A vector of numbers has the precision of one.
template <class T>
struct Precision : Precision<typename T::Scalar> {};

template <>
struct Precision<float> {
  static constexpr float epsilon = FLT_EPSILON;
  static constexpr float least = FLT_MIN;
  static constexpr float most = FLT_MAX;
};

template <>
struct Precision<double> {
  static constexpr double epsilon = DBL_EPSILON;
  static constexpr double least = DBL_MIN;
  static constexpr double most = DBL_MAX;
};

}  // namespace cunmf
