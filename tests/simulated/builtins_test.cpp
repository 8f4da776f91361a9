// The stand-ins for cards, built-ins and PTX do what NVIDIA's manuals say.
#include <algorithm>
#include <cmath>

#include "kernel_test.hpp"
#include "order.hpp"

namespace cunmf::gpu {
namespace {

using Builtins = KernelTest;
using simulated::hopper_card;
using simulated::small_card;
using simulated::UseCard;

TEST_F(Builtins, ACardLastsAsLongAsItsScope) {
  const UseCard outer(small_card());
  {
    const UseCard inner(hopper_card());
    EXPECT_EQ(Context({}, nullptr).multiprocessors(), 132);
    EXPECT_EQ(Context({}, nullptr).major_version(), 9);
  }
  EXPECT_EQ(Context({}, nullptr).multiprocessors(), 1);
}

TEST_F(Builtins, MuchSharedMemoryNeedsAnOptInForThatKernelAndDevice) {
  constexpr int most = 227 << 10;
  const Kernel kernel = [](float*) { shared_array<char>()[most - 1 - threadIdx.x] = 1; };
  const auto opt_in = [&](int bytes) {
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  const UseCard hopper(hopper_card());
  EXPECT_NE(opt_in(most + 1), cudaSuccess);
  EXPECT_PRED2(mentions, simulated::take_faults().at(0), "opt-in");
  EXPECT_EQ(opt_in(64 << 10), cudaSuccess);
  {
    const CurrentGpu second(1);
    EXPECT_EQ(opt_in(most), cudaSuccess);
  }
  EXPECT_PRED2(mentions, objection(kernel, {.shared_bytes = most}), "shared memory");
  EXPECT_EQ(opt_in(most), cudaSuccess);
  EXPECT_EQ(objection(kernel, {.shared_bytes = most}), "nothing");
  EXPECT_PRED2(mentions, objection([](float*) {}, {.shared_bytes = 49 << 10}), "shared memory");
}

TEST_F(Builtins, ShufflesAndVotesKeepToTheirGroups) {
  const std::vector<float> got = run([](float* data) {
    const unsigned thread = threadIdx.x;
    data[thread] = __shfl_down_sync(all_lanes, thread, 3, 8);
    data[64 + thread] = __shfl_up_sync(all_lanes, thread, 3, 8);
    data[128 + thread] = __popc(__ballot_sync(all_lanes, thread < 37));
    data[192 + thread] = __all_sync(all_lanes, thread != 40);
    data[256 + thread] = __syncthreads_or(thread == 40);
    data[320 + thread] = __syncthreads_or(0);
  });
  for (int thread = 0; thread < 64; ++thread) {
    EXPECT_EQ(got[thread], thread % 8 < 5 ? thread + 3 : thread);
    EXPECT_EQ(got[64 + thread], thread % 8 < 3 ? thread : thread - 3);
    EXPECT_EQ(got[128 + thread], thread < 32 ? 32 : 5);
    EXPECT_EQ(got[192 + thread], thread < 32 ? 1 : 0);
    EXPECT_EQ(got[256 + thread], 1);
    EXPECT_EQ(got[320 + thread], 0);
  }
}

TEST_F(Builtins, AtomicsCountWrapAndKeepTheLargest) {
  const std::vector<float> got = run([](float* data) {
    atomicAdd(as<int>(data), 2);
    atomicInc(as<unsigned>(data + 1), 9);
    atomicMax(as<unsigned>(data + 2), threadIdx.x);
  });
  EXPECT_EQ(__float_as_uint(got[0]), 128);
  EXPECT_EQ(__float_as_uint(got[1]), 64 % 10);
  EXPECT_EQ(__float_as_uint(got[2]), 63);
}

TEST_F(Builtins, ASeedRepeatsItsOrdersAndAFaultNamesIt) {
  const auto arrivals = [&] {
    return run([](float* data) { data[1 + atomicAdd(as<int>(data), 1)] = thread_in_grid(); },
               {.blocks = 5});
  };
  simulated::seed_orders(7);
  const std::vector<float> first = arrivals();
  std::vector<float> second = arrivals();
  std::reverse(second.begin() + 1, second.begin() + 1 + 5 * 64);
  EXPECT_EQ(second, first);
  EXPECT_NE(arrivals(), first);
  simulated::seed_orders(7);
  EXPECT_EQ(arrivals(), first);
  simulated::seed_orders(8);
  EXPECT_NE(arrivals(), first);
  EXPECT_PRED2(mentions, objection([](float*) { __syncwarp(1); }), "CUNMF_SIMULATED_SEED=8");
}

// The data are A (16 × 8), B (8 × 8) and C (16 × 8), by rows.
void multiply_tile(float* data) {
  const unsigned group = threadIdx.x / 4;
  const unsigned member = threadIdx.x % 4;
  const auto* A = as<std::uint32_t>(data) + group * 8 + member;
  const auto* B = as<std::uint32_t>(data + 128) + member * 8 + group;
  float* C = data + 192 + group * 8 + member * 2;
  float c[4] = {C[0], C[1], C[64], C[65]};
  multiply_tf32(c, {A[0], A[64], A[4], A[68]}, {B[0], B[32]});
  for (int i = 0; i < 4; ++i) C[i / 2 * 64 + i % 2] = c[i];
}

TEST_F(Builtins, TensorCoresMultiplyATileOfShortenedOperands) {
  const UseCard hopper(hopper_card());
  std::vector<float> data(320);
  for (int i = 0; i < 320; ++i) data[i] = 1 + i * i % 101;
  std::vector<float> expected = data;
  for (int i = 0; i < 128; ++i) {
    for (int j = 0; j < 8; ++j)
      expected[192 + i] += data[i / 8 * 8 + j] * data[128 + j * 8 + i % 8];
  }
  for (int i = 0; i < 192; ++i) expected[i] = data[i] = data[i] * (1 + 0x1p-12F);
  EXPECT_EQ(run(multiply_tile, {.threads = 32}, data), expected);
}

TEST_F(Builtins, TensorCoresTruncateAndNeedAmpere) {
  const UseCard hopper(hopper_card());
  std::vector<float> data(320);
  data[0] = 0x1.8p-24F;  // three quarters of the last place of 1
  data[128] = data[192] = 1;
  EXPECT_EQ(run(multiply_tile, {.threads = 32}, data)[192], 1);
  const UseCard turing(small_card());
  EXPECT_PRED2(mentions, objection(multiply_tile, {.threads = 32}), "below 8.0");
}

TEST_F(Builtins, AnAsynchronousCopyLandsWhenItsGroupIsWaitedFor) {
  const UseCard hopper(hopper_card());
  const Kernel kernel = [](float* data) {
    auto* shared = shared_array<float>();
    shared[4] = 1;
    copy_async<16>(shared, data, 16);
    commit_copies();
    copy_async<4>(shared + 4, nullptr, 0);
    commit_copies();
    wait_for_copies<1>();
    data[0] = shared[3];
    data[1] = shared[4];
    wait_for_copies<0>();
    data[2] = shared[4];
  };
  const std::vector<float> got = run(kernel, {.threads = 1}, {5, 6, 7, 8});
  EXPECT_EQ(got[0], 8);
  EXPECT_TRUE(std::isnan(got[1]));
  EXPECT_EQ(got[2], 0);
  EXPECT_PRED2(mentions,
               objection([](float* data) { copy_async<16>(shared_array<float>(), data + 1, 16); }),
               "misaligned");
}

TEST_F(Builtins, AKernelThatStartsEarlyMustWait) {
  const Kernel partly = [](float*) {
    if (threadIdx.x > 0) wait_for_earlier_kernels();
  };
  EXPECT_EQ(objection(partly), "nothing");
  EXPECT_PRED2(mentions, objection(partly, {.starts_early = true}), "never waits");
  EXPECT_EQ(objection([](float*) { wait_for_earlier_kernels(); }, {.starts_early = true}),
            "nothing");
}

}  // namespace
}  // namespace cunmf::gpu
