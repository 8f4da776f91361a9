// The only file that includes Thrust, which is slow to compile.
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/system/cuda/execution_policy.h>
#include <thrust/system_error.h>

#include <string>

#include "cuda/launch.cuh"
#include "cuda/pattern.hpp"
#include "kernels/cuda/sparse_setup.cuh"

namespace cunmf::gpu {
namespace {

struct ThrustAllocator {
  using value_type = char;
  Context* context;

  [[nodiscard]] char* allocate(std::size_t bytes) const {
    return static_cast<char*>(context->allocate(bytes));
  }
  void deallocate(char* pointer, std::size_t bytes) const { context->deallocate(pointer, bytes); }
};

// Calls `run` with a policy that uses the caller's stream and allocator.
template <class Run>
void with_thrust(Context& context, Run run) {
  ThrustAllocator allocator{&context};
  try {
    run(thrust::cuda::par_nosync(allocator).on(context.stream()));
  } catch (const thrust::system_error& error) {
    throw DeviceError(std::string("CUDA failed while preparing a sparse matrix: ") + error.what());
  }
}

void sort_by_key(Context& context, std::uint32_t* keys, std::uint32_t* values, Index count) {
  if (count == 0) return;
  with_thrust(context, [&](const auto& policy) {
    thrust::stable_sort_by_key(policy, keys, keys + count, values);
  });
}

// A radix sort copies keys and values, and keeps 1 KiB of counters for each few thousand of them.
std::size_t sort_bytes(Index count) {
  return bytes_for<std::uint32_t>(2 * count) + static_cast<std::size_t>(count) + (64U << 10U);
}

void cut_into_pieces(Context& context, Pattern& pattern, int piece_length) {
  const Index rows = pattern.rows;
  const Buffer<Index> counts = make_buffer<Index>(context, rows + 1);
  launch(context, count_splits, stride_grid(context, rows + 1), pattern.offsets, rows, piece_length,
         counts.get());
  with_thrust(context, [&](const auto& policy) {
    thrust::exclusive_scan(policy, counts.get(), counts.get() + rows + 1, counts.get(), Index{0});
  });
  const SplitCounts total = SplitCounts::unpack(context.read(counts.get() + rows));
  const Index count = rows + total.extra_pieces;
  pattern.counts = {count, total.split_rows, total.extra_pieces + total.split_rows};
  pattern.splits = make_buffer<SplitRow>(context, total.split_rows);
  pattern.pieces = make_buffer<Piece>(context, count);

  const auto unsorted = make_buffer<Piece>(context, count);
  const auto keys = make_buffer<std::uint32_t>(context, count);
  const auto order = make_buffer<std::uint32_t>(context, count);
  launch(context, cut_pieces, stride_grid(context, rows), pattern.offsets, pattern.indices, rows,
         piece_length, counts.get(), unsorted.get(), pattern.splits.get(), keys.get(), order.get());
  sort_by_key(context, keys.get(), order.get(), count);
  launch(context, reorder_pieces, stride_grid(context, count), unsorted.get(), order.get(), count,
         pattern.pieces.get());
}

MemoryNeed pieces_memory(Index rows, Index stored, int piece_length) {
  const PieceCounts most = most_pieces(rows, stored, piece_length);
  return {bytes_for<Piece>(most.pieces) + bytes_for<SplitRow>(most.split_rows),
          bytes_for<Index>(rows + 1) + bytes_for<Piece>(most.pieces) +
              bytes_for<std::uint32_t>(2 * most.pieces) + sort_bytes(most.pieces)};
}

template <class Integer>
const Integer* with_own_width(Context& context, IndexArray from, Index count,
                              Buffer<Integer>& copy) {
  if (from.wide == (sizeof(Integer) == 8)) return static_cast<const Integer*>(from.data);
  copy = make_buffer<Integer>(context, count);
  launch(context, convert_indices<Integer>, stride_grid(context, count), from, count, copy.get());
  return copy.get();
}

}  // namespace

int choose_piece_length(Index stored) {
  return power_of_two(stored / 32768, 32, 512);
}

PieceCounts most_pieces(Index rows, Index stored, int piece_length) {
  const Index extra = stored / piece_length;
  const Index split_rows = std::min(rows, extra);
  return {rows + extra, split_rows, extra + split_rows};
}

StructureCheck check_structure(Context& context, const Compressed& matrix) {
  const Faults none;
  const Buffer<Faults> faults = upload(context, &none, 1);
  launch(context, check_offsets, stride_grid(context, matrix.rows + 1), matrix.offsets, matrix.rows,
         matrix.stored, faults.get());
  launch(context, check_indices, stride_grid(context, matrix.stored), matrix.offsets,
         matrix.indices, matrix.rows, matrix.cols, matrix.stored, faults.get());
  const Faults found = context.read(faults.get());
  return {static_cast<Index>(found.offset), static_cast<Index>(found.index),
          found.order == none.order};
}

Pattern make_pattern(Context& context, const Compressed& matrix, int piece_length) {
  if (std::max(matrix.rows, matrix.cols) > INT32_MAX) {
    throw InvalidInput("a sparse matrix on the GPU may have at most 2^31 - 1 rows and columns");
  }
  Pattern pattern{matrix.rows, matrix.cols, matrix.stored};
  pattern.offsets = with_own_width(context, matrix.offsets, matrix.rows + 1, pattern.own_offsets);
  pattern.indices = with_own_width(context, matrix.indices, matrix.stored, pattern.own_indices);
  cut_into_pieces(context, pattern, piece_length);
  return pattern;
}

// A stable sort of the entries' rows by their columns leaves each column's rows in order.
Pattern transpose(Context& context, const Pattern& pattern, int piece_length) {
  const Index stored = pattern.stored;
  Pattern result{pattern.cols, pattern.rows, stored};
  result.own_offsets = make_buffer<Index>(context, result.rows + 1);
  result.own_indices = make_buffer<std::int32_t>(context, stored);
  result.offsets = result.own_offsets.get();
  result.indices = result.own_indices.get();
  {
    const auto columns = make_buffer<std::uint32_t>(context, stored);
    context.copy(columns.get(), pattern.indices, bytes_for<std::uint32_t>(stored));
    launch(context, expand_rows, stride_grid(context, pattern.counts.pieces * warp_lanes),
           pattern.pieces.get(), pattern.counts.pieces, result.own_indices.get());
    sort_by_key(context, columns.get(), reinterpret_cast<std::uint32_t*>(result.own_indices.get()),
                stored);
    launch(context, find_offsets, stride_grid(context, result.rows + 1), columns.get(), stored,
           result.rows, result.own_offsets.get());
  }
  cut_into_pieces(context, result, piece_length);
  return result;
}

MemoryNeed pattern_memory(const Compressed& matrix, bool with_transpose, int piece_length) {
  MemoryNeed need = pieces_memory(matrix.rows, matrix.stored, piece_length);
  if (!matrix.offsets.wide) need.kept += bytes_for<Index>(matrix.rows + 1);
  if (matrix.indices.wide) need.kept += bytes_for<std::int32_t>(matrix.stored);
  if (!with_transpose) return need;
  const MemoryNeed other = pieces_memory(matrix.cols, matrix.stored, piece_length);
  const std::size_t indices = bytes_for<std::int32_t>(matrix.stored);
  return {need.kept + other.kept + bytes_for<Index>(matrix.cols + 1) + indices,
          std::max({need.passing, other.passing, indices + sort_bytes(matrix.stored)})};
}

}  // namespace cunmf::gpu
