// Fifty iterations on real matrices, against the reference. The simulated device takes a slice.
#include <cstdlib>
#include <filesystem>
#include <map>

#include <cunmf/read.hpp>

#include "dyadic.hpp"
#include "support.hpp"

namespace cunmf::test {
namespace {

template <class T>
double loss_of(const std::filesystem::path& path, bool slice, const Options& options) {
  const Dataset<T> file = read<T>(path);
  MatrixView<T> V = file.view();
  if (slice) V.rows = 40;
  if (V.is_sparse()) V.stored = V.offsets[V.rows];
  const Index k = slice ? 4 : 20;
  const DenseMatrix<T> W = dyadic::random_matrix<T>(V.rows, k, 1);
  const DenseMatrix<T> H = dyadic::random_matrix<T>(k, V.cols, 2);
  return fit(V, k, options, {W.view(), H.view()}).loss;
}

double reference_loss(const std::filesystem::path& path, bool slice, Options options) {
  static std::map<std::pair<std::filesystem::path, bool>, double> known;
  options.device = Device::reference;
  const auto [entry, is_new] = known.try_emplace({path, slice}, NAN);
  if (is_new) entry->second = loss_of<double>(path, slice, options);
  return entry->second;
}

// The float32 bound does not hold from every start. An entry that underflows stays zero, where in
// float64 it may grow back: from test::random_matrix's seeds 1 and 2, the CPU is 7e-4 off on
// 20news.
TEST_P(EveryBackEnd, RealMatricesGiveTheReferencesLossAfterFiftyIterations) {
  if (is_reference()) GTEST_SKIP() << "the reference is what the others are compared with";
  if (GetParam().name == std::string("cpu_baseline")) {
    GTEST_SKIP() << "slow without wide vectors, and the same source as the other instruction sets";
  }
  const char* folder = std::getenv("CUNMF_DATA");
  const Options run = exactly(50, Solver::mu);
  for (const char* name : {"20news/counts.mtx.gz", "orl/faces.npy"}) {
    const auto path = std::filesystem::path(folder != nullptr ? folder : "") / name;
    if (!std::filesystem::exists(path)) GTEST_SKIP() << name << " is not under CUNMF_DATA";
    const double expected = reference_loss(path, is_simulated(), run);
    const double single = std::abs(loss_of<float>(path, is_simulated(), run) / expected - 1);
    const double wide = std::abs(loss_of<double>(path, is_simulated(), run) / expected - 1);
    EXPECT_LE(single, 1e-4) << name;
    EXPECT_LE(wide, 1e-10) << name;
    RecordProperty(path.parent_path().filename(), testing::PrintToString(std::pair{single, wide}));
  }
}

}  // namespace
}  // namespace cunmf::test
