// The memory pool, and copies through pinned memory.
#include <numeric>

#include "cuda/memory_pool.hpp"
#include "tests/cuda/support.hpp"

#ifdef CUNMF_SIMULATED
#include "simulated.hpp"
#endif

namespace cunmf::gpu {
namespace {

using DeviceMemory = GpuTest;

TEST_F(DeviceMemory, CopiesOfAnySizeArriveAndLeaveTheirSourceFreeAtOnce) {
  Context context({}, nullptr);
  constexpr Index buffer = Staging::buffer_bytes / sizeof(Index);
  const std::vector<Index> counts{1, 1000, buffer - 100, 3, 2 * buffer + 5, buffer / 4};
  std::vector<Index> numbers(3 * buffer);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<Buffer<Index>> copies;
  for (const Index count : counts) {
    std::vector<Index> source(numbers.begin() + std::ssize(copies), numbers.end());
    copies.push_back(upload(context, source.data(), count));
    std::fill_n(source.begin(), count, -1);
  }
  for (std::size_t i = 0; i < counts.size(); ++i) {
    std::vector<Index> back(counts[i]);
    context.copy(back.data(), copies[i].get(), bytes_for<Index>(counts[i]));
    context.wait();
    EXPECT_TRUE(std::equal(back.begin(), back.end(), numbers.data() + i)) << counts[i];
  }
}

TEST_F(DeviceMemory, FreedMemoryIsKeptAndCountedAsFreeUntilTheCallEnds) {
  constexpr std::size_t large = MemoryPool::kept_bytes * 3 / 2;
  const MemoryPool* pool = nullptr;
  {
    Context context({}, nullptr);
    pool = &MemoryPool::of(context.gpu());
    const std::size_t before = context.out_of_memory(0).bytes_free;
    context.deallocate(context.allocate(large), large);
    context.wait();
    EXPECT_GE(pool->idle_bytes(), large);
    EXPECT_GT(context.out_of_memory(0).bytes_free, before - large / 4);
    context.deallocate(context.allocate(large), large);
  }
  EXPECT_LT(pool->idle_bytes(), large);
  EXPECT_GT(pool->idle_bytes(), 0U);
}

TEST_F(DeviceMemory, AHostArrayCannotBeCaptured) {
  const OwnStream stream;
  const DenseMatrix<float> V = random_matrix<float>(9, 7, 1);
  Context context({.stream = stream.get()}, nullptr);
  const Buffer<float> values = make_buffer<float>(context, 63);
  ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_THROW(context.copy(values.get(), V.values.data(), bytes_for<float>(63)), DeviceError);
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
  cudaGraphDestroy(graph);
}

#ifdef CUNMF_SIMULATED
TEST_F(DeviceMemory, ASecondSmallFitMapsNothingAndASmallUploadDoesNotWait) {
  const DenseMatrix<float> V = random_matrix<float>(9, 7, 1);
  const Options options{.max_iterations = 2, .device = Device::cuda};
  fit(V.view(), 2, options);
  const long mappings = simulated::counts().mappings;
  fit(V.view(), 2, options);
  EXPECT_EQ(simulated::counts().mappings, mappings);

  Context context({}, nullptr);
  const long waits = simulated::counts().waits;
  for (int i = 0; i < 100; ++i) upload(context, V.values.data(), 63);
  EXPECT_EQ(simulated::counts().waits, waits);
}
#endif

}  // namespace
}  // namespace cunmf::gpu
