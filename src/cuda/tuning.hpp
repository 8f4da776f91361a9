// The sizes at which the back end changes strategy. Tests shrink them to reach every path with
// small matrices, and benchmarks vary them.
#pragma once

#include "backend.hpp"

namespace cunmf::gpu {

struct Tuning {
  // The most entries in a piece of a sparse row. 0 chooses from the matrix's size.
  int piece_length = 0;
  // The entries in a tile of WH, for each multiprocessor. Two float32 tiles fit an H100's L2.
  Index tile_entries = 32768;
  // Above this rank cuBLAS forms the Gram matrix. Below it, cuBLAS's tiles would be mostly padding,
  // and the kernel that sums the columns forms it in the same pass.
  int fused_gram_rank = 64;
  // HALS keeps its rows in shared memory up to this much, which every GPU gives a block unasked.
  std::size_t shared_bytes = 48 << 10;
  bool graphs = true;
};

template <class T>
std::unique_ptr<Backend<T>> make_backend(const Options& options, const void* device_data,
                                         const Tuning& tuning);

}  // namespace cunmf::gpu
