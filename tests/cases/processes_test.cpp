// Fits across processes, with threads standing in for them. tests/cli runs real MPI ranks.
#include <algorithm>

#include "solver/device_choice.hpp"
#include "thread_processes.hpp"

namespace cunmf::test {
namespace {

Matrix part_of(const Matrix& V, const std::vector<Index>& cuts, int rank) {
  const Index count = cuts[rank + 1] - cuts[rank];
  return count == 0 ? Matrix(0, V.cols) : rows_of(V, cuts[rank], count);
}

// `call` is given one rank's rows, or all of them.
void expect_same_as_alone(
    const Matrix& V, const std::vector<Index>& cuts, const Options& options,
    const std::function<Result<double>(const Matrix&, const Options&)>& call) {
  const Result<double> alone = call(V, options);
  const int size = static_cast<int>(cuts.size()) - 1;
  Matrix W(V.rows, alone.W.cols);
  const auto errors = on_processes(size, options, [&](int rank, const Options& shared) {
    const Result<double> own = call(part_of(V, cuts, rank), shared);
    std::copy(own.W.values.begin(), own.W.values.end(), W.values.begin() + cuts[rank] * W.cols);
    if (!alone.H.values.empty()) {
      EXPECT_LT(distance(own.H, alone.H), 1e-9);
    }
    EXPECT_LT(distance(from_rows({own.history}), from_rows({alone.history})), 1e-9);
    EXPECT_NEAR(own.relative_error, alone.relative_error, 1e-9);
    EXPECT_NEAR(own.objective, alone.objective, 1e-9 * alone.objective);
    EXPECT_NEAR(own.svd_relative_error.value_or(0), alone.svd_relative_error.value_or(0), 1e-9);
    EXPECT_EQ(own.processes, size);
  });
  EXPECT_EQ(errors, std::vector<std::string>(size));
  EXPECT_LT(distance(W, alone.W), 1e-9);
}

TEST_P(EveryBackEnd, ProcessesGiveTheFactorsOfOne) {
  if (is_reference()) GTEST_SKIP() << "the reference runs in one process";
  const Index iterations = is_simulated() ? 2 : 20;
  std::vector<Options> methods{
      exactly(iterations, Solver::mu),        exactly(iterations, Solver::cd),
      exactly(iterations, Solver::mu, 1),     exactly(iterations, Solver::mu, 0.5),
      exactly(iterations, Solver::automatic), exactly(iterations, Solver::mu),
      exactly(iterations, Solver::mu, 1),     exactly(iterations, Solver::cd)};
  methods[0].alpha_h = 0.01;
  methods[1].svd_error = !is_simulated();
  methods[2].order = Order::w_first;
  methods[3].init = Init::nndsvdar;
  methods[5].missing = methods[6].missing = Missing::ignore;
  methods[7].restarts = 3;
  std::vector<std::vector<Index>> splits{{0, 70, 70, 100}};
  if (!is_simulated())
    splits.insert(splits.end(), {{0, 100}, {0, 37, 100}, {0, 0, 1, 40, 77, 100}});
  for (std::size_t i = 0; i < methods.size(); ++i) {
    // Both tall and wide, since the SVD works on the shorter side.
    Matrix V = random_matrix(100, i % 2 == 0 ? 150 : 45, i, 0.5);
    if (methods[i].missing == Missing::ignore) V(80, 3) = V(90, 40) = NAN;
    for (const Form form : {dense64, sparse64}) {
      for (const std::vector<Index>& cuts : splits) {
        SCOPED_TRACE(::testing::Message()
                     << "method " << i << ", " << form << ", " << cuts.size() - 1 << " ranks");
        expect_same_as_alone(V, cuts, methods[i], [&](const Matrix& rows, const Options& run) {
          return fit_as(form, rows, 4, run);
        });
      }
    }
  }
}

// The last two processes get no part of H. At this rank the GPU has cuBLAS form Gram matrices, and
// HALS leaves shared memory.
TEST_P(EveryBackEnd, ProcessesMayOutnumberTheColumns) {
  if (is_reference()) GTEST_SKIP() << "the reference runs in one process";
  const Matrix V = random_matrix(9, 3, 1, 0.2);
  for (Options method : {exactly(2, Solver::mu), exactly(2, Solver::mu, 1.5),
                         exactly(2, Solver::mu, 1), exactly(1, Solver::cd)}) {
    method.init = Init::random;
    method.alpha_w = method.alpha_h = 0.1;  // or the factors would be far from unique
    for (const Form form : {dense64, sparse64}) {
      SCOPED_TRACE(::testing::Message() << "beta " << method.beta << ", " << form);
      expect_same_as_alone(
          V, {0, 0, 2, 5, 9, 9}, method,
          [&](const Matrix& rows, const Options& run) { return fit_as(form, rows, 97, run); });
    }
  }
}

TEST_P(EveryBackEnd, ProcessesTransformRescaleAndStopAsOneDoes) {
  if (is_reference()) GTEST_SKIP() << "the reference runs in one process";
  const Matrix H = random_matrix(3, 20, 1);
  for (const double beta : {frobenius, kullback_leibler}) {
    expect_same_as_alone(counts(), {0, 11, 11, 30}, options(Solver::automatic, beta),
                         [&](const Matrix& rows, const Options& run) {
                           return transform_as(sparse64, rows, H, run);
                         });
  }
  Options run = options(Solver::cd);
  run.tolerance = 1e-3;
  run.restarts = 3;
  expect_same_as_alone(
      scaled(counts(), 1e-100), {0, 3, 30}, run,
      [&](const Matrix& rows, const Options& own) { return fit_as(dense64, rows, 3, own); });
}

TEST(Processes, AllEndWithTheMessageOfTheOneThatFailed) {
  const std::vector<Index> cuts{0, 10, 20, 30};
  const auto failing = [&](const std::function<void(Matrix&, Options&, Index&)>& damage,
                           const std::string& part) {
    const auto errors = on_processes(3, {.device = Device::cpu}, [&](int rank, Options run) {
      Matrix V = part_of(counts(), cuts, rank);
      Index k = 3;
      if (rank == 1) damage(V, run, k);
      fit_as(sparse32, V, k, run);
    });
    for (const std::string& error : errors)
      EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, error);
  };
  failing([](Matrix& V, auto&, auto&) { V(2, 5) = -1; },
          "process 1: V has a negative entry (-1) at row 12, column 5");
  failing([](Matrix& V, auto&, auto&) { V = Matrix(10, 21); },
          "processes 0 and 1 differ in V's number of columns");
  failing([](auto&, Options& run, auto&) { run.seed = 9; }, "differ in their options");
  failing([](auto&, Options& run, auto&) { run.tolerance = -1; }, "process 1: tolerance");
  failing([](auto&, auto&, Index& k) { k = 4; }, "differ in k");
  failing(
      [](auto&, Options& run, auto&) {
        run.progress = [](const Progress&) -> bool { throw std::runtime_error("callback broke"); };
      },
      "callback broke");
}

TEST(Processes, AllStopWhenOneCancels) {
  const auto errors =
      on_processes(2, {.max_iterations = 1'000'000'000, .tolerance = 0}, [](int rank, Options run) {
        if (rank == 1)
          run.progress = [](const Progress& progress) { return progress.iteration == 0; };
        EXPECT_EQ(fit_as(dense32, part_of(counts(), {0, 9, 30}, rank), 3, run).stop_reason,
                  StopReason::cancelled);
      });
  EXPECT_EQ(errors, std::vector<std::string>(2));
}

TEST(Processes, ShareASurveyAndAConsensus) {
  const Matrix V = counts();
  const Options run{.restarts = 3, .device = Device::cpu};
  const RankSurvey alone = select_rank(V.view(), {2, 3}, run);
  const Matrix H = consensus(V.view(), pool_components(V.view(), 2, run), run).H;
  const auto errors = on_processes(3, run, [&](int rank, const Options& shared) {
    const RankSurvey survey = select_rank(V.view(), {2, 3}, shared);
    ASSERT_EQ(survey.scores.size(), 2U);
    EXPECT_EQ(survey.best, alone.best);
    EXPECT_EQ(survey.scores[0].held_out, alone.scores[0].held_out);
    EXPECT_EQ(survey.scores[1].stability, alone.scores[1].stability);
    const Matrix own = part_of(V, {0, 12, 12, 30}, rank);
    EXPECT_LT(distance(consensus(own.view(), pool_components(own.view(), 2, shared), shared).H, H),
              1e-6);
  });
  EXPECT_EQ(errors, std::vector<std::string>(3));
}

TEST(ProcessesChoice, AllTakeAGpuIfTheSlowestGainsFromOne) {
  for (const Index most_rows : {10, 10'000'000}) {
    const auto errors = on_processes(2, {}, [&](int rank, const Options& options) {
      const MatrixView<float> V = dense<const float*>(nullptr, rank == 0 ? 10 : most_rows, 100);
      ProcessGroup processes(options);
      EXPECT_EQ(gpu_should_be_sooner(processes, Job(V, 4, options), options), most_rows > 10);
    });
    EXPECT_EQ(errors, std::vector<std::string>(2));
  }
}

}  // namespace
}  // namespace cunmf::test
