// What must hold of any fit, on seeded random problems.
#include <algorithm>
#include <utility>

#include "support.hpp"

namespace cunmf::test {
namespace {

Options penalized(Options run, double alpha) {
  run.alpha_w = alpha;
  run.alpha_h = 2 * alpha;
  run.l1_ratio = 0.4;
  return run;
}

double penalty_of(const Matrix& F, double alpha, double l1_ratio) {
  double sum = 0;
  for (const double f : F.values) sum += alpha * (l1_ratio * f + (1 - l1_ratio) * f * f / 2);
  return sum;
}

double objective_of(const Matrix& V, const Matrix& W, const Matrix& H, const Options& run) {
  return divergence(V, product(W, H), run.beta) +
         penalty_of(W, run.alpha_w * static_cast<double>(V.cols), run.l1_ratio) +
         penalty_of(H, run.alpha_h * static_cast<double>(V.rows), run.l1_ratio);
}

TEST_P(EveryBackEnd, TheObjectiveNeverRisesUnderMuAndCd) {
  std::vector<Options> methods{exactly(8, Solver::cd)};
  for (const double beta : {-1.0, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0}) {
    methods.push_back(exactly(8, Solver::mu, beta));
  }
  for (std::uint64_t seed = 0; seed < (is_simulated() ? 1 : 4); ++seed) {
    const Matrix V = random_matrix(17 + 3 * seed, 13, seed);
    for (const double alpha : {0.0, 0.02}) {
      for (const Options& method : methods) {
        const Options run = penalized(method, alpha);
        SCOPED_TRACE(::testing::Message()
                     << "seed " << seed << ", beta " << run.beta << ", alpha " << alpha);
        Plan<double> plan(V.view(), 4, run);
        Matrix W(V.rows, 4);
        Matrix H(4, V.cols);
        double last = INFINITY;
        for (int iteration = 0; iteration <= 8; ++iteration) {
          plan.enqueue_write(W.view(), H.view());
          const double reported = plan.report().objective;
          const double objective = objective_of(V, W, H, run);
          EXPECT_NEAR(reported, objective, 1e-10 * objective);
          EXPECT_LE(objective, last * (1 + 1e-13));
          last = objective;
          plan.enqueue(1);
        }
      }
    }
  }
}

// The largest violation of min(W, gradient) = 0.
double kkt_violation(const Matrix& V, const Matrix& W, const Matrix& H, double beta, double alpha,
                     double l1_ratio) {
  Matrix slope = product(W, H);
  for (std::size_t i = 0; i < slope.values.size(); ++i) {
    const double y = slope.values[i];
    slope.values[i] = (y - V.values[i]) * std::pow(y, beta - 2);
  }
  Matrix violation = product(slope, transposed(H));
  for (std::size_t i = 0; i < W.values.size(); ++i) {
    const double w = W.values[i];
    const double penalty = alpha * static_cast<double>(V.cols) * (l1_ratio + (1 - l1_ratio) * w);
    violation.values[i] = std::min(violation.values[i] + penalty, w);
  }
  return distance(violation, Matrix(W.rows, W.cols));
}

TEST_P(EveryBackEnd, ConvergedFitsMeetTheKktConditions) {
  for (std::uint64_t seed = 0; seed < (is_simulated() ? 1 : 3); ++seed) {
    const Matrix V = random_matrix(14, 11, seed);
    for (const Options& method : {options(), options(Solver::cd), options(Solver::automatic, 1)}) {
      for (const double alpha : {0.0, 0.01}) {
        if (is_simulated() && (alpha == 0 || method.solver == Solver::cd)) continue;
        SCOPED_TRACE(::testing::Message()
                     << "seed " << seed << ", beta " << method.beta << ", alpha " << alpha);
        Options run = penalized(method, alpha);
        run.tolerance = 1e-13;
        run.max_iterations = 20'000;
        const auto result = fit_as(dense64, V, 3, run);
        EXPECT_EQ(result.stop_reason, StopReason::converged);
        EXPECT_LT(kkt_violation(V, result.W, result.H, run.beta, run.alpha_w, 0.4), 2e-4);
        EXPECT_LT(kkt_violation(transposed(V), transposed(result.H), transposed(result.W), run.beta,
                                run.alpha_h, 0.4),
                  2e-4);
      }
    }
  }
}

TEST_P(EveryBackEnd, TransposingVAndTheOrderSwapsTheFactors) {
  const Matrix V = random_matrix(23, 17, 1, 0.5);
  const Matrix W = random_matrix(23, 4, 2);
  const Matrix H = random_matrix(4, 17, 3);
  for (const Options& method : {exactly(5, Solver::mu), exactly(5, Solver::cd),
                                exactly(5, Solver::mu, 1), exactly(5, Solver::mu, 1.5)}) {
    Options run = penalized(method, 0.01);
    const auto straight = fit_as(sparse64, V, 4, run, W, H);
    run.order = Order::w_first;
    std::swap(run.alpha_w, run.alpha_h);
    const auto turned = fit_as(dense64, transposed(V), 4, run, transposed(H), transposed(W));
    EXPECT_LT(distance(transposed(turned.H), straight.W), 1e-11);
    EXPECT_LT(distance(transposed(turned.W), straight.H), 1e-11);
  }
}

TEST_P(EveryBackEnd, FixedComponentsAreKeptAndTheRestLearnt) {
  const Matrix H = random_matrix(3, 20, 1, 0.5);
  const Matrix V = product(random_matrix(30, 3, 2, 0.4), H);
  for (const double units : {1.0, 0x1p-30}) {
    const Matrix known = scaled(rows_of(H, 0, 2), units);
    for (Options run : {options(), options(Solver::automatic, 1)}) {
      run.fixed_components = 2;
      const auto result = fit_as(dense32, V, 3, run, {}, known);
      EXPECT_EQ(rows_of(result.H, 0, 2).values, known.values);
      EXPECT_LT(relative_error(V, result), 2e-3);
    }
  }
}

TEST_P(EveryBackEnd, TheSvdErrorIsThatOfTheKnownSingularValues) {
  // Blocks of ones, each times its own weight, have those weights as singular values, up to size.
  Matrix V = blocks_of_ones(40, 2);
  double tail = 0;
  double total = 0;
  for (Index block = 0; block < 40; ++block) {
    const double weight = 1 / std::sqrt(1.0 + static_cast<double>(block));
    std::for_each(&V(2 * block, 0), &V(2 * block, 0) + 160, [&](double& v) { v *= weight; });
    total += weight * weight;
    tail += block >= 3 ? weight * weight : 0;
  }
  Options run = exactly(0, Solver::mu);
  run.init = Init::random;
  run.svd_error = true;
  for (const Form form : {dense32, sparse64}) {
    EXPECT_NEAR(fit_as(form, V, 3, run).svd_relative_error.value(), std::sqrt(tail / total), 1e-5);
  }
}

TEST_P(EveryBackEnd, TheSameSeedGivesTheSameBitsOnAnyThreadCount) {
  if (is_reference()) GTEST_SKIP() << "the reference has no threads";
  const Matrix V = is_simulated() ? counts() : random_matrix(1500, 300, 1, 0.7);
  for (const Form form : {dense32, sparse32}) {
    for (Options run :
         {exactly(3, Solver::cd), exactly(3, Solver::mu), exactly(3, Solver::mu, 1)}) {
      run.threads = 1;
      const auto expected = fit_as(form, V, 10, run);
      for (const int threads : {2, 3}) {
        run.threads = threads;
        const auto found = fit_as(form, V, 10, run);
        EXPECT_EQ(found.W.values, expected.W.values);
        EXPECT_EQ(found.history, expected.history);
      }
    }
  }
}

TEST_P(EveryBackEnd, ARestartIsTheSameAloneAndInABatch) {
  const Matrix V = random_matrix(41, 29, 1, 0.5);
  for (const Options& method : {options(Solver::cd), options(), options(Solver::automatic, 1)}) {
    for (const Form form : {dense64, sparse64}) {
      SCOPED_TRACE(::testing::Message() << form << ", beta " << method.beta);
      Options run = method;
      run.tolerance = is_simulated() ? 2e-2 : 1e-3;
      run.restarts = is_simulated() ? 3 : 17;
      run.seed = 5;
      run.init = Init::random;
      const auto batch = fit_as(form, V, 5, run);
      ASSERT_EQ(std::ssize(batch.restart_losses), run.restarts);
      EXPECT_NEAR(batch.loss,
                  *std::min_element(batch.restart_losses.begin(), batch.restart_losses.end()),
                  1e-3 * batch.loss);
      const Index restarts = std::exchange(run.restarts, 1);
      for (Index restart = 0; restart < restarts; ++restart) {
        run.seed = 5 + (static_cast<std::uint64_t>(restart) << 32U);
        if (restart == batch.best_restart) {
          const auto alone = fit_as(form, V, 5, run);
          EXPECT_EQ(alone.iterations, batch.iterations);
          EXPECT_LT(distance(alone.H, batch.H), 1e-9);
          EXPECT_LT(distance(from_rows({alone.history}), from_rows({batch.history})), 1e-9);
        } else if (run.solver == Solver::cd) {
          EXPECT_NEAR(fit_as(form, V, 5, run).loss, batch.restart_losses[restart], 1e-9);
        }
      }
    }
  }
}

TEST_P(EveryBackEnd, HiddenEntriesOfAnExactProductComeBack) {
  const Matrix whole =
      product(random_matrix(30, 3, 1, 0, 0.01, 1), random_matrix(3, 20, 2, 0, 0.01, 1));
  const Matrix draws = random_matrix(30, 20, 3, 0.2);
  for (const double beta : {frobenius, kullback_leibler}) {
    for (const auto& [form, missing] : {std::pair{dense32, Missing::ignore},
                                        {sparse32, Missing::ignore},
                                        {sparse32, Missing::ignore_absent}}) {
      if (is_simulated() && missing == Missing::ignore) continue;
      SCOPED_TRACE(::testing::Message() << form << ", beta " << beta);
      Matrix V = whole;
      Matrix hidden = whole;
      for (std::size_t i = 0; i < V.values.size(); ++i) {
        if (draws.values[i] == 0) V.values[i] = missing == Missing::ignore ? NAN : 0;
        if (draws.values[i] != 0) hidden.values[i] = NAN;
      }
      Options run = options(Solver::automatic, beta);
      run.missing = missing;
      const auto result = fit_as(form, V, 3, run);
      EXPECT_LT(relative_error(hidden, result), 0.01);
      EXPECT_LT(result.relative_error, 0.01);
    }
  }
}

}  // namespace
}  // namespace cunmf::test
