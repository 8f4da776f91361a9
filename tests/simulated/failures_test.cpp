// Whatever goes wrong on the GPU, a default fit of host data comes out right and says why.
#include "failures.hpp"

#include <thread>

#include "simulated.hpp"
#include "solver/device_choice.hpp"
#include "solver/first_use.hpp"
#include "tests/cases/thread_processes.hpp"
#include "tests/cuda/support.hpp"

namespace cunmf::gpu {
namespace {

using simulated::Breakage;
using simulated::BrokenKernel;
using simulated::FailingCall;
using simulated::Failure;
using simulated::KernelUse;
using test::message_of;

constexpr Index k = 3;

class Failures : public testing::Test {
 protected:
  void TearDown() override {
    simulated::reset_contexts();
    EXPECT_EQ(simulated::counts().handles, before_.handles);
  }

  [[nodiscard]] MatrixView<float> V() const { return is_sparse ? sparse.view() : entries.view(); }

  [[nodiscard]] Result<float> fit_on(Device device) const {
    Options placed = options;
    placed.device = device;
    return fit(V(), k, placed);
  }

  void prepare() {
    trust_all_paths();
    on_cpu = fit_on(Device::cpu);
    on_gpu = fit_on(Device::cuda);
  }

  std::vector<KernelUse> kernels_of_a_fit() {
    prepare();
    simulated::take_kernels_used();
    on_gpu = fit_on(Device::cuda);
    return simulated::take_kernels_used();
  }

  // Returns whether it fell back. If not, what failed must have been of no account.
  bool expect_right_fit(double harmless = 0) {
    const Result<float> found = fit(V(), k, options);
    const bool fell_back = found.device == "cpu";
    EXPECT_EQ(found.device_reason.empty(), !fell_back);
    const Result<float>& expected = fell_back ? on_cpu : on_gpu;
    EXPECT_LE(relative_difference(found.W.values, expected.W.values), fell_back ? 0 : harmless);
    EXPECT_LE(relative_difference(found.H.values, expected.H.values), fell_back ? 0 : harmless);
    EXPECT_EQ(simulated::counts().bytes_in_use, before_.bytes_in_use);
    return fell_back;
  }

  // The last of the iteration's kernels that a fit cannot do without.
  const void* vital_kernel() {
    const void* vital = nullptr;
    for (const KernelUse& use : kernels_of_a_fit()) {
      const BrokenKernel broken(use.kernel, Breakage::idle);
      if (use.in_graph && fit(V(), k, options).gpu_failure.find("half step") != std::string::npos) {
        vital = use.kernel;
      }
    }
    return vital;
  }

  DenseMatrix<float> entries = skewed_matrix<float>(13, 10, 1);
  SparseMatrix<float> sparse = compress<float>(entries.view());
  bool is_sparse = true;
  Options options{.max_iterations = 2, .threads = 1};
  Result<float> on_cpu;
  Result<float> on_gpu;

 private:
  EagerForGpu eager_;
  simulated::Counts before_ = simulated::counts();
};

TEST_F(Failures, AKernelsFaultEndsItsContextAndNoOther) {
  const BrokenKernel broken(kernels_of_a_fit().front().kernel, Breakage::faulting);
  EXPECT_THROW(std::ignore = fit_on(Device::cuda), DeviceError);
  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, 1), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaErrorLaunchFailure);
  EXPECT_TRUE(expect_right_fit());
  std::jthread([] {
    simulated::use_own_context();
    EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
  }).join();
  simulated::reset_contexts();
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
}

TEST_F(Failures, EachCallFailsInTurn) {
  prepare();
  const long before = simulated::calls_made();
  ASSERT_FALSE(expect_right_fit());
  const long calls = simulated::calls_made() - before;
  long fallbacks = 0;
  for (long n = 1; n <= calls && !HasFailure(); ++n) {
    SCOPED_TRACE(n);
    const FailingCall failing(n, Failure::passing);
    fallbacks += expect_right_fit() ? 1 : 0;
  }
  EXPECT_GT(fallbacks, calls / 2);
  EXPECT_LT(fallbacks, calls) << "a graph or a free may fail without harm";
}

// A new context makes its own pinned buffers and cuBLAS handle.
TEST_F(Failures, CallsOfAFirstUseFailForGood) {
  is_sparse = false;
  prepare();
  std::jthread([&] {
    simulated::use_own_context();
    bool fell_back = true;
    for (long n = 1; fell_back && !HasFailure(); n += 1 + n / 8) {
      SCOPED_TRACE(n);
      forget_checked_paths();
      const FailingCall failing(n, Failure::sticky);
      fell_back = expect_right_fit();
    }
  }).join();
}

TEST_F(Failures, AllProcessesGoToTheCpuWhenOnesGpuFails) {
  const auto fit_on_two = [&](Device device) {
    std::array<Result<float>, 2> results;
    options.device = device;
    const auto errors = test::on_processes(
        2, options, [&](int rank, const Options& own) { results[rank] = fit(V(), k, own); });
    EXPECT_EQ(errors, std::vector<std::string>(2));
    EXPECT_EQ(results[0].device, results[1].device);
    return results[1];
  };
  const Result<float> expected = fit_on_two(Device::cpu);
  fit_on_two(Device::automatic);
  const long before = simulated::calls_made();
  EXPECT_EQ(fit_on_two(Device::automatic).device, "cuda:0");
  const long calls = simulated::calls_made() - before;
  int fallbacks = 0;
  for (long n = 1; n <= calls; n += 1 + calls / 50) {
    const FailingCall failing(n, Failure::passing);
    const Result<float> found = fit_on_two(Device::automatic);
    if (found.device != "cpu") continue;
    ++fallbacks;
    EXPECT_EQ(found.W.values, expected.W.values) << n;
  }
  EXPECT_GT(fallbacks, 25);
}

TEST_F(Failures, AnyKernelMayFault) {
  for (const KernelUse& use : kernels_of_a_fit()) {
    const BrokenKernel broken(use.kernel, Breakage::faulting);
    EXPECT_TRUE(expect_right_fit());
  }
}

struct Path {
  const char* name;
  bool is_sparse;
  Solver solver;
  double beta;
};

constexpr Path paths[] = {{"sparse auto", true, Solver::automatic, 2},
                          {"sparse KL", true, Solver::automatic, 1},
                          {"dense mu", false, Solver::mu, 2},
                          {"dense beta 0.5", false, Solver::mu, 0.5}};

// Without the first use, it is as if the kernel broke only on the caller's matrix.
TEST_F(Failures, EachOfAnIterationsKernelsIsBrokenInTurn) {
  for (const Path& path : paths) {
    is_sparse = path.is_sparse;
    options.solver = path.solver;
    options.beta = path.beta;
    const std::vector<KernelUse> uses = kernels_of_a_fit();
    const auto stop_rule = std::ranges::find_if(uses, [&](const KernelUse& use) {
      const BrokenKernel broken(use.kernel, Breakage::idle);
      return use.in_graph && fit(V(), k, options).gpu_failure.find("counting") != std::string::npos;
    });
    for (const bool is_first_use : {false, true}) {
      int caught = 0;
      for (Index i = 0; i < std::ssize(uses); ++i) {
        for (const Breakage breakage : {Breakage::idle, Breakage::inexact}) {
          if (!uses[i].in_graph) continue;
          SCOPED_TRACE(testing::Message() << path.name << ", kernel " << i << ", breakage "
                                          << static_cast<int>(breakage) << ", " << is_first_use);
          // The host's checks repeat the arithmetic on V, and not the stop rule, whose kernel is
          // the same at any size.
          if (!is_first_use && breakage == Breakage::inexact && uses.begin() + i == stop_rule)
            continue;
          if (is_first_use) forget_checked_paths();
          const BrokenKernel broken(uses[i].kernel, breakage);
          caught += expect_right_fit(1e-5) ? 1 : 0;
        }
      }
      EXPECT_GE(caught, 4);
    }
  }
}

TEST_F(Failures, FactorsThatFailTheCheckReachNoCaller) {
  const BrokenKernel broken(vital_kernel(), Breakage::idle);
  DenseMatrix<float> W(entries.rows, k, -1);
  DenseMatrix<float> H(k, entries.cols, -1);
  options.device = Device::cuda;
  EXPECT_REFUSED(DeviceError, fit_into(V(), W.view(), H.view(), options), "failed the check");
  EXPECT_REFUSED(DeviceError, transform_into(V(), on_cpu.H.view(), W.view(), options), "cuda:0");
  EXPECT_EQ(W.values, std::vector<float>(W.values.size(), -1));
  EXPECT_EQ(H.values, std::vector<float>(H.values.size(), -1));

  options.device = Device::automatic;
  Context context({}, nullptr);
  const Buffer<float> w_on_device = upload(context, W.values.data(), std::ssize(W.values));
  EXPECT_THROW(fit_into(V(), dense(w_on_device.get(), W.rows, k).on_device(), H.view(), options),
               DeviceError);
  EXPECT_EQ(context.read(w_on_device.get()), -1);
}

TEST_F(Failures, APlanIsCheckedOnFirstUse) {
  const BrokenKernel broken(vital_kernel(), Breakage::idle);
  forget_checked_paths();
  const Report report = Plan<float>(V(), k, options).report();
  EXPECT_EQ(report.device, "cpu");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "trial fit", report.device_reason);
  options.device = Device::cuda;
  EXPECT_THROW(Plan<float>(V(), k, options), DeviceError);
}

TEST_F(Failures, SurveysKeepNoFitOfAFailedGpu) {
  const BrokenKernel broken(vital_kernel(), Breakage::idle);
  options.restarts = 3;
  Options cpu = options;
  cpu.device = Device::cpu;
  const ComponentPool pool = pool_components(V(), k, options);
  EXPECT_EQ(pool.components.values, pool_components(V(), k, cpu).components.values);
  EXPECT_NE(pool.gpu_failure, "");
  EXPECT_EQ(consensus(V(), pool, cpu, 2).gpu_failure, pool.gpu_failure);
  const RankSurvey survey = select_rank(V(), {k}, options, HoldOut::blocks);
  EXPECT_EQ(survey.scores.at(0).held_out,
            select_rank(V(), {k}, cpu, HoldOut::blocks).scores.at(0).held_out);
  EXPECT_NE(survey.gpu_failure, "");
}

TEST_F(Failures, AStartSurvivesAFailureInWritingOverIt) {
  const auto fit_in_place = [&](Device device) {
    Result<float> result{
        {}, random_matrix<float>(entries.rows, k, 1), random_matrix<float>(k, entries.cols, 2)};
    options.device = device;
    static_cast<Report&>(result) = fit_into(V(), result.W.view(), result.H.view(), options,
                                            {result.W.view(), result.H.view()});
    return result;
  };
  const Result<float> expected = fit_in_place(Device::cpu);
  fit_in_place(Device::automatic);
  const long before = simulated::calls_made();
  fit_in_place(Device::automatic);
  const long calls = simulated::calls_made() - before;
  int fallbacks = 0;
  for (long n = calls; fallbacks < 12; --n) {
    const FailingCall failing(n, Failure::passing);
    const Result<float> found = fit_in_place(Device::automatic);
    if (found.device != "cpu") continue;
    ++fallbacks;
    EXPECT_EQ(found.W.values, expected.W.values) << n;
  }
}

}  // namespace
}  // namespace cunmf::gpu
