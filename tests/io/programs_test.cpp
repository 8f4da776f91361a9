// Gene programs from C++. tests/python/test_programs.py checks their values.
#include <gtest/gtest.h>

#include <cunmf/io.hpp>
#include <cunmf/programs.hpp>

#include "scratch.hpp"

namespace cunmf {
namespace {

using Programs = io::Scratch;

// Cell i has the genes j with the same remainder by three ten times as high.
Dataset<double> three_types() {
  DenseMatrix<double> counts(30, 18);
  for (Index i = 0; i < counts.rows; ++i) {
    for (Index j = 0; j < counts.cols; ++j) counts(i, j) = (i % 3 == j % 3 ? 30 : 1) + (i * j) % 4;
  }
  return {counts};
}

TEST_F(Programs, ASavedModelPlacesRawCounts) {
  const Dataset<double> data = three_types();
  const CellCounts cells = prepare_counts(data, 15);
  Options options = program_options();
  options.restarts = 4;
  const ProgramSurvey survey = survey_programs(cells, {3, 2}, options);
  ASSERT_EQ(survey.best, 3);
  const GenePrograms programs = gene_programs(cells, survey.pools[1]);

  save(programs, root / "run");
  save_tables(programs, root / "run");
  save_tables(survey.scores, root / "run");
  EXPECT_GT(file_size(root / "run/run.k_selection_stats.df.npz"), 0U);
  const Model<double> placed = load<double>(root / "run").transform(data);
  for (Index program = 0; program < 3; ++program) {
    const Index type = top_genes(programs.gene_scores.view(), program, 1).front() % 3;
    for (Index cell = 0; cell < 30; ++cell) {
      EXPECT_NEAR(programs.usages()(cell, program), cell % 3 == type ? 1 : 0, 0.15);
      EXPECT_NEAR(placed.W(cell, program), programs.usages()(cell, program), 1e-5);
    }
  }
}

TEST_F(Programs, EachStepCanBeCancelled) {
  const Dataset<double> data = three_types();
  Options options = program_options();
  options.restarts = 2;
  const CellCounts cells = prepare_counts(data);
  const ProgramSurvey survey = survey_programs(cells, {3}, options);
  options.progress = [](const Progress&) { return false; };
  EXPECT_TRUE(prepare_counts(data, 15, options).cancelled);
  EXPECT_TRUE(survey_programs(cells, {3}, options).cancelled);
  EXPECT_EQ(gene_programs(cells, survey.pools[0], 0.5, options).stop_reason, StopReason::cancelled);
  EXPECT_THROW(survey_programs(cells, {3}, {.beta = kullback_leibler}), InvalidOption);
}

}  // namespace
}  // namespace cunmf
