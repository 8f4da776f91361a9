#include "solver/merge.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cunmf {
namespace {

double cosine(const DenseMatrix<double>& gram, int i, int j) {
  const double norms = std::sqrt(gram(i, i)) * std::sqrt(gram(j, j));
  return norms > 0 ? std::min(1.0, gram(i, j) / norms) : 0;
}

}  // namespace

Merger::Merger(std::array<DenseMatrix<double>, 2> grams)
    : grams_(std::move(grams)), alive_(grams_[0].rows) {
  std::iota(alive_.begin(), alive_.end(), 0);
  for (DenseMatrix<double>& mixer : mixers_) {
    mixer = {count(), count()};
    for (const int j : alive_) mixer(j, j) = 1;
  }
}

// A pair is a matrix of rank two, and the cost is the square of its smaller singular value.
Merger::Pair Merger::cheapest() const {
  Pair best{alive_[0], alive_[1], HUGE_VAL};
  for (const int i : alive_) {
    for (auto j = alive_.begin(); *j != i; ++j) {
      const double w = cosine(grams_[0], i, *j);
      const double h = cosine(grams_[1], i, *j);
      const double both = std::sqrt(weight(i)) * std::sqrt(weight(*j));
      const double sum = weight(i) + weight(*j) + 2 * both * w * h;
      const double product = sum > 0 ? std::pow(both / sum, 2) * (1 - w * w) * (1 - h * h) : 0;
      const double cost = 2 * sum * product / (1 + std::sqrt(std::max(0.0, 1 - 4 * product)));
      if (cost < best.cost) best = {*j, i, cost};
    }
  }
  return best;
}

// The pair's leading singular vectors, which are non-negative mixtures of its own.
void Merger::merge_next() {
  const Pair pair = cheapest();
  const auto [i, j, cost] = pair;
  if (weight(i) == 0 || weight(j) == 0) {
    std::erase(alive_, weight(j) == 0 ? j : i);
    return;
  }
  const double w = cosine(grams_[0], i, j);
  const double h = cosine(grams_[1], i, j);
  const double a = std::sqrt(weight(i));
  const double b = std::sqrt(weight(j));
  // With unit vectors of H, the new one is x of the first and y of the second.
  const double leading = a * a + b * b + 2 * a * b * w * h - cost;
  double x = a * a * h + a * b * w + leading - (b * b + a * b * w * h);
  double y = b * b * h + a * b * w + leading - (a * a + a * b * w * h);
  if (!(x + y > 0)) x = 1;
  x = std::max(x, 0.0) / leading;
  y = std::max(y, 0.0) / leading;
  const double norm = std::sqrt(x * x + y * y + 2 * x * y * h);
  const double half = std::pow(leading, 0.25);
  const double first = std::sqrt(grams_[1](i, i));
  const double second = std::sqrt(grams_[1](j, j));
  combine(0, pair, first * (x + y * h) / (norm * half), second * (y + x * h) / (norm * half));
  combine(1, pair, x * half / (norm * first), y * half / (norm * second));
  std::erase(alive_, j);
}

void Merger::combine(int side, const Pair& pair, double of_first, double of_second) {
  DenseMatrix<double>& gram = grams_[side];
  for (const DenseView<double> matrix :
       {mixers_[side].view(), gram.view(), gram.view().transposed()}) {
    for (Index row = 0; row < matrix.rows; ++row) {
      matrix(row, pair.first) =
          of_first * matrix(row, pair.first) + of_second * matrix(row, pair.second);
    }
  }
}

DenseMatrix<double> Merger::mixer(Side side) const {
  std::vector<int> order = alive_;
  std::ranges::stable_sort(order, std::greater{}, [this](int j) { return weight(j); });
  const DenseMatrix<double>& all = mixers_[static_cast<int>(side)];
  DenseMatrix<double> kept(all.rows, count());
  for (Index row = 0; row < all.rows; ++row) {
    for (int j = 0; j < count(); ++j) kept(row, j) = all(row, order[j]);
  }
  return kept;
}

}  // namespace cunmf
