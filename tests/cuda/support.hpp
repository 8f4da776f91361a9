// What the GPU tests share. They run on hardware and on the simulated device alike.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include <cunmf/cunmf.hpp>

#include "cuda/context.hpp"
#include "tests/cases/dyadic.hpp"

namespace cunmf::gpu {

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    static const SystemInfo info = system_info();
    if (info.gpus.empty()) GTEST_SKIP() << "needs a GPU: " << info.no_gpu_reason;
  }
};

// The largest difference over the largest expected entry. NaN anywhere gives infinity.
template <class Actual, class Expected>
double relative_difference(const std::vector<Actual>& actual,
                           const std::vector<Expected>& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double difference = 0;
  double largest = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double apart = std::abs(static_cast<double>(actual[i]) - expected[i]);
    if (std::isnan(apart)) return INFINITY;
    difference = std::max(difference, apart);
    largest = std::max<double>(largest, std::abs(expected[i]));
  }
  return difference == 0 ? 0 : difference / largest;
}

using dyadic::random_matrix;

// Like text: the first rows and columns are full, later ones thin out, and one of each is empty.
template <class T>
DenseMatrix<T> skewed_matrix(Index rows, Index cols, unsigned seed) {
  DenseMatrix<T> matrix = random_matrix<T>(rows, cols, seed);
  const DenseMatrix<T> chance = random_matrix<T>(rows, cols, seed + 1);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) {
      if (chance(i, j) * (1 + std::min(i, j)) > 2 || i == 5 || j == 7) matrix(i, j) = 0;
    }
  }
  return matrix;
}

template <class T>
SparseMatrix<T> compress(DenseView<const T> matrix) {
  SparseMatrix<T> sparse{matrix.rows, matrix.cols, {0}};
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.cols; ++j) {
      if (matrix(i, j) == 0) continue;
      sparse.indices.push_back(static_cast<std::int32_t>(j));
      sparse.values.push_back(matrix(i, j));
    }
    sparse.offsets.push_back(static_cast<Index>(sparse.values.size()));
  }
  return sparse;
}

// A stream that does not order itself against the default one.
class OwnStream {
 public:
  OwnStream() {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "making a stream");
  }
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  ~OwnStream() { cudaStreamDestroy(stream_); }

  [[nodiscard]] cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

}  // namespace cunmf::gpu
