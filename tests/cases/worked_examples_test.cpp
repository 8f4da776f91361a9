// Two examples that were worked in float64 with NumPy.
#include <utility>

#include <nlohmann/json.hpp>

#include "support.hpp"

namespace cunmf::test {
namespace {

// Each file, as a string literal, so that the test binary runs wherever it is copied.
constexpr const char* three_by_three =
#include "three-by-three.json.inc"
    ;
constexpr const char* twelve_terms =
#include "twelve-terms.json.inc"
    ;

Matrix matrix_of(const nlohmann::json& rows) {
  return from_rows(rows.get<std::vector<std::vector<double>>>());
}

struct Example {
  explicit Example(const char* text)
      : file(nlohmann::json::parse(text)),
        V(matrix_of(file["V"])),
        W(matrix_of(file["W0"])),
        H(matrix_of(file["H0"])) {}

  nlohmann::json file;
  Matrix V;
  Matrix W;
  Matrix H;
};

void expect_within(const Matrix& found, const Matrix& expected, double tolerance) {
  ASSERT_EQ(found.rows, expected.rows);
  ASSERT_EQ(found.cols, expected.cols);
  for (std::size_t i = 0; i < found.values.size(); ++i) {
    EXPECT_NEAR(found.values[i], expected.values[i], tolerance) << "entry " << i;
  }
}

TEST(Trace, HoldsEveryHalfStepOfTheThreeByThreeExample) {
  const Example example(three_by_three);
  std::vector<TraceStep> steps;
  const Result<double> result =
      fit_as(dense64, example.V, 2,
             {.solver = Solver::mu,
              .max_iterations = 5,
              .tolerance = 0,
              .device = Device::reference,
              .trace = [&](const TraceStep& step) { steps.push_back(step); }},
             example.W, example.H);
  ASSERT_EQ(steps.size(), 10U);
  EXPECT_NEAR(steps[0].loss, 11.8362, 5e-5);
  double last = result.history.front();
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const nlohmann::json& expected = example.file["steps"][i];
    EXPECT_EQ(steps[i].iteration, expected["iteration"].get<Index>());
    EXPECT_EQ(std::string(1, steps[i].factor), expected["factor"].get<std::string>());
    expect_within(steps[i].numerator, matrix_of(expected["numerator"]), 1e-12);
    expect_within(steps[i].denominator, matrix_of(expected["denominator"]), 1e-12);
    expect_within(steps[i].value, matrix_of(expected["value"]), 1e-12);
    EXPECT_NEAR(steps[i].loss, expected["loss"].get<double>(), 1e-12);
    EXPECT_LE(steps[i].loss, std::exchange(last, steps[i].loss));
  }
}

TEST_P(EveryBackEnd, ThreeByThreeFactorsAndLosses) {
  const Example example(three_by_three);
  for (const Form form : {dense64, sparse64, dense32, sparse32}) {
    const double tolerance = form.precision == Precision::f64 ? 1e-12 : 1e-5;
    for (const Index iterations : {1, 5}) {
      SCOPED_TRACE(::testing::Message() << form << ", " << iterations << " iterations");
      const auto result =
          fit_as(form, example.V, 2, exactly(iterations, Solver::mu), example.W, example.H);
      const nlohmann::json& steps = example.file["steps"];
      expect_within(result.H, matrix_of(steps[2 * iterations - 2]["value"]), tolerance);
      expect_within(result.W, matrix_of(steps[2 * iterations - 1]["value"]), tolerance);
      ASSERT_EQ(std::ssize(result.history), iterations + 1);
      EXPECT_NEAR(result.history[0], 13.595, tolerance);
      for (Index i = 1; i <= iterations; ++i) {
        EXPECT_NEAR(result.history[i], steps[2 * i - 1]["loss"].get<double>(), tolerance);
      }
      EXPECT_NEAR(result.loss, iterations == 1 ? 9.8489 : 8.9075, 6e-5);
      EXPECT_EQ(result.stop_reason, StopReason::iteration_limit);
    }
  }
}

TEST_P(EveryBackEnd, AZeroStaysZeroUnderMu) {
  Example example(three_by_three);
  example.W(0, 0) = 0;
  const auto result = fit_as(dense32, example.V, 2, exactly(5, Solver::mu), example.W, example.H);
  EXPECT_EQ(result.W(0, 0), 0);
  EXPECT_GT(result.W(0, 1), 0);
}

TEST_P(EveryBackEnd, StrictModeNamesAZeroDenominator) {
  Example example(three_by_three);
  Options strict = exactly(5, Solver::mu);
  strict.strict = true;
  EXPECT_NEAR(fit_as(dense64, example.V, 2, strict, example.W, example.H).loss, 8.9075, 6e-5);
  example.H(0, 2) = example.H(1, 2) = 0;
  for (const Form form : {dense32, sparse64}) {
    EXPECT_REFUSED(InvalidInput, fit_as(form, example.V, 2, strict, example.W, example.H),
                   "zero denominator for H[0][2] in iteration 1");
    const auto lenient = fit_as(form, example.V, 2, exactly(5, Solver::mu), example.W, example.H);
    EXPECT_TRUE(is_finite(lenient));
    EXPECT_EQ(lenient.H(0, 2), 0);
  }
}

TEST(Canonical, IsTheSameForRescaledFactors) {
  const Example example(three_by_three);
  const Matrix W = product(example.W, from_rows({{2, 0}, {0, 0.5}}));
  const Matrix H = product(from_rows({{0.5, 0}, {0, 2}}), example.H);
  expect_within(product(W, H), product(example.W, example.H), 1e-15);
  const Canonical form = canonical(example.W.view(), example.H.view());
  const Canonical rescaled = canonical(W.view(), H.view());
  EXPECT_EQ(rescaled.order, form.order);
  expect_within(from_rows({rescaled.weights}), from_rows({{5.75, 4.25}}), 1e-14);
  expect_within(rescaled.column_profiles, form.column_profiles, 1e-15);
  expect_within(rescaled.row_profiles, form.row_profiles, 1e-15);
  expect_within(rescaled.row_proportions, form.row_proportions, 1e-15);
  expect_within(rescaled.column_proportions, form.column_proportions, 1e-15);
  EXPECT_NEAR(form.column_profiles(0, 0), 1 / 2.3, 1e-15);
  EXPECT_NEAR(form.row_proportions(0, 0), 2.3 / (2.3 + 0.85), 1e-15);
  EXPECT_NEAR(form.column_proportions(2, 1), 0.2, 1e-15);
  EXPECT_EQ(top_entries(form.column_profiles, 0, 2), (std::vector<Index>{0, 2}));
  EXPECT_EQ(top_entries(form.column_profiles, 1, 9), (std::vector<Index>{1, 0, 2}));
}

TEST_P(EveryBackEnd, TwelveTermsSeparateIntoTwoTopics) {
  const Example example(twelve_terms);
  for (const Index iterations : {800, 20'000}) {
    if (is_simulated() && iterations > 800) continue;
    Options run = exactly(iterations, Solver::mu);
    run.epsilon = 1e-12;
    run.svd_error = true;
    const auto result = fit_as(sparse64, example.V, 2, run, example.W, example.H);
    EXPECT_NEAR(result.relative_error, 0.3651, 5e-5);
    EXPECT_NEAR(result.svd_relative_error.value(), 0.3651, 5e-5);
    const Matrix model = product(result.W, result.H);
    double absolute = 0;
    for (std::size_t i = 0; i < model.values.size(); ++i) {
      absolute += std::abs(model.values[i] - example.V.values[i]);
    }
    EXPECT_NEAR(absolute, 8, 5e-5);

    const Index early = result.H(0, 0) > result.H(1, 0) ? 0 : 1;  // the topic of documents 1 to 3
    for (Index document = 0; document < 6; ++document) {
      EXPECT_NEAR(result.H(early, document), document < 3 ? 0.552 : 0, 5e-4);
      EXPECT_NEAR(result.H(1 - early, document), document < 3 ? 0 : 0.615, 5e-4);
    }
    for (Index term = 0; term < 12; ++term) {
      const double* row = &example.V(term, 0);
      const double in_early = row[0] + row[1] + row[2];
      const double in_late = row[3] + row[4] + row[5];
      EXPECT_NEAR(result.W(term, early), in_early == 3 ? 1.810 : (in_early == 2 ? 1.207 : 0), 5e-4);
      EXPECT_NEAR(result.W(term, 1 - early), in_late == 3 ? 1.625 : (in_late == 2 ? 1.083 : 0),
                  5e-4);
    }
  }
}

TEST_P(EveryBackEnd, TheDefaultStartBreaksASymmetryThatAnEvenOneKeeps) {
  const Example example(twelve_terms);
  const auto even = fit_as(dense64, example.V, 2, exactly(100, Solver::mu), Matrix(12, 2, 0.1),
                           Matrix(2, 6, 0.1));
  EXPECT_LT(distance(rows_of(even.H, 0, 1), rows_of(even.H, 1, 1)), 1e-9);
  EXPECT_GT(even.relative_error, 0.7);
  for (const Solver solver : {Solver::automatic, Solver::mu, Solver::cd}) {
    EXPECT_NEAR(fit_as(dense32, example.V, 2, options(solver)).relative_error, 0.3651, 1e-4);
  }
}

}  // namespace
}  // namespace cunmf::test
