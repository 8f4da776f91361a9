// Compiles the kernels once for each instruction set: Highway includes this file again for each.
#include "kernels/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <optional>
#include <tuple>
#include <utility>

#include "kernels/newton_row.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

// Arrays of vectors stay in registers only where their loops are unrolled.
#define CUNMF_UNROLL _Pragma("GCC unroll 32")

#include "kernels/cpu/vectors-inl.hpp"

#include "kernels/cpu/gemm-inl.hpp"
#include "kernels/cpu/lanes-inl.hpp"
#include "kernels/cpu/terms-inl.hpp"

#include "kernels/cpu/apply-inl.hpp"
#include "kernels/cpu/panel-inl.hpp"
#include "kernels/cpu/rows-inl.hpp"
#include "kernels/cpu/sparse-inl.hpp"

#include "kernels/cpu/newton-inl.hpp"

#include "kernels/cpu/stored-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

template <class T>
constexpr Kernels<T> table{lanes<T>,        gemm<T>,           transpose<T>,      copy<T>,
                           scale_values<T>, sparse_product<T>, sparse_entries<T>, panel_entries<T>,
                           apply<T>,        apply_to_rows<T>,  summarize<T>,      fill_row<T>,
                           wide_dot<T>,     panel_hessians<T>, newton_update<T>,  newton_solve<T>,
                           rows_moved<T>};

const Kernels<float>* float_kernels() {
  return &table<float>;
}

const Kernels<double>* double_kernels() {
  return &table<double>;
}

std::int64_t target() {
  return HWY_TARGET;
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cunmf::cpu {

HWY_EXPORT(float_kernels);
HWY_EXPORT(double_kernels);
HWY_EXPORT(target);

template <>
const Kernels<float>& kernels() {
  return *HWY_DYNAMIC_DISPATCH(float_kernels)();
}

template <>
const Kernels<double>& kernels() {
  return *HWY_DYNAMIC_DISPATCH(double_kernels)();
}

const char* instruction_set() {
  const std::int64_t chosen = HWY_DYNAMIC_DISPATCH(target)();
  return chosen == HWY_AVX3 ? "AVX-512" : hwy::TargetName(chosen);
}

}  // namespace cunmf::cpu
#endif
