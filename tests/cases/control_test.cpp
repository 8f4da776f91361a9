// The stop rule and the extrapolation, on made-up totals. The reference shares this code, so a
// comparison with it says nothing about them.
#include <array>

#include "kernels/control.hpp"
#include "kernels/rules.hpp"
#include "support.hpp"

namespace cunmf::test {
namespace {

// One fit of rank 1 to a V whose size is 1,000 under either loss.
class Controlled {
 public:
  Controlled(double beta, bool extrapolate) {
    summaries_[summary_of_v] = {.sum = 1000, .squares = 2000, .max = 1};
    control = {.shape = {.k = 1, .stride = 1, .width = 1},
               .states = &state,
               .summaries = summaries_.data(),
               .w = {.totals = w.data(), .rows = 10},
               .h = {h.data()},
               .history = history.data(),
               .history_length = std::ssize(history),
               .loss = beta,
               .free_loss = beta == frobenius,
               .extrapolate = extrapolate,
               .stop = {.settling = extrapolate ? Settling::rows : Settling::gradient,
                        .is_quadratic = beta == frobenius,
                        .max_iterations = 100,
                        .tolerance = 1e-3,
                        .rounding = 1.6e-13},
               .moved = &moved,
               .epsilon = 1e-7,
               .greatest_max = 10};
  }

  // An iteration that lowers the loss by `fall`, to `loss`, and whose steps gain `gain`.
  FitStatus iterate(double loss, double fall, double gain) {
    w[total_cross] = 1000 - loss;
    w[total_change] = control.extrapolate ? -fall : gradient;
    w[total_gain] = 2 * gain;
    h[total_divergence] = loss;
    run_control(control, 0);
    return state.status;
  }
  FitStatus iterate(double loss, double fall) { return iterate(loss, fall, std::abs(fall)); }

  Control control;
  FitState state;
  double moved = 0;
  double gradient = 0;
  std::array<double, total_scalars + 2> w{};
  std::array<double, total_scalars + 2> h{};
  std::array<double, 4> history{};

 private:
  std::array<ValueSummary, summary_count> summaries_;
};

TEST(StopRule, WeighsProgressByTheLesserOfWhatIsLeftAndWhatIsExplained) {
  for (const double loss : {50.0, 950.0}) {
    EXPECT_EQ(Controlled(frobenius, false).iterate(loss, 0.051), FitStatus::running);
    EXPECT_EQ(Controlled(frobenius, false).iterate(loss, 0.049), FitStatus::converged);
  }
  EXPECT_EQ(Controlled(kullback_leibler, false).iterate(950, 0.96), FitStatus::running);
  EXPECT_EQ(Controlled(kullback_leibler, false).iterate(950, 0.94), FitStatus::converged);
}

TEST(StopRule, EndsAnExactFit) {
  EXPECT_EQ(Controlled(frobenius, false).iterate(0, 2e-6), FitStatus::running);
  EXPECT_EQ(Controlled(frobenius, false).iterate(0, 5e-7), FitStatus::converged);
}

TEST(StopRule, NeedsThreeCalmIterationsInARowWhenExtrapolating) {
  Controlled fit(frobenius, true);
  for (const double fall : {0.01, 0.01, 1.0, 0.01, 0.01, 1.0, 0.01, 0.01}) {
    ASSERT_EQ(fit.iterate(500, fall), FitStatus::running);
  }
  EXPECT_EQ(fit.iterate(500, 0.01), FitStatus::converged);
  EXPECT_EQ(fit.iterate(400, 100), FitStatus::converged);
  EXPECT_EQ(fit.state.iterations, 9) << "a fit that has stopped is left alone";
}

TEST(StopRule, CountsAFallThatTheStepsDoNotShow) {
  Controlled fit(frobenius, true);
  for (int i = 0; i < 12; ++i) EXPECT_EQ(fit.iterate(500, 1, 0.01), FitStatus::running);
}

TEST(StopRule, WaitsForTheRowsHoweverCalmTheLoss) {
  const double allowed = 10 * 4 * 0.3 * std::sqrt(1e-3);  // for ten rows in four iterations
  Controlled fit(frobenius, true);
  fit.moved = 1.01 * allowed;
  for (int i = 0; i < 30; ++i) ASSERT_EQ(fit.iterate(500, 0.01), FitStatus::running);
  fit.moved = 0.99 * allowed;
  for (int i = 0; i < 3; ++i) ASSERT_EQ(fit.iterate(500, 0.01), FitStatus::running);
  EXPECT_EQ(fit.iterate(500, 0.01), FitStatus::converged);
}

TEST(StopRule, WaitsForScikitLearnsTests) {
  Controlled cd(frobenius, false);
  for (const double gradient : {1000.0, 1.1}) {
    cd.gradient = gradient;
    ASSERT_EQ(cd.iterate(500, 0.01), FitStatus::running);
  }
  cd.gradient = 0.9;
  EXPECT_EQ(cd.iterate(500, 0.01), FitStatus::converged);

  // The first loss is 1,000, and its root must fall by under a thousandth of that in ten
  // iterations.
  Controlled mu(frobenius, false);
  mu.control.stop.settling = Settling::loss_root;
  for (int i = 1; i < 30; ++i)
    ASSERT_EQ(mu.iterate(i < 20 ? 400 : 398.7, 0.01), FitStatus::running);
  EXPECT_EQ(mu.iterate(397.5, 0.01), FitStatus::converged);
}

TEST(StopRule, TellsTheLimitsApart) {
  Controlled strained(frobenius, false);
  strained.control.stop.tolerance = 1e-20;
  EXPECT_EQ(strained.iterate(500, 1e-11), FitStatus::precision_limit);

  Controlled counted(frobenius, false);
  counted.control.stop.tolerance = 0;
  for (int i = 1; i < 100; ++i) ASSERT_EQ(counted.iterate(500, 0), FitStatus::running);
  EXPECT_EQ(counted.iterate(500, 0), FitStatus::iteration_limit);
  EXPECT_EQ(Controlled(frobenius, false).iterate(NAN, 0), FitStatus::not_finite);
}

TEST(Extrapolation, GrowsWhileTheLossFallsAndPausesWhenItRises) {
  for (const double beta : {frobenius, kullback_leibler}) {
    Controlled fit(beta, true);
    fit.iterate(800, 100);
    EXPECT_DOUBLE_EQ(fit.state.weight, 0.525);
    fit.iterate(700, 100);
    EXPECT_DOUBLE_EQ(fit.state.weight, 0.55125);
    fit.iterate(710, -10);
    EXPECT_EQ(fit.state.weight, 0);
    fit.iterate(600, 110);
    EXPECT_DOUBLE_EQ(fit.state.weight, 0.55125 / 1.5 * 1.05);
    for (int i = 1; i <= 8; ++i) fit.iterate(600 - 5 * i, 5);
    EXPECT_NEAR(fit.state.weight, 0.525 * std::pow(1.01, 8), 1e-12) << "capped near what worked";
    for (int i = 9; i <= 90; ++i) fit.iterate(600 - 5 * i, 5);
    EXPECT_EQ(fit.state.weight, beta == frobenius ? 1 : 0.95);
  }
}

TEST(Extrapolation, PausesWhenTheGainGrowsAndTheLossCannotTell) {
  Controlled fit(kullback_leibler, true);
  fit.iterate(800, 0, 10);
  fit.iterate(800, 0, 11);
  EXPECT_GT(fit.state.weight, 0);
  fit.iterate(800, 0, 14);
  EXPECT_EQ(fit.state.weight, 0);
}

TEST(Extrapolation, KeepsEntriesNonNegativeAndBounded) {
  EXPECT_EQ(extrapolate_step(3.0, 1.0, 0.5), 4);
  EXPECT_EQ(extrapolate_step(1.0, 5.0, 0.5), 0);
  EXPECT_NEAR(extrapolate_ratio(1.1, 1.0, 0.5), 1.1 * std::sqrt(1.1), 1e-4);
  EXPECT_EQ(extrapolate_ratio(1.0, 0.0, 1.0), 3);
  EXPECT_DOUBLE_EQ(extrapolate_ratio(3.0, 1e9, 1.0), 1);
  EXPECT_EQ(extrapolate_ratio(0.0, 0.0, 1.0), 0);
}

TEST(Extrapolation, PausesWhenAComponentIsRebalanced) {
  Controlled fit(frobenius, true);
  double balance = 0;
  fit.control.balance = &balance;
  fit.w.back() = 0x1p-20;
  fit.h.back() = 0x1p20;
  fit.iterate(800, 100);
  EXPECT_EQ(balance, 0x1p10);
  EXPECT_EQ(fit.w.back(), fit.h.back());
  EXPECT_EQ(fit.state.weight, 0);
}

}  // namespace
}  // namespace cunmf::test
