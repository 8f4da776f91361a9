#include "io/result_folder.hpp"

#include <csignal>
#include <set>

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scratch.hpp"

namespace cunmf::io {
namespace {

namespace fs = std::filesystem;

// Every part of it tells which version it is. Only the first has labels, only the others weights.
Model<float> version(int number) {
  Model<float> saved;
  saved.W = {2, 1, static_cast<float>(number)};
  saved.H = {1, 3, static_cast<float>(number)};
  saved.loss = number;
  if (number == 1) saved.row_labels = {"=a", "券\nb"};
  if (number > 1) saved.idf.assign(3, number);
  return saved;
}

class ResultFolder : public Scratch {
 protected:
  // These tests save thousands of times, and on a disk most of that is waiting for fsync.
  void SetUp() override {
    std::string in_memory = "/dev/shm/cunmf-XXXXXX";
    if (mkdtemp(in_memory.data()) == nullptr) return Scratch::SetUp();
    root = in_memory;
  }

  [[nodiscard]] fs::path folder() const { return root / "result"; }

  [[nodiscard]] int whole_version() const {
    const auto saved = std::get<Model<float>>(load(folder()));
    const auto number = static_cast<int>(saved.loss);
    const Model<float> expected = version(number);
    EXPECT_EQ(saved.W.values, expected.W.values);
    EXPECT_EQ(saved.H.values, expected.H.values);
    EXPECT_EQ(saved.row_labels, expected.row_labels);
    EXPECT_EQ(saved.idf, expected.idf);
    std::set<float> shown;
    // What other programs find there is never of two versions.
    for (const char* name : {"W.npy", "H.npy"}) {
      float last = 0;
      std::ifstream file(folder() / name, std::ios::binary);
      file.seekg(-4, std::ios::end).read(reinterpret_cast<char*>(&last), 4);
      if (file) shown.insert(last);
    }
    EXPECT_LE(shown.size(), 1);
    return number;
  }

  static std::set<std::string> plain_entries(const fs::path& path) {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(path)) {
      EXPECT_FALSE(entry.is_symlink()) << entry.path();
      names.insert(entry.path().filename());
    }
    return names;
  }

  enum class Outcome { stopped, finished, untraceable };

  // Runs `work` in a child, and `meanwhile` as the child begins its nth system call. The child is
  // then killed, or must go on to succeed.
  template <class Work, class Meanwhile>
  static Outcome stop_at_call(int n, bool then_kill, Work work, Meanwhile meanwhile) {
    const pid_t child = fork();
    if (child == 0) {
      if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
      raise(SIGSTOP);
      EXPECT_NO_THROW(work());
      _exit(HasFailure() ? 1 : 0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (!WIFSTOPPED(status)) return Outcome::untraceable;
    for (int stop = 0; stop < 2 * n - 1 && WIFSTOPPED(status); ++stop) {
      ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
      waitpid(child, &status, 0);
    }
    const bool stopped = WIFSTOPPED(status);
    if (stopped) {
      meanwhile();
      then_kill ? kill(child, SIGKILL) : ptrace(PTRACE_DETACH, child, nullptr, nullptr);
      waitpid(child, &status, 0);
    }
    EXPECT_EQ(status, stopped && then_kill ? SIGKILL : 0);
    return stopped ? Outcome::stopped : Outcome::finished;
  }
};

TEST_F(ResultFolder, OpensFormatOne) {
  const auto saved = std::get<Model<float>>(load(fs::path(CUNMF_IO_FIXTURES) / "result-v1"));
  EXPECT_EQ(saved.W.values, (std::vector<float>{1, 0, 0.5, 2, 0, 3}));
  EXPECT_EQ(saved.H.values, (std::vector<float>{4, 0, 0.25, 1}));
  EXPECT_EQ(saved.row_labels, (Labels{"中奖", "=sum", "plum"}));
  EXPECT_EQ(saved.column_labels, (Labels{"first", "second"}));
  EXPECT_EQ(saved.idf, (std::vector<double>{1, 1.5, 2}));
  EXPECT_EQ(saved.documents, Documents::columns);
  EXPECT_EQ(saved.options.solver, Solver::mu);
  EXPECT_EQ(saved.options.beta, kullback_leibler);
  EXPECT_EQ(saved.history, (std::vector<double>{9, 0.5}));
  EXPECT_EQ(saved.stop_reason, StopReason::iteration_limit);
}

TEST_F(ResultFolder, KeepsTheOptionsAndThePrecision) {
  Model<double> saved;
  saved.W = saved.H = {1, 1, 1e-200};
  saved.svd_relative_error = 0.25;
  saved.options.seed = ~std::uint64_t{0};
  saved.options.missing = Missing::ignore_absent;
  saved.stability = {0.5};
  save(saved, root / "a" / "b" / "");
  const auto loaded = std::get<Model<double>>(load(root / "a" / "b"));
  EXPECT_EQ(loaded.W.values, saved.W.values);
  EXPECT_EQ(loaded.svd_relative_error, 0.25);
  EXPECT_EQ(loaded.options.seed, saved.options.seed);
  EXPECT_EQ(loaded.options.missing, Missing::ignore_absent);
  EXPECT_EQ(loaded.stability, saved.stability);
  EXPECT_TRUE(refuses<NeedsDouble>([&] { load<float>(root / "a" / "b"); }, "float32"));
  save(version(1), folder());
  EXPECT_EQ(load<double>(folder()).H.values, (std::vector<double>{1, 1, 1}));
  EXPECT_EQ(load<double>(folder()).row_labels, version(1).row_labels);
}

TEST_F(ResultFolder, WritesNothingThatItCouldNotOpen) {
  Model<float> mislabelled = version(1);
  mislabelled.row_labels.pop_back();
  EXPECT_TRUE(refuses([&] { save(mislabelled, folder()); }, "1 row labels"));
  EXPECT_TRUE(refuses([&] { save(Model<float>(), folder()); }, "W is 0 x 0"));
  EXPECT_TRUE(fs::is_empty(root));
}

TEST_F(ResultFolder, AKillAtAnySystemCallLeavesOneWholeResultAndTheUsersFiles) {
  write("result/plots/notes.txt", "mine");
  std::set<int> seen;
  for (int call = 1;; ++call) {
    SCOPED_TRACE(call);
    save(version(1), folder());  // which also tidies up after the last kill
    ASSERT_EQ(plain_entries(folder()),
              (std::set<std::string>{"H.npy", "W.npy", "fit.json", "labels.json", "plots"}));
    const Outcome outcome = stop_at_call(call, true, [&] { save(version(2), folder()); }, [] {});
    if (outcome == Outcome::untraceable) GTEST_SKIP() << "this system does not allow ptrace";
    ASSERT_EQ(content(folder() / "plots/notes.txt"), "mine");
    if (outcome == Outcome::finished) break;
    seen.insert(whole_version());
    if (call % 2 == 0) check_destination(folder());
  }
  EXPECT_EQ(seen, (std::set{1, 2}));
  EXPECT_EQ(whole_version(), 2);
}

TEST_F(ResultFolder, AWriterThatIsOvertakenAtAnySystemCallStillLeavesOneWholeResult) {
  for (const bool is_new : {true, false}) {
    std::set<int> seen;
    for (int call = 1; !HasFailure(); ++call) {
      SCOPED_TRACE(call);
      is_new ? void(fs::remove_all(folder())) : save(version(3), folder());
      const Outcome outcome = stop_at_call(
          call, false, [&] { save(version(2), folder()); }, [&] { save(version(1), folder()); });
      if (outcome == Outcome::untraceable) GTEST_SKIP() << "this system does not allow ptrace";
      if (outcome == Outcome::finished) break;
      const int number = whole_version();
      seen.insert(number);
      EXPECT_EQ(plain_entries(folder()),
                (std::set<std::string>{"H.npy", "W.npy", "fit.json",
                                       number == 1 ? "labels.json" : "idf.npy"}));
      EXPECT_EQ(plain_entries(root).size(), 1);
    }
    EXPECT_EQ(seen, (std::set{1, 2}));
  }
}

TEST_F(ResultFolder, AReaderThatIsOvertakenAtAnySystemCallGetsOneWholeResult) {
  const auto read = [&] {
    const Model<float> saved = load<float>(folder());
    EXPECT_EQ(saved.W.values[0], saved.loss);
    EXPECT_EQ(saved.H.values[0], saved.loss);
  };
  Outcome outcome = Outcome::stopped;
  for (int call = 1; outcome == Outcome::stopped; ++call) {
    save(version(1), folder());
    outcome = stop_at_call(call, false, read, [&] { save(version(2), folder()); });
  }
  if (outcome == Outcome::untraceable) GTEST_SKIP() << "this system does not allow ptrace";
}

TEST_F(ResultFolder, OpensAndReplacesTheLinksThatEarlierReleasesLeftWhenKilled) {
  for (const int current : {1, 2}) {
    const fs::path work = folder() / ".cunmf-writing";
    save(version(1), work / "old");
    save(version(2), work / "new");
    fs::create_symlink(current == 1 ? "old" : "new", work / "current");
    for (const char* name : result_files) {
      fs::create_symlink(fs::path(".cunmf-writing/current") / name, folder() / name);
    }
    EXPECT_EQ(whole_version(), current);
    save(version(3), folder());
    EXPECT_EQ(whole_version(), 3);
    EXPECT_EQ(plain_entries(folder()).size(), 4);
    fs::remove_all(folder());
  }
}

TEST_F(ResultFolder, ACancelledWriteLeavesNothingNew) {
  const auto cancelled = [&] { save(version(2), folder(), [] { return true; }); };
  EXPECT_TRUE(refuses<WriteError>(cancelled, "cancel"));
  EXPECT_TRUE(fs::is_empty(root));
  save(version(1), folder());
  EXPECT_TRUE(refuses<WriteError>(cancelled, "cancel"));
  EXPECT_EQ(whole_version(), 1);
  EXPECT_EQ(plain_entries(folder()).size(), 4);
}

TEST_F(ResultFolder, NeverReplacesWhatItDidNotWrite) {
  save(version(2), root / "beside");
  for (const char* name : {"a/W.npy", "b/fit.json", "beside/labels.json"}) {
    const fs::path mine = write(name, "{\"format\": 1}");
    EXPECT_TRUE(refuses<WriteError>([&] { check_destination(mine.parent_path()); }, "will not"));
    EXPECT_TRUE(refuses<WriteError>([&] { save(version(1), mine.parent_path()); }, "will not"));
    EXPECT_TRUE(refuses<WriteError>([&] { check_destination(mine); }, "Not a directory"));
    EXPECT_TRUE(refuses<WriteError>([&] { save(version(1), mine); }, "Not a directory"));
    EXPECT_EQ(content(mine), "{\"format\": 1}");
  }
}

TEST_F(ResultFolder, RefusesWhatIsAbsentDamagedOrNewer) {
  const auto open = [&] { load(folder()); };
  EXPECT_TRUE(refuses(open, "has no fit.json"));
  save(version(1), folder());
  fs::copy_file(folder() / "W.npy", folder() / "H.npy", fs::copy_options::overwrite_existing);
  EXPECT_TRUE(refuses(open, "sizes"));
  write("result/fit.json", R"({"program": "cunmf", "format": 1})");
  EXPECT_TRUE(refuses(open, "damaged"));
  write("result/fit.json", R"({"program": "cunmf", "format": 2})");
  EXPECT_TRUE(refuses(open, "upgrade cunmf"));
}

}  // namespace
}  // namespace cunmf::io
