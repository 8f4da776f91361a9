// Where a sparse matrix's entries are, with indices of the widths that the kernels read.
#pragma once

#include "cuda/context.hpp"
#include "kernels/values.hpp"

namespace cunmf::gpu {

// A caller's CSR structure, in device memory.
struct Compressed {
  Index rows = 0;
  Index cols = 0;
  Index stored = 0;
  IndexArray offsets;
  IndexArray indices;
};

struct Pattern {
  Index rows = 0;
  Index cols = 0;
  Index stored = 0;
  // The caller's arrays where they have these widths, and otherwise the two buffers below.
  const Index* offsets = nullptr;
  const std::int32_t* indices = nullptr;
  Buffer<Index> own_offsets;
  Buffer<std::int32_t> own_indices;
};

struct Transpose {
  Pattern pattern;
  Buffer<std::uint32_t> places;  // of each entry, within its row of the original
};

// These may block.
StructureCheck check_structure(Context& context, const Compressed& matrix);
Pattern make_pattern(Context& context, const Compressed& matrix);
Transpose transpose(Context& context, const Pattern& pattern);

struct MemoryNeed {
  std::size_t kept = 0;
  std::size_t passing = 0;  // the most held beyond that at any time
};

MemoryNeed pattern_memory(const Compressed& matrix, bool with_transpose);

}  // namespace cunmf::gpu
