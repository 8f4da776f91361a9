// The forms that a caller's arrays come in, and plans over them.
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "support.hpp"

namespace cunmf::test {
namespace {

TEST_P(EveryBackEnd, AnyStridesGiveTheSameAnswerAndLeaveTheInputsAlone) {
  const Matrix V = counts();
  const Matrix W = random_matrix(30, 3, 1);
  const Matrix H = random_matrix(3, 20, 2);
  const Options run = exactly(4, Solver::cd);
  const auto expected = fit_as(dense64, V, 3, run, W, H);
  const std::vector<std::pair<Index, Index>> strides{{23, 1}, {1, 31}, {61, 3}, {-20, 1}, {2, 60}};
  for (const auto& [row_stride, col_stride] : strides) {
    std::vector<double> memory(4001, -1);
    const DenseView<double> view{memory.data() + 2001, 30, 20, row_stride, col_stride};
    for (Index i = 0; i < 600; ++i) view(i / 20, i % 20) = V.values[i];
    const std::vector<double> before = memory;
    const Matrix Ht = transposed(H);
    Matrix out_w(3, 30);
    Matrix out_h(3, 20);
    fit_into(view, out_w.view().transposed(), out_h.view(), run,
             {W.view(), Ht.view().transposed()});
    EXPECT_LT(distance(transposed(out_w), expected.W), 1e-12) << row_stride << ", " << col_stride;
    EXPECT_LT(distance(out_h, expected.H), 1e-12);
    EXPECT_EQ(memory, before);
    EXPECT_EQ(Ht.values, transposed(H).values);
  }
}

TEST_P(EveryBackEnd, StoredZerosDuplicatesAndUnsortedRowsGiveTheDenseAnswer) {
  const Matrix V = counts();
  std::vector<std::int32_t> offsets{0};
  std::vector<std::int64_t> indices;
  std::vector<double> values;
  for (Index i = 0; i < V.rows; ++i) {
    for (const double share : {0.25, 0.75}) {
      for (Index j = V.cols - 1; j >= 0; --j) {
        if (V(i, j) == 0 && j % 3 != 0) continue;
        indices.push_back(j);
        values.push_back(share * V(i, j));
      }
    }
    offsets.push_back(static_cast<std::int32_t>(values.size()));
  }
  const auto messy = csr(30, 20, std::ssize(values), offsets.data(), indices.data(), values.data());
  for (const double beta : {frobenius, kullback_leibler}) {
    const Options run = exactly(4, Solver::mu, beta);
    const auto expected = fit_as(dense64, V, 3, run);
    const auto found = fit(messy, 3, run);
    EXPECT_LT(distance(found.W, expected.W), 1e-9);
    EXPECT_NEAR(found.loss, expected.loss, 1e-9 * expected.loss);
    EXPECT_LT(distance(fit(messy.transposed(), 3, run).W, fit_as(dense64, transposed(V), 3, run).W),
              1e-9);
  }
}

TEST_P(EveryBackEnd, IndicesOfEitherWidthGiveTheSameBits) {
  const SparseMatrix<double> S = to_sparse(counts());
  const std::vector<std::int32_t> offsets(S.offsets.begin(), S.offsets.end());
  const std::vector<std::int64_t> indices(S.indices.begin(), S.indices.end());
  const auto swapped =
      csr(30, 20, std::ssize(indices), offsets.data(), indices.data(), S.values.data());
  EXPECT_EQ(fit(swapped, 3, exactly(3, Solver::cd)).W.values,
            fit(S.view(), 3, exactly(3, Solver::cd)).W.values);
}

TEST_P(EveryBackEnd, ABrokenSparseStructureIsRefused) {
  const SparseMatrix<double> sound = to_sparse(counts());
  const auto broken = [&](const std::function<void(SparseMatrix<double>&)>& damage) {
    SparseMatrix<double> S = sound;
    damage(S);
    fit(S.view(), 3, options());
  };
  EXPECT_REFUSED(InvalidInput, broken([](auto& S) { S.offsets[9] = S.offsets[8] - 1; }),
                 "offset 9 is");
  EXPECT_REFUSED(InvalidInput, broken([](auto& S) { S.offsets[0] = 1; }), "offset 0 is 1");
  EXPECT_REFUSED(InvalidInput, broken([](auto& S) { ++S.offsets[30]; }), "offset 30 is");
  EXPECT_REFUSED(InvalidInput, broken([](auto& S) { S.indices[40] = 20; }),
                 "entry 40 has column index 20, outside 0 to 19");
  EXPECT_REFUSED(InvalidInput, broken([](auto& S) { S.indices[0] = -1; }), "column index -1");
}

TEST(Options, OutOfRangeOrInConflictAreRefusedByName) {
  const auto refused = [](Index k, const Options& run) { fit_as(dense32, counts(), k, run); };
  EXPECT_REFUSED(InvalidOption, refused(0, {}), "the rank k must be from 1");
  EXPECT_REFUSED(InvalidOption, refused(3, {.tolerance = NAN}), "tolerance");
  EXPECT_REFUSED(InvalidOption, refused(3, {.alpha_h = -1}), "alpha_h");
  EXPECT_REFUSED(InvalidOption, refused(3, {.solver = Solver::cd, .beta = 1}),
                 "Frobenius loss only");
  EXPECT_REFUSED(InvalidOption, refused(3, {.epsilon = 1}), "mu solver only");
  EXPECT_REFUSED(InvalidOption, refused(3, {.init = Init::nndsvd, .restarts = 2}), "random starts");
  EXPECT_REFUSED(InvalidOption, refused(21, {.init = Init::nndsvd}), "at most 20");
  EXPECT_REFUSED(InvalidOption, refused(3, {.fixed_components = 1}), "starting H");
  EXPECT_REFUSED(InvalidInput, fit_as(dense32, Matrix(0, 4), 1, {}), "V is 0 x 4");
  const Matrix V = counts();
  EXPECT_REFUSED(InvalidOption, fit(V.view().on_device(), 3, {.device = Device::cpu}),
                 "device memory");
}

TEST(Workspace, IsAtMostTheTransposeAndFourCopiesOfTheFactors) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer replaces the allocator that this asks";
#endif
  constexpr Index rows = 150'000;
  constexpr Index k = 32;
  SparseMatrix<float> V{rows, rows, {0}};
  for (Index entry = 0; entry < 5 * rows; ++entry) {
    V.indices.push_back(static_cast<std::int32_t>(entry % 5 * (rows / 5) + entry / 25));
    V.values.push_back(1);
    if (entry % 5 == 4) V.offsets.push_back(entry + 1);
  }
#if __GLIBC_PREREQ(2, 33)
  const auto held = [] { return static_cast<Index>(mallinfo2().uordblks + mallinfo2().hblkhd); };
#else
  const auto held = [] { return Index{mallinfo().uordblks} + mallinfo().hblkhd; };
#endif
  const Index factors = 2 * rows * k * 4;
  for (const Solver solver : {Solver::mu, Solver::automatic}) {
    const Index before = held();
    const Plan<float> plan(V.view(), k,
                           {.solver = solver, .init = Init::random, .device = Device::cpu});
    EXPECT_GT(held() - before, factors);
    EXPECT_LT(held() - before, 8 * (5 * rows + rows) + 4 * factors);
  }
}

// `count` copies of a block, end to end, that take the memory of one.
template <class T>
std::shared_ptr<T> repeated(const std::vector<T>& block, Index count) {
  const std::size_t bytes = block.size() * sizeof(T);
  const int file = memfd_create("block", 0);
  EXPECT_EQ(write(file, block.data(), bytes), static_cast<ssize_t>(bytes));
  auto* all = static_cast<char*>(
      mmap(nullptr, bytes * count, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (Index copy = 0; copy < count; ++copy) {
    EXPECT_NE(mmap(all + copy * bytes, bytes, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0),
              MAP_FAILED);
  }
  close(file);
  return {reinterpret_cast<T*>(all), [=](T* first) { munmap(first, bytes * count); }};
}

TEST(Cpu, FitsMoreThanTwoToTheThirtyOneEntries) {
  if (std::getenv("CUNMF_LARGE") == nullptr)
    GTEST_SKIP() << "needs 18 GB; set CUNMF_LARGE to run it";
  // Rank one: row i is 1 + i mod 256 times column j's 1 + j mod 3.
  constexpr Index cols = 4096;
  constexpr Index period = 256;
  constexpr Index rows = (Index{1} << 31) / cols + 4 * period;
  std::vector<std::int32_t> indices(period * cols);
  std::vector<float> values(period * cols);
  for (Index entry = 0; entry < period * cols; ++entry) {
    const Index row = entry / cols;
    indices[entry] = static_cast<std::int32_t>(entry % cols);
    values[entry] = static_cast<float>((1 + row) * (1 + entry % cols % 3));
  }
  std::vector<Index> offsets(rows + 1);
  for (Index row = 0; row <= rows; ++row) offsets[row] = row * cols;
  const auto all_indices = repeated(indices, rows / period);
  const auto all_values = repeated(values, rows / period);
  const auto result =
      fit(csr(rows, cols, rows * cols, offsets.data(), all_indices.get(), all_values.get()), 1,
          {.solver = Solver::mu, .init = Init::random, .max_iterations = 2, .device = Device::cpu});
  EXPECT_LT(result.relative_error, 1e-4);
  EXPECT_NEAR(result.W(rows - 1, 0) * result.H(0, cols - 2), 256 * 3, 0.1);
}

Result<double> read_out(Plan<double>& plan, Index rows, Index cols, Index k) {
  Result<double> result{{}, {rows, k}, {k, cols}};
  plan.enqueue_write(result.W.view(), result.H.view());
  static_cast<Report&>(result) = plan.report();
  return result;
}

TEST_P(EveryBackEnd, APlanGivesTheSameAnswerHoweverItIsChunked) {
  const Matrix V = counts();
  Options run = options(Solver::cd);
  run.tolerance = 1e-3;
  const auto expected = fit(V.view(), 3, run);
  Plan<double> plan(V.view(), 3, run);
  plan.enqueue(2);
  const Report midway = plan.report();
  EXPECT_EQ(midway.stop_reason, StopReason::running);
  EXPECT_EQ(midway.loss, expected.history[2]);
  for (int chunk = 0; chunk < 5; ++chunk) plan.enqueue(expected.iterations / 2);
  const auto found = read_out(plan, 30, 20, 3);
  EXPECT_EQ(found.W.values, expected.W.values);
  EXPECT_EQ(found.history, expected.history);
  EXPECT_EQ(found.stop_reason, StopReason::converged);
}

TEST_P(EveryBackEnd, APlanTakesNewValuesAndANewStart) {
  const Matrix W = random_matrix(30, 3, 1);
  const Matrix H = random_matrix(3, 20, 2);
  Matrix changed = counts();
  for (Index i = 0; i < 600; ++i) changed.values[i] *= 1 + i % 5;
  const Options run = exactly(4, Solver::mu, kullback_leibler);
  const auto expected = fit_as(dense64, changed, 3, run, W, H);
  const Matrix V = counts();
  const SparseMatrix<double> S = to_sparse(V);
  std::vector<double> stored = to_sparse(changed).values;
  for (const bool sparse : {false, true}) {
    std::vector<double>& values = sparse ? stored : changed.values;
    Plan<double> plan(sparse ? S.view() : MatrixView<double>(V.view()), 3, run);
    plan.enqueue(4);
    plan.enqueue_values(values.data());
    plan.enqueue_start({W.view(), H.view()});
    plan.enqueue(4);
    const auto found = read_out(plan, 30, 20, 3);
    EXPECT_LT(distance(found.H, expected.H), 1e-12);
    EXPECT_NEAR(found.loss, expected.loss, 1e-10 * expected.loss);

    values[0] = -4;
    plan.enqueue_values(values.data());
    plan.enqueue(1);
    EXPECT_REFUSED(InvalidInput, plan.report(), "negative entry (-4) at row 0");
    values[0] = 1e100;
    plan.enqueue_values(values.data());
    EXPECT_REFUSED(InvalidInput, plan.report(), "make a new plan");
    values[0] = 1;
    plan.enqueue_values(values.data());
    plan.enqueue(1);
    EXPECT_EQ(plan.report().iterations, 1);
  }
}

TEST_P(EveryBackEnd, APlanTransformsBatchAfterBatch) {
  const Matrix H = random_matrix(3, 20, 2, 0.3);
  const Matrix first = rows_of(counts(), 0, 15);
  const Matrix second = rows_of(counts(), 15, 15);
  for (Options run : {options(), options(Solver::automatic, kullback_leibler)}) {
    run.max_iterations = 150;
    const Matrix expected = transform(second.view(), H.view(), run).W;
    run.fixed_components = 3;
    Plan<double> plan(first.view(), 3, run, {{}, H.view()});
    plan.enqueue_transform();
    plan.enqueue_values(second.values.data());
    plan.enqueue_transform();
    const auto found = read_out(plan, 15, 20, 3);
    EXPECT_LT(distance(found.W, expected), 1e-9);
    EXPECT_EQ(found.H.values, H.values);
    EXPECT_EQ(found.stop_reason, StopReason::converged);
  }
}

}  // namespace
}  // namespace cunmf::test
