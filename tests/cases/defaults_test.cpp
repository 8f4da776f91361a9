// Default calls, judged by what a user reads from them.
#include <algorithm>
#include <numeric>
#include <random>

#include "support.hpp"

namespace cunmf::test {
namespace {

// Bell curves whose width makes them alike, on a floor.
Matrix bumps(Index count, Index cols, double width, double floor = 0) {
  Matrix H(count, cols);
  for (Index j = 0; j < count; ++j) {
    for (Index col = 0; col < cols; ++col) {
      const double apart = (col + 0.5) / cols - (0.1 + 0.8 * j / (count - 1.0));
      H(j, col) = floor + std::exp(-apart * apart / (2 * width * width));
    }
  }
  return H;
}

Matrix drawn_counts(Matrix means, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  for (double& value : means.values)
    value = value > 0 ? std::poisson_distribution<>(value)(random) : 0;
  return means;
}

// Moves a share of V's entries to the result, and leaves NaN in the place of the others.
Matrix hide(Matrix& V, double share, std::uint64_t seed) {
  const Matrix draws = random_matrix(V.rows, V.cols, seed, share);
  Matrix hidden = V;
  for (std::size_t i = 0; i < V.values.size(); ++i)
    (draws.values[i] == 0 ? V : hidden).values[i] = NAN;
  return hidden;
}

TEST_P(EveryBackEnd, ATransformIsExactWhereComponentsAreAlike) {
  const Matrix W = random_matrix(6, 8, 1, 0.2);
  for (const double beta : {frobenius, kullback_leibler, itakura_saito, 1.5, 3.0}) {
    const Matrix H = beta == frobenius ? bumps(8, 40, 0.2) : bumps(8, 40, 0.1, 1);
    for (const bool has_hole : {false, true}) {
      Matrix V = product(W, H);
      Options run = options(Solver::automatic, beta);
      if (has_hole) {
        V(0, 0) = NAN;
        run.missing = Missing::ignore;
      }
      for (const Form form : {dense64, sparse64}) {
        const auto found = transform_as(form, V, H, run);
        EXPECT_LT(distance(found.W, W), 1e-4) << form << ", beta " << beta << ", hole " << has_hole;
        EXPECT_EQ(found.stop_reason, StopReason::converged);
      }
    }
  }
}

TEST_P(EveryBackEnd, AFloat32TransformIsExactToo) {
  const Matrix W = random_matrix(6, 8, 1, 0.2);
  const Matrix H = bumps(8, 600, 0.2);
  for (const double beta : {frobenius, kullback_leibler}) {
    EXPECT_LT(
        distance(transform_as(dense32, product(W, H), H, options(Solver::automatic, beta)).W, W),
        1e-3);
  }
}

TEST_P(EveryBackEnd, ARowIsSolvedAsItIsAloneWhateverTheLoss) {
  const Matrix H = random_matrix(4, 20, 1, 0.3);
  Matrix V = random_matrix(5, 20, 2);
  std::for_each(&V(1, 0), &V(2, 0), [](double& value) { value *= 1e3; });
  V(3, 3) = NAN;
  for (const double beta : {frobenius, kullback_leibler, itakura_saito, 0.5}) {
    Options run = options(Solver::automatic, beta);
    run.missing = Missing::ignore;
    const Matrix batch = transform_as(dense32, V, H, run).W;
    EXPECT_LT(distance(transform_as(dense32, rows_of(V, 4, 1), H, run).W, rows_of(batch, 4, 1)),
              1e-4)
        << beta;
  }
}

TEST_P(EveryBackEnd, APlansTransformIsTheBlockingOne) {
  const Matrix H = bumps(5, 20, 0.3);
  const Matrix V = product(random_matrix(7, 5, 1), H);
  for (Options run :
       {options(), options(Solver::automatic, 1), options(Solver::cd), options(Solver::mu, 1)}) {
    for (const Index limit : {1, 3, 130}) {
      run.max_iterations = limit;
      const auto expected = transform_as(dense64, V, H, run);
      run.fixed_components = 5;
      Plan<double> plan(V.view(), 5, run, {{}, H.view()});
      Matrix W(7, 5);
      plan.enqueue_transform();
      plan.enqueue_write(W.view());
      EXPECT_EQ(plan.report().iterations, expected.iterations);
      EXPECT_LE(expected.iterations, limit);
      EXPECT_LT(distance(W, expected.W), 1e-12);
    }
  }
}

TEST_P(EveryBackEnd, AConvergedFitHasSettled) {
  if (is_simulated()) GTEST_SKIP() << "the run-on is too long to simulate";
  const Matrix V = drawn_counts(product(random_matrix(50, 4, 1, 0.3, 0, 9), bumps(4, 30, 0.25)), 2);
  for (const double beta : {frobenius, kullback_leibler}) {
    const auto fitted = fit_as(sparse32, V, 4, options(Solver::automatic, beta));
    const auto longer =
        fit_as(sparse32, V, 4, exactly(200, Solver::automatic, beta), fitted.W, fitted.H);
    EXPECT_EQ(fitted.stop_reason, StopReason::converged);
    EXPECT_LT(distance(canonical(fitted.W.view(), fitted.H.view()).row_proportions,
                       canonical(longer.W.view(), longer.H.view()).row_proportions),
              0.1)
        << beta;
  }
}

TEST_P(EveryBackEnd, ThePriorKeepsSurplusComponentsFromPredictingWildly) {
  const Matrix means = scaled(blocks_of_ones(2, 12), 5);
  Matrix V = drawn_counts(means, 1);
  Matrix hidden = hide(V, 0.3, 2);
  for (std::size_t i = 0; i < V.values.size(); ++i) {
    if (!std::isnan(hidden.values[i])) hidden.values[i] = means.values[i];
  }
  for (const double beta : {frobenius, kullback_leibler}) {
    Options run = options(Solver::automatic, beta);
    run.missing = Missing::ignore;
    const auto found = fit_as(dense32, V, 6, run);
    EXPECT_LT(relative_error(hidden, found), 0.35) << beta;
    EXPECT_NEAR(std::log(found.noise / (beta == frobenius ? 2.5 : 0.5)), 0, 0.5) << beta;
    run.prior = found.prior_w;
    EXPECT_LT(distance(transform_as(dense32, V, found.H, run).W, found.W), 1e-3) << beta;
    EXPECT_REFUSED(InvalidOption, fit_as(dense32, V, 6, run), "for a transform");
  }
  Options penalized = exactly(1, Solver::automatic);
  penalized.missing = Missing::ignore;
  penalized.alpha_w = penalized.alpha_h = 0.01;
  EXPECT_TRUE(fit_as(dense32, V, 2, penalized).prior_w.empty());
}

TEST_P(EveryBackEnd, AWarmStartLeavesItsZeros) {
  const Matrix W = random_matrix(12, 2, 1, 0.3);
  const Matrix H = random_matrix(2, 9, 2, 0.3);
  const Matrix V = product(W, H);
  Matrix empty_column = H;
  empty_column(0, 3) = empty_column(1, 3) = 0;
  const Matrix first_only = from_rows({{1, 0}, {0, 0}});
  for (const double beta : {frobenius, kullback_leibler, 1.5}) {
    const Options run = options(Solver::automatic, beta);
    EXPECT_LT(relative_error(V, fit_as(dense32, V, 2, run, W, empty_column)), 1e-3) << beta;
    const auto revived = fit_as(dense32, V, 2, run, product(W, first_only), product(first_only, H));
    EXPECT_LT(relative_error(V, revived), 1e-2) << beta;
  }
}

TEST_P(EveryBackEnd, APlanRefusesValuesThatChangedUnannounced) {
  Matrix V = counts();
  Plan<double> plan(V.view(), 2, exactly(9, Solver::mu, 1));
  plan.enqueue(1);
  V(2, 3) += 1;
  plan.enqueue(1);
  EXPECT_REFUSED(InvalidInput, plan.report(), "call enqueue_values");
  plan.enqueue_values(V.values.data());
  plan.enqueue(1);
  EXPECT_EQ(plan.report().iterations, 1);
}

TEST_P(EveryBackEnd, APlanOutlivesAnOverflowAndKeepsItsPriorThroughATransform) {
  Matrix V = random_matrix(9, 7, 1);
  V(1, 1) = NAN;
  Options run = exactly(3, Solver::automatic);
  run.missing = Missing::ignore;
  Plan<double> plan(V.view(), 2, run);
  plan.enqueue_start({Matrix(9, 2, 1e200).view(), Matrix(2, 7, 1e200).view()});
  plan.enqueue(3);
  EXPECT_REFUSED(InvalidInput, plan.report(), "overflowed");
  plan.enqueue_start({random_matrix(9, 2, 2).view(), random_matrix(2, 7, 3).view()});
  plan.enqueue(3);
  const Prior learnt = plan.report().prior_w;
  plan.enqueue_transform();
  EXPECT_FALSE(learnt.empty());
  EXPECT_EQ(plan.report().prior_w.strength, learnt.strength);
}

TEST_P(EveryBackEnd, EqualBlocksAreAllFound) {
  const Index blocks = is_simulated() ? 5 : 14;
  const Matrix V = blocks_of_ones(blocks, 3);
  for (const double beta : {frobenius, kullback_leibler}) {
    EXPECT_LT(relative_error(V, fit_as(sparse32, V, blocks, options(Solver::automatic, beta))),
              1e-3);
  }
}

// A few such matrices in a hundred are still caught in a local minimum.
TEST_P(EveryBackEnd, AHugeRowLeavesTheOthersFitted) {
  if (is_simulated() || is_reference()) GTEST_SKIP() << "its warm-up is too long for slow loops";
  int fitted = 0;
  for (std::uint64_t seed = 0; seed < 30; seed += 3) {
    Matrix V = product(random_matrix(40, 3, seed, 0.4), random_matrix(3, 20, seed + 1, 0.4));
    const Matrix noise = random_matrix(40, 20, seed + 2, 0, 0.99, 1.01);
    for (Index i = 0; i < 800; ++i) V.values[i] *= noise.values[i] * (i >= 780 ? 1e4 : 1);
    auto found = fit_as(dense64, V, 3, options());
    found.W = rows_of(found.W, 0, 39);
    fitted += relative_error(rows_of(V, 0, 39), found) < 0.015 ? 1 : 0;
  }
  EXPECT_GE(fitted, 8);
}

TEST_P(EveryBackEnd, RestartsBeginWithTheDefaultFit) {
  for (Options run : {options(), options(Solver::automatic, 1), options(Solver::cd)}) {
    run.tolerance = 1e-3;
    const double alone = fit_as(sparse64, counts(), 4, run).loss;
    run.restarts = 3;
    const auto several = fit_as(sparse64, counts(), 4, run);
    EXPECT_NEAR(several.restart_losses[0], alone, 2e-3 * alone);
    EXPECT_LE(several.loss, alone * (1 + 1e-9));
  }
}

TEST_P(EveryBackEnd, ItakuraSaitoIsTrueOverAWideRangeAndRefusesManyZeros) {
  Matrix V = product(random_matrix(9, 2, 1), random_matrix(2, 8, 2));
  const Matrix noise = random_matrix(9, 8, 3, 0, 0.5, 1.5);
  for (Index i = 0; i < 72; ++i)
    V.values[i] *= noise.values[i] * std::exp2(-4 * (i / 8) - 5 * (i % 8));
  Options run = options(Solver::automatic, itakura_saito);
  for (const Form form : {dense32, dense64}) {
    const auto found = fit_as(form, V, 2, run);
    EXPECT_NEAR(found.loss / divergence(V, product(found.W, found.H), 0), 1, 1e-3);
    EXPECT_LT(found.loss, 72 * 0.05);
  }
  EXPECT_REFUSED(InvalidInput, fit_as(sparse32, random_matrix(9, 8, 1, 0.5), 2, run),
                 "of V is zeros");
  V(0, 0) = 1e30;
  if (is_reference()) return;  // it has no float32
  EXPECT_REFUSED(InvalidInput, fit_as(dense32, V, 2, run), "use float64");
}

TEST_P(EveryBackEnd, ShuffleChangesThePathAndKeepsEachComponentInItsPlace) {
  const Matrix W = random_matrix(15, 4, 1, 0.4);
  const Matrix H = random_matrix(4, 12, 2, 0.5);
  const Matrix V = product(W, H);
  const Matrix near =
      product(W, from_rows({{1, .1, 0, 0}, {0, 1, .1, 0}, {0, 0, 1, .1}, {.1, 0, 0, 1}}));
  Options run = exactly(3, Solver::cd);
  const auto in_order = fit_as(dense64, V, 4, run, near, H);
  run.shuffle = true;
  const auto shuffled = fit_as(dense64, V, 4, run, near, H);
  EXPECT_GT(distance(shuffled.H, in_order.H), 1e-4);
  EXPECT_LT(distance(shuffled.H, H), 0.2);
  EXPECT_TRUE(std::ranges::is_sorted(shuffled.history, std::greater{}));
  EXPECT_NEAR(shuffled.relative_error, relative_error(V, shuffled), 1e-9);
  EXPECT_EQ(fit_as(dense64, V, 4, run, near, H).H.values, shuffled.H.values);
  run.seed = 1;
  EXPECT_NE(fit_as(dense64, V, 4, run, near, H).H.values, shuffled.H.values);
}

}  // namespace
}  // namespace cunmf::test
