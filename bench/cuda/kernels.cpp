// The parts of an iteration, through the back end's own calls, so that what is timed is what ships.
#include <fmt/core.h>

#include <vector>

#include "cases.hpp"
#include "cuda/tuning.hpp"
#include "harness.hpp"
#include "solver/buffer.hpp"

namespace cunmf::gpu::bench {
namespace {

constexpr int repeats = 4;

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
    backend_->bind(V, true);
    backend_->reserve(work_);
    std::vector<ColumnFill> fills(k);
    for (const int side : {0, 1}) {
      for (int j = 0; j < k; ++j) fills[j] = {0, 0, 0.1, mix_bits(2 * j + side)};
      factors_[side] = TallBuffer<float>(*backend_, side == 0 ? V.rows : V.cols, k);
      totals_[side] = cunmf::Buffer<double>::zeros(*backend_, totals_length(work_.shape));
      backend_->fill(factors_[side].columns(0, k), {}, fills.data());
    }
    step(Side::w, Rule::moments);
    step(Side::h, Rule::moments);
  }

  // Into the factor itself, which nothing reads afterwards.
  void multiply(Side side) {
    const int own = static_cast<int>(side);
    backend_->multiply(side, factors_[1 - own].in(), factors_[own].out());
  }

  void step(Side side, Rule rule) {
    const int own = static_cast<int>(side);
    backend_->half_step({.side = side,
                         .rule = rule,
                         .accumulation = work_.accumulation,
                         .shape = work_.shape,
                         .factor = factors_[own].data(),
                         .fixed = factors_[1 - own].data(),
                         .totals = totals_[own].data(),
                         .fixed_totals = totals_[1 - own].data(),
                         .summary = summary_.data(),
                         .beta = work_.beta,
                         .sweeps = rule == Rule::coordinate ? 3 : 1});
  }

 private:
  std::unique_ptr<Backend<float>> backend_;
  cunmf::Buffer<ValueSummary> summary_;
  Workload work_;
  TallBuffer<float> factors_[2];
  cunmf::Buffer<double> totals_[2];
};

enum class Part { product, gram, mu, hals, kl };

struct Kernel {
  const char* name;
  Part part;
  Side side;
  Tuning tuning;
};

const Kernel kernels[] = {
    {"product_w", Part::product, Side::w},
    {"product_h", Part::product, Side::h},
    {"product_h_short_pieces", Part::product, Side::h, {.piece_length = 128}},
    {"gram_fused", Part::gram, Side::w, {.fused_gram_rank = 1 << 20}},
    {"gram_cublas", Part::gram, Side::w, {.fused_gram_rank = 0}},
    {"mu_step_w", Part::mu, Side::w},
    {"hals_step_w", Part::hals, Side::w},
    {"kl_step_w", Part::kl, Side::w},
    {"kl_step_h", Part::kl, Side::h},
};

Cost cost_of(const Kernel& kernel, const MatrixView<float>& V, int k) {
  const Index rows = kernel.side == Side::w ? V.rows : V.cols;
  const Cost gram{.bytes = 4.0 * rows * k, .flops = 1.0 * rows * k * k};
  const Cost product = product_cost(V, k);
  if (kernel.part == Part::gram) return gram;
  if (kernel.part == Part::product) return product;
  const Cost step = product + update_cost(rows, k, kernel.part != Part::kl);
  if (kernel.part == Part::kl) return step + Cost{.flops = product.flops};
  return kernel.part == Part::hals ? step + Cost{.flops = 4 * gram.flops} : step;
}

}  // namespace

void add_kernels(const std::string& matrix_name, int k) {
  for (const Kernel& kernel : kernels) {
    if (kernel.tuning.piece_length > 0 && matrix_name == "dense") continue;
    add(fmt::format("kernel/{}/{}/k={}", kernel.name, matrix_name, k),
        [=](benchmark::State& state) {
          const MatrixView<float>& V = matrix(matrix_name);
          Rig rig(V, k, kernel.part == Part::kl ? kullback_leibler : frobenius, kernel.tuning);
          const Rule rule = kernel.part == Part::gram   ? Rule::moments
                            : kernel.part == Part::hals ? Rule::coordinate
                                                        : Rule::multiplicative;
          run(state, cost_of(kernel, V, k), repeats, [&] {
            for (int i = 0; i < repeats; ++i) {
              kernel.part == Part::product ? rig.multiply(kernel.side)
                                           : rig.step(kernel.side, rule);
            }
          });
        });
  }
}

}  // namespace cunmf::gpu::bench
