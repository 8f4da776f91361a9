// V's rows in several blocks give what they do in one.
#include "backends.hpp"
#include "solver/run.hpp"
#include "support.hpp"

namespace cunmf::test {
namespace {

Result<double> fit_in_blocks(const MatrixView<double>& V, const Options& options, Index rows) {
  const auto backend = options.device == Device::cuda  ? make_cuda_backend<double>(options, nullptr)
                       : options.device == Device::cpu ? make_cpu_backend<double>(options)
                                                       : make_reference_backend(options);
  const auto entered = backend->enter();
  ProcessGroup alone(options);
  Ticker ticker(options);
  Problem<double> problem(*backend, alone, V, options, true);
  if (rows < V.rows) {
    problem.cut_into_blocks(rows);
    EXPECT_GE(problem.blocks().size(), 3U);
  }
  Result<double> result{{}, {V.rows, 3}, {3, V.cols}};
  static_cast<Report&>(result) =
      solve<double>(problem, 3, options, {}, result.W.view(), result.H.view(), ticker);
  return result;
}

TEST_P(EveryBackEnd, SeveralBlocksOfRowsGiveWhatOneDoes) {
  std::vector<Options> methods{options(),
                               options(Solver::mu),
                               options(Solver::automatic, 1),
                               options(Solver::mu, 1.5),
                               options(Solver::cd),
                               options()};
  methods[4].restarts = 2;
  methods[5].missing = Missing::ignore;
  for (Options run : methods) {
    run.tolerance = 1e-2;
    run.max_iterations = 5;
    Matrix V = random_matrix(75, 13, 1, 0.5);
    if (run.missing == Missing::ignore) V(3, 4) = V(70, 1) = NAN;
    const SparseMatrix<double> sparse = to_sparse(V);
    for (const MatrixView<double>& view : {MatrixView<double>(V.view()), sparse.view()}) {
      SCOPED_TRACE(::testing::Message() << "beta " << run.beta << ", sparse " << view.is_sparse());
      const Result<double> one = fit_in_blocks(view, run, V.rows);
      const Result<double> several = fit_in_blocks(view, run, 32);
      EXPECT_LT(distance(several.W, one.W), 1e-8);
      EXPECT_LT(distance(several.H, one.H), 1e-8);
      EXPECT_LT(distance(from_rows({several.history}), from_rows({one.history})), 1e-10);
      EXPECT_NEAR(several.relative_error, one.relative_error, 1e-10);
    }
  }
}

}  // namespace
}  // namespace cunmf::test
