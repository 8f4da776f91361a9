// The promises to a caller whose data is already on the GPU: streams, graphs, allocators, devices.
#include <atomic>
#include <chrono>
#include <map>
#include <thread>

#include "cuda/cublas_api.hpp"
#include "solver/device_choice.hpp"
#include "tests/cuda/support.hpp"

#ifdef CUNMF_SIMULATED
#include "simulated.hpp"
#endif

namespace cunmf::gpu {
namespace {

class CountingAllocator : public Allocator {
 public:
  explicit CountingAllocator(cudaStream_t stream) : stream_(stream) {}

  void* allocate(std::size_t bytes, Stream stream) override {
    EXPECT_EQ(stream, stream_);
    if (in_use + bytes > limit) throw std::bad_alloc();
    void* pointer = nullptr;
    check(cudaMallocAsync(&pointer, bytes, stream), "allocating for a test");
    sizes_[pointer] = bytes;
    peak = std::max(peak, in_use += bytes);
    ++calls;
    return pointer;
  }

  void deallocate(void* pointer, std::size_t bytes, Stream stream) noexcept override {
    EXPECT_EQ(stream, stream_);
    EXPECT_EQ(bytes, sizes_[pointer]);
    cudaFreeAsync(pointer, stream);
    in_use -= bytes;
  }

  std::size_t limit = SIZE_MAX;
  std::size_t in_use = 0;
  std::size_t peak = 0;
  int calls = 0;

 private:
  cudaStream_t stream_;
  std::map<void*, std::size_t> sizes_;
};

// Holds a stream until it is opened. Anything that waits for the stream meanwhile times it out.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) : stream_(stream) {
    check(cudaLaunchHostFunc(stream, &Gate::hold, this), "closing a gate");
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    open_ = true;
    cudaStreamSynchronize(stream_);
  }

  [[nodiscard]] bool is_holding() const { return !timed_out_; }

 private:
  static void hold(void* self) {
    auto& gate = *static_cast<Gate*>(self);
    for (int i = 0; i < 10'000 && !gate.open_; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    gate.timed_out_ = !gate.open_;
  }

  cudaStream_t stream_;
  std::atomic<bool> open_ = false;
  std::atomic<bool> timed_out_ = false;
};

struct Job {
  const char* name;
  bool sparse;
  Solver solver;
  double beta;
  Missing missing = Missing::error;
};

constexpr Job jobs[] = {{"dense mu", false, Solver::mu, 2},
                        {"dense beta 0.5", false, Solver::automatic, 0.5},
                        {"sparse auto", true, Solver::automatic, 2},
                        {"sparse KL", true, Solver::automatic, 1},
                        {"sparse beta 1.5, missing", true, Solver::mu, 1.5, Missing::ignore}};

// A caller's stream and device arrays, and the same numbers on the host.
struct Caller {
  static constexpr Index m = 70;
  static constexpr Index n = 45;
  static constexpr Index k = 5;

  explicit Caller(const Job& job)
      : options{.solver = job.solver,
                .beta = job.beta,
                .max_iterations = 6,
                .tolerance = 0,
                .missing = job.missing,
                .device = Device::cuda,
                .stream = stream.get()},
        context(options, nullptr),
        sparse(compress<float>(entries.view())),
        host_values(job.sparse ? sparse.values : entries.values),
        count(static_cast<Index>(host_values.size())),
        host_V(job.sparse ? sparse.view() : MatrixView<float>(entries.view())),
        V(host_V.on_device()) {
    offsets = upload(context, sparse.offsets.data(), m + 1);
    indices = upload(context, sparse.indices.data(), static_cast<Index>(sparse.indices.size()));
    values = upload(context, host_values.data(), count);
    V.offsets = offsets.get();
    V.indices = indices.get();
    V.values = values.get();
    for (float& value : host_values) value = value * value + value / 2;
    new_values = upload(context, host_values.data(), count);
    start_w = upload(context, host_w.values.data(), m * k);
    start_h = upload(context, host_h.values.data(), k * n);
    out = make_buffer<float>(context, m * k + k * n);
  }

  [[nodiscard]] Start<float> start() const {
    return {dense(start_w.get(), m, k).on_device(), dense(start_h.get(), k, n).on_device()};
  }

  // Every enqueue call once, on the new values wherever they now are.
  void drive(Plan<float>& plan, const float* where) const {
    plan.enqueue_values(where);
    plan.enqueue_start(start());
    plan.enqueue(options.max_iterations);
    plan.enqueue_transform();
    plan.enqueue_write(dense(out.get(), m, k).on_device(),
                       dense(out.get() + m * k, k, n).on_device());
  }

  std::vector<float> take_result() {
    std::vector<float> result(m * k + k * n);
    context.copy(result.data(), out.get(), bytes_for<float>(m * k + k * n));
    context.clear(out.get(), bytes_for<float>(m * k + k * n));
    context.wait();
    return result;
  }

  // What drive() should give, from a plan on the CPU.
  [[nodiscard]] std::vector<float> expected() const {
    Options on_cpu = options;
    on_cpu.device = Device::cpu;
    Plan<float> plan(host_V, k, on_cpu);
    plan.enqueue_values(host_values.data());
    plan.enqueue_start({host_w.view(), host_h.view()});
    plan.enqueue(options.max_iterations);
    plan.enqueue_transform();
    std::vector<float> result(m * k + k * n);
    plan.enqueue_write(dense(result.data(), m, k), dense(result.data() + m * k, k, n));
    return result;
  }

  OwnStream stream;
  Options options;
  Context context;
  DenseMatrix<float> entries = skewed_matrix<float>(m, n, 1);
  DenseMatrix<float> host_w = random_matrix<float>(m, k, 3);
  DenseMatrix<float> host_h = random_matrix<float>(k, n, 4);
  SparseMatrix<float> sparse;
  std::vector<float> host_values;  // the new ones
  Index count;
  MatrixView<float> host_V;
  MatrixView<float> V;
  Buffer<Index> offsets;
  Buffer<std::int32_t> indices;
  Buffer<float> values, new_values, start_w, start_h, out;
};

constexpr double same_fit = 2e-3;

using Pipeline = GpuTest;

TEST_F(Pipeline, EnqueuedWorkKeepsStreamOrderAndNeitherAllocatesNorWaits) {
  for (const Job& job : jobs) {
    SCOPED_TRACE(job.name);
    Caller caller(job);
    CountingAllocator allocator(caller.stream.get());
    caller.options.allocator = &allocator;
#ifdef CUNMF_SIMULATED
    simulated::unload_kernels();
#endif
    Plan<float> plan(caller.V, Caller::k, caller.options);
    const int prepared = allocator.calls;
    {
      const Gate gate(caller.stream.get());
#ifdef CUNMF_SIMULATED
      const simulated::Counts before = simulated::counts();
#endif
      // Work on any other stream would run ahead of this copy, and see the old values.
      caller.context.copy(caller.values.get(), caller.new_values.get(),
                          bytes_for<float>(caller.count));
      caller.drive(plan, caller.values.get());
      EXPECT_TRUE(gate.is_holding());
#ifdef CUNMF_SIMULATED
      const simulated::Counts after = simulated::counts();
      EXPECT_EQ(after.allocations, before.allocations);
      EXPECT_EQ(after.waits, before.waits);
      EXPECT_EQ(after.graph_launches - before.graph_launches, caller.options.max_iterations);
      EXPECT_GT(after.ranges, before.ranges);
#endif
    }
    EXPECT_EQ(allocator.calls, prepared);
    EXPECT_LE(relative_difference(caller.take_result(), caller.expected()), same_fit);
  }
}

TEST_F(Pipeline, ValuesAtANewAddressAndTheCallersOwnGraphGiveTheSameBits) {
  for (const Job& job : jobs) {
    SCOPED_TRACE(job.name);
    Caller caller(job);
    Plan<float> plan(caller.V, Caller::k, caller.options);
    caller.drive(plan, caller.new_values.get());
    const std::vector<float> direct = caller.take_result();
    EXPECT_LE(relative_difference(direct, caller.expected()), same_fit);

    cudaStream_t stream = caller.stream.get();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    caller.context.copy(caller.values.get(), caller.new_values.get(),
                        bytes_for<float>(caller.count));
    EXPECT_NO_THROW(caller.drive(plan, caller.values.get()));
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
    for (int replay = 0; replay < 2; ++replay) {
      EXPECT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
      EXPECT_EQ(caller.take_result(), direct);
    }
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);

    caller.drive(plan, caller.values.get());
    EXPECT_EQ(caller.take_result(), direct);
  }
}

TEST_F(Pipeline, WorkspaceBytesBoundsWhatTheCallersAllocatorIsAskedFor) {
  for (const Job& job : jobs) {
    Caller caller(job);
    for (const MatrixView<float>& V : {caller.V, caller.V.transposed(), caller.host_V}) {
      for (const Index k : {1, 5, 70}) {
        SCOPED_TRACE(testing::Message() << job.name << ", k = " << k);
        CountingAllocator allocator(caller.stream.get());
        Options options = caller.options;
        options.allocator = &allocator;
        options.max_iterations = 1;
        const std::size_t bound = Plan<float>::workspace_bytes(V, k, options);
        EXPECT_EQ(allocator.calls, 0);
#ifdef CUNMF_SIMULATED
        const std::size_t before = simulated::counts().bytes_in_use;
#endif
        {
          Plan<float> plan(V, k, options);
          plan.enqueue(1);
          EXPECT_EQ(plan.report().iterations, 1);
#ifdef CUNMF_SIMULATED
          EXPECT_EQ(simulated::counts().bytes_in_use - before, allocator.in_use);
#endif
        }
        EXPECT_LE(allocator.peak, bound);
        EXPECT_GE(allocator.peak, bound / 2);
        EXPECT_EQ(allocator.in_use, 0U);
      }
    }
  }
}

TEST_F(Pipeline, RunningOutOfMemoryAtAnyPointSaysSoAndLeaksNothing) {
  Caller caller(jobs[2]);
  CountingAllocator allocator(caller.stream.get());
  caller.options.allocator = &allocator;
  const Result<float> first = fit(caller.V, Caller::k, caller.options);
  const std::size_t needed = allocator.peak;
  for (const std::size_t limit :
       {std::size_t{0}, std::size_t{6000}, std::size_t{20000}, needed - 1}) {
    allocator.limit = limit;
    try {
      fit(caller.V, Caller::k, caller.options);
      ADD_FAILURE() << "fitted in " << limit << " bytes";
    } catch (const OutOfDeviceMemory& error) {
      EXPECT_GT(error.bytes_needed, limit);
      EXPECT_NE(std::string(error.what()).find(std::to_string(error.bytes_needed)),
                std::string::npos);
    }
    EXPECT_EQ(allocator.in_use, 0U);
  }
  allocator.limit = needed;
  EXPECT_EQ(fit(caller.V, Caller::k, caller.options).W.values, first.W.values);
}

TEST_F(Pipeline, MoreThanTheGpuHoldsIsRefusedAndTheNextFitWorks) {
  Caller caller(jobs[0]);
  const Index side = 1 << 20;
  const std::size_t bytes = bytes_for<float>(side * side);
  try {
    const Buffer<float> copy = make_buffer<float>(caller.context, side * side);
    ADD_FAILURE() << "allocated " << bytes << " bytes";
  } catch (const OutOfDeviceMemory& error) {
    EXPECT_GE(error.bytes_needed, bytes);
    EXPECT_GT(error.bytes_free, 0U);
    EXPECT_LT(error.bytes_free, bytes);
  }
  EXPECT_EQ(fit(caller.V, Caller::k, caller.options).iterations, caller.options.max_iterations);
}

TEST_F(Pipeline, AutoFallsBackToTheCpuWhenMemoryRunsOutAndSaysSo) {
  CountingAllocator allocator(nullptr);
  allocator.limit = 1 << 20;
  const EagerForGpu eager;
  const DenseMatrix<float> V = random_matrix<float>(80, 70, 1);
  Options options{.solver = Solver::mu, .init = Init::random, .max_iterations = 1};
  options.allocator = &allocator;
  const Result<float> result = fit(V.view(), 16, options);
  EXPECT_EQ(result.device, "cpu");
  EXPECT_NE(result.device_reason.find("too little memory"), std::string::npos)
      << result.device_reason;
  EXPECT_EQ(result.gpu_failure, result.device_reason);
  options.device = Device::cuda;
  EXPECT_THROW(fit(V.view(), 16, options), OutOfDeviceMemory);
}

TEST_F(Pipeline, WorksOnTheGpuThatHoldsVAndRestoresTheCurrentOne) {
  if (system_info().gpus.size() < 2) GTEST_SKIP() << "needs two GPUs";
  const auto current_gpu = [] {
    int gpu = -1;
    cudaGetDevice(&gpu);
    return gpu;
  };
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
  const CurrentGpu second(1);
  Caller caller(jobs[2]);
  {
    const CurrentGpu first(0);
    {
      Plan<float> plan(caller.V, Caller::k, caller.options);
      caller.drive(plan, caller.new_values.get());
      EXPECT_EQ(plan.report().device, "cuda:1");
      Context other({}, nullptr);
      const auto elsewhere = make_buffer<float>(other, caller.count);
      EXPECT_THROW(plan.enqueue_values(elsewhere.get()), InvalidInput);
      EXPECT_EQ(current_gpu(), 0);
    }
    EXPECT_EQ(current_gpu(), 0);
    caller.options.gpu = 0;
    EXPECT_THROW(fit(caller.V, Caller::k, caller.options), InvalidOption);
    EXPECT_EQ(current_gpu(), 0);
  }
  EXPECT_LE(relative_difference(caller.take_result(), caller.expected()), same_fit);
}

// What keeps a fit on GPU 1 away from GPU 0, in a form that one GPU can show.
TEST_F(Pipeline, FindingTheDatasGpuGivesAThreadNoContext) {
  Caller caller(jobs[0]);
  std::jthread([&] {
    EXPECT_EQ(Context({}, caller.V.values).gpu(), caller.context.gpu());
    EXPECT_THROW(current_context_id(), DeviceError);
  }).join();
}

TEST_F(Pipeline, RefusesAMissingGpuAndHostMemoryMarkedAsDeviceMemory) {
  for (const Job& job : jobs) {
    SCOPED_TRACE(job.name);
    Caller caller(job);
    EXPECT_THROW(fit(caller.host_V.on_device(), Caller::k, caller.options), InvalidInput);
    Plan<float> plan(caller.V, Caller::k, caller.options);
    EXPECT_THROW(plan.enqueue_values(caller.host_values.data()), InvalidInput);
    EXPECT_THROW(plan.enqueue_start({caller.host_w.view().on_device()}), InvalidInput);
    EXPECT_THROW(plan.enqueue_write(caller.host_w.view().on_device()), InvalidInput);
    caller.drive(plan, caller.new_values.get());
    EXPECT_LE(relative_difference(caller.take_result(), caller.expected()), same_fit);
  }
  Caller caller(jobs[0]);
  caller.options.gpu = 1000;
  EXPECT_THROW(fit(caller.host_V, Caller::k, caller.options), DeviceError);
}

TEST_F(Pipeline, UsesTf32OnlyWhenAllowed) {
  const DenseMatrix<float> V = random_matrix<float>(256, 256, 1);
  Options options{.solver = Solver::mu, .init = Init::random, .max_iterations = 2, .tolerance = 0};
  options.device = Device::reference;
  const Result<float> exact = fit(V.view(), 32, options);
  options.device = Device::cuda;
  for (const bool allowed : {false, true, false}) {  // the last reuses the second's cuBLAS handle
    options.allow_tf32 = allowed;
    const double difference =
        relative_difference(fit(V.view(), 32, options).W.values, exact.W.values);
    EXPECT_LE(difference, allowed ? 1e-2 : 5e-6);
#ifdef CUNMF_SIMULATED  // real cuBLAS is allowed TF32, and not bound to use it
    EXPECT_EQ(difference > 5e-6, allowed);
#endif
  }
}

// This needs no GPU, so it shows on any machine with the toolkit that each name is spelled right.
TEST(Cublas, LoadsWithEveryFunction) {
  EXPECT_NE(cublas_api().status_string(CUBLAS_STATUS_SUCCESS), nullptr);
}

}  // namespace
}  // namespace cunmf::gpu
