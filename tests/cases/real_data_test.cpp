// Multiplicative updates on real matrices, against the reference. The simulated device takes a
// slice.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>

#include <cunmf/read.hpp>

#include "support.hpp"

namespace cunmf::test {
namespace {

template <class T>
DenseMatrix<T> start(Index rows, Index cols, std::uint64_t seed) {
  const Matrix wide = random_matrix(rows, cols, seed);
  DenseMatrix<T> narrowed(rows, cols);
  std::ranges::transform(wide.values, narrowed.values.begin(),
                         [](double value) { return static_cast<float>(value); });
  return narrowed;
}

template <class T>
std::vector<double> losses_of(const std::filesystem::path& path, bool slice,
                              const Options& options) {
  const Dataset<T> file = read<T>(path);
  MatrixView<T> V = file.view();
  if (slice) V.rows = 40;
  if (V.is_sparse()) V.stored = V.offsets[V.rows];
  const Index k = slice ? 4 : 20;
  const DenseMatrix<T> W = start<T>(V.rows, k, 1);
  const DenseMatrix<T> H = start<T>(k, V.cols, 2);
  return fit(V, k, options, {W.view(), H.view()}).history;
}

const std::vector<double>& reference_losses(const std::filesystem::path& path, bool slice,
                                            Options options) {
  static std::map<std::pair<std::filesystem::path, bool>, std::vector<double>> known;
  options.device = Device::reference;
  const auto [entry, is_new] = known.try_emplace({path, slice});
  if (is_new) entry->second = losses_of<double>(path, slice, options);
  return entry->second;
}

// An entry that underflows in float32 stays zero, where in float64 it may grow back. So float32
// keeps to the reference's path only at first. This start is the worst known on 20news.
TEST_P(EveryBackEnd, RealMatricesGiveTheReferencesLossAfterFiftyIterations) {
  if (is_reference()) GTEST_SKIP() << "the reference is what the others are compared with";
  if (GetParam().name == std::string("cpu_baseline")) {
    GTEST_SKIP() << "slow without wide vectors, and the same source as the other instruction sets";
  }
  const char* folder = std::getenv("CUNMF_DATA");
  const Options run = exactly(50, Solver::mu);
  for (const char* name : {"20news/counts.mtx.gz", "orl/faces.npy"}) {
    const auto path = std::filesystem::path(folder != nullptr ? folder : "") / name;
    if (is_simulated() && path.extension() != ".npy")
      continue;  // its 40,795 columns are slow there
    if (!std::filesystem::exists(path)) GTEST_SKIP() << name << " is not under CUNMF_DATA";
    const std::vector<double>& expected = reference_losses(path, is_simulated(), run);
    const std::vector<double> single = losses_of<float>(path, is_simulated(), run);
    EXPECT_NEAR(single.at(10) / expected.at(10), 1, 1e-4) << name;
    EXPECT_NEAR(single.at(50) / expected.at(50), 1, 1e-2) << name;
    EXPECT_NEAR(losses_of<double>(path, is_simulated(), run).at(50) / expected.at(50), 1, 1e-10)
        << name;
  }
}

}  // namespace
}  // namespace cunmf::test
