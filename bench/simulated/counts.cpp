// Counts what the CUDA back end does with real matrices on the simulated device. It knows no kernel
// by name. docs/simulated-device.md defines each count.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include <cunmf/cunmf.hpp>
#include <cunmf/read.hpp>

#include "card.hpp"
#include "core/buffer.hpp"
#include "cuda/context.hpp"
#include "cuda/tuning.hpp"
#include "simulated.hpp"
#include "watch.hpp"

namespace cunmf::counts {
namespace {

using simulated::Traffic;
using simulated::Watch;

constexpr const char* usage = R"(usage: ./run bench gpu-counts [PART ...] [FIELD=VALUE ...]
  launches    launches in a mu iteration on orl
  products    L2 bytes and bank conflicts in the sparse products on 20news
  auto        L2 bytes in those products over a default fit
  fit         a whole default fit of 20news on 132 multiprocessors, against the CPU's
FIELD is a sparse threshold in gpu::Tuning, and bears on `products`. CUNMF_DATA has the matrices.
)";

constexpr int sparse_rank = 32;
constexpr simulated::Card four_multiprocessors = simulated::hopper_card(4);

void print(const char* name, double value) {
  fmt::print("{} {:.7g}\n", name, value);
  std::fflush(stdout);
}

Dataset<float> read_real(const char* file) {
  const char* folder = std::getenv("CUNMF_DATA");
  if (folder == nullptr || *folder == '\0') throw InvalidInput("CUNMF_DATA is not set");
  return read<float>(std::filesystem::path(folder) / file);
}

const SparseMatrix<float>& news() {
  static const Dataset<float> file = read_real("20news/counts.mtx.gz");
  return std::get<SparseMatrix<float>>(file.matrix);
}

// Over both products.
double for_each_non_zero(double count) {
  return count / (2.0 * static_cast<double>(news().values.size()));
}

// A plan does not use its own graph in a captured stream, so each launch is counted.
void count_launches() {
  const simulated::UseCard card(simulated::hopper_card());
  const Dataset<float> faces = read_real("orl/faces.npy");
  Options options{.solver = Solver::mu, .init = Init::random, .device = Device::cuda};
  gpu::check(cudaStreamCreateWithFlags(&options.stream, cudaStreamNonBlocking), "making a stream");
  Plan<float> plan(faces.view(), 25, options);
  const auto launches_in = [&](Index iterations) {
    const long before = simulated::counts().launches;
    cudaGraph_t graph = nullptr;
    gpu::check(cudaStreamBeginCapture(options.stream, cudaStreamCaptureModeGlobal), "capturing");
    plan.enqueue(iterations);
    gpu::check(cudaStreamEndCapture(options.stream, &graph), "ending a capture");
    cudaGraphDestroy(graph);
    return simulated::counts().launches - before;
  };
  constexpr int more = 16;
  print("launches_small_dense", static_cast<double>(launches_in(1 + more) - launches_in(1)) / more);
}

// Of V·G and of Vᵀ·G.
std::array<Traffic, 2> product_traffic(const SparseMatrix<float>& V, const gpu::Tuning& tuning) {
  const auto backend = gpu::make_backend<float>({.device = Device::cuda}, nullptr, tuning);
  const auto entered = backend->enter();
  const Index stored = std::ssize(V.values);
  const auto offsets = Buffer<Index>::copy_of(*backend, V.offsets.data(), V.rows + 1);
  const auto indices = Buffer<std::int32_t>::copy_of(*backend, V.indices.data(), stored);
  const auto values = Buffer<float>::copy_of(*backend, V.values.data(), stored);
  const auto block = backend->bind(
      csr(V.rows, V.cols, stored, offsets.data(), indices.data(), values.data()).on_device(), true);
  block->reserve(
      {{sparse_rank, 1, sparse_rank, padded_width(backend->padding(), sparse_rank), true}});
  const TallBuffer<float> factors[] = {{*backend, V.rows, sparse_rank},
                                       {*backend, V.cols, sparse_rank}};
  std::array<Traffic, 2> traffic;
  for (const int own : {0, 1}) {
    backend->wait();
    const Watch watch({.sectors = true, .banks = true});
    block->multiply(static_cast<Side>(own), factors[1 - own].in(), factors[own].out());
    backend->wait();
    traffic[own] = watch.traffic;
  }
  return traffic;
}

void count_products(const gpu::Tuning& tuning) {
  const simulated::UseCard card(four_multiprocessors);
  const auto [w, h] = product_traffic(news(), tuning);
  print("l2_bytes_mu", for_each_non_zero(w.l2_bytes() + h.l2_bytes()));
  print("l2_bytes_mu_w", 2 * for_each_non_zero(w.l2_bytes()));
  print("l2_bytes_mu_h", 2 * for_each_non_zero(h.l2_bytes()));
  print("shared_requests_mu", for_each_non_zero(w.shared_requests + h.shared_requests));
  print("bank_conflicts_mu", for_each_non_zero(w.bank_conflicts + h.bank_conflicts));
}

// The mean over a fit's iterations, without its start and its end.
double l2_bytes_an_iteration(const SparseMatrix<float>& V, const Options& options) {
  Plan<float> plan(V.view(), sparse_rank, options);
  Report report = plan.report();
  long bytes = 0;
  while (report.stop_reason == StopReason::running) {
    const Watch watch({.sectors = true});
    plan.enqueue(1);
    gpu::check(cudaStreamSynchronize(options.stream), "running an iteration");
    bytes += watch.traffic.l2_bytes();
    report = plan.report();
  }
  return static_cast<double>(bytes) / static_cast<double>(report.iterations);
}

// The rules and sums move as much for any V of one shape. So their part of an iteration is found
// with a V that is nearly empty, whose products are too small for their precision to matter.
void count_default_iterations() {
  const simulated::UseCard card(four_multiprocessors);
  SparseMatrix<float> thin = news();
  const Index kept = thin.offsets[4 * sparse_rank];
  for (Index& offset : thin.offsets) offset = std::min(offset, kept);
  thin.indices.resize(kept);
  thin.values.resize(kept);
  const auto [w, h] = product_traffic(thin, {});
  const Options few{.init = Init::random, .max_iterations = 2, .device = Device::cuda};
  const double rest = l2_bytes_an_iteration(thin, few) - (w.l2_bytes() + h.l2_bytes());
  const double whole = l2_bytes_an_iteration(news(), {.device = Device::cuda});
  print("l2_bytes_auto", for_each_non_zero(whole - rest));
  print("l2_bytes_auto_with_rules", for_each_non_zero(whole));
}

void check_default_fit() {
  const simulated::UseCard card(simulated::hopper_card());
  const Report simulated = fit(news().view(), sparse_rank, {.device = Device::cuda});
  const Report cpu = fit(news().view(), sparse_rank, {.device = Device::cpu});
  print("fit_iterations", simulated.iterations);
  print("fit_iterations_cpu", cpu.iterations);
  print("fit_loss", simulated.loss);
  print("fit_loss_cpu", cpu.loss);
  if (!(std::abs(simulated.loss / cpu.loss - 1) <= 1e-3)) {
    throw std::runtime_error("the simulated device's loss is not within 0.1% of the CPU's");
  }
}

template <auto member>
void set(gpu::Tuning& tuning, double value) {
  tuning.*member = value;
}

const std::map<std::string, void (*)(gpu::Tuning&, double)> tuning_fields{
    {"piece_length", set<&gpu::Tuning::piece_length>},
    {"panel_rows", set<&gpu::Tuning::panel_rows>},
    {"panel_reuse", set<&gpu::Tuning::panel_reuse>},
    {"panel_share", set<&gpu::Tuning::panel_share>},
    {"range_entries", set<&gpu::Tuning::range_entries>},
    {"undivided_length", set<&gpu::Tuning::undivided_length>},
    {"panel_waves", set<&gpu::Tuning::panel_waves>}};

int run(const std::vector<std::string>& arguments) {
  gpu::Tuning tuning;
  const std::map<std::string, std::function<void()>> parts{
      {"launches", count_launches},
      {"products", [&] { count_products(tuning); }},
      {"auto", count_default_iterations},
      {"fit", check_default_fit}};
  std::vector<std::string> chosen;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    const auto field = tuning_fields.find(argument.substr(0, equals));
    if (parts.contains(argument)) {
      chosen.push_back(argument);
    } else if (equals != std::string::npos && field != tuning_fields.end()) {
      field->second(tuning, std::stod(argument.substr(equals + 1)));
    } else {
      std::fputs(usage, argument == "--help" ? stdout : stderr);
      return argument == "--help" ? 0 : 2;
    }
  }
  if (chosen.empty()) chosen = {"launches", "products", "auto", "fit"};
  fmt::print("# Counts on a simulated device. None of this was measured on a GPU.\n");
  for (const std::string& part : chosen) parts.at(part)();
  for (const std::string& fault : simulated::take_faults()) throw std::runtime_error(fault);
  return 0;
}

}  // namespace
}  // namespace cunmf::counts

int main(int argc, char** argv) {
  try {
    return cunmf::counts::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu-counts: %s\n", error.what());
    return 1;
  }
}
