// Matrices that are made on the GPU and never visit the host.
#include <set>

#include <thrust/device_malloc_allocator.h>
#include <thrust/device_vector.h>

#include <cunmf/journal.hpp>

#include "cuda/launch.cuh"
#include "tests/cuda/support.hpp"

namespace cunmf::gpu {
namespace {

// Managed memory, which Thrust's host system can also reach under simulation.
template <class T>
struct Managed : thrust::device_malloc_allocator<T> {
  template <class U>
  struct rebind {
    using other = Managed<U>;
  };

  thrust::device_ptr<T> allocate(std::size_t count) {
    void* memory = nullptr;
    check(cudaMallocManaged(&memory, count * sizeof(T)), "allocating for a test");
    return thrust::device_ptr<T>(static_cast<T*>(memory));
  }
  void deallocate(thrust::device_ptr<T> memory, std::size_t /*count*/) { cudaFree(memory.get()); }
};

template <class T>
using Vector = thrust::device_vector<T, Managed<T>>;

std::vector<float> to_host(const Vector<float>& vector) {
  std::vector<float> host(vector.size());
  thrust::copy(vector.begin(), vector.end(), host.begin());
  return host;
}

using DeviceData = GpuTest;

TEST_F(DeviceData, ThrustVectorsGiveTheSameBitsAsHostArrays) {
  constexpr Index m = 50;
  constexpr Index n = 37;
  constexpr Index k = 3;
  const DenseMatrix<float> entries = skewed_matrix<float>(m, n, 1);
  const SparseMatrix<float> sparse = compress(entries.view());
  const Vector<float> dense_values(entries.values);
  const Vector<float> values(sparse.values);
  const Vector<Index> offsets(sparse.offsets);
  const Vector<std::int32_t> indices(sparse.indices);
  const MatrixView<float> on_host[] = {entries.view(), sparse.view()};
  const MatrixView<float> on_device[] = {
      dense(dense_values.data(), m, n),
      csr(m, n, static_cast<Index>(values.size()), offsets.data(), indices.data(), values.data())};
  Options options{.max_iterations = 10};

  for (int i = 0; i < 2; ++i) {
    options.device = Device::cuda;
    const Result<float> expected = fit(on_host[i], k, options);
    Vector<float> W(std::vector<float>(m * k));
    Vector<float> H(std::vector<float>(k * n));
    options.device = Device::automatic;
    const Report report =
        fit_into(on_device[i], dense(W.data(), m, k), dense(H.data(), k, n), options);
    EXPECT_EQ(report.device, expected.device);
    EXPECT_EQ(to_host(W), expected.W.values);
    EXPECT_EQ(to_host(H), expected.H.values);

    struct : Journal {
      std::string find(const std::string& name) override {
        names.insert(name);
        return {};
      }
      std::set<std::string> names;
    } journal;
    const Options restarted{
        .max_iterations = 1, .restarts = 2, .device = Device::cuda, .journal = &journal};
    fit(on_host[i], k, restarted);
    fit(on_device[i], k, restarted);
    EXPECT_EQ(journal.names.size(), 2U) << "a checkpoint serves V wherever it lies";

    Plan<float> plan(on_device[i], k, options);
    plan.enqueue(options.max_iterations);
    plan.enqueue_write({}, dense(H.data(), k, n));
    EXPECT_EQ(plan.report().iterations, expected.iterations);
    EXPECT_EQ(to_host(H), expected.H.values);
  }
}

CUNMF_PORTABLE float checkerboard_entry(Index row, Index col) {
  return static_cast<float>((1 + row % 7) * (1 + col % 5));
}

// Even rows hold one set of columns and odd rows another, so the rank is two. The other columns are
// empty, so that V is too thin for a dense copy.
constexpr Index column_step = 12;

__global__ void make_checkerboard(Index rows, Index each, Index* offsets, std::int32_t* indices,
                                  float* values) {
  for_each_entry(rows, each, [&](Index row, Index i) {
    if (i == 0) offsets[row + 1] = (row + 1) * each;
    indices[row * each + i] = static_cast<std::int32_t>(column_step * i + row % 2);
    values[row * each + i] = checkerboard_entry(row, column_step * i + row % 2);
  });
}

// From a start with the right zeros, one multiplicative iteration is exact.
void expect_exact_fit(Context& context, Index rows, Index each) {
  const Index cols = column_step * each;
  const auto offsets = make_buffer<Index>(context, rows + 1);
  const auto indices = make_buffer<std::int32_t>(context, rows * each);
  const auto values = make_buffer<float>(context, rows * each);
  context.clear(offsets.get(), sizeof(Index));
  launch(context, make_checkerboard, stride_grid(context, rows * each), rows, each, offsets.get(),
         indices.get(), values.get());
  DenseMatrix<float> W(rows, 2);
  DenseMatrix<float> H(2, cols);
  for (Index row = 0; row < rows; ++row) W(row, row % 2) = 1;
  for (Index col = 0; col < cols; ++col) H(col % 2, col) = 1;

  const auto V = csr(rows, cols, rows * each, offsets.get(), indices.get(), values.get());
  const Result<float> result =
      fit(V.on_device(), 2, {.solver = Solver::mu, .max_iterations = 1}, {W.view(), H.view()});
  EXPECT_LT(result.relative_error, 1e-4);
  const Index row = rows - 1;
  const Index col = cols - column_step + row % 2;
  EXPECT_NEAR(result.W(row, row % 2) * result.H(row % 2, col), checkerboard_entry(row, col), 1e-3);
}

TEST_F(DeviceData, AKernelsOutputIsFittedInPlace) {
  Context context({}, nullptr);
  expect_exact_fit(context, 71, 50);
}

TEST_F(DeviceData, MoreThanTwoToThe31NonZeros) {
  constexpr Index rows = 66'001;
  constexpr Index each = 32'768;
  static_assert(rows * each > INT32_MAX);
  Context context({}, nullptr);
  const std::size_t needed = 30 * rows * each;  // V, and the sort that transposes it
  if (context.free_bytes() < needed) GTEST_SKIP() << "needs a real GPU with " << needed << " bytes";
  expect_exact_fit(context, rows, each);
}

}  // namespace
}  // namespace cunmf::gpu
