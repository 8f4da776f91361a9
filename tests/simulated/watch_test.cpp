// Small kernels with a planted race, or with traffic that is known by hand. They are compiled as
// the shipped kernels are.
#include "watch.hpp"

#include "kernel_test.hpp"

namespace cunmf::gpu {
namespace {

using simulated::Traffic;
using simulated::Watch;

class WatchedKernels : public KernelTest {
 protected:
  void SetUp() override {
    if (const char* reason = simulated::why_not_watchable()) GTEST_SKIP() << reason;
  }

  // A race must show whichever thread runs first, and the second run is the first backwards.
  void expect_race(const char* words, Kernel kernel, const Shape& shape = {}) {
    const Watch watch({.races = true});
    for (int run = 0; run < 2; ++run) EXPECT_PRED2(mentions, objection(kernel, shape), words);
  }

  void expect_no_race(Kernel kernel, const Shape& shape = {}) {
    const Watch watch({.races = true});
    for (int run = 0; run < 2; ++run) EXPECT_EQ(objection(kernel, shape), "nothing");
  }

  Traffic traffic_of(Kernel kernel, const Shape& shape = {.threads = 32, .shared_bytes = 0}) {
    const Watch watch({.sectors = true, .banks = true});
    run(kernel, shape, std::vector<float>(1 << 17));
    return watch.traffic;
  }

  const simulated::UseCard card{simulated::hopper_card(1)};
};

// A load that the compiler must keep.
float touch(const float* from) {
  return *static_cast<const volatile float*>(from);
}

enum class Sync { none, shuffle, warp, block };

template <Sync sync>
void synchronize() {
  if (sync == Sync::shuffle) __shfl_xor_sync(all_lanes, 0, 1);
  if (sync == Sync::warp) __syncwarp();
  if (sync == Sync::block) __syncthreads();
}

// Each thread writes a word, reads its partner's, and writes its own again.
template <bool shared, int partner, Sync before_read, Sync after_read = Sync::block>
void swap(float* data) {
  float* words = shared ? shared_array<float>() : data;
  words[threadIdx.x] = 1;
  synchronize<before_read>();
  const float theirs = words[threadIdx.x ^ partner];
  synchronize<after_read>();
  words[threadIdx.x] = theirs + 1;
}

TEST_F(WatchedKernels, LanesNeedSyncwarpAndAShuffleIsNotEnough) {
  expect_race("between lanes in shared", swap<true, 1, Sync::none>);
  expect_race("between lanes in shared", swap<true, 1, Sync::shuffle>);
  expect_race("between lanes in global", swap<false, 1, Sync::warp, Sync::shuffle>);
  expect_no_race(swap<true, 1, Sync::warp, Sync::warp>, {.blocks = 3});
}

TEST_F(WatchedKernels, WarpsNeedABarrier) {
  expect_race("between warps in shared", swap<true, 32, Sync::warp>);
  expect_race("between warps in global", swap<false, 32, Sync::block, Sync::warp>);
  expect_no_race(swap<false, 32, Sync::block>);
}

TEST_F(WatchedKernels, AWriteRacesWithAnyOfManyReads) {
  expect_race("between warps", [](float* data) {
    touch(data);
    __syncwarp();
    if (threadIdx.x == 0) data[0] = 1;
  });
  expect_race("between blocks in global", swap<false, 32, Sync::block>, {.blocks = 2});
}

TEST_F(WatchedKernels, RacesGoByTheBytesThatAreTouched) {
  expect_no_race([](float* data) { as<std::uint16_t>(data)[threadIdx.x] = 1; });
  expect_race("between lanes", [](float* data) {
    if (threadIdx.x == 0) *as<float4>(data) = make_float4(1, 2, 3, 4);
    if (threadIdx.x == 1) as<char>(data)[15] = 1;
  });
}

TEST_F(WatchedKernels, AtomicsRaceOnlyWithPlainAccesses) {
  expect_no_race([](float* data) { atomicAdd(as<int>(data), 1); }, {.blocks = 3});
  expect_race("an atomic", [](float* data) {
    atomicAdd(as<int>(data), 1);
    touch(data);
  });
}

enum class Fence { none, each_thread, after_barrier, before_write, one_thread_alone };

// Each block reads data[1] and writes a part. The last to take a ticket adds the parts up in
// data[1], and puts the ticket back.
template <Fence fence>
void last_block_finishes(float* data) {
  float* parts = data + 2;
  if (fence == Fence::before_write) __threadfence();
  parts[thread_in_grid()] = data[1] + 1;
  if (fence == Fence::each_thread) __threadfence();
  if (fence == Fence::one_thread_alone && threadIdx.x == 0) __threadfence();
  __syncthreads();
  if (fence == Fence::after_barrier && threadIdx.x == 0) __threadfence();
  const bool last = threadIdx.x == 0 && atomicAdd(as<unsigned>(data), 1) == gridDim.x - 1;
  if (__syncthreads_or(last) == 0 || threadIdx.x != 40) return;
  for (Index i = 0; i < threads_in_grid(); ++i) data[1] += __ldcg(parts + i);
  data[0] = 0;
}

TEST_F(WatchedKernels, TheLastBlockMayReadWhatTheOthersFenced) {
  const Shape five{.blocks = 5};
  EXPECT_EQ(run(last_block_finishes<Fence::each_thread>, five)[1], 5 * 64);
  expect_no_race(last_block_finishes<Fence::each_thread>, five);
  expect_no_race(last_block_finishes<Fence::after_barrier>, five);
  expect_race("between blocks", last_block_finishes<Fence::none>, five);
  expect_race("between blocks", last_block_finishes<Fence::before_write>, five);
  expect_race("between blocks", last_block_finishes<Fence::one_thread_alone>, five);
}

// Pairs of blocks share a ticket, and the later of each pair takes a second one.
template <bool both_levels>
void two_levels_of_tickets(float* data) {
  data[8 + blockIdx.x] = 1;
  __threadfence();
  if (atomicInc(as<unsigned>(data + 1 + blockIdx.x / 2), 1) == 0) return;
  __threadfence();
  if (both_levels && atomicInc(as<unsigned>(data), 1) == 0) return;
  for (int block = 0; block < 4; ++block) touch(data + 8 + block);
}

TEST_F(WatchedKernels, OrderPassesAlongAChainOfTickets) {
  expect_no_race(two_levels_of_tickets<true>, {.blocks = 4, .threads = 1});
  expect_race("between blocks", two_levels_of_tickets<false>, {.blocks = 4, .threads = 1});
}

TEST_F(WatchedKernels, PromisesAboutGlobalMemoryAreHeld) {
  expect_race("__ldg", [](float* data) {
    data[threadIdx.x] = 1;
    __ldg(data + threadIdx.x);
  });
  const Shape early{.starts_early = true};
  expect_race(
      "before the wait",
      [](float* data) {
        touch(data);
        wait_for_earlier_kernels();
      },
      early);
  expect_no_race(
      [](float* data) {
        shared_array<float>()[threadIdx.x] = 0;
        wait_for_earlier_kernels();
        touch(data);
      },
      early);
}

TEST_F(WatchedKernels, AWarpsAccessesAreCoalescedIntoSectors) {
  EXPECT_EQ(traffic_of([](float* data) { touch(data + threadIdx.x); }).sectors_read, 4);
  EXPECT_EQ(traffic_of([](float* data) { touch(data + threadIdx.x + 1); }).sectors_read, 5);
  EXPECT_EQ(traffic_of([](float* data) { touch(data + threadIdx.x * 32); }).sectors_read, 32);
  const Traffic copy = traffic_of([](float* data) {
    store_quad(data + 128 + threadIdx.x * 4, load_quad(data + threadIdx.x * 4));
  });
  EXPECT_EQ(copy.sectors_read, 16);
  EXPECT_EQ(copy.sectors_written, 16);
}

float touch_past_l1(const float* from) {
  return __ldcg(from);
}

// Reads `kib` KiB twice, with a warp.
template <int kib, float (*read)(const float*) = touch>
void read_twice(float* data) {
  for (int i = 0; i < 2 * kib * 256; i += 32) read(data + i % (kib * 256) + threadIdx.x);
}

TEST_F(WatchedKernels, L1HoldsWhatSharedMemoryLeaves) {
  constexpr long kib = 1024;
  EXPECT_EQ(traffic_of(read_twice<256>).l2_bytes(), 256 * kib);
  EXPECT_EQ(traffic_of(read_twice<257>).l2_bytes(), kib * 2 * 257);
  // Four such blocks fit, in 196 KiB.
  const Shape sharing{.threads = 32, .shared_bytes = 48 << 10};
  EXPECT_EQ(traffic_of(read_twice<60>, sharing).l2_bytes(), 60 * kib);
  EXPECT_EQ(traffic_of(read_twice<61>, sharing).l2_bytes(), kib * 2 * 61);
}

TEST_F(WatchedKernels, HintsAndFencesChangeWhatL1Keeps) {
  EXPECT_EQ(traffic_of(read_twice<1, touch_past_l1>).l2_bytes(), 2048);
  const Kernel streams = [](float* data) {
    touch(data + threadIdx.x);
    for (int line = 1; line <= 3000; ++line) __ldcs(data + line * 32 + threadIdx.x);
    touch(data + threadIdx.x);
  };
  EXPECT_EQ(traffic_of(streams).sectors_read, 4 * 3001);
  const Kernel fenced = [](float* data) {
    touch(data);
    __threadfence();
    touch(data);
  };
  EXPECT_EQ(traffic_of(fenced).sectors_read, 2);
}

TEST_F(WatchedKernels, ResidentBlocksShareTheirMultiprocessorsL1) {
  const simulated::UseCard three(simulated::hopper_card(3));
  // One block after another would find nothing left of the last one's reads.
  const Shape six{.blocks = 6, .threads = 32, .shared_bytes = 0};
  EXPECT_EQ(traffic_of(read_twice<257>, six).l2_bytes(), 3 * 2 * 257 * 1024);
}

template <class Word, int stride>
void store_strided(float* /*data*/) {
  shared_array<Word>()[threadIdx.x * stride] = Word{};
}

TEST_F(WatchedKernels, BankConflictsAreTheExtraPasses) {
  const auto conflicts = [&](Kernel kernel) {
    const Traffic traffic = traffic_of(kernel, {.threads = 32});
    EXPECT_EQ(traffic.shared_requests, 1);
    return traffic.bank_conflicts;
  };
  EXPECT_EQ(conflicts(store_strided<float, 0>), 0);
  EXPECT_EQ(conflicts(store_strided<float, 31>), 0);
  EXPECT_EQ(conflicts(store_strided<float, 2>), 1);
  EXPECT_EQ(conflicts(store_strided<float, 32>), 31);
  EXPECT_EQ(conflicts(store_strided<double, 1>), 0);
  EXPECT_EQ(conflicts(store_strided<float4, 1>), 0);
  EXPECT_EQ(conflicts(store_strided<float4, 2>), 4);
}

TEST_F(WatchedKernels, AMultiplyAndAnAddRoundOnce) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("fma")) GTEST_SKIP() << "this processor has no fused multiply-add";
#endif
  const Kernel kernel = [](float* data) { data[0] = data[0] * data[1] + data[2]; };
  EXPECT_EQ(run(kernel, {.threads = 1}, {1 + 0x1p-20F, 1 - 0x1p-20F, -1})[0], -0x1p-40F);
}

}  // namespace
}  // namespace cunmf::gpu
