#include "solver/zeros.hpp"

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "solver/tall_algebra.hpp"

namespace cunmf {
namespace {

constexpr double most_zero_share = 0.1;

// How many of V's rows, or of its columns, hold more than zeros.
template <class T>
double lines_with_data(Problem<T>& problem, Side side) {
  Backend<T>& backend = problem.backend();
  const MatrixView<T>& V = problem.V();
  const TallBuffer<T> ones(backend, side == Side::w ? V.cols : V.rows, 1);
  const TallBuffer<T> sums(backend, side == Side::w ? V.rows : V.cols, 1);
  const ColumnFill one{.offset = 1};
  backend.fill(ones.columns(0, 1), {}, &one);
  multiply(problem, side, ones.in(), sums.out());
  const Buffer<ValueSummary> found(backend, 1);
  backend.summarize(sums.columns(0, 1), true, found.data());
  const ValueSummary lines = download(backend, found.data(), 1).front();
  const auto own = static_cast<double>(lines.positive + lines.missing);
  return side == Side::w ? problem.processes().sum(own) : own;
}

}  // namespace

template <class T>
void check_zeros(Problem<T>& problem, const Options& options, int k) {
  if (options.beta > 0 || options.fixed_components == k) return;
  const ValueSummary& v = problem.summary();
  const auto positive = static_cast<double>(v.positive);
  const auto zero_share = [&](double entries) {
    return 1 - positive / (entries - static_cast<double>(v.missing));
  };
  if (v.positive == 0 || zero_share(problem.entries()) <= most_zero_share) return;
  const double rows = lines_with_data(problem, Side::w);
  const double share =
      zero_share(smaller(problem.entries(), rows * lines_with_data(problem, Side::h)));
  if (share <= most_zero_share) return;
  throw InvalidInput(
      fmt::format("{:.0f}% of V is zeros, apart from its empty rows and columns, and a zero has an "
                  "infinite loss "
                  "under Itakura-Saito or any beta of 0 or less; use Kullback-Leibler, add the "
                  "noise floor to V, "
                  "or mark the zeros as missing",
                  100 * share));
}

template void check_zeros(Problem<float>&, const Options&, int);
template void check_zeros(Problem<double>&, const Options&, int);

}  // namespace cunmf
