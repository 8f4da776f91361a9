// The parts of an iteration, through the back end's own calls, so that what is timed is what ships.
#include <fmt/core.h>

#include <climits>
#include <cmath>
#include <utility>
#include <vector>

#include "cases.hpp"
#include "cuda/tuning.hpp"
#include "harness.hpp"
#include "solver/run.hpp"

namespace cunmf::gpu::bench {
namespace {

// V and random factors with their totals. Arrays are indexed by Side.
class Rig {
 public:
  Rig(const MatrixView<float>& V, int k, double beta, const Tuning& tuning)
      : backend_(make_backend<float>(endless_options(), V.values, tuning)), summary_(*backend_, 1) {
    const int width = padded_width(backend_->padding(), k);
    const bool product = beta == frobenius;
    work_ = {{k, 1, product ? k : width, width, product},
             product ? Accumulation::product : Accumulation::entries,
             beta};
    backend_->summarize(V.is_sparse() ? dense(V.values, 1, V.stored) : V.as_dense(), false,
                        summary_.data());
    block_ = backend_->bind(V, true);
    block_->reserve(work_);
    std::vector<ColumnFill> fills(k);
    for (const int side : {0, 1}) {
      for (int j = 0; j < k; ++j) fills[j] = {0, 0, 0.1, mix_bits(2 * j + side)};
      factors_[side] = TallBuffer<float>(*backend_, side == 0 ? V.rows : V.cols, k);
      totals_[side] = cunmf::Buffer<double>::zeros(*backend_, totals_length(work_.shape));
      backend_->fill(factors_[side].columns(0, k), {}, fills.data());
    }
    sum_moments(Side::w);
    sum_moments(Side::h);
  }

  // Into the factor itself, which nothing reads afterwards.
  void multiply(Side side) {
    const int own = static_cast<int>(side);
    block_->multiply(side, factors_[1 - own].in(), factors_[own].out());
  }

  void sum_moments(Side side) { block_->sum_moments(step(side)); }

  void update(Side side, Rule rule) {
    block_->update(step(side), {.rule = rule, .sweeps = rule == Rule::coordinate ? 3 : 1});
  }

  Loop make_loop(std::function<void()> body) { return block_->make_loop(std::move(body)); }

 private:
  [[nodiscard]] Step<float> step(Side side) const {
    const int own = static_cast<int>(side);
    return {.side = side,
            .shape = work_.shape,
            .factor = factors_[own].data(),
            .fixed = factors_[1 - own].data(),
            .totals = totals_[own].data(),
            .fixed_totals = totals_[1 - own].data(),
            .summary = summary_.data(),
            .loss = work_.loss,
            .accumulation = work_.accumulation};
  }

  std::unique_ptr<Backend<float>> backend_;
  std::unique_ptr<RowBlock<float>> block_;
  cunmf::Buffer<ValueSummary> summary_;
  Workload work_;
  TallBuffer<float> factors_[2];
  cunmf::Buffer<double> totals_[2];
};

enum class Work { product, gram, mu, hals, kl };

struct Part {
  const char* name;
  Work work;
  std::vector<Side> sides;
};

const Part product_w{"product_w", Work::product, {Side::w}};
const Part product_h{"product_h", Work::product, {Side::h}};
const Part gram_w{"gram_w", Work::gram, {Side::w}};
const Part mu_w{"mu_w", Work::mu, {Side::w}};
const Part mu_both{"mu_both", Work::mu, {Side::h, Side::w}};
const Part hals_w{"hals_w", Work::hals, {Side::w}};
const Part kl_w{"kl_w", Work::kl, {Side::w}};
const Part kl_h{"kl_h", Work::kl, {Side::h}};
const Part kl_both{"kl_both", Work::kl, {Side::h, Side::w}};

Cost cost_of(Work work, Side side, const MatrixView<float>& V, int k) {
  const Index rows = side == Side::w ? V.rows : V.cols;
  const Cost gram{.bytes = 4.0 * rows * k, .flops = 1.0 * rows * k * k};
  const Cost product = product_cost(V, k);
  if (work == Work::gram) return gram;
  if (work == Work::product) return product;
  const Cost step = product + update_cost(rows, k, work != Work::kl);
  if (work == Work::kl) return step + Cost{.flops = product.flops};
  return work == Work::hals ? step + Cost{.flops = 4 * gram.flops} : step;
}

// A part, repeated. Steps are replayed as a fit's are; a product allocates, and so cannot be.
struct Trial {
  Trial(const MatrixView<float>& V, const Part& part, int k, const Tuning& tuning)
      : rig(V, k, part.work == Work::kl ? kullback_leibler : frobenius, tuning) {
    for (const Side side : part.sides) cost = cost + cost_of(part.work, side, V, k);
    repeats = repeats_for(cost);
    const Rule rule = part.work == Work::hals ? Rule::coordinate : Rule::multiplicative;
    if (part.work == Work::product) {
      loop = [this, side = part.sides.front()](Index times) {
        for (Index i = 0; i < times; ++i) rig.multiply(side);
      };
    } else {
      loop = rig.make_loop([this, rule, part] {
        for (const Side side : part.sides) {
          part.work == Work::gram ? rig.sum_moments(side) : rig.update(side, rule);
        }
      });
    }
  }

  Rig rig;
  Cost cost;
  int repeats = 0;
  Loop loop;
};

void add_kernel(const std::string& matrix_name, const Part& part, int k) {
  add(fmt::format("kernel/{}/{}/k={}", matrix_name, part.name, k), [=](benchmark::State& state) {
    const Trial trial(matrix(matrix_name), part, k, {});
    run(state, trial.cost, trial.repeats, [&] { trial.loop(trial.repeats); });
  });
}

struct Threshold {
  const char* name;
  std::vector<std::pair<std::string, Tuning>> settings;
};

template <class Value>
Threshold vary(const char* name, Value Tuning::* member, const std::vector<Value>& values) {
  Threshold threshold{name, {{"default", {}}}};
  for (const Value value : values) {
    threshold.settings.emplace_back(std::to_string(value), Tuning{}).second.*member = value;
  }
  return threshold;
}

// Each counter is one setting's milliseconds.
void add_sweep(const Threshold& threshold, const std::string& matrix_name, const Part& part,
               int k) {
  const auto body = [=](benchmark::State& state) {
    for (const auto& [label, tuning] : threshold.settings) {
      const Trial trial(matrix(matrix_name), part, k, tuning);
      const double seconds = median_seconds([&] { trial.loop(trial.repeats); });
      state.counters[label] = seconds / trial.repeats * 1e3;
    }
    set_time(state, state.counters["default"] * 1e-3);
  };
  add(fmt::format("threshold/{}/{}/{}/k={}", threshold.name, matrix_name, part.name, k), body, 1);
}

// Whole default fits from several seeds, with 16-bit gathers and without. Panels are used however
// small V is.
void add_rounding(const std::string& matrix_name, int k, int seeds) {
  const auto body = [=](benchmark::State& state) {
    const MatrixView<float>& V = matrix(matrix_name);
    for (int run = 0; run < 2 * seeds; ++run) {
      const std::string label = run % 2 == 0 ? "rounded_" : "exact_";
      const Tuning tuning{.panel_reuse = 0, .least_rounded_rank = run % 2 == 0 ? 0 : INT_MAX};
      const Options options{.seed = static_cast<std::uint64_t>(run / 2),
                            .stream = context().stream()};
      const auto backend = make_backend<float>(options, V.values, tuning);
      ProcessGroup alone(options);
      Ticker ticker(options);
      Problem<float> problem(*backend, alone, V, options, true);
      const Report report = solve<float>(problem, k, options, {}, {}, {}, ticker);
      state.counters[label + "ms"] += ticker.seconds() * 1e3 / seeds;
      state.counters[label + "iterations"] += static_cast<double>(report.iterations) / seeds;
      state.counters[label + "explained"] += (1 - std::pow(report.relative_error, 2)) / seeds;
    }
    if (!(std::abs(state.counters["rounded_explained"] / state.counters["exact_explained"] - 1) <
          1e-3)) {
      throw Error("16-bit gathers changed the share of V that is explained");
    }
    set_time(state, state.counters["rounded_ms"] * 1e-3);
  };
  add(fmt::format("rounding/{}/k={}", matrix_name, k), body, 1);
}

}  // namespace

void add_rounding_trials() {
  for (const char* name : {"real-20news", "kos", "pbmc"}) {
    for (const int k : {20, 32, 64}) add_rounding(name, k, 10);
  }
  add_rounding("nytimes", 32, 3);
}

void add_kernels() {
  for (const char* name : {"20news", "nytimes", "dense", "pubmed"}) {
    for (const Part& part : {product_w, product_h, gram_w, mu_w, hals_w, kl_w, kl_h}) {
      add_kernel(name, part, 32);
      if (name == std::string("nytimes")) add_kernel(name, part, 128);
    }
  }
  // Restarts share a pass over V, up to 512 columns.
  for (const char* name : {"cells", "dense-cells"}) {
    for (const int columns : {128, 512, 1024}) add_kernel(name, product_w, columns);
  }
}

void add_thresholds() {
  const Threshold kinds{"panel_kind",
                        {{"default", {}},
                         {"no_panels", {.panel_rows = 0}},
                         {"ranges", {.panel_kind = PanelKind::ranges, .panel_reuse = 0}},
                         {"commonest", {.panel_kind = PanelKind::commonest, .panel_reuse = 0}}}};
  const Threshold pieces = vary("piece_length", &Tuning::piece_length, {16, 64, 128, 512});
  const Threshold panel_rows = vary("panel_rows", &Tuning::panel_rows, {970, 1230, 1480});
  const Threshold waves = vary("panel_waves", &Tuning::panel_waves, {1, 2, 8});
  const Threshold ranges = vary<Index>("range_entries", &Tuning::range_entries, {3, 12, 24});
  const Threshold undivided = vary("undivided_length", &Tuning::undivided_length, {32, 64, 512});
  const Threshold fused = vary("fused_rank", &Tuning::fused_rank, {0});
  const Threshold overlap = vary("overlap_launches", &Tuning::overlap_launches, {false});
  const Threshold spread = vary("fused_spread", &Tuning::fused_spread, {1});
  for (const auto& [name, k] : {std::pair{"orl", 25}, std::pair{"jasper", 4}}) {
    for (const Threshold& threshold :
         {overlap, fused, spread, vary("graphs", &Tuning::graphs, {false})}) {
      add_sweep(threshold, name, mu_both, k);
    }
  }
  for (const char* name : {"real-20news", "pbmc"}) {
    for (const Threshold& threshold : {kinds, pieces, overlap, spread}) {
      add_sweep(threshold, name, mu_both, 32);
    }
    add_sweep(kinds, name, mu_both, 128);
  }
  for (const Part& part : {product_w, product_h}) {
    for (const int k : {10, 32, 128}) add_sweep(kinds, "nytimes", part, k);
    for (const Threshold& threshold : {pieces, panel_rows, waves}) {
      add_sweep(threshold, "nytimes", part, 32);
    }
  }
  for (const Threshold& threshold : {ranges, undivided})
    add_sweep(threshold, "nytimes", product_h, 32);
  for (const Part& part : {kl_w, kl_h}) add_sweep(kinds, "nytimes", part, 32);
  add_sweep(overlap, "nytimes", mu_both, 32);
  for (const int k : {32, 64}) add_sweep(fused, "nytimes", hals_w, k);
  add_sweep(vary("shared_bytes", &Tuning::shared_bytes, {0}), "nytimes", hals_w, 128);
  for (const int k : {16, 32, 64, 512}) {
    add_sweep(vary("dense_share", &Tuning::dense_share, {0.0, 1.0}), "cells", mu_both, k);
  }
  add_sweep(vary<Index>("tile_entries", &Tuning::tile_entries, {8192, 131'072, 524'288}),
            "dense-cells", kl_both, 32);
  for (const Part& part : {product_w, product_h}) add_sweep(kinds, "pubmed", part, 32);
  for (const Threshold& threshold : {ranges, undivided})
    add_sweep(threshold, "pubmed", product_h, 32);
}

}  // namespace cunmf::gpu::bench
