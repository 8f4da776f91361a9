// Where a sparse matrix's entries are, in the form that the kernels read.
#pragma once

#include "cuda/context.hpp"
#include "kernels/cuda/pieces.hpp"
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

struct PieceCounts {
  Index pieces = 0;
  Index split_rows = 0;
  Index slots = 0;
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
  PieceCounts counts;
  Buffer<Piece> pieces;
  Buffer<SplitRow> splits;
};

// Short pieces keep a small matrix's longest row from holding up the GPU; long ones keep a large
// matrix's partial sums few.
int choose_piece_length(Index stored);

// No matrix of this size has more.
PieceCounts most_pieces(Index rows, Index stored, int piece_length);

// These block.
StructureCheck check_structure(Context& context, const Compressed& matrix);
Pattern make_pattern(Context& context, const Compressed& matrix, int piece_length);
Pattern transpose(Context& context, const Pattern& pattern, int piece_length);

struct MemoryNeed {
  std::size_t kept = 0;
  std::size_t passing = 0;  // the most held beyond that at any time
};

MemoryNeed pattern_memory(const Compressed& matrix, bool with_transpose, int piece_length);

}  // namespace cunmf::gpu
