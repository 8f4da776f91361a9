// The seam between the solver and a processor, cut at algorithm steps so that a back end can fuse.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>

#include "core/executor.hpp"
#include "kernels/control.hpp"
#include "kernels/movement.hpp"
#include "kernels/newton_steps.hpp"
#include "kernels/shuffle.hpp"
#include "kernels/starts.hpp"
#include "kernels/steps.hpp"
#include "kernels/values.hpp"

namespace cunmf {

// What steps a solver is going to ask for. Beside its own, any solver may ask for moments, for a
// multiplicative KL update of W by entries, and, where V is dense, to measure Frobenius by entries.
struct Workload {
  FactorShape shape;
  Accumulation accumulation = Accumulation::product;
  Loss loss;
  Missing missing = Missing::error;
  bool both_sides = true;       // false: only Side::w, apart from moments
  bool in_blocks = false;       // H's updates come as accumulate and apply, and never in a Loop
  bool by_coordinates = false;  // its own updates are all Rule::coordinate
  bool may_round = false;  // they are extrapolated, for one fit, and need not be exact at first
  bool by_newton = false;  // it takes Newton steps too
};

// Float64 sums over a sparse V's stored entries, with y the entry of WH.
struct StoredResidual {
  double residual = 0;  // (v - y)², NaN entries left out
  double model = 0;     // y²
};

// Replays a fixed sequence of enqueued calls.
using Loop = std::function<void(Index times)>;

// Some or all of V's rows, as a back end has prepared them. W here means the same rows of W. There
// may be none, and sums over them are then zero. It must not outlive its back end.
template <class T>
class RowBlock {
 public:
  virtual ~RowBlock() = default;

  // ---- Set-up. These may allocate and block.

  // There will be no rebind_values(), so whatever only that needs can go.
  virtual void settle_values() {}
  // Allocates whatever the workload's steps need.
  virtual void reserve(const Workload& workload) = 0;
  // After reserve(): whether updates heed Update::rounding.
  [[nodiscard]] virtual bool rounds_early() const { return false; }
  // How many fits of rank k are best run side by side, given the memory that there is and that the
  // solver holds `bytes_per_fit` for each.
  [[nodiscard]] virtual int batch_size(int k, std::size_t bytes_per_fit) const = 0;
  // out = V·G for Side::w, or Vᵀ·G for Side::h. G may be negative, and is as wide as `out`.
  virtual void multiply(Side side, Tall<const T> G, Tall<T> out) = 0;
  // V is sparse, and the factors hold one fit.
  virtual StoredResidual stored_residual(Tall<const T> W, Tall<const T> Ht) = 0;
  // `body` only enqueues, with the same arguments every time. Making a loop does not run it, and
  // running it neither allocates nor waits. It lasts until the next reserve().
  virtual Loop make_loop(std::function<void()> body) {
    return [body = std::move(body)](Index times) {
      for (Index done = 0; done < times; ++done) body();
    };
  }

  // ---- Enqueued. These neither allocate nor wait, and can be captured in a graph.

  // V's values are now these, which may be the same array with new contents. Loops follow.
  virtual void rebind_values(const T* values) = 0;

  // F's sums, squares, Gram matrix and total_fitted, with no pass over V.
  virtual void sum_moments(const Step<T>& step) = 0;
  // The moments, and total_cross or total_divergence. F does not change.
  virtual void measure(const Step<T>& step) = 0;
  virtual void update(const Step<T>& step, const Update<T>& update) = 0;
  virtual void solve_rows(const Step<T>& step, const RowSolve<T>& solve) = 0;

  // An update of H in two calls, between which other blocks' sums are added to this one's. The
  // totals are those of `rows` alone, which may be none, and of this block's part of the
  // divergence, so that they too add up.
  virtual void accumulate(const Step<T>& step, const Update<T>& update, Sums<T> sums) = 0;
  virtual void apply(const Step<T>& step, const Update<T>& update, Sums<T> sums, RowRange rows) = 0;

  // The same four by Newton's method. `models` has models_length() for each row of Hᵀ.
  virtual void update(const Step<T>& step, const NewtonUpdate<T>& update) = 0;
  virtual void solve_rows(const Step<T>& step, const NewtonSolve<T>& solve) = 0;
  virtual void accumulate(const Step<T>& step, const NewtonUpdate<T>& update, T* models) = 0;
  virtual void apply(const Step<T>& step, const NewtonUpdate<T>& update, T* models,
                     RowRange rows) = 0;
};

template <class T>
class Backend : public Executor {
 public:
  // ---- Set-up. These may allocate and block. Views are in back-end memory unless it says not.

  // `V` is CSR.
  virtual StructureCheck check_structure(const MatrixView<T>& V) = 0;
  // V is dense with a unit stride on one axis, or canonical CSR or CSC with indices of either
  // width, and stays valid. Without `both_sides` only Side::w is ever read.
  virtual std::unique_ptr<RowBlock<T>> bind(const MatrixView<T>& V, bool both_sides) = 0;
  // The most that check_structure, summarize, a block of V, and the set-up calls on tall matrices
  // `widest` wide hold at once. Only V's format, sizes, strides and index widths are read.
  [[nodiscard]] virtual std::size_t workspace_bytes(const MatrixView<T>& V,
                                                    const Workload& workload, int widest) const = 0;

  // FᵀF with float64 products and sums, into cols × cols doubles on the host.
  virtual void gram(Tall<const T> F, double* host_gram) = 0;
  // out = F · mixer, where `host_mixer` is F.cols × out.width, row-major. `out` is not F.
  virtual void mix(Tall<const T> F, const T* host_mixer, Tall<T> out) = 0;
  // Each row of `out` is weighted_row of F's. `host_sizes` has an entry for each column.
  virtual void weigh_rows(Tall<const T> F, const T* host_sizes, double exponent, Tall<T> out) = 0;
  // out(i, j) = filled_value(host_fills[j], source(i, j), i). Both have a unit column stride, and
  // may be the same. A null source reads as zeros.
  virtual void fill(DenseView<T> out, DenseView<const T> source, const ColumnFill* host_fills) = 0;

  // ---- Enqueued. These neither allocate nor wait, and can be captured in a graph.

  // Any strides. Usable before bind().
  virtual void summarize(DenseView<const T> values, bool allow_nan, ValueSummary* summary) = 0;
  // to = from · scale, with the product in float64. Any strides, zero among them for `from`.
  virtual void copy_matrix(DenseView<T> to, DenseView<const T> from, double scale) = 0;
  // For each fit whose state has `rebalance` set, W's columns times control.balance and Hᵀ's over
  // it. The control has already changed the totals.
  virtual void rebalance(const Control& control, Tall<T> W, Tall<T> Ht) = 0;
  virtual void compare_rows(const RowWatch<T>& watch) = 0;
  virtual void shuffle(const Shuffle& shuffle, Tall<T> F) = 0;
};

}  // namespace cunmf
