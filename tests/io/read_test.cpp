// NumPy's and SciPy's formats are compared with files that they write, in tests/cli.
#include <cunmf/read.hpp>

#include <cmath>
#include <random>
#include <thread>

#include "io/assemble.hpp"
#include "io/formats.hpp"
#include "io/npy.hpp"
#include "read_cases.hpp"

namespace cunmf::io {
namespace {

std::string mtx(const std::string& body, const std::string& kind = "coordinate real general") {
  return "%%MatrixMarket matrix " + kind + "\n" + body;
}

TEST_F(Read, MatrixMarketInEveryRealForm) {
  expect_read(
      "m.mtx",
      {{mtx("2 3 2\n1 1 1.5\n2 3 2\n"), "| | 1.5 0 0; 0 0 2"},
       {mtx("% note\r\n\r\n 2\t2 2 \r\n\r\n  1 1 +.5\r\n% note\r\n2 2 2"), "| | 0.5 0; 0 2"},
       {"\xEF\xBB\xBF" + mtx("1 1 1\n1 1 3\n"), "| | 3"},
       {mtx("1 2 1e0\n1 2e0 1e+05\n", "coordinate integer general"), "| | 0 100000"},
       {mtx("1 3 4\n1 3 1\n1 1 2\n1 3 4\n1 2 -0\n"), "| | 2 0 5"},
       {mtx("2 2 2\n2 1 3\n2 2 4\n", "coordinate real symmetric"), "| | 0 3; 3 4"},
       {mtx("2 2 1\n1 2\n", "COORDINATE Pattern hermitian"), "| | 0 1; 1 0"},
       {mtx("2 3\n1\n2\n3\n4\n5\n6\n", "array real general"), "| | 1 3 5; 2 4 6"},
       {mtx("3 3\n1\n2\n3\n4\n5\n6\n", "array integer symmetric"), "| | 1 2 3; 2 4 5; 3 5 6"},
       {mtx("2 2\n0\n", "array real skew-symmetric"), "| | 0 0; 0 0"},
       {mtx("2 2 0\n"), "| | 0 0; 0 0"},
       {mtx("1 2 1\n1 1 nan\n"), "| | nan 0", {.allow_missing = true}}});
}

TEST_F(Read, BadMatrixMarketIsRefusedWithItsLine) {
  expect_refused(
      "m.mtx",
      {{"", "empty"},
       {"2 2 1\n1 1 1\n", "line 1: expected a banner"},
       {mtx(""), "truncated"},
       {mtx("2 2 3\n1 1 1\n2 2 1\n"), "line 4: the file ends after 2 of the 3 entries"},
       {mtx("2 2 2\n1 1 1\n2 2"), "line 4: expected a row, a column and a value"},
       {mtx("2 2 1\n1 1 1 1\n"), "line 3: expected a row"},
       {mtx("2 2 1\n1 1 1\n2 2 1\n"), "line 2: the header promises 1 entries, but there are more"},
       {mtx("2 2 1\n\n0 1 1\n"), "line 4: row index 0"},
       {mtx("2 2 1\n1 3 1\n"), "line 3: column index 3"},
       {mtx("2 2 1\n1.5 1 1\n"), "line 3: row index 1.5"},
       {mtx("2 2 1\n1 1 1,5\n"), "line 3: \"1,5\" is not a number"},
       {mtx("9 9 3000000000\n1 1 1\n"), "line 2: the header promises 3000000000 entries"},
       {mtx("1000000000000 2 1\n1 1 1\n"), "line 2: the matrix is 1000000000000 × 2"},
       {mtx("2000000000 2 1\n1 1 1\n"), "drop the empty ones"},
       {mtx("90000 90000\n1\n", "array real general"), "line 2: the header promises"},
       {mtx("0 2 0\n"), "nothing to factorize"},
       {mtx("2 2 3\n1 1 1\n1 2 -2\n2 2 nan\n"), "line 4: -2 is negative"},
       {mtx("2 2 3\n1 1 1\n1 2 -2\n2 2 nan\n"), "(2 entries are"},
       {mtx("1 1 1\n1 1 NaN\n"), "line 3: the value is NaN"},
       {mtx("1 1 1\n1 1 1e400\n"), "line 3: the value is infinite", {.allow_missing = true}},
       {mtx("1 1 1\n1 1 1 0\n", "coordinate complex general"), "complex"},
       {mtx("2 2 1\n2 1 1\n", "coordinate real skew-symmetric"), "line 3: the matrix is skew"},
       {mtx("2 3 1\n2 1 1\n", "coordinate real symmetric"), "square"},
       {mtx("2 2 2\n2 1 1\n1 2 1\n", "coordinate real symmetric"), "line 4: a symmetric file"},
       {mtx("1 1 1\r1 1 1\r"), "carriage returns"}});
}

TEST_F(Read, ManyBlocksGiveTheSameMatrixAndLinesOnAnyNumberOfThreads) {
  constexpr Index entries = 600'000;
  std::mt19937 random(1);
  DenseMatrix<double> sums(700, 500);
  std::string body;
  for (Index i = 0; i < entries; ++i) {
    const Index row = random() % sums.rows;
    const Index col = random() % sums.cols;
    sums(row, col) += 1 + i % 9;
    body += std::to_string(row + 1) + ' ' + std::to_string(col + 1) + ' ' +
            std::to_string(1 + i % 9) + '\n';
  }
  const auto good = write("good.mtx", mtx("700 500 600000\n" + body));
  const auto bad = write("bad.mtx", mtx("700 500 600001\n" + body + "1 1 -1\n"));
  const std::string expected = shown({sums});
  for (const int threads : {1, 3}) {
    EXPECT_TRUE(shown(read<double>(good, {.threads = threads})) == expected);
    EXPECT_TRUE(refuses([&] { read<float>(bad, {.threads = threads}); }, "line 600003: -1"));
  }
}

TEST_F(Read, GzipIsReadAndItsDamageRefused) {
  const auto path = write_gzip("m.mtx.gz", mtx("1 2 1\n1 2 7\n"));
  EXPECT_EQ(shown(read<double>(path)), "| | 0 7");
  std::string bytes = content(path);
  expect_refused("cut.gz", {{bytes.substr(0, bytes.size() - 3), "gzip data is truncated"}});
  bytes[bytes.size() - 6] ^= 1;
  expect_refused("sum.gz", {{bytes, "gzip data is damaged"}});
}

TEST_F(Read, FloatRefusesWhatOnlyDoubleHolds) {
  for (const std::string value : {"1e39", "1e-50"}) {
    const auto path = write("m.mtx", mtx("1 1 1\n1 1 " + value + "\n"));
    EXPECT_TRUE(refuses<NeedsDouble>([&] { read<float>(path); }, "line 3"));
    EXPECT_EQ(read<double>(path).view().values[0], std::stod(value));
  }
}

TEST_F(Read, DocwordTakesItsVocabulary) {
  const std::string corpus = "2\n3\n2\n1 3 4\n2 1 1\n";
  expect_read("corpus.txt", {{corpus, "| | 0 0 4; 1 0 0"}});
  write("vocab.Tiny.txt", "a\r\nb\r\nc\r\n\r\n");
  EXPECT_EQ(shown(read<double>(write_gzip("docword.Tiny.txt.gz", corpus))),
            "| a b c | 0 0 4; 1 0 0");
  expect_refused("docword.Tiny.txt", {{"2\n4\n1\n1 1 1\n", "3 labels for 4 words"}});
}

TEST_F(Read, TenXHasCellsAsRows) {
  write_gzip("x/S1_matrix.mtx.gz", mtx("3 2 2\n3 1 5\n1 2 6\n"));
  write("x/S1_barcodes.tsv", "AC-1\nGT-1\n");
  EXPECT_TRUE(refuses([&] { read<double>(root / "x"); }, "found 0 files like features.tsv"));
  write_gzip("x/S1_features.tsv.gz", "E1\tA\tGene\nE2\tA\tGene\nE3\tB\tAntibody\n");
  const auto cells = read<double>(root / "x");
  EXPECT_EQ(shown(cells), "AC-1 GT-1 | A (E1) A (E2) B | 0 0 5; 6 0 0");
  EXPECT_EQ(cells.notes, Labels{"features of every type were kept: 1 Antibody, 2 Gene"});
  write("x/S2_barcodes.tsv", "AC-1\n");
  EXPECT_EQ(files_read_for(root / "x/S1_matrix.mtx.gz"),
            (std::vector{root / "x/S1_matrix.mtx.gz", root / "x/S1_barcodes.tsv",
                         root / "x/S1_features.tsv.gz"}));
}

TEST_F(Read, LabelsMustBeAsManyAsTheAxis) {
  EXPECT_EQ(read_labels(write("l", "\xEF\xBB\xBF券\n\nb c"), 3, "rows"), (Labels{"券", "", "b c"}));
  EXPECT_EQ(read_labels(root / "l", 2, "rows"), (Labels{"券", "b c"}));
  EXPECT_TRUE(refuses([&] { read_labels(root / "l", 1, "rows"); }, "2 labels for 1 rows"));
  EXPECT_TRUE(refuses([&] { read_labels(root / "absent", 1, "rows"); }, "No such file"));
}

TEST_F(Read, EachProcessKeepsItsOwnSlice) {
  const auto slices = [](const std::filesystem::path& path, int processes, bool by_columns) {
    std::string all;
    for (int process = 0; process < processes; ++process) {
      all += shown(read<double>(path, {.share = {process, processes, by_columns}})).substr(4) + '/';
    }
    return all;
  };
  // By entries: the full first row outweighs the two others.
  const auto sparse =
      write_gzip("s.mtx.gz", mtx("% c\n3 4 6\n3 4 6\n1 1 1\n1 2 2\n1 3 3\n1 4 4\n2 4 5\n"));
  EXPECT_EQ(slices(sparse, 2, false), "1 2 3 4/0 0 0 5; 0 0 0 6/");
  EXPECT_EQ(slices(sparse, 4, false), "/1 2 3 4//0 0 0 5; 0 0 0 6/");
  EXPECT_EQ(slices(sparse, 2, true), "1 2 3; 0 0 0; 0 0 0/4; 5; 6/");
  const auto symmetric = write("y.mtx", mtx("2 2 1\n2 1 7\n", "coordinate real symmetric"));
  EXPECT_EQ(slices(symmetric, 2, false), "0 7/7 0/");

  const auto npy = [&](const char* name, const char* order, std::vector<float> values) {
    std::string bytes = npy_header(2, 3, sizeof(float));
    bytes.replace(bytes.find("False"), 5, order);
    return write(name, bytes.append(reinterpret_cast<char*>(values.data()), 6 * sizeof(float)));
  };
  for (const auto& dense :
       {npy("c.npy", "False", {1, 2, 3, 4, 5, 6}), npy("f.npy", "True ", {1, 4, 2, 5, 3, 6}),
        write("t.csv", "1,2,3\n4,5,6\n")}) {
    EXPECT_EQ(slices(dense, 3, false), "/1 2 3/4 5 6/") << dense;
    EXPECT_EQ(slices(dense, 2, true), "1; 4/2 3; 5 6/") << dense;
  }
}

TEST_F(Read, SlicesOfMillionsOfRowsMeetAndBalance) {
  const auto path = write("m.mtx", mtx("5000001 1 3\n1 1 1\n2500000 1 2\n5000001 1 3\n"));
  Index next = 0;
  for (int process = 0; process < 3; ++process) {
    const auto data = read<float>(path, {.share = {process, 3}});
    EXPECT_EQ(std::get<1>(data.matrix).values, std::vector{process + 1.0F});
    EXPECT_EQ(data.slice.value_or(Slice{}).begin, next);
    next += data.view().rows;
  }
  EXPECT_EQ(next, 5'000'001);
}

struct Stop {};

TEST_F(Read, AnInterruptIsSeenOnTheCallingThreadAtEveryStage) {
  std::string body = "700 500 200000\n";
  for (int i = 0; i < 200'000; ++i) body += std::to_string(1 + i % 700) + " 500 1\n";
  const auto path = write("m.mtx", mtx(body));
  int checks = 0;
  int allowed = -1;
  ReadOptions options{.threads = 3};
  options.check_interrupt = [&, caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    if (checks++ == allowed) throw Stop();
  };
  read<float>(path, options);
  EXPECT_GT(checks, 20);
  for (const int stage : {0, 3, 10, 20}) {
    checks = 0;
    allowed = stage;
    EXPECT_THROW(read<float>(path, options), Stop);
  }
}

TEST(InParallel, AnInterruptEndsTheOtherThreads) {
  const Interruptible scope([] { throw Stop(); });
  const auto endless_unless_first = [](int thread) {
    if (thread == 0) return;
    while (true) check_interrupt();
  };
  EXPECT_THROW(in_parallel(3, endless_unless_first), Stop);
}

}  // namespace
}  // namespace cunmf::io
