// Fifty iterations on real matrices, against the reference. The simulated device takes a slice.
#include <cstdlib>
#include <filesystem>

#include "io/read.hpp"
#include "tests/cuda/support.hpp"

namespace cunmf::gpu {
namespace {

#ifdef CUNMF_SIMULATED
constexpr Index most_rows = 40;
constexpr Index k = 4;
#else
constexpr Index most_rows = INT64_MAX;
constexpr Index k = 20;
#endif

template <class T>
Report iterate(const std::filesystem::path& path, Device device) {
  const io::Dataset<T> file = io::read<T>(path);
  MatrixView<T> V = file.view();
  V.rows = std::min(V.rows, most_rows);
  if (V.is_sparse()) V.stored = V.offsets[V.rows];
  const DenseMatrix<T> W = random_matrix<T>(V.rows, k, 1);
  const DenseMatrix<T> H = random_matrix<T>(k, V.cols, 2);
  return fit(V, k, {.solver = Solver::mu, .max_iterations = 50, .tolerance = 0, .device = device},
             {W.view(), H.view()});
}

using RealData = GpuTest;

TEST_F(RealData, TheLossAfterFiftyIterationsIsTheReferences) {
  const char* folder = std::getenv("CUNMF_DATA");
  for (const char* name : {"20news/counts.mtx.gz", "orl/faces.npy"}) {
    const auto path = std::filesystem::path(folder != nullptr ? folder : "") / name;
    if (!std::filesystem::exists(path)) GTEST_SKIP() << name << " is not under CUNMF_DATA";
    const double expected = iterate<double>(path, Device::reference).loss;
    const double single = std::abs(iterate<float>(path, Device::cuda).loss / expected - 1);
    const double wide = std::abs(iterate<double>(path, Device::cuda).loss / expected - 1);
    EXPECT_LE(single, 1e-4) << name;
    EXPECT_LE(wide, 1e-10) << name;
    RecordProperty(path.parent_path().filename(), testing::PrintToString(std::pair{single, wide}));
  }
}

}  // namespace
}  // namespace cunmf::gpu
