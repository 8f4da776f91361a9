// Passes over a sparse V that gather a row of G for each stored entry.
//
// An entry costs 8 bytes of device memory and 4k of cache or panel (float32). Each pass has a plain
// kernel, with a team for each piece, and one whose blocks each keep a panel and take many pieces.
#pragma once

#include <type_traits>

#include "kernels/cuda/loss_terms.cuh"
#include "kernels/cuda/rounding.cuh"
#include "kernels/cuda/team.cuh"

namespace cunmf::gpu {

// Where a pass leaves its sums. Both are `width` wide.
template <class T>
struct RowSums {
  T* rows = nullptr;
  T* slots = nullptr;

  [[nodiscard]] __device__ T* of(const Piece& piece, int width) const {
    return piece.slot == no_slot ? rows + Index{piece.row} * width
                                 : slots + Index{piece.slot} * width;
  }
};

template <class T>
__device__ void add_batch(Quad<T>& sum, const T (&weights)[batch], const Quad<T> (&rows)[batch]) {
#pragma unroll
  for (int u = 0; u < batch; ++u) add_scaled(sum, weights[u], rows[u]);
}

__device__ inline bool quad_is_running(const FactorShape& shape, const FitState* states, int j) {
  if (states == nullptr) return true;
  const int last = smaller((j + quad - 1) / shape.stride, shape.fits - 1);
  for (int fit = j / shape.stride; fit <= last; ++fit) {
    if (is_running(states, fit)) return true;
  }
  return false;
}

// Each gathered quad is two, where G is a 16-bit copy.
__device__ inline void add_scaled(QuadPair<float>& sum, float weight, const Quad<float>& words) {
  const QuadPair<float> entries = widen(words);
  add_scaled(sum.first, weight * grid_scale, entries.first);
  add_scaled(sum.second, weight * grid_scale, entries.second);
}

template <class Sum, class T, class Rows>
__device__ Sum multiply_piece(const Team& team, const PieceList<T>& V, const Rows& G) {
  Sum sum{};
  team.walk(V, G, [&](const int(&places)[batch], T value, int first) {
    Quad<T> rows[batch];
    G.gather(rows, places);
#pragma unroll
    for (int u = 0; u < batch; ++u) add_scaled(sum, team.from_lane(value, first + u), rows[u]);
  });
  if constexpr (std::is_same_v<Sum, Quad<T>>) {
    team.add_halves(sum);
  } else {
    team.add_halves(sum.first);
    team.add_halves(sum.second);
  }
  return sum;
}

// V·G. The columns of fits that have stopped may be left out, and their sums are then unspecified.
// Without the bounds, ptxas saves registers by waiting for two gathers before it starts the others.
// Grid: (pieces × team, width / (4 × lanes)).
template <class T>
__global__ void __launch_bounds__(block_threads, 1)
    sparse_product(PieceList<T> V, const T* G, FactorShape shape, const FitState* states, int lanes,
                   RowSums<T> out) {
  take_turn();
  const Team team = Team::in_grid(V, lanes);
  const int j = quad * (static_cast<int>(blockIdx.y) * lanes + team.lane);
  const bool wanted = j < shape.width && quad_is_running(shape, states, j);
  Quad<T> sum{};
  if (__any_sync(all_lanes, wanted)) {
    sum = multiply_piece<Quad<T>>(team, V, PlainRows<T>{G + j, shape.width, wanted});
  }
  if (team.writes() && j < shape.width) store_quad(out.of(team.piece, shape.width) + j, sum);
}

// It leaves the product to the next kernel while G has a 16-bit copy.
// Grid: (tasks, width / (4 × lanes)).
template <PanelKind kind, int lanes>
__global__ void __launch_bounds__(product_threads, 1)
    panel_product(PieceList<float> V, PanelList panels, const float* G, FactorShape shape,
                  const FitState* states, RoundedRows rounded, RowSums<float> out) {
  if (rounded.is_on()) return;
  const int j = quad * static_cast<int>(blockIdx.y * lanes + threadIdx.x % lanes);
  const bool inside = j < shape.width;
  if (!__any_sync(all_lanes, inside && quad_is_running(shape, states, j))) return;
  const PanelTask task = panels.tasks[blockIdx.x];
  const PanelRows<kind, lanes, product_threads> rows(
      {G + smaller(j, shape.width - quad), shape.width, true}, panels, task);
  for_each_team<lanes, product_threads>(V.pieces, task, [&](const Team& team) {
    const Quad<float> sum = multiply_piece<Quad<float>>(team, V, rows);
    if (team.writes() && inside) store_quad(out.of(team.piece, shape.width) + j, sum);
  });
}

// For one fit, of rank up to 8 × lanes. Grid: tasks.
template <PanelKind kind, int lanes>
__global__ void __launch_bounds__(rounded_threads, 1)
    rounded_product(PieceList<float> V, PanelList panels, RoundedRows G, int width,
                    const FitState* states, RowSums<float> out) {
  if (!G.is_on() || !is_running(states, 0)) return;
  const int word = quad * static_cast<int>(threadIdx.x % lanes);
  const PanelTask task = panels.tasks[blockIdx.x];
  const PanelRows<kind, lanes, rounded_threads> rows(
      {G.words + smaller(word, G.width - quad), G.width, true}, panels, task);
  for_each_team<lanes, rounded_threads>(V.pieces, task, [&](const Team& team) {
    const auto sums = multiply_piece<QuadPair<float>>(team, V, rows);
    if (!team.has_piece()) return;
    // A team with two halves writes whole sectors at once.
    float* to = out.of(team.piece, width) + 2 * word;
    for (int half = team.member() / lanes; half < 2; half += team.size / lanes) {
      if (2 * word + quad * half >= width) break;
      store_quad(to + quad * half, half == 0 ? Quad<float>{sums.first} : Quad<float>{sums.second});
    }
  });
}

// One row of F against gathered rows of G. A lane keeps its first quad of each in registers. Above
// rank 128 (`wide`) it has further quads, which it reads again from L1.
template <class T, class Rows, bool wide>
class RowModel {
 public:
  __device__ RowModel(const Team& team, const T* F, const Rows& G, const FactorShape& shape,
                      int fit)
      : team_(team),
        G_(G),
        first_(fit * shape.stride + quad * team.lane),
        extent_(team.has_piece() ? shape.k - quad * team.lane : 0),
        width_(shape.width),
        f_(F + Index{larger(team.piece.row, 0)} * shape.width + first_),
        held_f_(extent_ > 0 ? load_quad(f_) : Quad<T>{}) {}

  // Gathers a batch, and gives a lane the entry of WH for entry lane % 4.
  template <class Sum>
  __device__ Sum model(const int (&places)[batch]) {
    G_.gather(held_g_, places);
    Sum parts[batch];
#pragma unroll
    for (int u = 0; u < batch; ++u) parts[u] = dot<Sum>(held_f_, held_g_[u]);
    for_further_quads(places, [&](int j, const Quad<T>(&rows)[batch]) {
      const Quad<T> f = load_quad(f_ + j);
#pragma unroll
      for (int u = 0; u < batch; ++u) parts[u] += dot<Sum>(f, rows[u]);
    });
    return team_.sum_batch(parts);
  }

  // A sum of weighted rows of G: the first quad in registers, and further ones in place.
  struct Accumulator {
    T* out;
    Quad<T> held;
  };

  [[nodiscard]] __device__ Accumulator begin(const RowSums<T>& sums) const {
    T* out = extent_ > 0 ? sums.of(team_.piece, width_) + first_ : nullptr;
    for (int j = step(); wide && j < extent_; j += step()) store_quad(out + j, Quad<T>{});
    return {out, {}};
  }

  // Lane u gives the weight of entry u of the batch last gathered.
  __device__ void add(Accumulator& sum, T weight, const int (&places)[batch]) const {
    T weights[batch];
#pragma unroll
    for (int u = 0; u < batch; ++u) weights[u] = __shfl_sync(all_lanes, weight, u, team_.lanes);
    add_batch(sum.held, weights, held_g_);
    for_further_quads(places, [&](int j, const Quad<T>(&rows)[batch]) {
      Quad<T> further = load_quad(sum.out + j);
      add_batch(further, weights, rows);
      store_quad(sum.out + j, further);
    });
  }

  __device__ void end(Accumulator& sum) const {
    team_.add_halves(sum.held);
    if (extent_ > 0 && team_.writes()) store_quad(sum.out, sum.held);
  }

  // Whether the entry whose model this lane holds is one of the piece's.
  [[nodiscard]] __device__ bool has_entry(const int (&places)[batch]) const {
    int present = 0;
#pragma unroll
    for (int u = 0; u < batch; ++u) present += places[u] != no_column ? 1 : 0;
    return team_.lane % batch < present;
  }

 private:
  [[nodiscard]] __device__ int step() const { return quad * team_.lanes; }

  template <class Visit>
  __device__ void for_further_quads(const int (&places)[batch], Visit visit) const {
    if constexpr (wide) {
      for (int j = step(); j < extent_; j += step()) {
        Quad<T> rows[batch];
        G_.shifted(j).gather(rows, places);
        visit(j, rows);
      }
    }
  }

  const Team& team_;
  const Rows& G_;
  int first_;
  int extent_;  // the columns from this lane's first to the fit's last
  int width_;
  const T* f_;
  Quad<T> held_f_;
  Quad<T> held_g_[batch];
};

// A lane's quads of one fit's rows of G. Lanes past the rank point to its last quad.
template <class T>
__device__ PlainRows<T> rows_of_fit(const T* G, const FactorShape& shape, int fit, int lanes) {
  const int j = quad * (lane_in_warp() & (lanes - 1));
  return {G + fit * shape.stride + smaller(j, (shape.k - 1) / quad * quad), shape.width,
          j < shape.k};
}

template <class T>
struct EntriesPass {
  PieceList<T> V;
  const T* F;
  const T* G;
  FactorShape shape;
  const FitState* states;
  LossTerms<T> loss;
  RowSums<T> numerators;
  RowSums<T> denominators;
  double* divergence_parts;  // one for each warp of the grid
};

// Accumulation::entries in one pass: each gathered row of G gives its entry of WH, and is then
// added with that entry's weight. Only plain KL has no denominator. Returns this lane's part of the
// divergence.
template <bool has_denominator, bool wide, class T, class Rows>
__device__ double accumulate_piece(const Team& team, const EntriesPass<T>& pass,
                                   const LossTerms<T>& loss, const Rows& G) {
  RowModel<T, Rows, wide> row(team, pass.F, G, pass.shape, static_cast<int>(blockIdx.y));
  auto numerator = row.begin(pass.numerators);
  auto denominator = has_denominator ? row.begin(pass.denominators) : numerator;
  T divergence = 0;
  team.walk(pass.V, G, [&](const int(&places)[batch], T value, int first) {
    const T y = row.template model<T>(places);
    const T v = team.from_lane(value, first + team.lane % batch);
    EntryTerms<T> terms{};
    if (row.has_entry(places)) {
      terms = has_denominator ? loss.terms(v, y) : loss.template terms_as<KullbackLeibler>(v, y);
    }
    row.add(numerator, terms.numerator, places);
    if constexpr (has_denominator) row.add(denominator, terms.denominator, places);
    divergence += terms.divergence;
  });
  row.end(numerator);
  if constexpr (has_denominator) row.end(denominator);
  return team.lane < batch ? divergence : 0;
}

template <class T>
__device__ void save_divergence(const EntriesPass<T>& pass, double divergence) {
  if (!pass.loss.needs_divergence) return;
  divergence = sum_lanes(divergence);
  const Index warp = (blockIdx.y * threads_in_grid() + thread_in_grid()) / warp_lanes;
  if (lane_in_warp() == 0) pass.divergence_parts[warp] = divergence;
}

// The sums of a fit that has stopped are left as they are. Grid: (pieces × team, fits).
template <class T, bool has_denominator, bool wide>
__global__ void sparse_entries(EntriesPass<T> pass, int lanes) {
  take_turn();
  const int fit = blockIdx.y;
  if (!is_running(pass.states, fit)) return;
  const PlainRows<T> G = rows_of_fit(pass.G, pass.shape, fit, lanes);
  save_divergence(pass, accumulate_piece<has_denominator, wide>(Team::in_grid(pass.V, lanes), pass,
                                                                pass.loss.with_floors(), G));
}

// Plain KL, up to rank 4 × lanes. Grid: (tasks, fits).
template <PanelKind kind, int lanes>
__global__ void __launch_bounds__(entries_threads, 1)
    panel_entries(EntriesPass<float> pass, PanelList panels) {
  const int fit = blockIdx.y;
  if (!is_running(pass.states, fit)) return;
  const PanelTask task = panels.tasks[blockIdx.x];
  const PanelRows<kind, lanes, entries_threads> G(rows_of_fit(pass.G, pass.shape, fit, lanes),
                                                  panels, task);
  const LossTerms<float> loss = pass.loss.with_floors();
  double divergence = 0;
  for_each_team<lanes, entries_threads>(pass.V.pieces, task, [&](const Team& team) {
    divergence += accumulate_piece<false, false>(team, pass, loss, G);
  });
  save_divergence(pass, divergence);
}

// Each warp's sum of (v - y)², then each warp's sum of y², all in float64. Grid: pieces × team.
template <class T>
__global__ void sparse_residual(PieceList<T> V, const T* F, const T* G, FactorShape shape,
                                int lanes, double* parts) {
  const Team team = Team::in_grid(V, lanes);
  const PlainRows<T> rows = rows_of_fit(G, shape, 0, lanes);
  RowModel<T, PlainRows<T>, true> row(team, F, rows, shape, 0);
  double residual = 0;
  double model = 0;
  team.walk(V, rows, [&](const int(&places)[batch], T value, int first) {
    const double y = row.template model<double>(places);
    const double v = team.from_lane(value, first + team.lane % batch);
    if (team.lane >= batch) return;
    residual += is_nan(v) ? 0 : (v - y) * (v - y);
    model += y * y;
  });
  residual = sum_lanes(residual);
  model = sum_lanes(model);
  if (lane_in_warp() != 0) return;
  parts[thread_in_grid() / warp_lanes] = residual;
  parts[(threads_in_grid() + thread_in_grid()) / warp_lanes] = model;
}

// Grid: one block a list, as merge_block asks.
static __global__ void add_lists(const double* lists, Index length, double* sums) {
  const double sum = sum_list(lists + blockIdx.x * length, length);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// Adds each split row's pieces in float64, in a fixed order. Several lanes share a quad's slots.
// Grid: count × quads × lanes.
template <class T>
__global__ void join_pieces(const SplitRow* splits, Index count, int lanes, FactorShape shape,
                            const FitState* states, RowSums<T> sums) {
  take_turn();
  const Index item = thread_in_grid() >> (__ffs(lanes) - 1);
  const int lane = lane_in_warp() & (lanes - 1);
  const int width = shape.width;
  const Index index = item / quads_in(width);
  const auto j = static_cast<int>(item * quad - index * width);
  const bool wanted = index < count && quad_is_running(shape, states, j);
  const SplitRow split = wanted ? splits[index] : SplitRow{};
  const T* parts = sums.slots + Index{split.first_slot} * width + j;
  Quad<double> sum{};
#pragma unroll 8
  for (int slot = lane; slot < split.slots; slot += lanes) {
    const Quad<T> part = load_quad(parts + Index{slot} * width);
#pragma unroll
    for (int i = 0; i < quad; ++i) sum[i] += part[i];
  }
  Quad<T> whole;
#pragma unroll
  for (int i = 0; i < quad; ++i) whole[i] = sum_lanes(sum[i], lanes);
  if (wanted && lane == 0) store_quad(sums.rows + Index{split.row} * width + j, whole);
}

// The transpose's entry i is entry places[i] of V's row rows[i].
template <class T>
__global__ void transpose_values(const std::int32_t* rows, const std::uint32_t* places,
                                 Index stored, const Index* offsets, const T* values, T* out) {
#pragma unroll 4
  for (Index i = thread_in_grid(); i < stored; i += threads_in_grid()) {
    out[i] = values[offsets[rows[i]] + places[i]];
  }
}

// Writes the stored entries into a dense matrix, a warp a piece.
template <class T>
__global__ void scatter_values(PieceList<T> V, Index pitch, T* out) {
  const Team team = Team::in_grid(V, warp_lanes);
  for (int i = team.lane; i < team.piece.length(); i += warp_lanes) {
    const Index position = team.piece.begin() + i;
    out[team.piece.row * pitch + V.indices[position]] = V.values[position];
  }
}

}  // namespace cunmf::gpu
