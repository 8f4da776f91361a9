#include "cuda/algorithms.hpp"
#include "cuda/launch.cuh"
#include "cuda/pattern.hpp"
#include "kernels/cuda/sparse_setup.cuh"

namespace cunmf::gpu {
namespace {

template <class Integer>
const Integer* with_own_width(Context& context, IndexArray from, Index count,
                              Buffer<Integer>& copy) {
  if (from.wide == (sizeof(Integer) == 8)) return static_cast<const Integer*>(from.data);
  copy = make_buffer<Integer>(context, count);
  launch(context, convert_indices<Integer>, stride_grid(context, count), from, count, copy.get());
  return copy.get();
}

}  // namespace

StructureCheck check_structure(Context& context, const Compressed& matrix) {
  const Faults none{};
  const Buffer<Faults> faults = upload(context, &none, 1);
  launch(context, check_offsets, stride_grid(context, matrix.rows + 1), matrix.offsets, matrix.rows,
         matrix.stored, faults.get());
  launch(context, check_indices, stride_grid(context, matrix.stored), matrix.offsets,
         matrix.indices, matrix.rows, matrix.cols, matrix.stored, faults.get());
  const Faults found = context.read(faults.get());
  return {static_cast<Index>(found.offset), static_cast<Index>(found.index),
          found.order == none.order};
}

Pattern make_pattern(Context& context, const Compressed& matrix) {
  if (std::max(matrix.rows, matrix.cols) > INT32_MAX) {
    throw InvalidInput("a sparse matrix on the GPU may have at most 2^31 - 1 rows and columns");
  }
  Pattern pattern{matrix.rows, matrix.cols, matrix.stored};
  pattern.offsets = with_own_width(context, matrix.offsets, matrix.rows + 1, pattern.own_offsets);
  pattern.indices = with_own_width(context, matrix.indices, matrix.stored, pattern.own_indices);
  return pattern;
}

// A stable sort of the entries by their columns leaves each column's rows in order. Sorting their
// rows and their places apart takes less memory than sorting both together.
Transpose transpose(Context& context, const Pattern& pattern) {
  const Index stored = pattern.stored;
  const auto columns = make_buffer<std::uint32_t>(context, stored);
  const auto sort_numbers = [&](auto number, void* numbers) {
    auto* out = static_cast<std::uint32_t*>(numbers);
    context.copy(columns.get(), pattern.indices, bytes_for<std::uint32_t>(stored));
    launch(context, number, stride_grid(context, pattern.rows * warp_lanes), pattern.offsets,
           pattern.rows, out);
    sort_by_key(context, columns.get(), out, stored);
  };
  Transpose result{{pattern.cols, pattern.rows, stored},
                   make_buffer<std::uint32_t>(context, stored)};
  Pattern& flipped = result.pattern;
  flipped.own_offsets = make_buffer<Index>(context, flipped.rows + 1);
  flipped.own_indices = make_buffer<std::int32_t>(context, stored);
  flipped.offsets = flipped.own_offsets.get();
  flipped.indices = flipped.own_indices.get();
  sort_numbers(number_rows, flipped.own_indices.get());
  sort_numbers(number_places, result.places.get());
  launch(context, find_offsets, stride_grid(context, flipped.rows + 1), columns.get(), stored,
         flipped.rows, flipped.own_offsets.get());
  return result;
}

MemoryNeed pattern_memory(const Compressed& matrix, bool with_transpose) {
  const std::size_t indices = bytes_for<std::int32_t>(matrix.stored);
  MemoryNeed need;
  if (!matrix.offsets.wide) need.kept += bytes_for<Index>(matrix.rows + 1);
  if (matrix.indices.wide) need.kept += indices;
  if (!with_transpose) return need;
  return {need.kept + bytes_for<Index>(matrix.cols + 1) + 2 * indices,
          indices + sort_bytes(matrix.stored)};
}

}  // namespace cunmf::gpu
