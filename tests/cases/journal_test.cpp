// Resuming restarts and surveys from a journal.
#include <map>
#include <string>

#include "thread_processes.hpp"

namespace cunmf::test {
namespace {

class Notebook : public Journal {
 public:
  void fit_finished(const FinishedFit& fit) override { ++(fit.is_resumed ? resumed : fitted); }
  void rank_finished(const RankSurvey& so_far) override { ranks.push_back(so_far.scores.back().k); }
  void keep(const std::string& name, std::string_view record) override {
    if (record.empty()) return withdrawn.push_back(name);
    records[name] = record;
  }
  std::string find(const std::string& name) override {
    return records.contains(name) ? records[name] : "";
  }

  // As a new run would find it, had the last one been killed before it kept those records.
  [[nodiscard]] Notebook without(const std::vector<std::string>& endings) const {
    Notebook left;
    left.records = records;
    for (const std::string& ending : endings) {
      std::erase_if(left.records, [&](const auto& item) { return item.first.ends_with(ending); });
    }
    return left;
  }

  std::map<std::string, std::string> records;
  std::vector<std::string> withdrawn;  // but still in `records`
  std::vector<Index> ranks;
  int fitted = 0;
  int resumed = 0;
};

Options with(Options options, Notebook& notebook, Index restarts = 4) {
  options.journal = &notebook;
  options.restarts = restarts;
  options.max_iterations = 12;
  return options;
}

// On a GPU, a restart's place in the batch sets its rounding.
double allowed(const Options& options) {
  return options.device == Device::cuda ? 1e-9 : 0;
}

TEST_P(EveryBackEnd, RestartsResumeToTheSameResult) {
  Matrix V = counts();
  for (const Missing missing : {Missing::error, Missing::ignore}) {
    Options asked = options();
    asked.missing = missing;
    if (missing == Missing::ignore) V(3, 4) = NAN;
    Notebook first;
    const Result<double> whole = fit(V.view(), 3, with(asked, first));
    ASSERT_EQ(first.fitted, 4);
    const std::string best = "restart" + std::to_string(whole.best_restart);
    for (const auto& lost : std::vector<std::vector<std::string>>{{}, {"restart3"}, {best}}) {
      Notebook next = first.without(lost);
      const Result<double> again = fit(V.view(), 3, with(asked, next));
      EXPECT_EQ(next.resumed, 4 - std::ssize(lost));
      EXPECT_LE(next.fitted, 2 * std::ssize(lost));
      EXPECT_LE(distance(again.W, whole.W), allowed(asked));
      EXPECT_LE(distance(again.H, whole.H), allowed(asked));
      EXPECT_EQ(again.best_restart, whole.best_restart);
      EXPECT_EQ(again.history.size(), whole.history.size());
      EXPECT_EQ(again.prior_w.mean.size(), whole.prior_w.mean.size());
    }
  }
}

TEST_P(EveryBackEnd, APoolResumesToTheSameComponents) {
  Notebook first;
  const ComponentPool whole = pool_components(counts().view(), 3, with(options(), first));
  Notebook next = first.without({"restart0", "restart2"});
  const ComponentPool again = pool_components(counts().view(), 3, with(options(), next));
  EXPECT_EQ(next.fitted, 2);
  EXPECT_LE(distance(again.components, whole.components), allowed(options()));
}

TEST(Journal, OtherDataOrOptionsDoNotResume) {
  const Options usual{.device = Device::cpu};
  Notebook notebook;
  fit(counts().view(), 3, with(usual, notebook));
  Matrix changed = counts();
  changed(29, 19) += 1;
  fit(changed.view(), 3, with(usual, notebook));
  fit(transposed(counts()).view(), 3, with(usual, notebook));
  fit(counts().view(), 2, with(usual, notebook));
  fit_as(dense32, counts(), 3, with(usual, notebook));
  for (const Options& other : {Options{.beta = 1}, Options{.tolerance = 1e-3}, Options{.seed = 1},
                               Options{.alpha_h = 0.1}, Options{.device = Device::reference}}) {
    fit(counts().view(), 3, with(other, notebook));
  }
  for (const std::uint64_t seed : {1, 2}) {
    fit(counts().view(), 3, with({.fixed_components = 1}, notebook),
        {{}, random_matrix(1, 20, seed).view()});
  }
  EXPECT_EQ(notebook.resumed, 0);

  fit(to_sparse(counts()).view(), 3, with({.device = Device::cpu, .threads = 1}, notebook));
  EXPECT_EQ(notebook.resumed, 4);
}

TEST(Journal, ARecordThatIsCutShortIsFittedAgain) {
  Notebook first;
  const Result<double> whole = fit(counts().view(), 3, with({}, first));
  Notebook next = first.without({});
  for (auto& [name, record] : next.records) record.pop_back();
  EXPECT_EQ(distance(fit(counts().view(), 3, with({}, next)).H, whole.H), 0);
  EXPECT_EQ(next.fitted, 4);
}

TEST(Journal, ProcessesResumeWhatAllOfThemHaveKept) {
  std::vector<Notebook> notebooks(3);
  const auto run = [&](const Matrix& V) {
    Matrix H;
    const auto errors = on_processes(3, {.device = Device::cpu}, [&](int rank, const Options& own) {
      const Matrix part = rank == 2 ? Matrix(0, V.cols) : rows_of(V, 15 * Index{rank}, 15);
      notebooks[rank].resumed = 0;
      H = fit(part.view(), 3, with(own, notebooks[rank])).H;
    });
    EXPECT_EQ(errors, std::vector<std::string>(3));
    return H;
  };
  const Matrix whole = run(counts());
  notebooks[1] = notebooks[1].without({"restart2"});
  EXPECT_EQ(distance(run(counts()), whole), 0);
  EXPECT_EQ(notebooks[0].resumed, 3);

  Matrix changed = counts();
  changed(29, 0) += 1;
  run(changed);
  EXPECT_EQ(notebooks[0].resumed, 0);
}

TEST(Journal, ASurveyTellsItsRanksAndResumesWithinOne) {
  Notebook first;
  const RankSurvey whole = select_rank(counts().view(), {2, 3, 4}, with({}, first, 2));
  EXPECT_EQ(first.ranks, (std::vector<Index>{2, 3, 4}));
  EXPECT_EQ(first.withdrawn.size(), 6U);
  Notebook next = first.without({"k4-rank", "k4-restart1"});
  const RankSurvey again = select_rank(counts().view(), {2, 3, 4}, with({}, next, 2));
  EXPECT_EQ(next.ranks, first.ranks);
  EXPECT_EQ(next.fitted, 1);
  EXPECT_EQ(again.best, whole.best);
  for (int row = 0; row < 3; ++row) {
    EXPECT_EQ(again.scores[row].held_out, whole.scores[row].held_out);
    EXPECT_EQ(again.scores[row].stability, whole.scores[row].stability);
    EXPECT_EQ(again.scores[row].svd_error, whole.scores[row].svd_error);
  }
}

}  // namespace
}  // namespace cunmf::test
