#include "harness.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include <cunmf/read.hpp>

#include "backends.hpp"
#include "bench/corpus.hpp"

namespace cunmf::gpu::bench {
namespace {

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event record_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "making an event");
  check(cudaEventRecord(event, context().stream()), "recording an event");
  return {event, cudaEventDestroy};
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

const std::map<std::string, std::string> real_files{{"orl", "orl/faces.npy"},
                                                    {"jasper", "jasper/pixels.npy"},
                                                    {"kos", "kos/docword.kos.txt.gz"},
                                                    {"pbmc", "pbmc/counts.npz"},
                                                    {"real-20news", "20news/counts.mtx.gz"}};

struct LeftOut : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::filesystem::path find_real(const std::string& file) {
  const char* folder = std::getenv("CUNMF_DATA");
  if (folder == nullptr || !exists(std::filesystem::path(folder) / file)) {
    throw LeftOut("left out: " + file + " is not under CUNMF_DATA");
  }
  return std::filesystem::path(folder) / file;
}

struct DeviceMatrix {
  std::string name;
  Buffer<Index> offsets;
  Buffer<std::int32_t> indices;
  Buffer<float> values;
  MatrixView<float> view;

  explicit DeviceMatrix(std::string matrix_name) : name(std::move(matrix_name)) {
    if (name == "dense") {
      draw_dense(65'536, 16'384);
    } else if (name == "dense-cells") {
      const auto cells = cunmf::bench::corpus_shape("cells");
      draw_dense(cells.documents, cells.terms);
    } else if (real_files.contains(name)) {
      const auto file = read<float>(find_real(real_files.at(name)));
      std::visit([this](const auto& owned) { take(owned); }, file.matrix);
    } else {
      take(cunmf::bench::make_corpus(cunmf::bench::corpus_shape(name)));
    }
  }

  void take(const SparseMatrix<float>& host) {
    const Index stored = std::ssize(host.values);
    offsets = upload(context(), host.offsets.data(), host.rows + 1);
    indices = upload(context(), host.indices.data(), stored);
    values = upload(context(), host.values.data(), stored);
    view =
        csr(host.rows, host.cols, stored, offsets.get(), indices.get(), values.get()).on_device();
  }

  void take(const DenseMatrix<float>& host) {
    values = upload(context(), host.values.data(), host.rows * host.cols);
    view = dense(values.get(), host.rows, host.cols).on_device();
  }

  void draw_dense(Index rows, Index cols) {
    values = make_buffer<float>(context(), rows * cols);
    view = dense(values.get(), rows, cols).on_device();
    std::vector<ColumnFill> fills(cols);
    for (Index col = 0; col < cols; ++col) fills[col] = {0, 0, 1, mix_bits(col)};
    make_cuda_backend<float>(endless_options(), nullptr)
        ->fill(dense(values.get(), rows, cols), {}, fills.data());
  }
};

std::optional<DeviceMatrix> current_matrix;
int failure_count = 0;

}  // namespace

Context& context() {
  static Context shared = [] {
    usable_gpu_count();
    Options options;
    check(cudaStreamCreateWithFlags(&options.stream, cudaStreamNonBlocking), "making a stream");
    return Context(options, nullptr);
  }();
  return shared;
}

Options endless_options() {
  return {.init = Init::random,
          .max_iterations = 1'000'000,
          .tolerance = 0,
          .device = Device::cuda,
          .stream = context().stream()};
}

double seconds_for(const std::function<void()>& work) {
  const Event start = record_event();
  work();
  const Event stop = record_event();
  float milliseconds = 0;
  check(cudaEventSynchronize(stop.get()), "running a benchmark");
  check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "reading the clock");
  return milliseconds * 1e-3;
}

double median_seconds(const std::function<void()>& work, int rounds) {
  work();
  std::vector<double> times(rounds);
  for (double& time : times) time = seconds_for(work);
  return median(times);
}

double Cost::floor_seconds() const {
  return std::max(bytes / ceilings().memory, flops / ceilings().flops);
}

void run(benchmark::State& state, const Cost& cost, int repeats,
         const std::function<void()>& work) {
  const Ceilings& most = ceilings();
  work();
  std::vector<double> times;
  for ([[maybe_unused]] auto round : state) {
    times.push_back(seconds_for(work) / repeats);
    state.SetIterationTime(times.back());
  }
  const double seconds = median(times);
  state.counters["ms"] = seconds * 1e3;
  state.counters["floor_ms"] = cost.floor_seconds() * 1e3;
  state.counters["GB/s"] = cost.bytes / seconds / 1e9;
  state.counters["GFLOP/s"] = cost.flops / seconds / 1e9;
  state.counters["of_memory"] = cost.bytes / seconds / most.memory;
  state.counters["of_L2"] = cost.gathered / seconds / most.cache;
  state.counters["of_flops"] = cost.flops / seconds / most.flops;
}

void set_time(benchmark::State& state, double seconds) {
  for ([[maybe_unused]] auto round : state) state.SetIterationTime(seconds);
}

void print_figure(const std::string& name, const benchmark::UserCounters& values) {
  fmt::print("figure {}", name);
  for (const auto& [key, counter] : values) fmt::print(" {}={:.6g}", key, counter.value);
  fmt::print("\n");
  std::fflush(stdout);
}

void add(const std::string& name, std::function<void(benchmark::State&)> body, int rounds) {
  const auto guarded = [name, body = std::move(body)](benchmark::State& state) {
    try {
      body(state);
      print_figure(name, state.counters);
    } catch (const LeftOut& reason) {
      state.SkipWithError(reason.what());
    } catch (const std::exception& error) {
      ++failure_count;
      state.SkipWithError(error.what());
    }
  };
  // A fixed count, so that each benchmark's set-up runs once.
  benchmark::RegisterBenchmark(name.c_str(), guarded)
      ->UseManualTime()
      ->Iterations(rounds)
      ->Unit(benchmark::kMillisecond);
}

int failures() {
  return failure_count;
}

const MatrixView<float>& matrix(const std::string& name) {
  if (!current_matrix || current_matrix->name != name) current_matrix.emplace(name);
  return current_matrix->view;
}

void release_matrix() {
  current_matrix.reset();
}

Cost product_cost(const MatrixView<float>& V, Index k) {
  const auto entries = static_cast<double>(V.is_sparse() ? V.stored : V.rows * V.cols);
  return {.bytes = entries * (V.is_sparse() ? 8 : 4) + 4.0 * (V.rows + V.cols) * k,
          .gathered = V.is_sparse() ? 4 * entries * k : 0,
          .flops = 2 * entries * k};
}

// F is read, and takes the product's place as the output. F·Q is 2k² flops a row, and half a Gram
// matrix k².
Cost update_cost(Index rows, Index k, bool has_gram) {
  return {.bytes = 4.0 * rows * k, .flops = has_gram ? 3.0 * rows * k * k : 0};
}

}  // namespace cunmf::gpu::bench
