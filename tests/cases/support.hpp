// What the cases share: the back ends to run on, small matrices, and comparisons that fail on NaN.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include <cunmf/cunmf.hpp>

namespace cunmf::test {

using Matrix = DenseMatrix<double>;

struct Target {
  const char* name;
  Device device;
  const char* instruction_set = nullptr;  // null for the build's baseline
};

inline void PrintTo(const Target& target, std::ostream* out) {
  *out << target.name;
}

// Every case runs on the reference, on each instruction set of the CPU, and on the GPU.
class EveryBackEnd : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] static Options options(Solver solver = Solver::automatic, double beta = frobenius);
  // Exactly this many iterations.
  [[nodiscard]] static Options exactly(Index iterations, Solver solver, double beta = frobenius);
  [[nodiscard]] static bool is_reference() { return GetParam().device == Device::reference; }
  // The simulated device takes slices of the larger inputs.
  [[nodiscard]] static bool is_simulated();
};

enum class Precision { f32, f64 };
enum class Storage { dense, column_major, csr, csc };

struct Form {
  Storage storage = Storage::dense;
  Precision precision = Precision::f64;
};
inline constexpr Form dense32{Storage::dense, Precision::f32};
inline constexpr Form dense64{Storage::dense, Precision::f64};
inline constexpr Form sparse32{Storage::csr, Precision::f32};
inline constexpr Form sparse64{Storage::csr, Precision::f64};
std::ostream& operator<<(std::ostream& out, const Form& form);

// cunmf::fit and cunmf::transform of V in any form, with the answer in float64.
Result<double> fit_as(Form form, const Matrix& V, Index k, const Options& options,
                      const Matrix& W = {}, const Matrix& H = {});
// Options::max_iterations iterations of a Plan.
Result<double> iterate_as(Form form, const Matrix& V, Index k, const Options& options,
                          const Matrix& W, const Matrix& H);
Result<double> transform_as(Form form, const Matrix& V, const Matrix& H, const Options& options);

Matrix from_rows(const std::vector<std::vector<double>>& rows);
// Uniform in [low, high), with about `zeros` of the entries zero.
Matrix random_matrix(Index rows, Index cols, std::uint64_t seed, double zeros = 0, double low = 0.1,
                     double high = 1.1);
// A 30 × 20 product of rank-3 factors that each hold an identity block, and counts drawn from it.
Matrix exact_product(std::uint64_t seed = 1);
Matrix counts();
Matrix blocks_of_ones(Index blocks, Index size);

Matrix product(const Matrix& A, const Matrix& B);
Matrix transposed(const Matrix& A);
Matrix scaled(Matrix A, double scale);
Matrix rows_of(const Matrix& A, Index first, Index count);
// Stores the entries that are not zero, NaN among them.
SparseMatrix<double> to_sparse(const Matrix& A);

// These are NaN if any entry is. Entries of V that are NaN are left out.
double relative_error(const Matrix& V, const Result<double>& result);
double divergence(const Matrix& V, const Matrix& model, double beta);
// The largest difference over the largest entry of `expected`.
double distance(const Matrix& found, const Matrix& expected);
bool is_finite(const Result<double>& result);

// The message of the E that `call` throws.
template <class E>
std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define EXPECT_REFUSED(Type, call, part) \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, message_of<Type>([&] { call; }))

}  // namespace cunmf::test
