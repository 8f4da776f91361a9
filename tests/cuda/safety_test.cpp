// The choice of a device, and the checks of a GPU where nothing is broken.
#include <cstdlib>
#include <thread>

#include "backends.hpp"
#include "solver/audit.hpp"
#include "solver/device_choice.hpp"
#include "solver/first_use.hpp"
#include "solver/run.hpp"
#include "tests/cases/support.hpp"
#include "tests/cuda/support.hpp"

#ifdef CUNMF_SIMULATED
#include "failures.hpp"
#endif

namespace cunmf::gpu {
namespace {

using test::message_of;

// Only its sizes are read.
MatrixView<float> sparse_of_size(Index rows, Index cols, Index stored) {
  const int* none = nullptr;
  return csr(rows, cols, stored, none, none, static_cast<const float*>(nullptr));
}

bool takes_gpu(const MatrixView<float>& V, Index k, Options options = {}) {
  options.threads = 2;
  ProcessGroup alone(options);
  return gpu_should_be_sooner(alone, Job(V, k, options), options);
}

TEST(DeviceChoice, CountsTheStartUpAndRepeatsItself) {
  forget_device_history();
  const MatrixView<float> news = sparse_of_size(18'846, 40'795, 1'050'229);
  EXPECT_FALSE(takes_gpu(news, 10));
  EXPECT_TRUE(takes_gpu(news, 10, {.restarts = 100}));
  EXPECT_TRUE(takes_gpu(sparse_of_size(300'000, 102'660, 69'679'427), 32));
  note_gpu_started("cuda:0");
  EXPECT_FALSE(takes_gpu(news, 10)) << "the same call must give the same bits";
  EXPECT_TRUE(takes_gpu(news, 20));
  EXPECT_FALSE(takes_gpu(news, 20, {.gpu = 1}));
  EXPECT_FALSE(takes_gpu(sparse_of_size(100, 100, 1000), 5));
}

#ifdef CUNMF_SIMULATED
TEST(DeviceChoice, ASmallJobMakesNoCudaCall) {
  const DenseMatrix<float> V = random_matrix<float>(30, 20, 1);
  const long before = simulated::calls_made();
  EXPECT_EQ(transform(V.view(), fit(V.view(), 2).H.view()).device, "cpu");
  EXPECT_EQ(Plan<float>(V.view(), 2).report().device, "cpu");
  EXPECT_EQ(consensus(V.view(), pool_components(V.view(), 2, {.restarts = 3})).device, "cpu");
  select_rank(V.view(), {1, 2});
  EXPECT_EQ(simulated::calls_made(), before);
}
#endif

using Checks = GpuTest;

TEST_F(Checks, RestartsGiveTheSameBitsHoweverLongTheHostTakes) {
  const DenseMatrix<float> V = random_matrix<float>(12, 9, 1);
  Options options{.tolerance = 0.1, .restarts = 20, .device = Device::cuda};
  const std::vector<double> losses = fit(V.view(), 32, options).restart_losses;
  options.progress = [](const Progress&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return true;
  };
  EXPECT_EQ(fit(V.view(), 32, options).restart_losses, losses);
}

TEST_F(Checks, AResultThatHasBeenTamperedWithFails) {
  const DenseMatrix<float> V = random_matrix<float>(14, 11, 1);
  for (const double beta : {frobenius, kullback_leibler}) {
    const Options options{.beta = beta, .max_iterations = 5, .device = Device::cuda};
    const Result<float> result = fit(V.view(), 2, options);
    const auto backend = make_cuda_backend<float>(options, nullptr);
    const auto entered = backend->enter();
    ProcessGroup alone(options);
    Problem<float> problem(*backend, alone, V.view(), options, true);
    const auto audit = [&](double w_scale, Ending ending) {
      Fitter<float> fitter(problem, options, 2, 1, {});
      backend->copy_matrix(fitter.batch.factor(Side::w), stage(*backend, result.W.view()).view,
                           w_scale);
      backend->copy_matrix(fitter.batch.factor(Side::h),
                           stage(*backend, result.H.view()).view.transposed(), 1);
      audit_result(problem, fitter, options, result, ending);
    };
    EXPECT_NO_THROW(audit(1, Ending::rows_converged));
    EXPECT_REFUSED(DeviceError, audit(1.02, Ending::rows_converged), "does not solve");
    EXPECT_REFUSED(DeviceError, audit(3, Ending::iterated), "more error");
    EXPECT_REFUSED(DeviceError, audit(-1, Ending::iterated), "negative");
    EXPECT_REFUSED(DeviceError, audit(NAN, Ending::iterated), "NaN");
  }
}

TEST_F(Checks, AFirstUseIsCheckedOnceAndWithinThePlansBound) {
  struct Tally : Allocator {
    void* allocate(std::size_t bytes, Stream /*stream*/) override {
      peak = std::max(peak, held += bytes);
      ++calls;
      return context.allocate(bytes);
    }
    void deallocate(void* pointer, std::size_t bytes, Stream /*stream*/) noexcept override {
      held -= bytes;
      context.deallocate(pointer, bytes);
    }

    Context context{{}, nullptr};
    std::size_t held = 0;
    std::size_t peak = 0;
    int calls = 0;
  } tally;
  const DenseMatrix<float> entries = random_matrix<float>(4, 3, 1);
  const SparseMatrix<float> sparse = compress<float>(entries.view());
  const Options options{.device = Device::cuda, .allocator = &tally};
  forget_checked_paths();
  for (const MatrixView<float>& V : {sparse.view(), MatrixView<float>(entries.view())}) {
    tally.peak = tally.calls = 0;
    const auto plan = [&] {
      const Plan<float> made(V, 2, options);
      return std::exchange(tally.calls, 0);
    };
    const int first = plan();
    EXPECT_GT(first, 2 * plan());
    EXPECT_LE(tally.peak, Plan<float>::workspace_bytes(V, 2, options));
  }
}

// Random mixtures of whatever makes a right result look odd. CUNMF_SWEEP asks for more of them.
TEST_F(Checks, RaiseNoFalseAlarm) {
  forget_checked_paths();
  const char* asked = std::getenv("CUNMF_SWEEP");
  for (int round = 0; round < (asked != nullptr ? std::stoi(asked) : 20); ++round) {
    std::mt19937 random(round);
    const auto pick = [&]<class Value>(std::initializer_list<Value> values) {
      return values.begin()[random() % values.size()];
    };
    const Index rows = pick({1, 2, 9, 40});
    const Index cols = pick({1, 7, 33});
    const Index k =
        asked != nullptr ? pick({1, 2, 2, 3, 3, 5, 5, 9, 17, 33, 70, 140}) : pick({1, 2, 4});
    test::Matrix V = test::random_matrix(rows, cols, round, pick({0.0, 0.5, 0.95, 1.0}), 0, 1);
    if (random() % 4 == 0) {
      V = test::product(test::random_matrix(rows, 1, 1), test::random_matrix(1, cols, 2));
    }
    const double power = pick({1.0, 1.0, 12.0});
    const double scale = pick({1.0, 1.0, 1e-25, 1e-5, 1e5, 1e25});
    Options options{
        .solver = pick({Solver::automatic, Solver::automatic, Solver::mu}),
        .beta = pick({2.0, 2.0, 2.0, 1.0, 1.0, 0.0, 0.5, 3.0, -2.0}),
        .order = pick({Order::h_first, Order::w_first}),
        .max_iterations = pick({0, 1, 12, asked != nullptr && k < 10 ? 400 : 5}),
        .tolerance = pick({0.0, 1e-5, 0.5}),
        .restarts = pick({1, 1, 1, 3}),
        .alpha_w = pick({0.0, 0.0, 0.01, 100.0}),
        .alpha_h = pick({0.0, 0.0, 0.01}),
        .l1_ratio = pick({0.0, 0.5, 1.0}),
        .missing = pick({Missing::error, Missing::error, Missing::ignore, Missing::ignore_absent}),
        .device = Device::cuda,
        .allow_tf32 = random() % 4 == 0};
    if (random() % 8 == 0) options.progress = [](const Progress&) { return false; };
    for (double& value : V.values) {
      const bool is_lost = options.missing != Missing::error && random() % 3 == 0;
      value = is_lost ? NAN : std::pow(value, power) * scale;
    }
    using test::Storage;
    const test::Form form{pick({Storage::dense, Storage::column_major, Storage::csr, Storage::csc}),
                          pick({test::Precision::f32, test::Precision::f32, test::Precision::f64})};
    options.fixed_components = pick({Index{0}, Index{0}, Index{1}, k});
    test::Matrix H = options.fixed_components > 0
                         ? test::random_matrix(options.fixed_components, cols, 3, 0.3)
                         : test::Matrix{};
    const double uneven = pick({1.0, 1e-8, 1e-20});
    for (Index at = cols; at < std::min(H.rows, Index{2}) * cols; ++at) H.values[at] *= uneven;
    try {
      test::fit_as(form, V, k, options, {}, H);
    } catch (const DeviceError& error) {
      ADD_FAILURE() << "round " << round << ", " << form << ", " << rows << " x " << cols
                    << ", k = " << k << ", beta = " << options.beta << ": " << error.what();
    } catch (const InvalidInput& error) {  // the input's own fault, and so the CPU's too
      options.device = Device::cpu;
      EXPECT_THROW(test::fit_as(form, V, k, options, {}, H), InvalidInput) << error.what();
    }
  }
}

}  // namespace
}  // namespace cunmf::gpu
