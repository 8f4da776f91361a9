// Small kernels around the iteration: checks, copies, starts and the control.
#pragma once

#include "kernels/control.hpp"
#include "kernels/cuda/warp.cuh"
#include "kernels/movement.hpp"
#include "kernels/shuffle.hpp"
#include "kernels/starts.hpp"

namespace cunmf::gpu {

template <class T>
__device__ T& entry_of(const DenseView<T>& view, Index row, Index col) {
  return view.data[row * view.row_stride + col * view.col_stride];
}

__device__ inline void merge_summaries(const ValueSummary& own, ValueSummary* out) {
  const ValueSummary merged =
      merge_block(own, [](const ValueSummary& a, const ValueSummary& b) { return merge(a, b); });
  if (threadIdx.x == 0) *out = merged;
}

// One summary a block. Where `values` is the caller's view transposed, positions are the caller's.
template <class T>
__global__ void summarize_values(DenseView<const T> values, bool transposed, bool allow_nan,
                                 ValueSummary* parts) {
  ValueSummary summary;
  for_each_entry(values.rows, values.cols, [&](Index row, Index col) {
    const Index position = transposed ? col * values.rows + row : row * values.cols + col;
    summary = merge(summary, summarize_entry(entry_of(values, row, col), position, allow_nan));
  });
  merge_summaries(summary, parts + blockIdx.x);
}

// Grid: one block.
static __global__ void add_summaries(const ValueSummary* parts, int count, ValueSummary* out) {
  ValueSummary summary;
  for (int i = threadIdx.x; i < count; i += blockDim.x) summary = merge(summary, parts[i]);
  merge_summaries(summary, out);
}

template <class T>
__global__ void copy_scaled(DenseView<T> to, DenseView<const T> from, double scale) {
  for_each_entry(to.rows, to.cols, [&](Index row, Index col) {
    entry_of(to, row, col) = static_cast<T>(entry_of(from, row, col) * scale);
  });
}

template <class T>
__global__ void add_entries(T* to, const T* from, Index count) {
  for (Index i = thread_in_grid(); i < count; i += threads_in_grid()) to[i] += from[i];
}

template <class T>
__global__ void fill_columns(DenseView<T> out, DenseView<const T> source, const ColumnFill* fills) {
  for_each_entry(out.rows, out.cols, [&](Index row, Index col) {
    const T given = source.data == nullptr ? 0 : entry_of(source, row, col);
    entry_of(out, row, col) = filled_value(fills[col], given, row);
  });
}

// Grid: a thread for each row.
template <class T>
__global__ void weigh_each_row(DenseView<const T> F, const T* sizes, double exponent,
                               DenseView<T> out) {
  const Index row = thread_in_grid();
  if (row < F.rows)
    weighted_row(&entry_of(F, row, 0), sizes, static_cast<int>(F.cols), exponent,
                 &entry_of(out, row, 0));
}

// Grid: (any, fits).
template <class T>
__global__ void shuffle_factor(Shuffle shuffle, T* factor, Index rows) {
  shuffle_rows(shuffle, blockIdx.y, factor, thread_in_grid(), threads_in_grid(), rows);
}

static __global__ void control_fits(Control control) {
  take_turn();
  const auto index = static_cast<int>(thread_in_grid());
  if (index < control.fit_count) run_control(control, control.first_fit + index);
}

// Grid: (at most most_watch_parts, fits), as merge_block asks.
template <class T>
__global__ void move_rows(RowWatch<T> watch) {
  take_turn();
  const int fit = blockIdx.y;
  if (!is_watched(watch.states[fit])) return;
  double moved = 0;
  for (Index row = thread_in_grid(); row < watch.rows; row += threads_in_grid()) {
    moved += row_movement(watch, fit, row);
  }
  moved = merge_block(moved, [](double a, double b) { return a + b; });
  if (threadIdx.x == 0) watch.parts[fit * most_watch_parts + blockIdx.x] = moved;
}

// Grid: (1, fits), as merge_block asks.
template <class T>
__global__ void add_movement(RowWatch<T> watch, Index parts) {
  take_turn();
  const int fit = blockIdx.y;
  const double moved =
      sum_list(watch.parts + fit * most_watch_parts, is_watched(watch.states[fit]) ? parts : 0);
  if (threadIdx.x == 0) watch.moved[fit] = moved;
}

// Grid: (any, control.fit_count). It is nearly always launched only to return at once.
template <class T>
__global__ void rebalance_factors(Control control, T* W, Index w_rows, T* Ht, Index h_rows) {
  take_turn();
  const FactorShape& shape = control.shape;
  const int fit = control.first_fit + static_cast<int>(blockIdx.y);
  if (!control.states[fit].rebalance) return;
  for_each_entry(w_rows + h_rows, shape.k, [&](Index row, Index j) {
    const double balance = control.balance[fit * shape.k + j];
    const bool in_w = row < w_rows;
    T& entry =
        (in_w ? W + row * shape.width : Ht + (row - w_rows) * shape.width)[fit * shape.stride + j];
    entry = static_cast<T>(in_w ? entry * balance : entry / balance);
  });
}

}  // namespace cunmf::gpu
