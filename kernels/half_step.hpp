// One half step: with F the factor that changes and G the fixed one, accumulate over V, apply a
// rule to each row of F, and sum what the next step and the control need.
#pragma once

#include <cunmf/options.hpp>

#include "kernels/control.hpp"
#include "kernels/divergence.hpp"
#include "kernels/rules.hpp"
#include "kernels/totals.hpp"
#include "kernels/values.hpp"

namespace cunmf {

// Which factor is F. For Side::h, F is Hᵀ and V is read transposed.
enum class Side { w, h };

inline Side opposite(Side side) {
  return side == Side::w ? Side::h : Side::w;
}

enum class Rule {
  moments,  // no pass over V and no change: only F's sums, squares, Gram and total_fitted
  measure,  // no change: the moments, and total_cross or total_divergence
  multiplicative,
  coordinate,  // Accumulation::product only
};

enum class Accumulation {
  // Frobenius with nothing missing. The numerator is B = V·G and the denominator F·Q, with Q from
  // G's totals. Gives total_cross_before, total_cross and total_fitted.
  product,
  // Numerator and denominator are the sums of entry_terms(v, F·Gᵀ) times G's rows, and WH is never
  // stored. Gives total_divergence where HalfStep::needs_divergence asks. A sparse V's absent
  // entries are zeros unless `missing` is Missing::ignore_absent. For Frobenius and KL those zeros
  // come from G's totals (see beyond_background); for any other beta all of WH is formed in tiles.
  // KL with Missing::error has G's column sums as its whole denominator.
  entries,
};

// How Accumulation::entries goes for one loss.
struct EntriesMethod {
  bool tiled;             // all of WH is formed, and not only V's stored entries
  bool has_background;    // absent entries are zeros whose terms come from G's totals
  bool has_denominator;   // a denominator is accumulated
  bool adds_column_sums;  // G's column sums are part of the denominator

  EntriesMethod(bool sparse, double beta, Missing missing) {
    const bool absent_are_zeros = sparse && missing != Missing::ignore_absent;
    const bool kl = loss_kind(beta) == LossKind::kullback_leibler;
    has_background = absent_are_zeros && (kl || loss_kind(beta) == LossKind::frobenius);
    tiled = !sparse || (absent_are_zeros && !has_background);
    has_denominator = !(kl && missing == Missing::error);
    adds_column_sums = kl && (has_background || !has_denominator);
  }
};

// Across processes, H's step is cut in two, and the processes' sums are added in between.
enum class Phase {
  whole,
  // Step 1 alone, for all of F's rows, into `numerators` and `denominators`. Nothing that comes
  // from G's totals is added. The accumulated divergence is kept for the apply that follows.
  accumulate,
  // Steps 2 to 4, for F's rows [first_row, first_row + row_count), which may be none. The totals
  // are those rows' alone, plus the kept divergence, so that they add up across processes.
  apply,
};

// All pointers are to back-end memory.
//
// For each running fit and each row, in this order:
//  1. Accumulate.
//  2. Apply the rule `sweeps` times to components [first_free, k). A coordinate sweep takes them
//     in rising order; a multiplicative one takes all at once. Call the outcome `next`.
//  3. If `previous` is set: multiplicative steps go through lift_from_zero, then F' is
//     extrapolate_ratio or extrapolate_step of (next, previous, the fit's weight), and `next` is
//     saved in `previous`. Otherwise F' is `next`. Only coordinate steps with `previous` set sum
//     total_change, from F to F'.
//  4. Add F' to the totals. Totals that a step does not give are unspecified but finite.
//
// If `row_states` is set, there is one fit and each row stops by its own test. A row whose state
// is row_finished is left alone. Any other is tested by row_has_converged after each sweep; if it
// passes, F' is that sweep's outcome and its state becomes row_finished. Otherwise, where
// `previous` is set (multiplicative, one sweep, lifted), the new state is next_row_weight(state,
// slope), and the row is extrapolated by the smaller of its old and new states. The only total is
// total_active_rows.
template <class T>
struct HalfStep {
  Side side = Side::w;
  Rule rule = Rule::multiplicative;
  Accumulation accumulation = Accumulation::product;
  FactorShape shape;

  T* factor = nullptr;
  const T* fixed = nullptr;
  double* totals = nullptr;
  const double* fixed_totals = nullptr;
  // As large as `factor`, finite at first, and laid out as the back end likes.
  T* previous = nullptr;
  // One a row, padded as the factor's rows are.
  T* row_states = nullptr;
  // A fit that is not running keeps its factor and its totals. Null means that all are running.
  const FitState* states = nullptr;
  // V's, for floors_for and inverse_curvature.
  const ValueSummary* summary = nullptr;

  // Read only by a back end that rounds early; null is false. Whether F' goes onto the 16-bit grid
  // before step 4, and whether the last step to write G did the same.
  const bool* rounds = nullptr;
  const bool* fixed_is_rounded = nullptr;

  double beta = 2;
  Missing missing = Missing::error;
  bool needs_divergence = false;
  int sweeps = 1;  // more than one only with Accumulation::product
  int first_free = 0;
  RuleConstants<T> constants;

  // Other than `whole` only for Side::h with a multiplicative or coordinate rule.
  Phase phase = Phase::whole;
  // Each as large as `factor`, and laid out as the back end likes within each run of Padding::rows
  // rows. `denominators` is null for a product, and for KL with Missing::error.
  T* numerators = nullptr;
  T* denominators = nullptr;
  Index first_row = 0;  // a multiple of Padding::rows
  Index row_count = 0;
};

}  // namespace cunmf
