// The simulated device is worth only what it catches, so here it is given faulty kernels.
#include "simulated.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include <cunmf/cunmf.hpp>

#include "cuda/blas.hpp"
#include "cuda/launch.cuh"

namespace cunmf::gpu {
namespace {

constexpr int length = 64;
using Kernel = void (*)(float*);

class SimulatedDevice : public testing::Test {
 protected:
  // What the device objects to when the kernel runs on `length` floats.
  std::string objection(Kernel kernel, const Grid& grid = {1, length}) {
    EXPECT_THROW(
        {
          const Buffer<float> data = make_buffer<float>(context, length);
          launch(context, kernel, grid, data.get());
          context.wait();
        },
        DeviceError);
    const std::vector<std::string> faults = simulated::take_faults();
    return faults.empty() ? "nothing" : faults.front();
  }

  float first_result(Kernel kernel) {
    const Buffer<float> data = make_buffer<float>(context, length);
    launch(context, kernel, Grid{1, length}.sharing<float>(), data.get());
    return context.read(data.get());
  }

  Context context{{}, nullptr};
};

bool mentions(const std::string& text, const char* word) {
  return text.find(word) != std::string::npos;
}

template <class Vector>
Vector* vector_at(float* data) {
  return reinterpret_cast<Vector*>(data);
}

TEST_F(SimulatedDevice, CatchesDivergentShufflesAndBarriers) {
  EXPECT_PRED2(mentions, objection([](float* data) {
                 if (threadIdx.x % 2 == 0) data[0] = sum_lanes(1.0F);
               }),
               "not every lane");
  EXPECT_PRED2(mentions, objection([](float*) {
                 if (threadIdx.x < warp_lanes) __syncthreads();
               }),
               "not every thread");
  EXPECT_EQ(first_result([](float* data) { data[threadIdx.x] = sum_lanes(1.0F); }), warp_lanes);
}

TEST_F(SimulatedDevice, EnforcesAlignmentAndLaunchLimits) {
  EXPECT_PRED2(mentions,
               objection([](float* data) { data[0] = float4(*vector_at<float4>(data + 2)).x; }),
               "misaligned");
  EXPECT_PRED2(mentions,
               objection([](float* data) { *vector_at<int2>(data + 1) = make_int2(1, 2); }),
               "misaligned");
  for (const Grid& grid : {Grid{0, 32}, Grid{1, 2048}, Grid{1, 32, 65536}, Grid{1, 32, 1, 65536}}) {
    EXPECT_PRED2(mentions, objection([](float*) {}, grid), "limits");
  }
}

TEST_F(SimulatedDevice, PoisonsFreshMemory) {
  EXPECT_TRUE(std::isnan(first_result([](float*) {})));
  EXPECT_TRUE(std::isnan(first_result([](float* data) { data[0] = shared_array<float>()[1]; })));
}

TEST_F(SimulatedDevice, ShowsAMissingBarrierInOneOfTwoRuns) {
  const Kernel racy = [](float* data) {
    shared_array<float>()[threadIdx.x] = 1;
    data[threadIdx.x] = shared_array<float>()[length - 1 - threadIdx.x];
  };
  EXPECT_TRUE(std::isnan(first_result(racy) + first_result(racy)));
}

TEST_F(SimulatedDevice, CatchesStrayAccesses) {
  const Kernel overrun = [](float* data) { data[threadIdx.x + 1] = 1; };
#ifdef __SANITIZE_ADDRESS__
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(first_result(overrun), "AddressSanitizer");
  const Buffer<int> on_device = make_buffer<int>(context, 1);
  EXPECT_DEATH(*static_cast<volatile int*>(on_device.get()) = 1, "AddressSanitizer");
#else
  first_result(overrun);
  EXPECT_THROW(context.wait(), DeviceError);
  EXPECT_PRED2(mentions, simulated::take_faults().at(0), "just outside");
#endif
  float on_host = 0;
  EXPECT_THROW(launch(context, overrun, {}, &on_host), DeviceError);
  EXPECT_PRED2(mentions, simulated::take_faults().at(0), "does not point");
}

TEST_F(SimulatedDevice, RefusesAProductThatRunsPastItsMatrix) {
  Blas blas(context, false);
  const Buffer<float> in = make_buffer<float>(context, 16);
  const Buffer<float> out = make_buffer<float>(context, 16);
  const DenseView<const float> square = by_rows(in.get(), 4, 4, 4);
  EXPECT_THROW(blas.multiply(by_rows(out.get(), 4, 4, 5), square, square), DeviceError);
  EXPECT_PRED2(mentions, simulated::take_faults().at(0), "does not lie within");
}

TEST_F(SimulatedDevice, RunsNothingUntilAWait) {
  const int one = 1;
  int copied = 0;
  const Buffer<int> data = upload(context, &one, 1);
  context.copy(&copied, data.get(), sizeof copied);
  EXPECT_EQ(copied, 0);
  context.wait();
  EXPECT_EQ(copied, 1);
}

// A context takes hundreds of megabytes, and every process of a node would make one on GPU 0.
TEST(Contexts, AFitOnTheSecondGpuLeavesTheFirstAlone) {
  std::jthread([] {
    DenseMatrix<float> V(5, 4);
    V.values.assign(20, 1);
    Options options{.max_iterations = 1, .device = Device::cuda, .gpu = 1};
    const long before = simulated::counts().calls_on_first_gpu;
    EXPECT_EQ(fit(V.view(), 1, options).device, "cuda:1");
    EXPECT_EQ(Plan<float>(V.view(), 1, options).report().device, "cuda:1");
    EXPECT_EQ(simulated::counts().calls_on_first_gpu, before);
    options.gpu = -1;
    EXPECT_EQ(fit(V.view(), 1, options).device, "cuda:0");
    EXPECT_GT(simulated::counts().calls_on_first_gpu, before);
  }).join();
}

TEST(Contexts, DataOnTheSecondGpuLeavesTheFirstAlone) {
  const CurrentGpu second(1);
  Context context({}, nullptr);
  const std::vector<float> ones(20, 1);
  const Buffer<float> values = upload(context, ones.data(), 20);
  std::jthread([V = dense(values.get(), 5, 4).on_device()] {
    const long before = simulated::counts().calls_on_first_gpu;
    EXPECT_EQ(fit(V, 1, {.max_iterations = 1}).device, "cuda:1");
    EXPECT_EQ(Plan<float>(V, 1).report().device, "cuda:1");
    EXPECT_THROW(fit(V, 1, {.gpu = 0}), InvalidOption);
    EXPECT_EQ(simulated::counts().calls_on_first_gpu, before);
  }).join();
}

// cuBLAS ties a handle to the context that made it, and a GPU may have several.
TEST(Contexts, ACallersOwnContextGetsItsOwnCublasHandle) {
  DenseMatrix<float> V(5, 4);
  V.values.assign(20, 1);
  const auto fit_here = [&] {
    EXPECT_NO_THROW(fit(V.view(), 1, {.max_iterations = 1, .device = Device::cuda, .gpu = 0}));
  };
  fit_here();
  std::jthread([&] {
    simulated::use_own_context();
    fit_here();
  }).join();
  fit_here();
}

}  // namespace
}  // namespace cunmf::gpu
