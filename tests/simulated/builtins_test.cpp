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
