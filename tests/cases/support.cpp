#include "support.hpp"

#include <algorithm>
#include <array>
#include <random>

#include "cpu/dispatch.hpp"

namespace cunmf::test {
namespace {

template <class To, class From>
DenseMatrix<To> converted(const DenseMatrix<From>& from) {
  DenseMatrix<To> to(from.rows, from.cols);
  std::copy(from.values.begin(), from.values.end(), to.values.begin());
  return to;
}

template <class T, class Call>
Result<double> call_as(Storage storage, const Matrix& V, const Call& call) {
  const bool by_columns = storage == Storage::column_major || storage == Storage::csc;
  const Matrix lines = by_columns ? transposed(V) : V;
  const DenseMatrix<T> entries = converted<T>(lines);
  const SparseMatrix<double> wide = to_sparse(lines);
  const SparseMatrix<T> stored{wide.rows, wide.cols, wide.offsets, wide.indices,
                               std::vector<T>(wide.values.begin(), wide.values.end())};
  const bool sparse = storage == Storage::csr || storage == Storage::csc;
  const MatrixView<T> view = sparse ? stored.view() : MatrixView<T>(entries.view());
  const Result<T> result = call(by_columns ? view.transposed() : view, T{});
  return {result, converted<double>(result.W), converted<double>(result.H)};
}

template <class Call>
Result<double> call_as(Form form, const Matrix& V, const Call& call) {
  return form.precision == Precision::f32 ? call_as<float>(form.storage, V, call)
                                          : call_as<double>(form.storage, V, call);
}

// std::max would drop a NaN.
double worse(double a, double b) {
  return std::isnan(a) || std::isnan(b) ? NAN : std::max(a, b);
}

}  // namespace

void EveryBackEnd::SetUp() {
  const Target& target = GetParam();
  if (target.device == Device::cuda && system_info().gpus.empty()) {
    GTEST_SKIP() << "needs a GPU: " << system_info().no_gpu_reason;
  }
  if (target.device != Device::cpu) return;
  const std::vector<std::string> names = cpu::instruction_set_names();
  const std::string name = target.instruction_set ? target.instruction_set : names.back();
  if (std::ranges::count(names, name) == 0) {
    GTEST_SKIP() << "this processor or build lacks " << name;
  }
  cpu::use_instruction_set(name);
  ASSERT_EQ(system_info().instruction_set, name);
}

void EveryBackEnd::TearDown() {
  cpu::use_instruction_set("");
}

Options EveryBackEnd::options(Solver solver, double beta) {
  return {.solver = solver, .beta = beta, .device = GetParam().device};
}

Options EveryBackEnd::exactly(Index iterations, Solver solver, double beta) {
  Options made = options(solver, beta);
  made.max_iterations = iterations;
  made.tolerance = 0;
  return made;
}

bool EveryBackEnd::is_simulated() {
  return GetParam().device == Device::cuda &&
         system_info().gpus.front().name.find("simulated") != std::string::npos;
}

INSTANTIATE_TEST_SUITE_P(On, EveryBackEnd,
                         ::testing::Values(Target{"reference", Device::reference},
                                           Target{"cpu_baseline", Device::cpu},
                                           Target{"cpu_avx2", Device::cpu, "AVX2"},
                                           Target{"cpu_avx512", Device::cpu, "AVX-512"},
                                           Target{"cuda", Device::cuda}),
                         [](const auto& instance) { return instance.param.name; });

std::ostream& operator<<(std::ostream& out, const Form& form) {
  constexpr std::array names{"dense", "column-major", "CSR", "CSC"};
  return out << names[static_cast<int>(form.storage)]
             << (form.precision == Precision::f32 ? " float32" : " float64");
}

Result<double> fit_as(Form form, const Matrix& V, Index k, const Options& options, const Matrix& W,
                      const Matrix& H) {
  return call_as(form, V, [&]<class T>(const MatrixView<T>& view, T) {
    const DenseMatrix<T> start_w = converted<T>(W);
    const DenseMatrix<T> start_h = converted<T>(H);
    return fit(view, k, options, Start<T>{start_w.view(), start_h.view()});
  });
}

Result<double> iterate_as(Form form, const Matrix& V, Index k, const Options& options,
                          const Matrix& W, const Matrix& H) {
  return call_as(form, V, [&]<class T>(const MatrixView<T>& view, T) {
    Result<T> result{{}, converted<T>(W), converted<T>(H)};
    Plan<T> plan(view, k, options, {result.W.view(), result.H.view()});
    plan.enqueue(options.max_iterations);
    plan.enqueue_write(result.W.view(), result.H.view());
    static_cast<Report&>(result) = plan.report();
    return result;
  });
}

Result<double> transform_as(Form form, const Matrix& V, const Matrix& H, const Options& options) {
  return call_as(form, V, [&]<class T>(const MatrixView<T>& view, T) {
    return transform(view, converted<T>(H).view(), options);
  });
}

Matrix from_rows(const std::vector<std::vector<double>>& rows) {
  Matrix made(std::ssize(rows), std::ssize(rows.front()));
  for (Index i = 0; i < made.rows; ++i) std::copy(rows[i].begin(), rows[i].end(), &made(i, 0));
  return made;
}

Matrix random_matrix(Index rows, Index cols, std::uint64_t seed, double zeros, double low,
                     double high) {
  std::mt19937_64 engine(seed);
  const auto unit = [&] { return static_cast<double>(engine() >> 40U) * 0x1p-24; };
  Matrix made(rows, cols);
  for (double& value : made.values) {
    value = unit() < zeros ? 0 : static_cast<float>(low + (high - low) * unit());
  }
  return made;
}

Matrix exact_product(std::uint64_t seed) {
  Matrix W = random_matrix(30, 3, seed, 0, 0, 1);
  Matrix H = random_matrix(3, 20, seed + 1000, 0, 0, 1);
  for (Index i = 0; i < 3; ++i) {
    for (Index j = 0; j < 3; ++j) W(i, j) = H(i, j) = i == j ? 1 : 0;
  }
  return product(W, H);
}

Matrix counts() {
  std::mt19937_64 engine(7);
  Matrix drawn = exact_product();
  for (double& value : drawn.values) {
    value = value > 0 ? std::poisson_distribution<int>(3 * value)(engine) : 0;
  }
  return drawn;
}

Matrix blocks_of_ones(Index blocks, Index size) {
  Matrix made(blocks * size, blocks * size);
  for (Index i = 0; i < made.rows; ++i) std::fill_n(&made(i, i / size * size), size, 1.0);
  return made;
}

Matrix product(const Matrix& A, const Matrix& B) {
  Matrix made(A.rows, B.cols);
  for (Index i = 0; i < A.rows; ++i) {
    for (Index p = 0; p < A.cols; ++p) {
      for (Index j = 0; j < B.cols; ++j) made(i, j) += A(i, p) * B(p, j);
    }
  }
  return made;
}

Matrix transposed(const Matrix& A) {
  Matrix made(A.cols, A.rows);
  for (Index i = 0; i < A.rows; ++i) {
    for (Index j = 0; j < A.cols; ++j) made(j, i) = A(i, j);
  }
  return made;
}

Matrix scaled(Matrix A, double scale) {
  for (double& value : A.values) value *= scale;
  return A;
}

Matrix rows_of(const Matrix& A, Index first, Index count) {
  Matrix made(count, A.cols);
  std::copy_n(&A(first, 0), count * A.cols, made.values.begin());
  return made;
}

SparseMatrix<double> to_sparse(const Matrix& A) {
  SparseMatrix<double> made{A.rows, A.cols, {0}};
  for (Index i = 0; i < A.rows; ++i) {
    for (Index j = 0; j < A.cols; ++j) {
      if (A(i, j) == 0) continue;
      made.indices.push_back(static_cast<std::int32_t>(j));
      made.values.push_back(A(i, j));
    }
    made.offsets.push_back(std::ssize(made.values));
  }
  return made;
}

double divergence(const Matrix& V, const Matrix& model, double beta) {
  double sum = 0;
  for (std::size_t i = 0; i < V.values.size(); ++i) {
    const double v = V.values[i];
    const double y = model.values[i];
    if (std::isnan(v)) continue;
    if (beta == 2) {
      sum += (v - y) * (v - y) / 2;
    } else if (beta == 1) {
      sum += (v > 0 ? v * std::log(v / y) : 0) - v + y;
    } else if (beta == 0) {
      sum += v / y - std::log(v / y) - 1;
    } else {
      sum += std::pow(v, beta) / (beta * (beta - 1)) + std::pow(y, beta) / beta -
             (v > 0 ? v * std::pow(y, beta - 1) / (beta - 1) : 0);
    }
  }
  return sum;
}

double relative_error(const Matrix& V, const Result<double>& result) {
  return std::sqrt(divergence(V, product(result.W, result.H), 2) /
                   divergence(V, Matrix(V.rows, V.cols), 2));
}

double distance(const Matrix& found, const Matrix& expected) {
  if (found.rows != expected.rows || found.cols != expected.cols || found.values.empty())
    return NAN;
  double difference = 0;
  double largest = 0;
  for (std::size_t i = 0; i < found.values.size(); ++i) {
    difference = worse(difference, std::abs(found.values[i] - expected.values[i]));
    largest = worse(largest, std::abs(expected.values[i]));
  }
  return largest > 0 ? difference / largest : difference;
}

bool is_finite(const Result<double>& result) {
  const auto sound = [](const std::vector<double>& values) {
    return std::all_of(values.begin(), values.end(),
                       [](double value) { return std::isfinite(value) && value >= 0; });
  };
  return sound(result.W.values) && sound(result.H.values) && sound(result.history) &&
         sound({result.loss, result.objective, result.relative_error});
}

}  // namespace cunmf::test
