// Compiles the kernels once for each instruction set: Highway includes this file again for each.
// Only Highway's headers are used, so that nothing needs its library at run time.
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

#include "kernels/cpu/instruction_sets.hpp"
#include "kernels/newton_row.hpp"

// AVX-512, AVX2 and the baseline; on Arm, NEON alone, since tiles need vectors of a known size.
// The better a target, the lower its bit.
#ifdef __x86_64__
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#else
#define HWY_DISABLED_TARGETS ((HWY_NEON - 1) | HWY_RVV)
#define HWY_COMPILE_ONLY_STATIC
#endif
#define HWY_IS_DEBUG_BUILD 0  // its assertions call the library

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

InstructionSet described() {
  return {HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET), &table<float>,
          &table<double>};
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cunmf::cpu {

std::vector<InstructionSet> runnable_instruction_sets() {
  std::vector<InstructionSet> sets;
#ifdef __x86_64__
  __builtin_cpu_init();  // for a caller's static constructor
  [[maybe_unused]] const bool has_avx2 = __builtin_cpu_supports("avx2") &&
                                         __builtin_cpu_supports("fma") &&
                                         __builtin_cpu_supports("bmi2");
#if HWY_TARGETS & HWY_AVX3 & ~HWY_STATIC_TARGET
  if (has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    sets.push_back(N_AVX3::described());
  }
#endif
#if HWY_TARGETS & HWY_AVX2 & ~HWY_STATIC_TARGET
  if (has_avx2) sets.push_back(N_AVX2::described());
#endif
#endif
  sets.push_back(HWY_STATIC_DISPATCH(described)());
  return sets;
}

}  // namespace cunmf::cpu
#endif
