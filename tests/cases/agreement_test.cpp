// Every solver, loss and rank class against the reference, at sizes that fill no tile evenly.
#include <map>

#include "support.hpp"

namespace cunmf::test {
namespace {

struct Method {
  const char* name;
  Solver solver;
  double beta;
  double alpha = 0;
  Missing missing = Missing::error;
  Index fixed = 0;
};

const std::vector<Method> methods{
    {"mu", Solver::mu, 2},
    {"cd", Solver::cd, 2},
    {"auto", Solver::automatic, 2},
    {"mu KL", Solver::mu, 1},
    {"auto KL", Solver::automatic, 1},
    {"mu IS", Solver::mu, 0},
    {"mu 0.5", Solver::mu, 0.5},
    {"auto 1.5", Solver::automatic, 1.5},
    {"mu 3", Solver::mu, 3},
    {"mu penalized", Solver::mu, 2, 0.01},
    {"auto penalized", Solver::automatic, 2, 0.01},
    {"mu KL penalized", Solver::mu, 1, 0.01},
    {"auto fixed", Solver::automatic, 2, 0, Missing::error, 2},
    {"auto KL fixed", Solver::automatic, 1, 0, Missing::error, 2},
    {"mu with NaN", Solver::mu, 2, 0, Missing::ignore},
    {"mu KL with NaN", Solver::mu, 1, 0, Missing::ignore},
    {"mu 1.5 with NaN", Solver::mu, 1.5, 0, Missing::ignore},
    {"mu with absent", Solver::mu, 2, 0, Missing::ignore_absent},
    {"mu KL with absent", Solver::mu, 1, 0, Missing::ignore_absent},
    {"auto with NaN", Solver::automatic, 2, 0, Missing::ignore},
    {"auto KL with NaN", Solver::automatic, 1, 0, Missing::ignore},
    {"auto IS with NaN", Solver::automatic, 0, 0, Missing::ignore},
    {"auto with absent", Solver::automatic, 2, 0, Missing::ignore_absent},
    {"auto KL with absent, penalized", Solver::automatic, 1, 0.01, Missing::ignore_absent, 2},
};

// A few full rows and columns among sparse ones, as in text, and one of each that is empty.
Matrix skewed(Index rows, Index cols, const Method& method) {
  Matrix V = random_matrix(rows, cols, 3, method.beta > 0 ? 0.8 : 0);
  const Matrix full = random_matrix(rows, cols, 4);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) {
      if (i % 97 == 1 || j % 89 == 2) V(i, j) = full(i, j);
      if (method.beta > 0 && (i == 5 || j == 7)) V(i, j) = 0;
      if (method.missing != Missing::error && full(i, j) < 0.2) V(i, j) = NAN;
    }
  }
  return V;
}

void expect_agreement(Device device, const Method& method, Index rows, Index cols, Index k,
                      const std::vector<Form>& forms, Index iterations = 3) {
  const Matrix V = skewed(rows, cols, method);
  const Matrix W = random_matrix(rows, k, 5, 0, 0.05, 0.5);
  const Matrix H = scaled(random_matrix(k, cols, 6), 2.0 / static_cast<double>(k));
  Options run{.solver = method.solver,
              .beta = method.beta,
              .max_iterations = iterations,
              .tolerance = 0,
              .alpha_w = method.alpha,
              .alpha_h = method.alpha / 2,
              .l1_ratio = 0.3,
              .missing = method.missing,
              .fixed_components = method.fixed,
              .device = Device::reference};
  // A plan stops at the iterations themselves. The row-by-row solve that ends a blocking `auto`
  // fit is compared in its own case, since it stops at a tolerance.
  static std::map<std::string, Result<double>> references;
  const std::string key =
      method.name + std::to_string(rows) + "," + std::to_string(cols) + "," + std::to_string(k);
  if (!references.contains(key)) references[key] = iterate_as(sparse64, V, k, run, W, H);
  const Result<double>& expected = references[key];
  ASSERT_TRUE(is_finite(expected));

  run.device = device;
  for (const Form form : forms) {
    const bool sparse = form.storage == Storage::csr || form.storage == Storage::csc;
    if (method.missing == Missing::ignore_absent && !sparse) continue;
    SCOPED_TRACE(::testing::Message()
                 << method.name << ", " << form << ", " << rows << " x " << cols << ", k = " << k);
    const Result<double> found = iterate_as(form, V, k, run, W, H);
    const double tolerance = form.precision == Precision::f64 ? 1e-10 : 1e-3;
    EXPECT_LT(distance(found.W, expected.W), tolerance);
    EXPECT_LT(distance(found.H, expected.H), tolerance);
    EXPECT_LT(distance(from_rows({found.history}), from_rows({expected.history})), tolerance / 10);
    EXPECT_NEAR(found.objective, expected.objective, tolerance / 10 * expected.objective);
    EXPECT_NEAR(found.relative_error, expected.relative_error, tolerance / 10);
  }
}

const std::vector<Form> every_form{dense32,
                                   dense64,
                                   sparse32,
                                   sparse64,
                                   {Storage::column_major, Precision::f32},
                                   {Storage::csc, Precision::f64}};

TEST_P(EveryBackEnd, EveryMethodAgreesWithTheReference) {
  if (is_reference()) GTEST_SKIP() << "the reference is what the others are compared with";
  for (const Method& method : methods) {
    expect_agreement(GetParam().device, method, is_simulated() ? 67 : 597, 43, 7, every_form);
  }
}

TEST_P(EveryBackEnd, EveryRankClassAgreesWithTheReference) {
  if (is_reference()) GTEST_SKIP() << "the reference is what the others are compared with";
  for (const Index k : {1, 16, 31, 33, 129}) {
    for (const int method : {0, 1, 2, 3, 4, 19}) {
      // Coordinate descent on more components than columns is too ill-posed for float32.
      const bool wide_only = (method == 1 || method == 2) && k > 33;
      expect_agreement(GetParam().device, methods[method], 70, 45, k,
                       {wide_only ? dense64 : dense32, sparse64}, 2);
    }
  }
  for (const int method : {0, 3}) {
    expect_agreement(GetParam().device, methods[method], 9, 11, 1025, {dense64, sparse32}, 1);
  }
  for (const int method : {1, 2, 4}) {
    expect_agreement(GetParam().device, methods[method], 9, 11, 1025, {dense64}, 1);
  }
}

// Rows long enough to be split, and a side so short that its depth is sliced.
TEST_P(EveryBackEnd, LongRowsAgreeWithTheReference) {
  if (is_reference()) GTEST_SKIP() << "the reference is what the others are compared with";
  const Index length = is_simulated() ? 2'300 : 9'001;
  for (const int method : {0, 3, 4, 15}) {
    expect_agreement(GetParam().device, methods[method], 11, length, 5, {dense32, sparse32}, 2);
    expect_agreement(GetParam().device, methods[method], length, 11, 5, {dense64, sparse64}, 2);
  }
}

// The CPU keeps a packed copy of a smaller V, and reads this one where it lies.
TEST_P(EveryBackEnd, LossesOnALargerMatrixAgreeWithTheReference) {
  if (is_reference() || is_simulated()) GTEST_SKIP() << "only real processors have caches";
  for (const int method : {3, 5, 6, 14}) {
    expect_agreement(GetParam().device, methods[method], 597, 231, 3,
                     {dense32, sparse32, {Storage::column_major, Precision::f64}}, 1);
  }
}

// 100,003 rows of 32 doubles are more than the CPU gathers from at once.
TEST_P(EveryBackEnd, AFactorTooLargeForTheCacheAgreesWithTheReference) {
  if (is_reference() || is_simulated()) GTEST_SKIP() << "only real processors have caches";
  expect_agreement(GetParam().device, methods[0], 100'003, 9, 32, {sparse64}, 1);
  expect_agreement(GetParam().device, methods[15], 9, 100'003, 32, {sparse64}, 1);
}

TEST_P(EveryBackEnd, StartsAndTransformsAgreeWithTheReference) {
  if (is_reference()) GTEST_SKIP() << "the reference is what the others are compared with";
  const Matrix V = skewed(90, 37, methods[0]);
  for (const Form form : {dense64, sparse64}) {
    for (const Init init : {Init::random, Init::nndsvd, Init::nndsvda, Init::nndsvdar}) {
      SCOPED_TRACE(::testing::Message() << form << ", start " << static_cast<int>(init));
      Options run = exactly(0, Solver::mu);
      run.init = init;
      const auto found = fit_as(form, V, 4, run);
      run.device = Device::reference;
      const auto expected = fit_as(form, V, 4, run);
      EXPECT_LT(distance(found.W, expected.W), 1e-8);
      EXPECT_LT(distance(found.H, expected.H), 1e-8);
      EXPECT_NEAR(found.loss, 2 * divergence(V, product(found.W, found.H), 2), 1e-9);
    }
    const Matrix H = random_matrix(4, 37, 8, 0.3);
    for (const int method : {0, 1, 2, 3, 4, 7}) {
      SCOPED_TRACE(::testing::Message() << form << ", transform by " << methods[method].name);
      Options run = options(methods[method].solver, methods[method].beta);
      run.tolerance = is_simulated() ? 1e-2 : 1e-5;
      const auto found = transform_as(form, V, H, run);
      run.device = Device::reference;
      EXPECT_LT(distance(found.W, transform_as(form, V, H, run).W), 1e-4);
    }
  }
}

}  // namespace
}  // namespace cunmf::test
