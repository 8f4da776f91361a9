// The steps between Thrust's scans and sorts that cut a sparse matrix into pieces.
//
// A row is first divided into segments: one for each range of columns where it is long enough to
// gain from panels, and otherwise just one. Each segment is then cut to length.
#pragma once

#include "kernels/cuda/pieces.hpp"
#include "kernels/cuda/sparse_setup.cuh"

namespace cunmf::gpu {

struct Cutting {
  const Index* offsets;
  const std::int32_t* indices;
  Index rows;
  int piece_length;
  int undivided_length;  // the piece length in a row that is not divided
  Index ranges = 1;
  Index range_columns = 0;
  Index least_divided = INT64_MAX;  // the shortest row that is divided

  [[nodiscard]] __device__ Index length_of(Index row) const {
    return offsets[row + 1] - offsets[row];
  }
  [[nodiscard]] __device__ bool divides(Index row) const { return length_of(row) >= least_divided; }
};

struct Segment {
  Index begin;
  std::int32_t length;
  std::int32_t row;
};

// Two counts in one word, so that one scan sums both.
struct SplitCounts {
  Index extra_pieces;  // beyond one a row
  Index split_rows;

  [[nodiscard]] CUNMF_PORTABLE Index packed() const { return extra_pieces << 32 | split_rows; }
  CUNMF_PORTABLE static SplitCounts unpack(Index word) { return {word >> 32, word & 0xffffffff}; }
};

// Each list of counts has one entry more than it needs, so that its exclusive scan ends with the
// total.

// A divided row saves a gather from L2 for each entry, and spends `piece_cost` on each range.
static __global__ void count_savings(Cutting cutting, Index piece_cost, Index* counts) {
  for_each_index(cutting.rows + 1, [&](Index row) {
    const bool divided = row < cutting.rows && cutting.divides(row);
    counts[row] = divided ? cutting.length_of(row) - piece_cost * (cutting.ranges - 1) : 0;
  });
}

static __global__ void count_segments(Cutting cutting, Index* counts) {
  for_each_index(cutting.rows + 1, [&](Index row) {
    counts[row] = row < cutting.rows && cutting.divides(row) ? cutting.ranges : 1;
  });
}

// An undivided row has a piece even if it is empty, since something must write its zeros.
static __global__ void find_segments(Cutting cutting, const Index* first_segment, Index count,
                                     Segment* segments, Index* piece_counts) {
  for_each_index(count + 1, [&](Index i) {
    piece_counts[i] = 0;
    if (i == count) return;
    const Index row = first_at_least(first_segment, 0, cutting.rows, i + 1) - 1;
    Index begin = cutting.offsets[row];
    Index end = cutting.offsets[row + 1];
    if (cutting.divides(row)) {
      const Index column = (i - first_segment[row]) * cutting.range_columns;
      begin = first_at_least(cutting.indices, begin, end, column);
      end = first_at_least(cutting.indices, begin, smaller(end, begin + cutting.range_columns),
                           column + cutting.range_columns);
      piece_counts[i] = divide_up(end - begin, cutting.piece_length);
    } else {
      piece_counts[i] = larger(divide_up(end - begin, cutting.undivided_length), Index{1});
    }
    segments[i] = {begin, static_cast<std::int32_t>(end - begin), static_cast<std::int32_t>(row)};
  });
}

static __global__ void count_splits(const Index* first_segment, const Index* first_piece,
                                    Index rows, Index* counts) {
  for_each_index(rows + 1, [&](Index row) {
    const Index extra =
        row < rows ? first_piece[first_segment[row + 1]] - first_piece[first_segment[row]] - 1 : 0;
    counts[row] = SplitCounts{extra, extra > 0 ? 1 : 0}.packed();
  });
}

inline constexpr unsigned range_shift = 16;  // of a piece's range, in its key

// Longer pieces go first, and those that gather from the same stretch of G go together, so that
// they find it on chip or in L2. With ranges, each piece goes with the range of its middle.
__device__ inline std::uint32_t key_of(const Cutting& cutting, const Piece& piece) {
  const Index length = piece.length();
  if (cutting.range_columns == 0) {
    return length == cutting.piece_length ? cutting.indices[piece.begin()] : UINT32_MAX - length;
  }
  const Index range = length > 0
                          ? cutting.indices[piece.begin() + length / 2] / cutting.range_columns
                          : piece.row % cutting.ranges;
  return range << range_shift | ((cutting.divides(piece.row) ? 0xffff : 0x7fff) - length);
}

static __global__ void cut_pieces(Cutting cutting, const Segment* segments, Index count,
                                  const Index* first_piece, const Index* splits_before,
                                  Piece* pieces, SplitRow* splits, std::uint32_t* keys,
                                  std::uint32_t* order) {
  for_each_index(count, [&](Index s) {
    const Segment segment = segments[s];
    const int row = segment.row;
    const SplitCounts before = SplitCounts::unpack(splits_before[row]);
    const auto in_row = static_cast<int>(SplitCounts::unpack(splits_before[row + 1]).extra_pieces -
                                         before.extra_pieces + 1);
    const auto first_slot = static_cast<int>(before.extra_pieces + before.split_rows);
    const Index most = cutting.divides(row) ? cutting.piece_length : cutting.undivided_length;
    for (Index position = first_piece[s]; position < first_piece[s + 1]; ++position) {
      const auto i = static_cast<int>(position - row - before.extra_pieces);
      if (in_row > 1 && i == 0) splits[before.split_rows] = {row, first_slot, in_row};
      const Index skipped = (position - first_piece[s]) * most;
      const Piece piece{
          Piece::span_of(segment.begin + skipped, smaller(segment.length - skipped, most)), row,
          in_row > 1 ? first_slot + i : no_slot};
      pieces[position] = piece;
      keys[position] = key_of(cutting, piece);
      order[position] = position;
    }
  });
}

// `work` gets a measure of each piece's time, in entries. A piece's start costs about eight.
static __global__ void reorder_pieces(const Piece* from, const std::uint32_t* order, Index count,
                                      Piece* to, Index* work) {
  for_each_index(count + 1, [&](Index i) {
    if (i < count) to[i] = from[order[i]];
    work[i] = i < count ? to[i].length() + 8 : 0;
  });
}

struct RunStart {
  Index piece;
  Index work_before;
};

// Where each range's run of pieces starts, and where the last ends.
static __global__ void find_runs(const std::uint32_t* sorted_keys, Index count,
                                 const Index* work_before, Index ranges, RunStart* starts) {
  for_each_index(ranges + 1, [&](Index range) {
    const Index piece =
        range < ranges ? first_at_least(sorted_keys, 0, count, range << range_shift) : count;
    starts[range] = {piece, work_before[piece]};
  });
}

// Sorting by `keys` puts the longest rows first.
static __global__ void rank_rows(const Index* offsets, Index rows, std::uint32_t* keys,
                                 std::uint32_t* order) {
  for_each_index(rows, [&](Index row) {
    keys[row] = UINT32_MAX - (offsets[row + 1] - offsets[row]);
    order[row] = row;
  });
}

}  // namespace cunmf::gpu
