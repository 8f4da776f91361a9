// How lanes walk a piece of a sparse row, and gather a row of G for each stored entry.
//
// A team of 8 to 32 lanes takes one piece. Each lane holds a quad of the result and gathers 16
// bytes at a time, four gathers in flight. The team reads whole sectors of its entries, ahead of
// their use, and hands them round by shuffles. Where four lanes span a row of G, each half of the
// team takes half of the entries. Pieces come sorted by length, so the teams of a warp finish
// together. V is read with the streaming hint, to leave the caches to G.
#pragma once

#include "kernels/cuda/panel.hpp"
#include "kernels/cuda/pieces.hpp"
#include "kernels/cuda/warp.cuh"

namespace cunmf::gpu {

inline constexpr int batch = 4;  // entries gathered at once; a row of G has at least as many lanes

inline constexpr Piece no_piece{0, -1, no_slot};

CUNMF_PORTABLE constexpr int team_size(int row_lanes) {
  return row_lanes < 8 ? 8 : row_lanes;
}

struct Team {
  int lanes;  // that span a row of G
  int size;
  int lane;  // among those that span the row
  Piece piece;

  __device__ Team(const Piece& own, int row_lanes)
      : lanes(row_lanes),
        size(team_size(row_lanes)),
        lane(lane_in_warp() & (row_lanes - 1)),
        piece(own) {}

  // For a grid with a team for each piece.
  template <class T>
  static __device__ Team in_grid(const PieceList<T>& V, int lanes) {
    const Index index = thread_in_grid() >> (__ffs(team_size(lanes)) - 1);
    return {index < V.count ? V.pieces[index] : Piece{no_piece}, lanes};
  }

  [[nodiscard]] __device__ int member() const { return lane_in_warp() & (size - 1); }
  // Whether this lane is one of those that write the piece's sums.
  [[nodiscard]] __device__ bool writes() const { return has_piece() && member() == lane; }

  // Gives both halves of a team the sum of theirs. Called by the whole warp.
  template <class T>
  __device__ void add_halves(Quad<T>& sum) const {
    if (size == lanes) return;
#pragma unroll
    for (int i = 0; i < quad; ++i) sum[i] += __shfl_xor_sync(all_lanes, sum[i], batch);
  }

  [[nodiscard]] __device__ bool has_piece() const { return piece.row >= 0; }

  // Calls visit(places, value, first) for each batch, on the whole warp. Entry u of the batch is at
  // places[u] in G, or no_column past the end, and its value is in lane first + u.
  template <class T, class Rows, class Visit>
  __device__ void walk(const PieceList<T>& V, const Rows& G, Visit visit) const {
    const int length = piece.length();
    const int longest = most_in_warp(length, size);
    // A lane holds entries `own`, `own + size` and so on, and those before `skew` hold theirs a
    // load later.
    const int skew = static_cast<int>(piece.begin()) & (size - 1);
    const int own = member() - skew;
    const auto read = [&](int entry) {
      const bool present = static_cast<unsigned>(entry) < static_cast<unsigned>(length);
      const Index position = piece.begin() + static_cast<unsigned>(entry);
      return Entry<T>{present ? __ldcs(V.indices + position) : no_column,
                      present ? __ldcs(V.values + position) : 0};
    };
    Entry<T> early = read(own);
    Entry<T> late = read(own + size);
    for (int done = 0; done < longest; done += size) {
      const Entry<T> entry = own < 0 ? late : early;
      early = late;
      late = read(own + done + 2 * size);
      const int place = G.place_of(entry.column);
      const int count = smaller(lanes, longest - done);
#pragma unroll 1
      for (int taken = 0; taken < count; taken += batch) {
        const int first = skew + taken + member() - lane;
        int places[batch];
#pragma unroll
        for (int u = 0; u < batch; ++u) places[u] = from_lane(place, first + u);
        visit(places, entry.value, first);
      }
    }
  }

  // `source` is taken modulo the team's size.
  template <class T>
  [[nodiscard]] __device__ T from_lane(T value, int source) const {
    return __shfl_sync(all_lanes, value, source, size);
  }

  // Sums each of a batch's four numbers over a row's lanes, and gives a lane sum number lane % 4.
  // Trading halves takes three shuffles where four separate sums would take eight.
  template <class T>
  [[nodiscard]] __device__ T sum_batch(const T (&parts)[batch]) const {
    const bool odd = (lane & 1) != 0;
    const bool high = (lane & 2) != 0;
    const T low_pair = trade(odd, parts[0], parts[1], 1);
    const T high_pair = trade(odd, parts[2], parts[3], 1);
    T sum = trade(high, low_pair, high_pair, 2);
    for (int distance = batch; distance < lanes; distance *= 2) {
      sum += __shfl_xor_sync(all_lanes, sum, distance);
    }
    return sum;
  }

 private:
  template <class T>
  struct Entry {
    int column;
    T value;
  };

  template <class T>
  static __device__ T trade(bool keep_second, T first, T second, int distance) {
    return (keep_second ? second : first) +
           __shfl_xor_sync(all_lanes, keep_second ? first : second, distance);
  }
};

// One lane's quad of each row of G, in device memory.
template <class T>
struct PlainRows {
  const T* quads;  // of the first row
  int width;
  bool wanted;  // otherwise this lane reads zeros

  [[nodiscard]] __device__ int place_of(int column) const { return column; }

  // An unsigned row times a pitch in bytes is one instruction, where a signed index takes nine.
  [[nodiscard]] const __device__ T* address(int place) const {
    const auto pitch = static_cast<std::uint32_t>(width * sizeof(T));
    const char* row = reinterpret_cast<const char*>(quads) +
                      std::uint64_t{static_cast<std::uint32_t>(place)} * pitch;
    return reinterpret_cast<const T*>(row);
  }

  __device__ void gather(Quad<T> (&rows)[batch], const int (&places)[batch]) const {
#pragma unroll
    for (int u = 0; u < batch; ++u) {
      rows[u] = wanted && places[u] != no_column ? load_quad(address(places[u])) : Quad<T>{};
    }
  }

  [[nodiscard]] __device__ PlainRows shifted(int columns) const {
    return {quads + columns, width, wanted};
  }
};

// The same, with a panel in shared memory. Row i of the panel has place -2 - i, so no_column finds
// the row of zeros before the first.
template <PanelKind kind, int lanes, int threads>
class PanelRows {
 public:
  // Called by the whole block, which copies the panel. A lane that wants nothing must still point
  // into G: it gathers like the others, and its sums are not used.
  __device__ PanelRows(const PlainRows<float>& G, const PanelList& panels, const PanelTask& task)
      : G_{own_quad(no_column), G.quads, static_cast<std::uint32_t>(G.width * sizeof(float))},
        rows_(panels.rows),
        first_(task.first_column) {
    const int count = kind == PanelKind::ranges ? smaller(rows_, panels.all_rows - first_) : rows_;
    if constexpr (kind == PanelKind::commonest) {
      for (int i = static_cast<int>(threadIdx.x); i < count; i += threads) {
        table()[i] = panels.columns[i];
      }
      __syncthreads();
    }
    if (threadIdx.x < lanes) store_quad(own_quad(no_column), Quad<float>{});
#pragma unroll 4
    for (int i = static_cast<int>(threadIdx.x) / lanes; i < count; i += threads / lanes) {
      const int column = kind == PanelKind::ranges ? first_ + i : larger(table()[i], 0);
      store_quad(own_quad(-2 - i), load_quad(G.address(column)));
    }
    __syncthreads();
  }

  [[nodiscard]] __device__ int place_of(int column) const {
    if constexpr (kind == PanelKind::ranges) {
      const int i = column - first_;
      return static_cast<unsigned>(i) < static_cast<unsigned>(rows_) ? -2 - i : column;
    }
    if (column == no_column) return column;
    const int one = panel_place(column, 0, rows_);
    const int other = panel_place(column, 1, rows_);
    const bool in_one = table()[one] == column;
    const bool in_other = table()[other] == column;
    return in_one ? -2 - one : (in_other ? -2 - other : column);
  }

  __device__ void gather(Quad<float> (&rows)[batch], const int (&places)[batch]) const {
#pragma unroll
    for (int u = 0; u < batch; ++u) {
      const float4 words = G_.load(places[u]);
      rows[u] = {{words.x, words.y, words.z, words.w}};
    }
  }

 private:
  [[nodiscard]] static __device__ float* own_quad(int place) {
    return shared_array<float>() + quad * (~place * lanes + static_cast<int>(threadIdx.x % lanes));
  }

  [[nodiscard]] __device__ std::int32_t* table() const {
    return shared_array<std::int32_t>() + (rows_ + 1) * quad * lanes;
  }

  SplitRows<lanes * sizeof(Quad<float>)> G_;
  int rows_;
  int first_;
};

// Calls visit(team) for each of this warp's turns at a task's pieces. The warps take their turns
// forwards and backwards, which evens out the pieces' falling lengths.
template <int lanes, int threads, class Visit>
__device__ void for_each_team(const Piece* pieces, const PanelTask& task, Visit visit) {
  constexpr int teams = warp_lanes / team_size(lanes);
  const int round = task.shares * threads / team_size(lanes);
  const int warp = same_in_warp(static_cast<int>(threadIdx.x) / warp_lanes);
  const int forwards = (warp * task.shares + task.share) * teams;
  const int end = task.first_piece + task.pieces;
  int step = 2 * round - teams - 2 * forwards;
  int index = task.first_piece + forwards + lane_in_warp() / team_size(lanes);
  Piece next = index < end ? pieces[index] : Piece{no_piece};
  for (; same_in_warp(next.row) >= 0; step = 2 * round - step) {
    const Team team(next, lanes);
    index += step;
    next = index < end ? pieces[index] : Piece{no_piece};
    visit(team);
  }
}

}  // namespace cunmf::gpu
