// NcclCommunicator with a rank on every GPU that there is, each in a thread of its own.
#include <cunmf/nccl.hpp>

#include <functional>
#include <iostream>
#include <string>
#include <thread>

#include "tests/cuda/support.hpp"

namespace cunmf::gpu {
namespace {

class Nccl : public GpuTest {
 protected:
  // Returns each rank's error message, which is empty if it had none.
  std::vector<std::string> on_every_gpu(const std::function<void(const Options&)>& work) {
    std::vector<ncclComm_t> all(size);
    if (const ncclResult_t status = ncclCommInitAll(all.data(), size, nullptr)) {
      throw DeviceError(ncclGetErrorString(status));
    }
    std::vector<std::string> errors(size);
    std::vector<std::jthread> threads(size);
    for (int rank = 0; rank < size; ++rank) {
      threads[rank] = std::jthread([&, rank] {
        try {
          check(cudaSetDevice(rank), "choosing the GPU");
          const OwnStream stream;
          NcclCommunicator communicator(all[rank]);
          Options options{.device = Device::cuda, .stream = stream.get()};
          options.communicator = &communicator;
          work(options);
        } catch (const Error& error) {
          errors[rank] = error.what();
        }
      });
    }
    threads.clear();
    for (ncclComm_t communicator : all) ncclCommDestroy(communicator);
    return errors;
  }

  [[nodiscard]] Index first_row(Index rows, int rank) const { return rows * rank / size; }

  template <class T>
  [[nodiscard]] DenseMatrix<T> rows_of(const DenseMatrix<T>& whole, int rank) const {
    const Index first = first_row(whole.rows, rank);
    DenseMatrix<T> own(first_row(whole.rows, rank + 1) - first, whole.cols);
    std::copy_n(whole.values.begin() + first * own.cols, own.values.size(), own.values.begin());
    return own;
  }

  template <class T>
  void expect_the_fit_of_one_gpu(Solver solver, double beta, double tolerance) {
    const DenseMatrix<T> V = skewed_matrix<T>(61, 43, 1);
    const auto fit_rows = [&](const DenseMatrix<T>& rows, Options options) {
      options.solver = solver;
      options.beta = beta;
      options.init = Init::random;
      options.max_iterations = 3;
      options.tolerance = 0;
      return fit(compress<T>(rows.view()).view(), 5, options);
    };
    const Result<T> alone = fit_rows(V, {.device = Device::cuda});
    const auto errors = on_every_gpu([&](const Options& options) {
      const int rank = options.communicator->rank();
      const Result<T> own = fit_rows(rows_of(V, rank), options);
      EXPECT_EQ(own.device, "cuda:" + std::to_string(rank));
      EXPECT_EQ(own.processes, size);
      EXPECT_LE(relative_difference(own.H.values, alone.H.values), tolerance);
      EXPECT_LE(relative_difference(own.W.values, rows_of(alone.W, rank).values), tolerance);
      EXPECT_LE(relative_difference(own.history, alone.history), tolerance);
    });
    EXPECT_EQ(errors, std::vector<std::string>(size));
  }

  const int size = static_cast<int>(system_info().gpus.size());
};

TEST_F(Nccl, GivesTheFitOfOneGpu) {
  std::cout << "GPUs: " << size << '\n';  // for gpu-check's table
  expect_the_fit_of_one_gpu<double>(Solver::cd, frobenius, 1e-9);
  expect_the_fit_of_one_gpu<double>(Solver::mu, 1.5, 1e-9);
  expect_the_fit_of_one_gpu<float>(Solver::mu, kullback_leibler, 1e-4);
}

TEST_F(Nccl, StagesHostValuesOfAnyLength) {
  constexpr std::size_t part = 300'001;
  std::vector<float> shared(part * size);
  for (std::size_t i = 0; i < shared.size(); ++i) shared[i] = static_cast<float>(i % 1021 + 1);
  const auto errors = on_every_gpu([&](const Options& options) {
    Communicator& communicator = *options.communicator;
    std::vector<float> values(shared.size(), NAN);
    const auto first = static_cast<Index>(part) * communicator.rank();
    std::copy_n(shared.begin() + first, part, values.begin() + first);
    const Collective all{values.data(), values.size(), false, Memory::host, options.stream};
    communicator.share_parts(all);
    EXPECT_EQ(relative_difference(values, shared), 0);
    communicator.sum(all);
    for (float& value : values) value /= static_cast<float>(size);
    EXPECT_EQ(relative_difference(values, shared), 0);
  });
  EXPECT_EQ(errors, std::vector<std::string>(size));
}

TEST_F(Nccl, EveryRankHearsOfBadInputOnOne) {
  const auto errors = on_every_gpu([&](const Options& options) {
    DenseMatrix<float> V = random_matrix<float>(9, 7, 1);
    if (options.communicator->rank() == size - 1) V(2, 3) = -1;
    fit(V.view(), 2, options);
  });
  for (const std::string& error : errors) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "negative entry", error);
  }
}

TEST_F(Nccl, EveryRankHearsOfAFitOnTheWrongGpu) {
  if (size < 2) GTEST_SKIP() << "needs two GPUs";
  const auto errors = on_every_gpu([&](Options options) {
    if (options.communicator->rank() == 1) {
      options.gpu = 0;
      options.stream = nullptr;
    }
    fit(random_matrix<float>(9, 7, 1).view(), 2, options);
  });
  for (const std::string& error : errors) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "is on GPU 1, but GPU 0 is in use", error);
  }
}

}  // namespace
}  // namespace cunmf::gpu
