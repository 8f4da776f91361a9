#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <tuple>

#include <cunmf/cunmf.hpp>
#include <cunmf/io.hpp>

#include "scratch.hpp"

namespace cunmf::io {
namespace {

using Rows = std::vector<std::vector<double>>;
using Places = std::vector<Index>;

DenseMatrix<double> matrix(const Rows& rows) {
  DenseMatrix<double> made(std::ssize(rows), std::ssize(rows[0]));
  for (Index i = 0; i < made.rows; ++i) std::copy(rows[i].begin(), rows[i].end(), &made(i, 0));
  return made;
}

void expect_near(const DenseMatrix<double>& found, const DenseMatrix<double>& wanted, double by) {
  ASSERT_EQ(std::pair(found.rows, found.cols), std::pair(wanted.rows, wanted.cols));
  for (std::size_t at = 0; at < wanted.values.size(); ++at) {
    EXPECT_NEAR(found.values[at], wanted.values[at], by) << "at " << at;
  }
}

// Dense or sparse, and with the documents along either axis.
class Models : public Scratch, public testing::WithParamInterface<std::tuple<bool, Documents>> {
 protected:
  [[nodiscard]] static bool by_rows() { return std::get<1>(GetParam()) == Documents::rows; }

  static Dataset<double> corpus(const Rows& documents, const Labels& terms = {}) {
    const DenseMatrix<double> whole = matrix(documents);
    SparseMatrix<double> sparse{whole.rows, whole.cols, {0}};
    for (const auto& document : documents) {
      for (std::int32_t term = 0; term < whole.cols; ++term) {
        if (document[term] == 0) continue;
        sparse.indices.push_back(term);
        sparse.values.push_back(document[term]);
      }
      sparse.offsets.push_back(std::ssize(sparse.values));
    }
    const MatrixView<double> view = std::get<0>(GetParam()) ? sparse.view() : whole.view();
    Dataset<double> data = to_dataset(by_rows() ? view : view.transposed());
    data.documents = std::get<1>(GetParam());
    (by_rows() ? data.column_labels : data.row_labels) = terms;
    return data;
  }

  // Documents × k.
  static DenseMatrix<double> amounts(const Model<double>& model) {
    if (by_rows()) return model.W;
    return std::get<0>(to_dataset<double>(model.H.view().transposed()).matrix);
  }

  static Model<double> known(const Rows& components, const Labels& terms) {
    Model<double> model;
    model.documents = std::get<1>(GetParam());
    const DenseMatrix<double> H = matrix(components);
    (by_rows() ? model.H : model.W) =
        std::get<0>(to_dataset<double>(by_rows() ? H.view() : H.view().transposed()).matrix);
    (by_rows() ? model.column_labels : model.row_labels) = terms;
    return model;
  }

  const Labels abcd = {"a", "b", "c", "d"};
  const Rows counts = {{9, 4, 0, 1}, {5, 7, 1, 0}, {0, 2, 30, 9}, {1, 0, 8, 20}, {3, 3, 3, 3}};
};

INSTANTIATE_TEST_SUITE_P(Every, Models,
                         testing::Combine(testing::Bool(),
                                          testing::Values(Documents::rows, Documents::columns)));

TEST_P(Models, TfidfIsScikitLearnsAtAnyScale) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  Dataset<double> data = corpus({{3e200, 1e200}, {2e-200, nan}, {0, 0}});
  apply_tfidf(data);
  const double* values = data.view().values;
  std::vector<double> positive;
  const Index stored = data.view().is_sparse() ? data.view().stored : 6;
  std::copy_if(values, values + stored, std::back_inserter(positive),
               [](double v) { return v > 0; });
  std::sort(positive.begin(), positive.end());
  expect_near(matrix({positive}), matrix({{0.401429, 0.91589, 1}}), 1e-6);
  EXPECT_EQ(std::count_if(values, values + stored, [](double v) { return std::isnan(v); }), 1);
  expect_near(matrix({data.idf}), matrix({{1.287682, 1.693147}}), 1e-6);
  EXPECT_TRUE(refuses([&] { apply_tfidf(data); }, "already"));
}

TEST_P(Models, ASavedModelKeepsItsLossWeightsAndLabels) {
  Dataset<double> data = corpus(counts, abcd);
  apply_tfidf(data);
  const Model<double> model = fit_model(data, 2, {.beta = kullback_leibler, .tolerance = 1e-12});
  save(model, root / "model");
  Rows turned = counts;
  for (auto& row : turned) row = {row[3], 50, row[2], row[1], row[0]};
  const Model<double> placed =
      load<double>(root / "model").transform(corpus(turned, {"d", "z", "c", "b", "a"}));
  EXPECT_NEAR(placed.loss, model.loss, 1e-3 * model.loss);
  expect_near(placed.proportions(), model.proportions(), 1e-2);
  ASSERT_EQ(placed.notes.size(), 1);
  EXPECT_NE(placed.notes[0].find("\"z\""), std::string::npos);

  expect_near(amounts(model.transform(data)), amounts(placed), 1e-6);  // not weighted twice
  data.idf[0] += 1;
  EXPECT_TRUE(refuses([&] { return model.transform(data); }, "not the model's"));
}

TEST_P(Models, ASavedModelKeepsItsPriorForMissingEntries) {
  Rows holed(40, std::vector<double>(12));
  for (int i = 0; i < 40; ++i) {
    for (int j = 0; j < 12; ++j) {
      const int noise = (i * 37 + j * j * 11 + i * j) % 5;
      const int signal = (j % 3 + 1) * ((i / 3 + j % 3 * (i + 1)) % 4) * 3;
      holed[i][j] = (i + 5 * j) % 7 < 2 ? NAN : 1 + signal + noise;
    }
  }
  const Labels terms = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"};
  const Dataset<double> data = corpus(holed, terms);
  // Random starts leave the components in several orders, which the prior must follow.
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    const Options options{.init = Init::random,
                          .max_iterations = 200,
                          .tolerance = 0,
                          .seed = seed,
                          .missing = Missing::ignore};
    const Model<double> model = fit_model(data, 3, options);
    ASSERT_GT(model.noise, 0);
    save(model, root / "model");
    expect_near(load<double>(root / "model").transform(data).proportions(), model.proportions(),
                3e-3);
  }

  Model<double> model = load<double>(root / "model");
  const Model<double> placed = model.transform(data);
  EXPECT_EQ(placed.noise, model.noise);
  expect_near(amounts(placed.transform(data)), amounts(placed), 1e-9);
  Rows masked = {holed[1]};
  std::fill(masked[0].begin() + 2, masked[0].end(), NAN);
  expect_near(
      amounts(model.transform(corpus({{holed[1][0], holed[1][1]}}, {"a", "b"}), {Absent::shared})),
      amounts(model.transform(corpus(masked, terms))), 1e-3);
  EXPECT_THROW((void)model.transform(data, {}, {.solver = Solver::mu}), InvalidOption);
  EXPECT_TRUE(
      transform_options(consensus_model(data, 2, {.restarts = 2, .missing = Missing::ignore}, 2))
          .prior.empty());
  model.prior_h.blur.pop_back();
  EXPECT_TRUE(refuses([&] { save(model, root / "model"); }, "sizes do not agree"));
}

TEST_P(Models, AbsentTermsAreRefusedLeftOutOrZero) {
  const Model<double> model = known({{1, 1, 0, 0}, {0, 0, 1, 1}}, abcd);
  const Dataset<double> part = corpus({{3, 2, 3}}, {"d", "a", "c"});
  EXPECT_TRUE(refuses([&] { return model.transform(part); },
                      "first \"b\"; pass absent = Absent::shared to solve on the 3 shared"));
  expect_near(amounts(model.transform(part, {Absent::shared})), matrix({{2, 3}}), 1e-4);
  expect_near(amounts(model.transform(part, {Absent::zero})), matrix({{1, 3}}), 1e-4);
  save(model.transform(part, {Absent::shared}), root / "part");
  const Model<double> kept = load<double>(root / "part");
  EXPECT_EQ(by_rows() ? kept.column_labels : kept.row_labels, abcd);
  EXPECT_TRUE(refuses([&] { return model.transform(corpus({{1, 2}})); }, "but the model has 4"));
  EXPECT_TRUE(refuses([&] { return model.transform(corpus({{1, 2}}, abcd)); }, "4 labels for 2"));
  Dataset<double> some_terms = corpus({{1, 2}}, {"d", "c", "b", "a"});
  some_terms.slice = Slice{by_rows(), 0, 2, 4};
  EXPECT_TRUE(refuses([&] { return model.transform(some_terms); }, "must divide"));
}

TEST_P(Models, PenaltiesApplyToNewDocumentsUnlessItIsAConsensus) {
  const Dataset<double> data = corpus(counts);
  Options options{.tolerance = 1e-10, .alpha_w = 0.3, .alpha_h = 0.05};
  const Model<double> penalised = fit_model(data, 2, options);
  expect_near(amounts(penalised.transform(data)), amounts(penalised), 1e-2);
  options.restarts = 4;
  const Model<double> agreed = consensus_model(data, 2, options);
  EXPECT_EQ(agreed.options.alpha_w, 0.3);
  expect_near(amounts(agreed.transform(data)), amounts(agreed), 1e-2);
  EXPECT_EQ(canonical(agreed.W.view(), agreed.H.view()).order, (Places{0, 1}));
}

TEST(Model, AStartIsMatchedByNameAndFixedComponentsKeepTheirs) {
  const Dataset<double> data{matrix({{2, 0, 1}, {4, 3, 2}}), {"x", "y"}, {"a", "b", "c"}};
  LabelledStart<double> start{{matrix({{5, 6}, {7, 8}}), {"y", "x"}},
                              {matrix({{1, 2, 0}, {3, 4, 5}}), {"one", "two"}, {"c", "a", "b"}}};
  const Model<double> model =
      fit_model(data, 2, {.solver = Solver::mu, .max_iterations = 0, .fixed_components = 1}, start);
  expect_near(model.W, matrix({{7, 8}, {5, 6}}), 1e-12);
  expect_near(model.H, matrix({{2, 0, 1}, {4, 5, 3}}), 1e-12);
  EXPECT_EQ(model.transform(data).component_labels, (Labels{"one", ""}));
  start.H.column_labels[0] = "z";
  EXPECT_TRUE(refuses([&] { fit_model(data, 2, {}, start); }, "starting H lacks 1"));
}

TEST(Model, HoldsNothingThatItsOptionsPointedTo) {
  const Options options{.seed = 7, .progress = [](const Progress&) { return true; }};
  const Model<double> model = fit_model(Dataset<double>{matrix({{1, 2}})}, 1, options);
  EXPECT_EQ(model.options.seed, 7);
  EXPECT_FALSE(model.options.progress);
}

TEST(Model, BadEntriesAreRefusedBeforeWeightingHidesThem) {
  Dataset<double> infinite{matrix({{1, HUGE_VAL}})};
  EXPECT_TRUE(refuses([&] { apply_tfidf(infinite); }, "infinite entry at row 0, column 1"));
  Dataset<double> outside{SparseMatrix<double>{1, 2, {0, 1}, {2}, {1}}};
  EXPECT_TRUE(refuses([&] { apply_tfidf(outside); }, "outside the matrix"));
  Dataset<double> repeated{SparseMatrix<double>{1, 2, {0, 3}, {1, 0, 1}, {2, 3, 2}}};
  apply_tfidf(repeated);
  expect_near(matrix({std::get<1>(repeated.matrix).values}), matrix({{0.6, 0.8}}), 1e-15);
}

TEST(MatchNames, PairsRepeatsInOrderOrRefuses) {
  EXPECT_EQ(match_names({"a", "a"}, {"a", "a"}).sources, Places{});
  const Match match = match_names({"z", "a", "c", "a", "z"}, {"c", "a", "a"});
  EXPECT_EQ(match.sources, (Places{2, 1, 3}));
  EXPECT_EQ(match.notes.size(), 2);
  EXPECT_TRUE(refuses([] { match_names({"a", "a", "c"}, {"c", "a"}); }, "named \"a\""));
  const Matching shared{Absent::shared};
  EXPECT_EQ(match_names({"c", "a"}, {"a", "a", "c"}, {}, shared).sources, (Places{-1, -1, 0}));
  EXPECT_TRUE(refuses([&] { match_names({"a"}, {"a", "a"}, {}, shared); }, "named \"a\""));
  EXPECT_TRUE(refuses([] { match_names({"a"}, {"z"}, {}, Matching{Absent::zero}); }, "no name"));
}

TEST(MatchNames, TakesANumberingForNamesOnlyBesideTheSameNumbers) {
  const Labels numbering = {"0", "1", "2"};
  EXPECT_EQ(match_names({"2", "0", "1"}, numbering).sources, (Places{1, 2, 0}));
  EXPECT_EQ(match_names(numbering, {"2", "0"}).sources, (Places{2, 0}));
  EXPECT_EQ(match_names(numbering, {"a", "b", "c"}).sources, Places{});
  EXPECT_EQ(match_names(numbering, {"1", "2", "3"}).sources, Places{});
  EXPECT_EQ(match_names(numbering, {"0", "1"}).sources, Places{});
}

}  // namespace
}  // namespace cunmf::io
