#include <cmath>

#include <cunmf/cunmf.hpp>
#include <cunmf/io.hpp>

#include "scratch.hpp"

namespace cunmf::io {
namespace {

using Places = std::vector<Index>;

DenseMatrix<double> matrix(Index rows, std::vector<double> values) {
  DenseMatrix<double> made(rows, std::ssize(values) / rows);
  made.values = std::move(values);
  return made;
}

Places places(const std::vector<Topic::Entry>& entries) {
  Places found;
  for (const Topic::Entry& entry : entries) found.push_back(entry.position);
  return found;
}

Model<double> model_of(DenseMatrix<double> W, DenseMatrix<double> H) {
  Model<double> model;
  model.W = std::move(W);
  model.H = std::move(H);
  return model;
}

TEST(Topics, ATermThatIsEverywhereLeadsOnlyByWeight) {
  const auto model = model_of(matrix(1, {1, 30}), matrix(2, {60, 30, 10, 0, 6, 0, 1, 3}));
  const std::vector<Topic> found = topics(model);
  EXPECT_EQ(places(found[0].terms), (Places{1, 0, 2}));
  EXPECT_EQ(places(found[1].terms), (Places{3, 0, 2}));
  EXPECT_DOUBLE_EQ(found[1].terms[0].share, 0.3);
  EXPECT_DOUBLE_EQ(found[1].share, 0.75);
  EXPECT_EQ(heaviest_first(found), (Places{1, 0}));
  EXPECT_EQ(places(topics(model, {2, 0, Ranking::weight})[1].terms), (Places{0, 3}));
}

TEST(Topics, ATermLeadsOnlyTheTopicThatItSetsApartMost) {
  const auto model =
      model_of(matrix(1, {1, 1, 1, 1}),
               matrix(4, {95, 5, 0, 0, 0, 99, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1}));
  EXPECT_EQ(places(topics(model)[0].terms), (Places{1, 0}));
  EXPECT_EQ(places(topics(model)[1].terms), (Places{0, 2}));
  EXPECT_EQ(places(topics(model, {1})[0].terms), Places{1});
}

TEST(Topics, OneTopicIsRankedByWeightAndADeadOneListsNothing) {
  const auto found = topics(model_of(matrix(1, {1, 1}), matrix(2, {1, 3, 2, 0, 0, 0})));
  EXPECT_EQ(places(found[0].terms), (Places{1, 2, 0}));
  EXPECT_TRUE(found[1].share == 0 && found[1].terms.empty() && found[1].documents.empty());
  EXPECT_TRUE(refuses([] { topics(model_of(matrix(1, {NAN}), matrix(1, {1}))); }, "W"));
}

TEST(Topics, DocumentsAreNeitherStubsNorMostlyAboutSomethingElse) {
  // A pure stub, a full document, a huge one on the other topic, and an empty one.
  auto model = model_of(matrix(4, {1, 0, 45, 5, 100, 900, 0, 0}), matrix(2, {1, 0, 0, 1}));
  EXPECT_EQ(places(topics(model)[0].documents), (Places{1, 2, 0}));
  EXPECT_DOUBLE_EQ(topics(model)[0].documents[0].share, 0.9);
  model.document_lengths = {40, 2, 40, 0};
  EXPECT_EQ(places(topics(model, {0, 2})[0].documents), (Places{2, 1}));
}

TEST(Topics, CoherenceIsTheMeanNpmiOfThePairsThatTheDataHas) {
  const auto V = matrix(4, {1, 2, 0, 1, 0,   1, 1,  //
                            3, 1, 0, 0, 0,   1, 1,  //
                            0, 0, 1, 1, 0,   1, 1,  //
                            0, 0, 1, 1, NAN, 1, 1});
  const auto of = [&](const Places& terms) {
    Topic topic;
    for (const Index term : terms) topic.terms.push_back({term});
    return coherence<double>({topic}, V.view())[0];
  };
  EXPECT_DOUBLE_EQ(of({0, 1}), 1);
  EXPECT_DOUBLE_EQ(of({0, 2}), -1);
  EXPECT_DOUBLE_EQ(of({0, 3}), std::log(2.0 / 3) / std::log(4));
  EXPECT_DOUBLE_EQ(of({0, 1, 2, 4}), -1.0 / 3);
  EXPECT_EQ(of({5, 6}), 0);
  EXPECT_TRUE(std::isnan(of({0, 4})));
  EXPECT_TRUE(refuses([&] { of({7}); }, "7 columns"));
}

TEST(Topics, NamesAreDistinctAndCanBeExchanged) {
  EXPECT_EQ(renamed({}, 3, {{1, "b"}}), (Labels{"", "b", ""}));
  EXPECT_EQ(renamed({"a", "b"}, 2, {{0, "b"}, {1, "a"}}), (Labels{"b", "a"}));
  EXPECT_EQ(renamed({"a", ""}, 2, {{0, ""}}), Labels());
  EXPECT_TRUE(refuses<InvalidOption>([] { renamed({"a", ""}, 2, {{1, "a"}}); }, "two topics"));
  EXPECT_TRUE(refuses<InvalidOption>([] { renamed({}, 2, {{2, "a"}}); }, "no topic 3"));
  EXPECT_TRUE(refuses<InvalidOption>([] { renamed({}, 2, {{0, "\xFF"}}); }, "UTF-8"));
}

TEST(Topics, AMapSortsDocumentsAndAveragesRunsOfThem) {
  const auto shares = matrix(4, {0, 0, 0.25, 0.75, 0.75, 0.25, 1, 0});
  const ProportionMap map = map_proportions(shares.view(), 2);
  EXPECT_EQ(map.order, (Places{3, 2, 1, 0}));
  EXPECT_EQ(map.bands.values, (std::vector<double>{0.875, 0.125, 0.125, 0.375}));
  EXPECT_EQ(map_proportions(shares.view(), 9, {0, 1, 0, 1}).order, (Places{2, 0, 3, 1}));
}

class Page : public Scratch {};

TEST_F(Page, IsAsSmallForManyDocumentsAsForFew) {
  const auto size_for = [&](Index documents) {
    Model<double> model = model_of({documents, 2, 1}, matrix(2, {1, 0, 0, 1}));
    model.row_labels.assign(documents, std::string(documents / 100, 'x'));
    model.history.assign(documents, 1);
    save_report(model, topics(model), root / "page.html");
    return std::filesystem::file_size(root / "page.html");
  };
  EXPECT_LT(size_for(50'000), size_for(1'000) + 3'000);
}

TEST_F(Page, RefusesAnotherModelsTopicsAndAResultsFile) {
  const auto model = model_of(matrix(1, {1}), matrix(1, {1, 2}));
  const auto other = topics(model_of(matrix(1, {1}), matrix(1, {1, 2, 3})));
  EXPECT_TRUE(refuses([&] { save_report(model, other, root / "page.html"); }, "of this model"));
  save(model, root);
  EXPECT_TRUE(refuses<InvalidOption>([&] { save_report(model, topics(model), root / "W.npy"); },
                                     "part of a result"));
}

}  // namespace
}  // namespace cunmf::io
