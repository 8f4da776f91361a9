// Each of the back end's calls against the reference back end, with thresholds shrunk so that small
// matrices reach split rows, several tiles, cuBLAS's Gram matrix and HALS in device memory.
#include <bit>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "backends.hpp"
#include "core/buffer.hpp"
#include "cuda/tuning.hpp"
#include "kernels/prior.hpp"
#include "tests/cuda/support.hpp"

#ifdef CUNMF_SIMULATED
#include "card.hpp"
#endif

namespace cunmf::gpu {
namespace {

enum class Storage { row_major, column_major, csr, csc };

struct Method {
  const char* name;
  std::optional<Rule> rule;  // with none, the step only measures
  double beta = 2;
  Missing missing = Missing::error;
  int sweeps = 1;
  bool extrapolates = false;
  bool row_by_row = false;
  bool by_newton = false;
};

const Method methods[] = {
    {"mu", Rule::multiplicative},
    {"mu, three sweeps", Rule::multiplicative, 2, Missing::error, 3},
    {"mu, row by row", Rule::multiplicative, 2, Missing::error, 2, false, true},
    {"measure", {}},
    {"cd", Rule::coordinate},
    {"cd, extrapolated", Rule::coordinate, 2, Missing::error, 3, true},
    {"cd, row by row", Rule::coordinate, 2, Missing::error, 3, false, true},
    {"kl", Rule::multiplicative, 1},
    {"kl, measure", {}, 1},
    {"kl, extrapolated", Rule::multiplicative, 1, Missing::error, 1, true},
    {"kl, row by row", Rule::multiplicative, 1, Missing::error, 1, true, true},
    {"kl, missing", Rule::multiplicative, 1, Missing::ignore},
    {"kl, absent", Rule::multiplicative, 1, Missing::ignore_absent},
    {"frobenius, missing", Rule::multiplicative, 2, Missing::ignore},
    {"frobenius, absent", Rule::multiplicative, 2, Missing::ignore_absent},
    {"itakura-saito", Rule::multiplicative, 0},
    {"beta 1.5, missing", Rule::multiplicative, 1.5, Missing::ignore},
    {"beta 0.5, absent", Rule::multiplicative, 0.5, Missing::ignore_absent},
    {"beta 3, measure", {}, 3},
};

const Method newton_methods[] = {
    {"kl", Rule::multiplicative, 1, Missing::error, 2, true, false, true},
    {"frobenius, missing", Rule::multiplicative, 2, Missing::ignore, 2, true, false, true},
    {"beta 1.5, missing", Rule::multiplicative, 1.5, Missing::ignore, 1, true, false, true},
    {"kl, absent, row by row", Rule::multiplicative, 1, Missing::ignore_absent, 1, true, true,
     true},
    {"frobenius, row by row", Rule::coordinate, 2, Missing::error, 1, true, true, true},
};

const Tuning shrunk{.piece_length = 9, .tile_entries = 40, .fused_rank = 0, .shared_bytes = 0};

// Room for few partial sums, so that on the simulated device a wide workload has V cut again.
const Tuning short_of_slots = [] {
  Tuning tuning = with_small_ranges;
  tuning.slots_share = 1e-6;
  return tuning;
}();

struct Setting {
  Storage storage;
  Index rows, cols;
  int k, fits;
  Tuning tuning;
};

const Setting settings[] = {
    {Storage::csr, 75, 43, 10, 1, {}},
    {Storage::csc, 43, 75, 3, 3, shrunk},
    {Storage::csr, 37, 21, 33, 1, shrunk},
    {Storage::csc, 14, 11, 131, 2, shrunk},
    {Storage::csr, 597, 43, 1, 1, {}},
    {Storage::row_major, 75, 43, 5, 3, {}},
    {Storage::column_major, 43, 21, 6, 2, shrunk},
    {Storage::row_major, 67, 53, 17, 1, shrunk},
    {Storage::csr, 75, 43, 21, 2, with_small_ranges},
    {Storage::csc, 43, 75, 3, 3, with_small_ranges},
    {Storage::csc, 75, 43, 32, 1, with_few_commonest},
    {Storage::csr, 43, 75, 10, 1, with_few_commonest},
    {Storage::csc, 43, 29, 7, 1, with_dense_copy},
    {Storage::csr, 43, 75, 20, 3, short_of_slots},
};

// V and two factors on one back end.
template <class T>
struct Rig {
  Rig(std::unique_ptr<Backend<T>> made, const Setting& setting, const Method& method)
      : backend(std::move(made)), entered(backend->enter()) {
    bind(setting, method.missing);
    const bool product = method.beta == 2 && method.missing == Missing::error;
    const int stride = product ? setting.k : padded_width(backend->padding(), setting.k);
    const int cols = stride * (setting.fits - 1) + setting.k;
    work = {
        {setting.k, setting.fits, stride, padded_width(backend->padding(), cols), method.beta == 2},
        product ? Accumulation::product : Accumulation::entries,
        method.beta,
        method.missing};
    work.by_coordinates = method.rule == Rule::coordinate;
    work.by_newton = method.by_newton;
    work.may_round = work.by_coordinates && method.extrapolates && setting.fits == 1;
    block->reserve(work);
    for (const int side : {0, 1}) {
      const Index rows = side == 0 ? setting.rows : setting.cols;
      factors[side] = TallBuffer<T>(*backend, rows, cols);
      totals[side] =
          cunmf::Buffer<double>::zeros(*backend, setting.fits * totals_length(work.shape));
      for (int fit = 0; fit < setting.fits; ++fit) {
        const auto start = hold(random_matrix<T>(rows, setting.k, 10 + 2 * fit + side).values);
        backend->copy_matrix(factors[side].columns(fit * stride, setting.k),
                             dense(start, rows, setting.k), 0.25);
      }
    }
    for (const Side side : {Side::h, Side::w}) block->sum_moments(step(side));
  }

  template <class Item>
  Item* hold(const std::vector<Item>& items) {
    held.push_back(cunmf::Buffer<std::byte>::copy_of(
        *backend, reinterpret_cast<const std::byte*>(items.data()), items.size() * sizeof(Item)));
    return reinterpret_cast<Item*>(held.back().data());
  }

  void bind(const Setting& setting, Missing missing) {
    const bool by_rows = setting.storage == Storage::row_major || setting.storage == Storage::csr;
    const Index major = by_rows ? setting.rows : setting.cols;
    const Index minor = by_rows ? setting.cols : setting.rows;
    DenseMatrix<T> entries = skewed_matrix<T>(major, minor, 1);
    for (std::size_t i = 1; missing != Missing::error && i < entries.values.size(); i += 17) {
      entries.values[i] = NAN;
    }
    const SparseMatrix<T> sparse = compress<T>(entries.view());
    const auto stored = static_cast<Index>(sparse.values.size());
    MatrixView<T> V = dense(hold(entries.values), major, minor);
    DenseView<const T> values = V.as_dense();
    if (setting.storage == Storage::csr) {
      V = csr(major, minor, stored, hold(sparse.offsets), hold(sparse.indices),
              hold(sparse.values));
    } else if (setting.storage == Storage::csc) {  // with the other index widths
      V = csr(major, minor, stored, hold<int>({sparse.offsets.begin(), sparse.offsets.end()}),
              hold<Index>({sparse.indices.begin(), sparse.indices.end()}), hold(sparse.values));
    }
    V.memory = backend->memory();
    summary = hold(std::vector<ValueSummary>(1));
    backend->summarize(values, true, summary);
    block = backend->bind(by_rows ? V : V.transposed(), true);
  }

  [[nodiscard]] Step<T> step(Side side) const {
    const int own = static_cast<int>(side);
    return {.side = side,
            .shape = work.shape,
            .factor = factors[own].data(),
            .fixed = factors[1 - own].data(),
            .totals = totals[own].data(),
            .fixed_totals = totals[1 - own].data(),
            .summary = summary,
            .loss = work.loss,
            .missing = work.missing,
            .accumulation = work.accumulation};
  }

  // Each fit's columns, after checking that all others still hold zeros.
  std::vector<T> read(const TallBuffer<T>& tall, int k, int stride) {
    const Tall<const T> F = tall.in();
    const std::vector<T> all = download(*backend, F.data, (F.rows + 1) * F.width);
    std::vector<T> used;
    for (Index i = 0; i < (F.rows + 1) * F.width; ++i) {
      const Index col = i % F.width;
      if (i < F.rows * F.width && col < F.cols && col % stride < k) {
        used.push_back(all[i]);
      } else if (all[i] != 0) {
        ADD_FAILURE() << "the padding holds " << all[i] << " in column " << col;
        break;
      }
    }
    return used;
  }

  std::unique_ptr<Backend<T>> backend;
  std::shared_ptr<void> entered;
  std::vector<cunmf::Buffer<std::byte>> held;
  std::unique_ptr<RowBlock<T>> block;
  ValueSummary* summary = nullptr;
  Workload work;
  TallBuffer<T> factors[2];
  cunmf::Buffer<double> totals[2];
};

using Outcome = std::vector<std::pair<std::string, std::vector<double>>>;

template <class T>
void record(Outcome& outcome, const std::string& name, const std::vector<T>& values) {
  outcome.emplace_back(name, std::vector<double>(values.begin(), values.end()));
}

std::vector<Total> totals_given(const Method& method, Accumulation accumulation) {
  if (method.row_by_row) return {total_active_rows};
  std::vector<Total> given{total_divergence};
  if (accumulation == Accumulation::product) given = {total_cross, total_fitted};
  if (!method.rule) return given;
  given.push_back(total_gain);
  if (method.by_newton) given.insert(given.end(), {total_curvature, total_blurred});
  if (accumulation == Accumulation::product) given.push_back(total_cross_before);
  if (method.rule == Rule::coordinate) given.push_back(total_change);
  return given;
}

// Two steps on one side, with penalties, fixed components, and the middle fit of three stopped.
template <class T>
Outcome take_steps(Rig<T> rig, const Method& method, Side side) {
  Backend<T>& backend = *rig.backend;
  const FactorShape& shape = rig.work.shape;
  const TallBuffer<T>& factor = rig.factors[static_cast<int>(side)];
  const TallBuffer<T> previous(backend, factor.in().rows, factor.in().cols);
  const auto row_states =
      cunmf::Buffer<T>::zeros(backend, padded_rows(backend.padding(), factor.in().rows));
  const Step<T> step = rig.step(side);
  Update<T> update{.rule = method.rule.value_or(Rule::multiplicative),
                   .sweeps = method.sweeps,
                   .first_free = side == Side::h ? shape.k / 2 : 0,
                   .constants = {.l1 = 0x1p-8,
                                 .l2 = 0x1p-4,
                                 .exponent = static_cast<T>(step.loss.descent_exponent()),
                                 .row_tolerance = 0x1p-5},
                   .previous = method.extrapolates ? previous.data() : nullptr,
                   .needs_divergence = step.accumulation == Accumulation::entries};
  const double* priors = rig.hold(std::vector<double>(3 * shape.fits * shape.k, 0x1p-6));
  std::vector<FitState> states(shape.fits);
  if (shape.fits == 3) states[1].status = FitStatus::converged;
  Outcome outcome;
  // One series over both steps, since the second's gain may be no more than the first's rounding.
  std::vector<double> series[total_scalars];
  for (const double weight : {0.0, 0.5}) {
    for (FitState& state : states) state.weight = weight;
    update.states = rig.hold(states);
    const NewtonRule<T> rule{
        .l1 = 0x1p-8,
        .l2 = 0x1p-1,
        .priors = priors,
        .depth = static_cast<T>(rig.factors[1 - static_cast<int>(side)].in().rows),
        .least_share = 0x1p-2,
        .first_free = update.first_free,
        .sweeps = method.sweeps};
    if (method.by_newton && method.row_by_row) {
      rig.block->solve_rows(
          step, NewtonSolve<T>{rule, 0x1p-5, update.previous, update.states, row_states.data()});
    } else if (method.by_newton) {
      rig.block->update(step, NewtonUpdate<T>{rule, 1, update.previous, update.states, true});
    } else if (!method.rule) {
      rig.block->measure(step);
    } else if (method.row_by_row) {
      rig.block->solve_rows(step, RowSolve<T>{update.rule, update.sweeps, update.constants,
                                              update.previous, update.states, row_states.data()});
    } else {
      rig.block->update(step, update);
    }
    record(outcome, "factor", rig.read(factor, shape.k, shape.stride));
    record(outcome, "row states", download(backend, row_states.data(), factor.in().rows));
    for (int fit = 0; fit < shape.fits; ++fit) {
      const Index length = totals_length(shape);
      const std::vector<double> totals = download(backend, step.totals + fit * length, length);
      if (!method.row_by_row) {
        const Index end = method.by_newton ? gram_offset(shape) : length;
        record<double>(outcome, "moments", {totals.begin() + sums_offset(), totals.begin() + end});
      }
      if (states[fit].status != FitStatus::running) continue;
      for (const Total total : totals_given(method, step.accumulation)) {
        series[total].push_back(totals[total]);
      }
    }
  }
  for (int total = 0; total < total_scalars; ++total) {
    record(outcome, "total " + std::to_string(total), series[total]);
  }
  return outcome;
}

template <class T>
Outcome set_up_calls(Rig<T> rig, bool sparse) {
  Backend<T>& backend = *rig.backend;
  const int cols = rig.factors[0].in().cols;
  Outcome outcome;
  for (const Side side : {Side::w, Side::h}) {
    const int own = static_cast<int>(side);
    const TallBuffer<T> product(backend, rig.factors[own].in().rows, cols);
    rig.block->multiply(side, rig.factors[1 - own].in(), product.out());
    record(outcome, "multiply", rig.read(product, cols, cols));
    std::vector<double> gram(Index{cols} * cols);
    backend.gram(product.in(), gram.data());
    record(outcome, "gram", gram);
  }
  const TallBuffer<T> mixed(backend, rig.factors[0].in().rows, 3);
  DenseMatrix<T> mixer(cols, mixed.in().width);
  for (int i = 0; i < 3 * cols; ++i) mixer(i / 3, i % 3) = static_cast<T>(i % 7 - 3);
  backend.mix(rig.factors[0].in(), mixer.values.data(), mixed.out());
  record(outcome, "mix", rig.read(mixed, 3, 3));
  const ColumnFill fills[] = {{1, 0.5, 0, 1}, {-2, 0, 1, 2}, {0, 1, 1, 3}};
  backend.fill(mixed.columns(0, 3), mixed.columns(0, 3), fills);
  record(outcome, "fill", rig.read(mixed, 3, 3));
  const ValueSummary summary = download(backend, rig.summary, 1).front();
  record<double>(outcome, "summary", {summary.sum, summary.squares, summary.max});
  if (sparse && rig.work.shape.fits == 1) {
    const StoredResidual sums =
        rig.block->stored_residual(rig.factors[0].in(), rig.factors[1].in());
    record<double>(outcome, "residual", {sums.residual, sums.model});
  }
  return outcome;
}

bool is_sparse(const Setting& setting) {
  return setting.storage == Storage::csr || setting.storage == Storage::csc;
}

template <class T>
class Seam : public GpuTest {
 protected:
  static Rig<T> on_gpu(const Setting& setting, const Method& method) {
    return {make_backend<T>({}, nullptr, setting.tuning), setting, method};
  }

  static Rig<double> on_reference(const Setting& setting, const Method& method) {
    return {make_reference_backend({}), setting, method};
  }

  static void expect_same(const Outcome& actual, const Outcome& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_LE(relative_difference(actual[i].second, expected[i].second),
                sizeof(T) == 4 ? 5e-4 : 1e-11)
          << actual[i].first;
    }
  }

  static void expect_same_steps(std::span<const Method> tried, std::span<const Setting> chosen) {
    for (const Method& method : tried) {
      for (Setting setting : chosen) {
        if (method.missing == Missing::ignore_absent && !is_sparse(setting)) continue;
        if (method.row_by_row) setting.fits = 1;
        for (const Side side : {Side::w, Side::h}) {
          if (method.row_by_row && side == Side::h) continue;
          SCOPED_TRACE(testing::Message() << method.name << ", k = " << setting.k
                                          << (side == Side::w ? ", W" : ", H"));
          expect_same(take_steps(on_gpu(setting, method), method, side),
                      take_steps(on_reference(setting, method), method, side));
        }
      }
    }
  }
};

using Precisions = testing::Types<float, double>;
TYPED_TEST_SUITE(Seam, Precisions);

// Dense products with V's lines aligned or not, and the fused update with many tiles, few rows a
// tile, and its largest rank.
const Setting product_settings[] = {
    {Storage::row_major, 131, 300, 4, 1, {}},    {Storage::column_major, 261, 37, 14, 1, {}},
    {Storage::column_major, 68, 132, 25, 1, {}}, {Storage::row_major, 70, 45, 64, 1, {}},
    {Storage::row_major, 40, 72, 23, 3, {}},     {Storage::csr, 600, 43, 5, 3, with_dense_copy},
};

TYPED_TEST(Seam, ProductsAgreeWithTheReferenceOnHopper) {
#ifdef CUNMF_SIMULATED
  const simulated::UseCard hopper(simulated::hopper_card(3));
#endif
  for (const Setting& setting : product_settings) {
    SCOPED_TRACE(testing::Message() << "k = " << setting.k);
    this->expect_same(set_up_calls(this->on_gpu(setting, methods[0]), false),
                      set_up_calls(this->on_reference(setting, methods[0]), false));
    for (const Method& method : {methods[0], methods[5]}) {
      for (const Side side : {Side::w, Side::h}) {
        this->expect_same(take_steps(this->on_gpu(setting, method), method, side),
                          take_steps(this->on_reference(setting, method), method, side));
      }
    }
  }
}

#ifdef CUNMF_SIMULATED
// The driver compiles such a build's PTX, which has none of the card's newer instructions.
TYPED_TEST(Seam, ABuildForAnOlderGpuRunsOnHopper) {
  simulated::Card card = simulated::hopper_card(1);
  card.ptx_version = 75;
  const simulated::UseCard chosen(card);
  this->expect_same(take_steps(this->on_gpu(settings[5], methods[0]), methods[0], Side::w),
                    take_steps(this->on_reference(settings[5], methods[0]), methods[0], Side::w));
}
#endif

TYPED_TEST(Seam, HalfStepsAgreeWithTheReference) {
  this->expect_same_steps(methods, settings);
}

// In one run of rows and in several, with a warp for each row and with several.
TYPED_TEST(Seam, NewtonStepsAgreeWithTheReference) {
  const Tuning cut{.newton_entries = 1000, .newton_warp_entries = 4};
  const Setting chosen[] = {{Storage::csr, 37, 21, 10, 1, {}},
                            {Storage::csc, 19, 75, 3, 3, cut},
                            {Storage::column_major, 70, 9, 5, 2, cut}};
  this->expect_same_steps(newton_methods, chosen);
}

TYPED_TEST(Seam, SetUpCallsAgreeWithTheReference) {
  for (const Setting& setting : settings) {
    SCOPED_TRACE(testing::Message() << "k = " << setting.k);
    this->expect_same(set_up_calls(this->on_gpu(setting, methods[0]), is_sparse(setting)),
                      set_up_calls(this->on_reference(setting, methods[0]), is_sparse(setting)));
  }
}

// H's step rounds it, and W's step must then read the 16-bit copy, since H itself is wiped.
using Rounding = GpuTest;
TEST_F(Rounding, KeepsFactorsOnTheGridAndGathersTheirCopy) {
  const Method& method = methods[5];
  for (const Setting& setting : {Setting{Storage::csr, 75, 43, 19, 1, with_small_ranges},
                                 Setting{Storage::csc, 43, 75, 42, 1, with_few_commonest}}) {
    SCOPED_TRACE(testing::Message() << "k = " << setting.k);
    const int k = setting.k;
    Rig<float> gpu(make_backend<float>({}, nullptr, setting.tuning), setting, method);
    Rig<double> exact(make_reference_backend({}), setting, method);
    ASSERT_TRUE(gpu.block->rounds_early());
    const bool* yes = &gpu.hold(std::vector<FitState>{{.rounds = true}})->rounds;
    const auto take_step = [&]<class T>(Rig<T>& rig, Side side) {
      const TallBuffer<T>& factor = rig.factors[static_cast<int>(side)];
      const TallBuffer<T> previous(*rig.backend, factor.in().rows, k);
      Update<T> update{.rule = Rule::coordinate, .previous = previous.data()};
      (side == Side::h ? update.rounding.of_factor : update.rounding.of_fixed) = yes;
      rig.block->update(rig.step(side), update);
      return rig.read(factor, k, k);
    };
    const std::vector<float> rounded = take_step(gpu, Side::h);
    EXPECT_LE(relative_difference(rounded, take_step(exact, Side::h)), 0x1p-10);
    for (const float entry : rounded) ASSERT_EQ(std::bit_cast<std::uint32_t>(entry) % 0x2000, 0U);

    const std::vector<double> wide(rounded.begin(), rounded.end());
    exact.backend->copy_matrix(exact.factors[1].columns(0, k), dense(wide.data(), setting.cols, k),
                               1);
    exact.block->sum_moments(exact.step(Side::h));
    gpu.factors[1].clear();
    EXPECT_LE(relative_difference(take_step(gpu, Side::w), take_step(exact, Side::w)), 1e-4);
  }
}

// CUDA ends a recording when any thread waits for the whole GPU.
TYPED_TEST(Seam, ALoopIsRecordedOnceUnlessAnotherThreadSpoilsThat) {
  const std::pair<Setting, Method> loops[] = {{settings[0], methods[0]},
                                              {settings[5], methods[7]},
                                              {settings[7], methods[0]},
                                              {settings[8], methods[0]}};
  for (const auto& loop_of : loops) {
    const Setting& setting = loop_of.first;
    std::vector<TypeParam> results[2];
    for (const bool spoiled : {false, true}) {
      auto rig = this->on_gpu(setting, loop_of.second);
      int calls = 0;
      const Loop loop = rig.block->make_loop([&] {
        rig.block->update(rig.step(Side::h), Update<TypeParam>{});
        if (++calls == 1 && spoiled) std::jthread(cudaDeviceSynchronize).join();
        rig.block->update(rig.step(Side::w), Update<TypeParam>{});
      });
      loop(2);
      EXPECT_EQ(calls, spoiled ? 3 : 1);
      results[spoiled ? 1 : 0] = rig.read(rig.factors[0], setting.k, rig.work.shape.stride);
    }
    EXPECT_EQ(relative_difference(results[1], results[0]), 0);
  }
}

// One chain of float32 additions would be off by parts in a thousand here.
using LongSums = GpuTest;
TEST_F(LongSums, KeepTheirAccuracy) {
  constexpr Index rows = 1'500'000;
  constexpr float entry = 0.7F;
  for (const int fused_rank : {0, 64}) {
    const auto backend = make_backend<float>({}, nullptr, {.fused_rank = fused_rank});
    const auto entered = backend->enter();
    const auto source = cunmf::Buffer<float>::copy_of(*backend, &entry, 1);
    const TallBuffer<float> W(*backend, rows, 1);
    backend->copy_matrix(W.columns(0, 1), {source.data(), rows, 1, 0, 0}, 1);
    const FactorShape shape{1, 1, 1, W.in().width, true};
    const auto totals = cunmf::Buffer<double>::zeros(*backend, totals_length(shape));
    const auto block = backend->bind(W.columns(0, 1), true);
    block->reserve({shape});
    block->sum_moments({.shape = shape, .factor = W.data(), .totals = totals.data()});
    const std::vector<double> found = download(*backend, totals.data(), totals_length(shape));
    EXPECT_NEAR(found[sums_offset()] / (rows * double{entry}), 1, 2e-6);
    EXPECT_NEAR(found[gram_offset(shape)] / (rows * double{entry} * entry), 1, 2e-5);
  }
}

}  // namespace
}  // namespace cunmf::gpu
