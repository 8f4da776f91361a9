// Lee and Seung's updates from cuSPARSE, cuBLAS and Thrust, as an expert would put them together:
// a transposed copy built beforehand, row-major factors padded to 16 bytes, the faster of CSR_ALG2
// and CSR_ALG3 for each side, or cuBLAS on a dense copy where that is faster, the fastest slicing
// of each Gram product, buffers reused, and the iteration replayed as a graph. Unlike cunmf's
// iteration it computes no loss and tests no stop rule.
#pragma once

#include <memory>

#include <cunmf/matrix.hpp>

namespace cunmf::gpu::bench {

class Baseline {
 public:
  // V is in device memory: dense and row-major, or CSR. `kl` needs it sparse.
  Baseline(const MatrixView<float>& V, Index k, bool kl);
  ~Baseline();

  // Write the start into these.
  [[nodiscard]] DenseView<float> W() const;
  [[nodiscard]] DenseView<float> H() const;

  // Times the algorithms on the factors as they stand, leaving those unchanged.
  void prepare();
  void enqueue(int iterations);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cunmf::gpu::bench
