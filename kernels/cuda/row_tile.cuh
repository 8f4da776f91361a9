// A block's copy of some rows of one fit's F and B.
#pragma once

#include "kernels/cuda/fits.cuh"

namespace cunmf::gpu {

// Stored by columns of quads. With an odd pitch, threads on neighbouring rows and threads on
// neighbouring quads are both free of bank conflicts.
template <class T>
struct RowTile {
  T* data;
  int pitch;

  CUNMF_PORTABLE RowTile(T* memory, int rows) : data(memory), pitch(rows | 1) {}

  [[nodiscard]] CUNMF_PORTABLE Index length(int k) const {
    return Index{pitch} * quad * quads_in(k);
  }

  [[nodiscard]] __device__ Quad<T> load(int row, int j) const { return load_quad(at(row, j)); }
  __device__ void store(int row, int j, const Quad<T>& value) const {
    store_quad(at(row, j), value);
  }

 private:
  [[nodiscard]] __device__ T* at(int row, int j) const { return data + (j * pitch + quad * row); }
};

// Entries [j, j + 4) of a row times Q, leaving out the four components from `skipped`.
template <class T>
__device__ Quad<T> row_times_gram(const RowTile<T>& tile, int row, const Prepared<T>& prepared,
                                  int j, int skipped = -1) {
  const T* gram = prepared.gram() + j;
  Quad<T> product{};
#pragma unroll 2
  for (int i = 0; i < prepared.padded; i += quad) {
    if (i == skipped) continue;
    const Quad<T> f = tile.load(row, i);
#pragma unroll
    for (int a = 0; a < quad; ++a) {
      add_scaled(product, f[a], load_quad(gram + Index{i + a} * prepared.padded));
    }
  }
  return product;
}

// Every method is called by the whole block.
template <class T>
struct TileRows {
  RowTile<T> factor;
  RowTile<T> numerator;
  FitColumns columns;
  int quads;
  Index first = 0;
  int held = 0;

  __device__ TileRows(T* memory, int rows, const FactorShape& shape, int fit)
      : factor(memory, rows),
        numerator(memory + factor.length(shape.k), rows),
        columns(shape, fit),
        quads(quads_in(shape.k)) {}

  // Calls visit() for each of this block's tiles of a factor's rows.
  template <class Visit>
  __device__ void for_each_tile(Index rows, int rows_each, Visit visit) {
    for (first = Index{blockIdx.x} * rows_each; first < rows;
         first += Index{gridDim.x} * rows_each) {
      held = static_cast<int>(smaller(rows - first, Index{rows_each}));
      visit();
      __syncthreads();
    }
  }

  // visit(r, j), with neighbouring threads on neighbouring quads of a row.
  template <class Visit>
  __device__ void for_each_quad(Visit visit) const {
    const unsigned count = held * quads;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) visit(i / quads, i % quads * quad);
  }

  // store(r, j, load(r, j)) for each quad, with `together` loads in flight.
  template <int together = sizeof(T) == 4 ? 4 : 2, class Load, class Store>
  __device__ void move_quads(Load load, Store store) const {
    const unsigned count = held * quads;
#pragma unroll 1
    for (unsigned begin = threadIdx.x; begin < count; begin += together * blockDim.x) {
      decltype(load(0,
                    0)) loaded[together] = {};  // or ptxas keeps them live all through the kernel
#pragma unroll
      for (int u = 0; u < together; ++u) {
        const unsigned i = begin + u * blockDim.x;
        if (i < count) loaded[u] = load(i / quads, i % quads * quad);
      }
#pragma unroll
      for (int u = 0; u < together; ++u) {
        const unsigned i = begin + u * blockDim.x;
        if (i < count) store(i / quads, i % quads * quad, loaded[u]);
      }
    }
  }

  __device__ void load_factor(const T* F) const {
    move_quads([&](int r, int j) { return columns.load(F, first + r, j); },
               [&](int r, int j, const Quad<T>& f) { factor.store(r, j, f); });
    __syncthreads();
  }

  __device__ void load(const T* F, const T* B) const {
    move_quads([&](int r, int j) { return load_both(F, B, r, j); },
               [&](int r, int j, const QuadPair<T>& pair) {
                 factor.store(r, j, pair.first);
                 numerator.store(r, j, pair.second);
               });
    __syncthreads();
  }

  [[nodiscard]] __device__ QuadPair<T> load_both(const T* first_matrix, const T* second_matrix,
                                                 int r, int j) const {
    return {columns.load(first_matrix, first + r, j), columns.load(second_matrix, first + r, j)};
  }
};

}  // namespace cunmf::gpu
