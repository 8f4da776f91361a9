// What the solver asks of a block of V's rows. F is the factor in hand and G the fixed one. Every
// pointer is to back-end memory.
#pragma once

#include <cunmf/options.hpp>

#include "kernels/control.hpp"
#include "kernels/loss.hpp"
#include "kernels/rules.hpp"
#include "kernels/totals.hpp"
#include "kernels/values.hpp"

namespace cunmf {

// Which factor is F. For Side::h, F is Hᵀ and V is read transposed.
enum class Side { w, h };

inline Side opposite(Side side) {
  return side == Side::w ? Side::h : Side::w;
}

enum class Accumulation {
  // A quadratic loss with nothing missing. The numerator is B = V·G and the denominator F·Q, with Q
  // from G's totals. Gives total_cross_before, total_cross and total_fitted.
  product,
  // Numerator and denominator are the sums of entry_terms(v, F·Gᵀ) times G's rows, and WH is never
  // stored. A sparse V's absent entries are zeros unless `missing` is Missing::ignore_absent. Those
  // zeros come from G's totals if the loss has a Background, and otherwise all of WH is formed.
  entries,
};

inline Accumulation accumulation_for(const Loss& loss, Missing missing) {
  return loss.is_quadratic() && missing == Missing::error ? Accumulation::product
                                                          : Accumulation::entries;
}

// How Accumulation::entries goes for one loss.
struct EntriesMethod {
  bool tiled;             // all of WH is formed, and not only V's stored entries
  bool has_background;    // absent entries are zeros whose terms come from G's totals
  bool has_denominator;   // a denominator is accumulated
  bool adds_column_sums;  // G's column sums are part of the denominator

  EntriesMethod(bool sparse, const Loss& loss, Missing missing) {
    const bool absent_are_zeros = sparse && missing != Missing::ignore_absent;
    const bool by_sums = loss.background() == Background::sums;
    has_background = absent_are_zeros && loss.background() != Background::none;
    tiled = !sparse || (absent_are_zeros && !has_background);
    has_denominator = !(by_sums && missing == Missing::error);
    adds_column_sums = by_sums && (has_background || !has_denominator);
  }
};

// What every step is about. Each ends by putting F's totals in `totals`; those that it does not
// give are unspecified but finite.
template <class T>
struct Step {
  Side side = Side::w;
  FactorShape shape;
  T* factor = nullptr;
  const T* fixed = nullptr;
  double* totals = nullptr;
  const double* fixed_totals = nullptr;
  const ValueSummary* summary = nullptr;  // the whole V's, for floors
  Loss loss;
  Missing missing = Missing::error;
  Accumulation accumulation = Accumulation::product;
};

enum class Rule {
  multiplicative,  // all components at once
  coordinate,      // one at a time, in rising order; Accumulation::product only
};

// Read only by a block that rounds early; null is false.
struct EarlyRounding {
  const bool* of_factor = nullptr;  // F' goes onto the 16-bit grid before its totals are taken
  const bool* of_fixed = nullptr;   // the last step to write G did the same
};

// For each running fit and each row of F, in this order:
//  1. Accumulate over V.
//  2. Apply the rule `sweeps` times to components [first_free, k). Call the outcome `next`.
//  3. Without `previous`, F' is `next`. With it, a multiplicative step goes through lift_from_zero,
//     then F' is extrapolate_ratio or extrapolate_step of (next, previous, the fit's weight), and
//     `next` is saved in `previous`. A coordinate step then also gives total_change.
template <class T>
struct Update {
  Rule rule = Rule::multiplicative;
  int sweeps = 1;  // more than one only with Accumulation::product
  int first_free = 0;
  RuleConstants<T> constants;
  // As large as F, finite at first, and laid out as the back end likes within each run of
  // Padding::rows rows.
  T* previous = nullptr;
  // A fit that is not running keeps its factor and its totals. Null means that all are running.
  const FitState* states = nullptr;
  bool needs_divergence = false;  // total_divergence, from Accumulation::entries
  EarlyRounding rounding;
};

// An update of one fit's W in which each row stops by its own test. A row whose state is
// row_finished is left alone. Any other is tested by row_has_converged after each sweep; if it
// passes, F' is that sweep's outcome and its state becomes row_finished. Otherwise, where
// `previous` is set (multiplicative, one sweep, lifted), the new state is next_row_weight(state,
// slope), and the row is extrapolated by the smaller of its old and new states. The only total is
// total_active_rows.
template <class T>
struct RowSolve {
  Rule rule = Rule::multiplicative;
  int sweeps = 1;
  RuleConstants<T> constants;
  T* previous = nullptr;
  const FitState* states = nullptr;
  T* row_states = nullptr;  // one a row, padded as F's rows are
};

// What a pass over V gives for all of H, short of anything that comes from G's totals, so that
// blocks' sums add up. Both are laid out as Update::previous is. `denominators` is null unless the
// EntriesMethod has one.
template <class T>
struct Sums {
  T* numerators = nullptr;
  T* denominators = nullptr;
};

struct RowRange {
  Index first = 0;  // a multiple of Padding::rows
  Index count = 0;
};

}  // namespace cunmf
