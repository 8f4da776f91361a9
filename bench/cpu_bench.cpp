// Whole iterations and single kernels on the CPU, in float32. Each line gives the bytes and flops
// that the step needs, and its time as a multiple of the least that the ceilings allow.
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include <benchmark/benchmark.h>

#include <cunmf/cunmf.hpp>

#include "backends.hpp"
#include "corpus.hpp"
#include "cpu/threads.hpp"
#include "kernels/cpu/kernels.hpp"
#include "solver/fitter.hpp"
#include "solver/starts.hpp"

namespace cunmf::bench {
namespace {

using Clock = std::chrono::steady_clock;

// Per second, at best of several tries.
double best_rate(double amount, const std::function<void()>& work) {
  double best = 0;
  for (int attempt = 0; attempt < 7; ++attempt) {
    const auto began = Clock::now();
    work();
    best = std::max(best, amount / std::chrono::duration<double>(Clock::now() - began).count());
  }
  return best;
}

// Reads `bytes` in all from a block of `footprint` bytes, on every thread.
double read_rate(Index footprint, Index bytes) {
  const auto backend = make_cpu_backend<float>({});
  const auto block = Buffer<float>::zeros(*backend, footprint / 4);
  const cpu::Team team(0);
  constexpr Index piece = 1 << 20;
  constexpr int width = 64;
  const std::vector<float> ones(piece / 4 / width, 1);
  return best_rate(static_cast<double>(bytes), [&] {
    team.run(bytes / piece, [&](Index task, int) {
      float sums[width];
      cpu::kernels<float>().gemm({ones.data(), 0, 1, block.data() + task * piece % footprint / 4,
                                  width, sums, width, 1, width, piece / 4 / width});
      benchmark::DoNotOptimize(sums);
    });
  });
}

double multiply_rate() {
  const cpu::Team team(0);
  constexpr int size = 64;
  constexpr int rows = 48;
  constexpr int repeats = 2000;
  return best_rate(2.0 * rows * size * size * repeats * team.max_threads(), [&] {
    team.run(team.max_threads(), [&](Index, int) {
      alignas(64) float a[rows * size] = {};
      alignas(64) float b[size * size] = {};
      alignas(64) float c[rows * size];
      for (int i = 0; i < repeats; ++i) {
        cpu::kernels<float>().gemm({a, size, 1, b, size, c, size, rows, size, size});
      }
    });
  });
}

// Nanoseconds for a cache line to go from one thread to another: about 40 where they share a
// last-level cache, and several times that where they do not.
double handover_time() {
  constexpr int turns = 20'000;
  std::atomic<int> turn;
  return 1e9 / best_rate(turns, [&] {
           turn = 0;
           const auto play = [&](int first) {
             for (int own = first; own < turns; own += 2) {
               while (turn.load(std::memory_order_acquire) != own) {
               }
               turn.store(own + 1, std::memory_order_release);
             }
           };
           const std::jthread other(play, 1);
           play(0);
         });
}

struct Ceilings {
  double memory = read_rate(Index{1} << 30, Index{1} << 30);
  double cache = read_rate(Index{8} << 20, Index{1} << 30);  // the last level, which gathers hit
  double flops = multiply_rate();
};

const Ceilings& ceilings() {
  static const Ceilings measured;
  return measured;
}

struct Cost {
  double streamed = 0;
  double gathered = 0;
  double flops = 0;

  Cost operator+(const Cost& other) const {
    return {streamed + other.streamed, gathered + other.gathered, flops + other.flops};
  }
};

Cost product_cost(const MatrixView<float>& V, double k, double beta = frobenius) {
  const double entries = static_cast<double>(V.is_sparse() ? V.stored : V.rows * V.cols);
  const double passes = beta == frobenius ? 1 : (beta == kullback_leibler ? 2 : 3);
  return {entries * (V.is_sparse() ? 8 : 4), V.is_sparse() ? entries * k * 4 : 0,
          2 * passes * entries * k};
}

// Reading and writing both factors; for Frobenius, their denominators and half a Gram matrix.
Cost rule_cost(const MatrixView<float>& V, double k, double beta) {
  const auto rows = static_cast<double>(V.rows + V.cols);
  return {0, 8 * rows * k, beta == frobenius ? 3 * rows * k * k : 0};
}

void measure(benchmark::State& state, const Cost& cost, const std::function<void()>& step,
             int repeats = 1) {
  step();
  const auto began = Clock::now();
  while (state.KeepRunningBatch(repeats)) step();
  const double seconds = std::chrono::duration<double>(Clock::now() - began).count() /
                         static_cast<double>(state.iterations());
  const Ceilings& most = ceilings();
  // A V that fits the last-level cache is read from there.
  const double stream_rate = cost.streamed > 32e6 ? most.memory : most.cache;
  const double least =
      std::max(cost.streamed / stream_rate + cost.gathered / most.cache, cost.flops / most.flops);
  state.counters["GB/s"] = (cost.streamed + cost.gathered) / seconds / 1e9;
  state.counters["GFLOP/s"] = cost.flops / seconds / 1e9;
  state.counters["over_floor"] = seconds / least;
}

const MatrixView<float>& input(const std::string& name) {
  if (name == "dense") {
    static const DenseMatrix<float> values = [] {
      DenseMatrix<float> made(20'000, 2'000);
      for (Index i = 0; i < std::ssize(made.values); ++i) made.values[i] = uniform(1, i);
      return made;
    }();
    static const MatrixView<float> view = values.view();
    return view;
  }
  if (name == "20news") {
    static const SparseMatrix<float> corpus = make_corpus(corpus_shape("20news"));
    static const MatrixView<float> view = corpus.view();
    return view;
  }
  static const SparseMatrix<float> corpus = make_corpus({90'000, 102'660, 20'000'000, 50});
  static const MatrixView<float> view = corpus.view();
  return view;
}

// A plan reads V once more in each call.
constexpr int iterations_a_call = 10;

void iteration(benchmark::State& state, const std::string& name, Solver solver, double beta) {
  const MatrixView<float>& V = input(name);
  const auto k = static_cast<double>(state.range(0));
  Plan<float> plan(V, state.range(0),
                   {.solver = solver,
                    .beta = beta,
                    .init = Init::random,
                    .max_iterations = 1'000'000,
                    .tolerance = 0,
                    .device = Device::cpu});
  const Cost product = product_cost(V, k, beta);
  measure(
      state, product + product + rule_cost(V, k, beta), [&] { plan.enqueue(iterations_a_call); },
      iterations_a_call);
}

void product(benchmark::State& state, const std::string& name, Side side) {
  const MatrixView<float>& V = input(name);
  const auto k = static_cast<int>(state.range(0));
  const auto backend = make_cpu_backend<float>({});
  const auto block = backend->bind(V, true);
  const TallBuffer<float> W(*backend, V.rows, k);
  const TallBuffer<float> Ht(*backend, V.cols, k);
  measure(state, product_cost(V, k), [&] {
    block->multiply(side, (side == Side::w ? Ht : W).in(), (side == Side::w ? W : Ht).out());
  });
}

// The Gram matrices and column sums of both factors, with no pass over V.
void moments(benchmark::State& state) {
  const MatrixView<float>& V = input("20news");
  const auto k = static_cast<double>(state.range(0));
  const auto backend = make_cpu_backend<float>({});
  ProcessGroup alone(Options{});
  Problem<float> problem(*backend, alone, V, {}, true);
  Fitter<float> fitter(problem, {}, static_cast<int>(k), 1, {});
  const auto rows = static_cast<double>(V.rows + V.cols);
  measure(state, {0, 4 * rows * k, rows * k * k}, [&] { fitter.begin(); });
}

// Documents are added while the vocabulary stays, as when a corpus grows.
void growth(benchmark::State& state, double beta) {
  const Index millions = state.range(0);
  const SparseMatrix<float> corpus =
      make_corpus({4'300 * millions, 102'660, 1'000'000 * millions, 50});
  const auto held = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  const double before = held();
  Plan<float> plan(corpus.view(), 32,
                   {.solver = Solver::mu,
                    .beta = beta,
                    .init = Init::random,
                    .max_iterations = 100'000,
                    .tolerance = 0,
                    .device = Device::cpu});
  state.counters["workspace_MB"] = (held() - before) / 1e6;
  const Cost pass = product_cost(corpus.view(), 32, beta);
  measure(
      state, pass + pass + rule_cost(corpus.view(), 32, beta),
      [&] { plan.enqueue(iterations_a_call); }, iterations_a_call);
}

template <class... Arguments>
void add(const std::string& name, const std::vector<int>& ranks,
         void (*run)(benchmark::State&, Arguments...),
         std::type_identity_t<Arguments>... arguments) {
  auto* entry = benchmark::RegisterBenchmark(name.c_str(), run, arguments...);
  entry->Unit(benchmark::kMillisecond)->UseRealTime()->ArgName("k");
  for (const int k : ranks) entry->Arg(k);
}

}  // namespace
}  // namespace cunmf::bench

int main(int argc, char** argv) {
  using namespace cunmf;
  using namespace cunmf::bench;
  benchmark::Initialize(&argc, argv);
  for (const std::string name : {"20news", "20M", "dense"}) {
    const std::vector<int> ranks =
        name == "dense" ? std::vector{8, 32, 128} : std::vector{10, 32, 100};
    add("iteration/mu/" + name, ranks, iteration, name, Solver::mu, frobenius);
    add("iteration/auto/" + name, ranks, iteration, name, Solver::automatic, frobenius);
    add("iteration/kl/" + name, ranks, iteration, name, Solver::mu, kullback_leibler);
    add("kernel/VHt/" + name, ranks, product, name, Side::w);
    add("kernel/WtV/" + name, ranks, product, name, Side::h);
  }
  add("iteration/is/dense", {8, 32}, iteration, "dense", Solver::mu, itakura_saito);
  add("kernel/gram/20news", {10, 32, 100}, moments);

  for (const auto& [name, beta] :
       {std::pair{"growth/mu/k:32", frobenius}, {"growth/kl/k:32", kullback_leibler}}) {
    auto* sizes = benchmark::RegisterBenchmark(name, growth, beta)->ArgName("millions");
    sizes->Unit(benchmark::kMillisecond)->UseRealTime()->Iterations(10);
    for (const int millions : {1, 3, 10, 30, 100}) sizes->Arg(millions);
  }

  const SystemInfo system = system_info();
  benchmark::AddCustomContext(
      "cpu", system.instruction_set + ", " + std::to_string(system.threads) + " threads");
  benchmark::AddCustomContext("ceiling, memory GB/s", std::to_string(ceilings().memory / 1e9));
  benchmark::AddCustomContext("ceiling, last-level cache GB/s",
                              std::to_string(ceilings().cache / 1e9));
  benchmark::AddCustomContext("ceiling, GFLOP/s", std::to_string(ceilings().flops / 1e9));
  if (system.threads > 1)
    benchmark::AddCustomContext("between two cores, ns", std::to_string(handover_time()));
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
