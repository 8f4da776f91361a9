// Consensus components, and the choice of k.
#include <algorithm>
#include <numeric>
#include <random>

#include "support.hpp"

namespace cunmf::test {
namespace {

struct Planted {
  Matrix V;
  Matrix H;
};

// Half-zero exponential factors, and noise of a tenth of the product's size.
Planted planted_measurements(Index rows, Index cols, Index k, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto factor = [&](Index factor_rows, Index factor_cols) {
    Matrix made(factor_rows, factor_cols);
    for (double& value : made.values) {
      value = engine() % 2 == 0 ? 0 : std::exponential_distribution<>()(engine);
    }
    return made;
  };
  const Matrix H = factor(k, cols);
  Matrix V = product(factor(rows, k), H);
  const double size = std::sqrt(2 * divergence(V, Matrix(rows, cols), 2) / (rows * cols));
  std::normal_distribution<> noise(0, 0.1 * size);
  for (double& value : V.values) value = std::max(0.0, value + noise(engine));
  return {V, H};
}

// Poisson counts, 60 a row, from Dirichlet proportions (0.2) and topics (0.1).
Matrix planted_counts(Index rows, Index cols, Index k, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto dirichlet = [&](Index count, Index length, double concentration) {
    Matrix made(count, length);
    std::gamma_distribution<> gamma(concentration);
    for (double& value : made.values) value = gamma(engine);
    for (Index row = 0; row < count; ++row) {
      const double sum = std::accumulate(&made(row, 0), &made(row, 0) + length, 0.0);
      for (Index col = 0; col < length; ++col) made(row, col) /= sum;
    }
    return made;
  };
  const Matrix topics = dirichlet(k, cols, 0.1);
  Matrix V = product(dirichlet(rows, k, 0.2), topics);
  for (double& value : V.values) {
    value = value > 0 ? std::poisson_distribution<>(60 * value)(engine) : 0;
  }
  return V;
}

// The worst over A's rows of the best cosine to one of B's.
double least_match(const Matrix& A, const Matrix& B) {
  const Matrix cross = product(A, transposed(B));
  const Matrix a = product(A, transposed(A));
  const Matrix b = product(B, transposed(B));
  double least = 1;
  for (Index i = 0; i < A.rows; ++i) {
    double best = 0;
    for (Index j = 0; j < B.rows; ++j)
      best = std::max(best, cross(i, j) / std::sqrt(a(i, i) * b(j, j)));
    least = std::min(least, best);
  }
  return least;
}

std::vector<Index> ranks_from(Index first, Index last) {
  std::vector<Index> ranks(last - first + 1);
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

TEST_P(EveryBackEnd, ConsensusFindsPlantedComponentsFromAnySeed) {
  const Planted planted = planted_measurements(is_simulated() ? 40 : 120, 50, 4, 1);
  Options run = options();
  run.restarts = is_simulated() ? 4 : 12;
  const ComponentPool pool = pool_components(planted.V.view(), 4, run);
  const auto found = consensus(planted.V.view(), pool, run);
  EXPECT_GT(least_match(planted.H, found.H), 0.99);
  EXPECT_NEAR(found.relative_error, relative_error(planted.V, found), 1e-9);
  EXPECT_LT(found.relative_error, 0.11);
  EXPECT_GT(found.silhouette, 0.9);
  for (const double stability : found.stability) EXPECT_GT(stability, 0.99);
  ASSERT_EQ(std::ssize(found.clusters), 4 * run.restarts);
  EXPECT_EQ(std::count(found.clusters.begin(), found.clusters.end(), 2), run.restarts);

  run.seed = 1;
  const ComponentPool other = pool_components(planted.V.view(), 4, run);
  EXPECT_NE(other.components.values, pool.components.values);
  EXPECT_GT(least_match(found.H, consensus(planted.V.view(), other, run).H), 0.99);
}

TEST(Consensus, DropsAnOutlierByAThresholdThatNeedsNoNewFits) {
  const Planted planted = planted_measurements(120, 50, 3, 2);
  const Options run{.restarts = 10, .device = Device::cpu};
  ComponentPool pool = pool_components(planted.V.view(), 3, run);
  for (const double distance : pool.distances) EXPECT_LT(distance, 0.1);
  std::fill_n(&pool.components(4, 0), 50, 0.0);
  pool.components(4, 0) = 1;
  pool.distances[4] = 0.9;
  const auto filtered = consensus(planted.V.view(), pool, run);
  EXPECT_EQ(filtered.clusters[4], -1);
  EXPECT_NEAR(*std::min_element(filtered.stability.begin(), filtered.stability.end()), 0.9, 0.01);
  const auto lenient = consensus(planted.V.view(), pool, run, 2);
  EXPECT_GE(lenient.clusters[4], 0);
  EXPECT_GT(least_match(planted.H, lenient.H), 0.99);
  EXPECT_REFUSED(InvalidInput, consensus(planted.V.view(), pool, run, 1e-300),
                 "raise the threshold");
}

TEST(Consensus, TakesTwoRestartsAndRefusesOne) {
  const Planted planted = planted_measurements(60, 40, 3, 3);
  const ComponentPool pool = pool_components(planted.V.view(), 3, {.restarts = 2});
  EXPECT_GT(least_match(planted.H, consensus(planted.V.view(), pool).H), 0.99);
  EXPECT_REFUSED(InvalidOption, pool_components(planted.V.view(), 3, {}), "at least two restarts");
  EXPECT_REFUSED(InvalidInput, consensus(counts().view(), pool), "mismatched shapes");
}

TEST(Consensus, RefitsOnColumnsThatItNeverSaw) {
  const Planted planted = planted_measurements(200, 90, 3, 4);
  const DenseView<const double> some{planted.V.values.data(), 200, 30, 90, 1};
  const auto found = consensus(some, pool_components(some, 3, {.restarts = 5}));
  EXPECT_GT(least_match(planted.H, refit_components(planted.V.view(), found.W.view()).H), 0.99);
}

TEST(SelectRank, FindsThePlantedRankOfMeasurements) {
  const Matrix V = planted_measurements(150, 100, 5, 5).V;
  const RankSurvey survey = select_rank(V.view(), ranks_from(3, 7), {.restarts = 3});
  EXPECT_EQ(survey.method, HoldOut::blocks);
  EXPECT_EQ(survey.best, 5);
  EXPECT_EQ(survey.plateau_first, 5);
  EXPECT_EQ(survey.plateau_last, 5);
  EXPECT_FALSE(survey.at_edge);
  EXPECT_GT(survey.scores[2].stability, 0.99);
  for (const RankScore& score : survey.scores) {
    EXPECT_LE(score.svd_error, score.training_error);
    EXPECT_GT(score.svd_error, 0.9 * score.training_error);
    EXPECT_GT(score.held_out, score.training_error);
  }
  const RankSurvey short_of_it = select_rank(V.view(), {3, 2});
  EXPECT_EQ(short_of_it.best, 3);
  EXPECT_TRUE(short_of_it.at_edge);
  EXPECT_TRUE(std::isnan(short_of_it.scores[0].stability));
}

TEST(SelectRank, FindsThePlantedRankOfCountsInAnyFormat) {
  const Matrix V = planted_counts(120, 80, 4, 6);
  for (const HoldOut method : {HoldOut::automatic, HoldOut::thinning}) {
    const RankSurvey survey = select_rank(V.view(), ranks_from(3, 5), {}, method);
    EXPECT_EQ(survey.method == HoldOut::thinning, method == HoldOut::thinning);
    EXPECT_TRUE(survey.by_divergence);
    EXPECT_EQ(survey.best, 4);
    const double held_out = survey.scores[1].held_out;
    const auto by_columns = to_sparse(transposed(V));
    EXPECT_NEAR(select_rank(by_columns.view().transposed(), {4}, {}, method).scores[0].held_out,
                held_out, 1e-4 * held_out);
    // A dense matrix has no absent entries, so its zeros count.
    const Options absent{.missing = Missing::ignore_absent};
    EXPECT_EQ(select_rank(V.view(), {4}, absent, method).scores[0].held_out, held_out);
  }
  EXPECT_REFUSED(InvalidInput, select_rank(exact_product().view(), {2}, {}, HoldOut::thinning),
                 "whole counts");
}

TEST(SelectRank, ScoresTheZerosThatASparseMatrixDoesNotStore) {
  const Matrix V = planted_measurements(40, 30, 2, 8).V;
  EXPECT_NEAR(select_rank(to_sparse(V).view(), {2}).scores[0].held_out,
              select_rank(V.view(), {2}).scores[0].held_out, 1e-5);
}

TEST(SelectRank, IsNotMisledByWholeNumbersThatAreNotPoisson) {
  std::mt19937_64 engine(9);
  Matrix pixels = planted_measurements(80, 60, 3, 9).V;
  for (double& value : pixels.values) value = std::round(250 * value);
  Matrix overdispersed = planted_counts(80, 60, 3, 9);
  for (double& value : overdispersed.values) {
    value = std::round(20 * value * std::gamma_distribution<>(2, 0.5)(engine));
  }
  EXPECT_EQ(select_rank(pixels.view(), ranks_from(2, 5)).best, 3);
  EXPECT_EQ(select_rank(overdispersed.view(), ranks_from(2, 5)).best, 3);
}

TEST(SelectRank, IsNotMisledByOneHugeSample) {
  const auto inflated = [](Matrix V) {
    for (Index col = 0; col < V.cols; ++col) V(0, col) = 1e4 * (V(0, col) + V(1, col));
    return V;
  };
  const Matrix measured = inflated(planted_measurements(80, 60, 3, 10).V);
  const Matrix counted = inflated(planted_counts(80, 60, 3, 10));
  for (const Matrix& V : {measured, transposed(measured), counted}) {
    EXPECT_EQ(select_rank(V.view(), ranks_from(2, 4)).best, 3);
  }
  EXPECT_EQ(select_rank(counted.view(), {2, 3}, {}, HoldOut::thinning).best, 3);
}

TEST(SelectRank, FindsTheRankOfSmallTables) {
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    const Matrix V = planted_counts(40, 20, 3, seed);
    EXPECT_EQ(select_rank(V.view(), ranks_from(2, 5)).best, 3) << "seed " << seed;
  }
  EXPECT_EQ(select_rank(Matrix(2, 2).view(), {1, 2}).best, 1);
  EXPECT_REFUSED(InvalidInput, select_rank(Matrix(1, 5).view(), {1}), "at least two rows");
}

TEST(SelectRank, StopsAtAnExactFit) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const RankSurvey survey = select_rank(exact_product(seed).view(), ranks_from(1, 6));
    EXPECT_EQ(survey.best, 3) << "seed " << seed;
    EXPECT_FALSE(survey.at_edge);
    EXPECT_EQ(survey.scores.size(), 6U);
  }
}

TEST(SelectRank, LeavesMissingEntriesOut) {
  Matrix V = planted_measurements(90, 60, 3, 7).V;
  for (std::size_t i = 0; i < V.values.size(); i += 7) V.values[i] = NAN;
  EXPECT_EQ(select_rank(V.view(), ranks_from(2, 4), {.missing = Missing::ignore}).best, 3);
  EXPECT_REFUSED(InvalidInput, select_rank(V.view(), {2}), "NaN entry at row 0, column 0");
}

TEST(SelectRank, CanBeCancelled) {
  const RankSurvey survey = select_rank(counts().view(), ranks_from(1, 5),
                                        {.progress = [](const Progress&) { return false; }});
  EXPECT_TRUE(survey.cancelled);
  EXPECT_TRUE(survey.scores.empty());
}

}  // namespace
}  // namespace cunmf::test
